//! Orthonormalisation by Cholesky QR: two products and a small factorisation, much faster than Householder QR.

use bytemuck::{cast_slice, cast_slice_mut};
use ndarray::{Array2, ArrayView2, Axis, s};
use pulp::Arch;
use rayon::prelude::*;
use subspace_linalg_backend::parallel;

use crate::lanes::{Aligned, Kernel, Lanes, dispatch, dot};
use crate::{Backend, Real};

/// An orthonormal basis of well-conditioned `rows`. The span of the first k rows is preserved for every k.
///
/// Returns `None` unless every singular value is provably above `tolerance` and well above rounding error.
pub(crate) fn orthonormalize<F: Real>(
    rows: ArrayView2<F>,
    tolerance: f64,
    backend: Backend<F>,
) -> Option<Array2<F>> {
    let gram = parallel::gram(backend, rows);
    let inverse = invert_cholesky_factor(gram.view())?;
    // ‖L⁻¹‖_F bounds the largest singular value of L⁻¹, so 1 / ‖L⁻¹‖_F² bounds the smallest eigenvalue of `gram`.
    let min_eigenvalue_bound = inverse.fold(0.0, |sum, x| sum + x * x).recip();
    let rounding_error = gram.diag().sum().to_double() * F::epsilon().to_double();
    let is_well_conditioned =
        min_eigenvalue_bound > (100.0 * rounding_error).max(F::min_positive_value().to_double().sqrt());
    (is_well_conditioned && min_eigenvalue_bound > tolerance * tolerance)
        .then(|| reorthonormalize(parallel::product(backend, inverse.mapv(F::of).view(), rows), backend))
}

/// Makes nearly orthonormal rows orthonormal to machine precision.
pub(super) fn reorthonormalize<F: Real>(mut rows: Array2<F>, backend: Backend<F>) -> Array2<F> {
    let gram = parallel::gram(backend, rows.view());
    let matches_identity =
        |((i, j), &x): ((usize, usize), &F)| (x - F::of(f64::from(i == j))).abs() < F::epsilon() * F::of(8.0);
    if gram.indexed_iter().all(matches_identity) {
        return rows;
    }
    let Some(inverse) = invert_cholesky_factor(gram.view()) else {
        return backend.orthonormalize(rows.view());
    };
    let inverse = inverse.mapv(F::of);
    let chunks = rows.axis_chunks_iter_mut(Axis(1), super::CHUNK_COLUMNS).into_par_iter();
    chunks.for_each(|mut chunk| chunk.assign(&backend.product(inverse.view(), chunk.view())));
    rows
}

/// `L⁻¹` for `gram = L·Lᵀ`, if `gram` is positive definite.
fn invert_cholesky_factor<F: Real>(gram: ArrayView2<F>) -> Option<Array2<f64>> {
    dispatch(Arch::new(), InverseFactor(gram))
}

struct InverseFactor<'a, F>(ArrayView2<'a, F>);

impl<F: Real> Kernel<f64> for InverseFactor<'_, F> {
    type Output = Option<Array2<f64>>;

    #[inline(always)]
    fn run<L: Lanes<f64>>(self, l: L) -> Self::Output {
        // Rows are padded to whole SIMD vectors. The upper triangle is zero, so padding lanes contribute nothing.
        let n = self.0.nrows();
        let stride = n.div_ceil(L::COUNT);
        let mut inverse = Aligned::<L::Vector>::zeros(n * stride);
        let mut column = Aligned::<L::Vector>::zeros(stride);
        for i in 0..n {
            let (above, row) = inverse.split_at_mut(i * stride);
            let entries = cast_slice_mut::<_, f64>(&mut column);
            entries.iter_mut().zip(self.0.slice(s![i, ..=i])).for_each(|(to, from)| *to = from.to_double());
            // Gram-Schmidt on the coefficients: subtract from row i its projection onto each previous direction.
            let mut pivot = entries[i];
            cast_slice_mut(row)[i] = 1.0_f64;
            for (j, direction) in above.chunks_exact(stride).enumerate() {
                let direction = &direction[..=j / L::COUNT];
                let projection =
                    dot::<f64, L>(l, cast_slice(direction), cast_slice(&column[..direction.len()]));
                pivot -= projection * projection;
                for (x, &d) in row.iter_mut().zip(direction) {
                    *x = l.mul_sub(l.splat(projection), d, *x);
                }
            }
            if !(pivot.is_finite() && pivot > 0.0) {
                return None;
            }
            let scale = l.splat(pivot.sqrt().recip());
            for x in &mut row[..stride] {
                *x = l.mul(*x, scale);
            }
        }
        let padded = ArrayView2::from_shape((n, stride * L::COUNT), cast_slice(&inverse)).ok()?;
        Some(padded.slice(s![.., ..n]).to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inverse_factor_whitens_the_gram_matrix_with_and_without_simd() {
        for (n, arch) in (0..20).flat_map(|n| [(n, Arch::Scalar), (n, Arch::new())]) {
            let mut gram = Array2::from_shape_fn((n, n), |(i, j)| 0.7_f64.powi(i.abs_diff(j) as i32) + 0.3);
            let inverse = dispatch(arch, InverseFactor(gram.view())).unwrap();
            let error = inverse.dot(&gram).dot(&inverse.t()) - Array2::<f64>::eye(n);
            assert!(error.iter().all(|x| x.abs() < 1e-12), "{n}");
            assert!(inverse.indexed_iter().all(|((i, j), &x)| j <= i || x == 0.0));
            if let Some(last) = gram.last_mut() {
                *last = 0.0;
                assert!(dispatch(arch, InverseFactor(gram.view())).is_none());
            }
        }
    }
}
