//! A few leading eigenpairs of `rowsᵀ·rows` by block Lanczos iteration, without forming a Gram matrix.
//!
//! An iteration is linear in the number of rows, where the Gram matrix is quadratic and its reduction cubic.

use ndarray::{Array2, ArrayView2, Axis, aview1, s};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use subspace_linalg_backend::parallel;

use super::leading;
use crate::{Backend, Eigen, Real};

/// Below this many rows or columns, the Gram matrix is as fast.
const MIN_SIDE: usize = 512;
/// A block has this many vectors beyond those requested, which separates the last from its neighbours.
const EXTRA_VECTORS: usize = 3;
/// The Krylov basis may grow to the matrix's smaller side divided by this,
const BASIS_DIVISOR: usize = 4;
/// and must have room for this many blocks.
const MIN_BLOCK_COUNT: usize = 8;
/// The largest accepted residual, in machine epsilons of the largest eigenvalue.
const RESIDUAL_TOLERANCE: f64 = 16.0;

/// The `count` leading eigenpairs for `rows` with row `i` multiplied by `scales[i]`, or `None` if the matrix is too
/// small to gain or the iteration did not converge.
pub(super) fn compute_eigenpairs<F: Real>(
    rows: ArrayView2<F>,
    scales: Option<&[F]>,
    count: usize,
    backend: Backend<F>,
) -> Option<Eigen<F>> {
    let (side, block_size) = (rows.nrows().min(rows.ncols()), count.saturating_add(EXTRA_VECTORS));
    let max_block_count = side / BASIS_DIVISOR / block_size;
    if side < MIN_SIDE || max_block_count < MIN_BLOCK_COUNT {
        return None;
    }
    let multiply = |a: ArrayView2<F>, b: ArrayView2<F>| parallel::product(backend, a, b);
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let mut block =
        Array2::from_shape_simple_fn((block_size, rows.ncols()), || F::of(rng.random::<f64>() - 0.5));
    // Orthonormal rows, their products with the operator, and the operator in their coordinates.
    let (mut basis, mut images) = (Array2::zeros((0, rows.ncols())), Array2::zeros((0, rows.ncols())));
    let mut projected = Array2::zeros((max_block_count * block_size, max_block_count * block_size));

    for block_count in 1..=max_block_count {
        // The second pass removes what rounding, or the completion of a rank-deficient block, left in the basis.
        for _ in 0..2 {
            block -= &multiply(multiply(block.view(), basis.t()).view(), basis.view());
            block = backend.orthonormalize(block.view());
        }
        basis.append(Axis(0), block.view()).expect("one column per feature");
        let mut coordinates = multiply(block.view(), rows.t());
        if let Some(scales) = scales {
            coordinates *= &aview1(scales);
            coordinates *= &aview1(scales);
        }
        block = multiply(coordinates.view(), rows);
        images.append(Axis(0), block.view()).expect("one column per feature");

        let (start, end) = (basis.nrows() - block_size, basis.nrows());
        let products = multiply(block.view(), basis.t());
        projected.slice_mut(s![start..end, ..end]).assign(&products);
        projected.slice_mut(s![..end, start..end]).assign(&products.t());
        // A convergence check costs more than an iteration once the basis is large.
        if !block_count.is_multiple_of(4) && block_count < max_block_count {
            continue;
        }
        let Eigen { values, vectors: weights } =
            leading::compute_eigenpairs(projected.slice(s![..end, ..end]), count)?;
        let vectors = multiply(weights.view(), basis.view());
        let residuals =
            multiply(weights.view(), images.view()) - &vectors * &values.view().insert_axis(Axis(1));
        let tolerance = F::epsilon() * F::of(RESIDUAL_TOLERANCE);
        if (residuals / values[0]).outer_iter().all(|residual| residual.dot(&residual).sqrt() <= tolerance) {
            return Some(Eigen { values, vectors });
        }
    }
    None
}
