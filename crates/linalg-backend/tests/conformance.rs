//! The conformance suite as its own executable, for builds with the `openblas` or `mkl` feature.

mod it;

use subspace_linalg_backend::linked;

#[test]
fn linked_backend_matches_the_enabled_feature() {
    let (name, version_substring) = match (cfg!(feature = "openblas"), cfg!(feature = "mkl")) {
        (true, _) => ("openblas", "OpenBLAS"),
        (_, true) => ("mkl", "Math Kernel Library"),
        _ => ("faer", "faer"),
    };
    assert_eq!(linked::<f64>().name(), name);
    assert!(linked::<f64>().version().contains(version_substring), "{}", linked::<f64>().version());
}
