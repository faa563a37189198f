//! Multithreaded matrix products. Tiling depends only on the shapes, so results are bit-identical at any thread
//! count.

use ndarray::{Array2, ArrayView2, Axis, s};
use rayon::prelude::*;

use crate::{Backend, Output, Real, factors};

/// Below this number of multiply-adds, scheduling overhead exceeds the parallel speedup.
const MIN_PARALLEL_OPERATIONS: usize = 1 << 22;

/// The tile side length: large enough to amortize operand packing, small enough to yield several tiles.
fn tile_size(length: usize) -> usize {
    length.div_ceil(4).clamp(48, 768).next_multiple_of(16)
}

/// `a · b`.
///
/// # Panics
/// If the shapes are incompatible.
#[inline(never)]
pub fn product<F: Real>(backend: Backend<F>, a: ArrayView2<F>, b: ArrayView2<F>) -> Array2<F> {
    if a.len().saturating_mul(b.ncols()) < MIN_PARALLEL_OPERATIONS {
        return backend.product(a, b);
    }
    let mut out = Array2::zeros((a.nrows(), b.ncols()));
    // Split the longer axis, so that the operand that every tile repacks is the smaller one.
    let axis = Axis(usize::from(b.ncols() > a.nrows()));
    let size = tile_size(out.len_of(axis));
    let split_operand = if axis == Axis(0) { a.view() } else { b.view() };
    let tiles =
        out.axis_chunks_iter_mut(axis, size).into_par_iter().zip(split_operand.axis_chunks_iter(axis, size));
    tiles.for_each(|(out, part)| match axis {
        Axis(0) => backend.gemm(out, Output::Replace, part, b),
        _ => backend.gemm(out, Output::Replace, a, part),
    });
    out
}

/// `rows · rowsᵀ`, exactly symmetric.
#[inline(never)]
pub fn gram<F: Real>(backend: Backend<F>, rows: ArrayView2<F>) -> Array2<F> {
    let (n, columns) = rows.dim();
    if rows.len().saturating_mul(n) < 2 * MIN_PARALLEL_OPERATIONS {
        return backend.gram(rows);
    }
    if columns >= 8 * n {
        // Small output with a long inner dimension: split the inner dimension and sum the partial results in order.
        let parts = rows.axis_chunks_iter(Axis(1), columns.div_ceil(4)).into_par_iter();
        let parts: Vec<_> = parts.map(|part| backend.gram(part)).collect();
        return parts.into_iter().reduce(|sum, part| sum + part).expect("there is at least one column");
    }
    let size = tile_size(n);
    let mut out = Array2::zeros((n, n));
    let mut tiles = Vec::new();
    for (i, band) in out.axis_chunks_iter_mut(Axis(0), size).enumerate() {
        let mut rest = band;
        for j in 0..=i {
            let columns = size.min(rest.ncols());
            let (tile, right) = rest.split_at(Axis(1), columns);
            tiles.push((i, j, tile));
            rest = right;
        }
    }
    let block = |i: usize| rows.slice(s![i * size..n.min((i + 1) * size), ..]);
    tiles.into_par_iter().with_max_len(1).for_each(|(i, j, mut tile)| {
        if i == j {
            tile.assign(&backend.gram(block(i)));
        } else {
            backend.gemm(tile, Output::Replace, block(i), block(j).t());
        }
    });
    factors::mirror_lower(&mut out);
    out
}
