//! Seeded synthetic inputs for benchmarks. No accuracy is reported on them.

use ndarray::{Array2, Array3, Axis};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use subspace_core::{Real, Subspace};

/// Uniform noise of unit variance.
pub(crate) fn random_matrix<F: Real>(seed: u64, rows: usize, columns: usize) -> Array2<F> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    Array2::from_shape_simple_fn((rows, columns), || {
        F::of(f64::from(rng.random::<f32>() - 0.5) * 12f64.sqrt())
    })
}

/// Random frames with a power-law spectrum, like that of real features.
pub(crate) fn random_frames<F: Real>(seed: u64, rows: usize, dimension: usize) -> Array2<F> {
    let decay = Array2::from_shape_fn((1, dimension), |(_, column)| F::of((1.0 + column as f64).powf(-0.7)));
    random_matrix(seed, rows, dimension) * decay
}

/// Orthonormal bases, `sets × rank × dimension`, of the independent rows that `vectors` returns for each set.
pub(crate) fn orthonormal_bases<F: Real>(
    shape: [usize; 3],
    vectors: impl Fn(u64) -> Array2<F> + Sync,
) -> Array3<F> {
    let mut bases = Array3::zeros(shape);
    bases.axis_iter_mut(Axis(0)).into_par_iter().enumerate().for_each(|(set, mut basis)| {
        let span = Subspace::span(vectors(set as u64).view(), F::zero(), F::faer()).expect("noise is finite");
        basis.assign(&span.basis());
    });
    bases
}

/// Random orthonormal bases.
pub(crate) fn random_bases<F: Real>(seed: u64, shape: [usize; 3]) -> Array3<F> {
    orthonormal_bases(shape, |set| random_matrix(seed << 32 | set, shape[1], shape[2]))
}

/// The maximum absolute elementwise difference; NaN if any value is NaN.
pub(crate) fn max_abs_difference<'a, F: Real>(
    a: impl IntoIterator<Item = &'a F>,
    b: impl IntoIterator<Item = &'a F>,
) -> f64 {
    a.into_iter().zip(b).map(|(&a, &b)| (a - b).to_double().abs()).max_by(f64::total_cmp).unwrap_or(f64::NAN)
}
