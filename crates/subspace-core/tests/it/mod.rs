//! Seeded property tests of the fast code against naive implementations in double precision.

mod fit;
mod gallery;
mod metrics;
mod score;
mod validation;

use ndarray::{Array2, ArrayView2, s};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use subspace_core::{Gallery, Real, Subspace};

fn seeded_rng(seed: u64) -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(seed)
}

fn random_matrix(rng: &mut ChaCha8Rng, rows: usize, columns: usize) -> Array2<f64> {
    Array2::from_shape_simple_fn((rows, columns), || rng.random::<f64>() - 0.5)
}

fn random_basis(rng: &mut ChaCha8Rng, rank: usize, dimension: usize) -> Array2<f64> {
    f64::faer().orthonormalize(random_matrix(rng, rank, dimension).view())
}

fn make_subspace<F: Real>(basis: &Array2<f64>) -> Subspace<F> {
    Subspace::from_orthonormal(basis.mapv(F::of)).unwrap()
}

fn make_gallery<F: Real>(bases: &[Array2<f64>]) -> Gallery<F> {
    Gallery::from_subspaces(bases[0].ncols(), bases.iter().map(make_subspace::<F>)).unwrap()
}

/// A basis at the given canonical angles to the first rows of the orthonormal `frame`, in random coordinates.
fn basis_at_angles(rng: &mut ChaCha8Rng, frame: &Array2<f64>, angles: &[f64]) -> Array2<f64> {
    let mut basis = frame.slice(s![..angles.len(), ..]).to_owned();
    for (i, (mut row, angle)) in basis.rows_mut().into_iter().zip(angles).enumerate() {
        row *= angle.cos();
        row.scaled_add(angle.sin(), &frame.row(frame.nrows() - 1 - i));
    }
    random_basis(rng, angles.len(), angles.len()).dot(&basis)
}

fn max_abs_difference<F: Real, G: Real>(a: ArrayView2<F>, b: ArrayView2<G>) -> f64 {
    assert_eq!(a.dim(), b.dim());
    let differences = a.iter().zip(&b).map(|(a, b)| (a.to_double() - b.to_double()).abs());
    differences.max_by(f64::total_cmp).unwrap_or(0.0)
}

fn run_with_threads<T: Send>(threads: usize, job: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(job)
}
