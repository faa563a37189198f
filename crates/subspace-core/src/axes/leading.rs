//! A few leading eigenpairs of a Gram matrix: tridiagonal form, bisection, inverse iteration.
//!
//! A full decomposition would spend most of its time on eigenvectors that the subspace discards.

use bytemuck::{cast_slice, cast_slice_mut};
use ndarray::{Array1, Array2, ArrayView2};
use pulp::Arch;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::lanes::{Aligned, Kernel, Lanes, bisect, dispatch, zero_threshold};
use crate::{Eigen, Real};

/// The `count` leading eigenpairs of a positive semi-definite matrix, or `None` if its scale is out of range
/// or the iteration did not converge.
pub(super) fn compute_eigenpairs<F: Real>(gram: ArrayView2<F>, count: usize) -> Option<Eigen<F>> {
    let trace = gram.diag().sum();
    if !(trace.is_finite() && trace > F::min_positive_value().sqrt()) {
        return None;
    }
    let Eigen { values, vectors } =
        dispatch(Arch::new(), LeadingEigenpairs { gram, scale: trace.recip(), count })?;
    Some(Eigen { values: values * trace, vectors })
}

struct LeadingEigenpairs<'a, F> {
    gram: ArrayView2<'a, F>,
    scale: F,
    count: usize,
}

impl<F: Real> Kernel<F> for LeadingEigenpairs<'_, F> {
    type Output = Option<Eigen<F>>;

    #[inline(always)]
    fn run<L: Lanes<F>>(self, l: L) -> Self::Output {
        let n = self.gram.nrows();
        let mut matrix = PaddedRows::<F, L>::zeros(n, n);
        for (i, from) in self.gram.rows().into_iter().enumerate() {
            let to: &mut [F] = cast_slice_mut(matrix.row_mut(i));
            ndarray::aview_mut1(&mut to[..n]).zip_mut_with(&from, |to, &from| *to = from * self.scale);
        }
        let tridiagonal = tridiagonalize(l, &mut matrix, n);
        let values = tridiagonal.bisect_eigenvalues(l, self.count);
        let mut vectors = tridiagonal.compute_eigenvectors(l, &values)?;

        // Back-transform with the Householder reflectors, in blocks of vectors that fit in the cache.
        for first in (0..self.count).step_by(32) {
            for k in 1..n {
                let reflector = &matrix.row(k)[..k.div_ceil(L::COUNT)];
                for i in first..self.count.min(first + 32) {
                    subtract_projection(l, vectors.row_mut(i), reflector);
                }
            }
        }
        let vectors = Array2::from_shape_fn((self.count, n), |(i, j)| cast_slice(vectors.row(i))[j]);
        Some(Eigen { values: Array1::from(values), vectors })
    }
}

/// A matrix whose rows are zero-padded to whole SIMD vectors.
struct PaddedRows<F: Real, L: Lanes<F>> {
    vectors: Aligned<L::Vector>,
    stride: usize,
}

impl<F: Real, L: Lanes<F>> PaddedRows<F, L> {
    fn zeros(rows: usize, columns: usize) -> Self {
        let stride = columns.div_ceil(L::COUNT);
        Self { vectors: Aligned::zeros(rows * stride), stride }
    }

    #[inline(always)]
    fn row(&self, i: usize) -> &[L::Vector] {
        &self.vectors[i * self.stride..][..self.stride]
    }

    #[inline(always)]
    fn row_mut(&mut self, i: usize) -> &mut [L::Vector] {
        &mut self.vectors[i * self.stride..][..self.stride]
    }
}

#[inline(always)]
fn dot_vectors<F: Real, L: Lanes<F>>(l: L, a: &[L::Vector], b: &[L::Vector]) -> F {
    let mut sum = l.constant(0.0);
    for (&a, &b) in a.iter().zip(b) {
        sum = l.mul_add(a, b, sum);
    }
    l.sum(sum)
}

/// `x −= factor·v`
#[inline(always)]
fn subtract_scaled<F: Real, L: Lanes<F>>(l: L, x: &mut [L::Vector], factor: F, v: &[L::Vector]) {
    for (x, &v) in x.iter_mut().zip(v) {
        *x = l.mul_sub(l.splat(factor), v, *x);
    }
}

/// `x −= (x·v)·v`: a projection if `v` has norm 1, a Householder reflection if it has norm √2.
#[inline(always)]
fn subtract_projection<F: Real, L: Lanes<F>>(l: L, x: &mut [L::Vector], v: &[L::Vector]) {
    let projection = dot_vectors(l, x, v);
    subtract_scaled(l, x, projection, v);
}

/// Householder reduction from the last row up. On return, row `k` of `matrix` holds its reflector.
#[inline(always)]
fn tridiagonalize<F: Real, L: Lanes<F>>(l: L, matrix: &mut PaddedRows<F, L>, n: usize) -> Tridiagonal<F> {
    let (mut diagonal, mut subdiagonal) = (vec![F::zero(); n], vec![F::zero(); n]);
    let mut sums = vec![F::zero(); n];
    let stride = matrix.stride;
    let mut buffers: [_; 4] = std::array::from_fn(|_| Aligned::zeros(stride));
    let matrix = &mut *matrix.vectors;
    // Each step's update, A −= v·wᵀ + w·vᵀ, is deferred and fused with the next step's pass over the matrix.
    let [mut v, mut w, mut next_v, mut next_w] = buffers.each_mut().map(|buffer| &mut **buffer);
    for k in (0..n).rev() {
        let row = &mut matrix[k * stride..][..stride];
        subtract_scaled(l, row, cast_slice(v)[k], w);
        subtract_scaled(l, row, cast_slice(w)[k], v);
        let entries: &mut [F] = cast_slice_mut(row);
        diagonal[k] = entries[k];
        entries[k..].fill(F::zero());
        let squared_norm = dot_vectors(l, row, row);
        let entries: &mut [F] = cast_slice_mut(row);
        if squared_norm > zero_threshold() {
            let norm = squared_norm.sqrt().copysign(entries[k - 1]);
            let scale = (squared_norm + entries[k - 1] * norm).sqrt().recip();
            subdiagonal[k] = -norm;
            entries[k - 1] += norm;
            for entry in &mut entries[..k] {
                *entry *= scale;
            }
        } else {
            entries.fill(F::zero());
        }
        next_v.copy_from_slice(row);
        next_w.fill(l.constant(0.0));

        // Only blocks on and below the diagonal are updated. By symmetry, each row contributes to A·v as a column,
        // and its part left of the diagonal block also contributes as a row.
        for (i, row_sum) in sums[..k].iter_mut().enumerate() {
            let block = i / L::COUNT;
            let (v_i, w_i) = (l.splat(cast_slice(v)[i]), l.splat(cast_slice(w)[i]));
            let next_i = l.splat(cast_slice(next_v)[i]);
            let row = &mut matrix[i * stride..][..=block];
            let (v, w, next_v, product) =
                (&v[..=block], &w[..=block], &next_v[..=block], &mut next_w[..=block]);
            let mut sum = l.constant(0.0);
            for j in 0..=block {
                let entry = l.mul_sub(v_i, w[j], l.mul_sub(w_i, v[j], row[j]));
                row[j] = entry;
                if j < block {
                    product[j] = l.mul_add(next_i, entry, product[j]);
                }
                sum = l.mul_add(entry, next_v[j], sum);
            }
            // Stored separately: a scalar store into `product` would stall the next row's vector loads.
            *row_sum = l.sum(sum);
        }
        for (product, &sum) in cast_slice_mut::<_, F>(next_w).iter_mut().zip(&sums[..k]) {
            *product += sum;
        }
        let half = dot_vectors(l, next_v, next_w) * F::of(0.5);
        subtract_scaled(l, next_w, half, next_v);
        std::mem::swap(&mut v, &mut next_v);
        std::mem::swap(&mut w, &mut next_w);
    }
    Tridiagonal { diagonal, subdiagonal }
}

/// A symmetric tridiagonal matrix of unit trace. `subdiagonal[i]` is the entry left of `diagonal[i]`.
struct Tridiagonal<F> {
    diagonal: Vec<F>,
    subdiagonal: Vec<F>,
}

impl<F: Real> Tridiagonal<F> {
    /// The `count` largest eigenvalues by bisection, one per SIMD lane.
    #[inline(always)]
    fn bisect_eigenvalues<L: Lanes<F>>(&self, l: L, count: usize) -> Vec<F> {
        // Gershgorin's bound scales the largest eigenvalue close to 1, where bisection is most precise.
        let bound = self.gershgorin_bound();
        let (mut diagonal, mut squares) = (Vec::new(), Vec::new());
        for (&entry, &subdiagonal) in self.diagonal.iter().zip(&self.subdiagonal) {
            diagonal.push(l.splat(entry / bound));
            squares.push(l.splat((subdiagonal / bound).powi(2).max(zero_threshold())));
        }
        let mut indices = vec![l.constant(0.0); count.div_ceil(L::COUNT)];
        let mut values = indices.clone();
        for (i, indices) in cast_slice_mut(&mut indices)[..count].iter_mut().enumerate() {
            *indices = F::of((diagonal.len() - 1 - i) as f64);
        }
        bisect(l, &diagonal, &squares, &indices, &mut values);
        cast_slice::<_, F>(&values)[..count].iter().map(|&value| value * bound).collect()
    }

    fn gershgorin_bound(&self) -> F {
        let largest = |entries: &[F]| entries.iter().fold(F::zero(), |largest, x| largest.max(x.abs()));
        largest(&self.diagonal) + largest(&self.subdiagonal) * F::of(2.0)
    }

    /// Inverse iteration. Each vector is orthogonalized against the previous ones, which separates the eigenvectors
    /// of repeated eigenvalues.
    #[inline(always)]
    fn compute_eigenvectors<L: Lanes<F>>(&self, l: L, values: &[F]) -> Option<PaddedRows<F, L>> {
        let n = self.diagonal.len();
        let rounding_error = self.gershgorin_bound() * F::epsilon();
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        let mut vectors = PaddedRows::<F, L>::zeros(values.len(), n);
        let stride = vectors.stride;
        for (i, &value) in values.iter().enumerate() {
            let (previous, rest) = vectors.vectors.split_at_mut(i * stride);
            let x = &mut rest[..stride];
            cast_slice_mut(x)[..n].fill_with(|| F::of(f64::from(rng.random::<f32>()) - 0.5));
            let factors = self.factorize_shifted(value, rounding_error);
            let converged = (0..5).any(
                #[inline(always)]
                |iteration| {
                    solve_lu(&factors, &mut cast_slice_mut(x)[..n], rounding_error);
                    for other in previous.chunks_exact(stride) {
                        subtract_projection(l, x, other);
                    }
                    let scale = l.splat(dot_vectors(l, x, x).sqrt().recip());
                    for x in x.iter_mut() {
                        *x = l.mul(*x, scale);
                    }
                    iteration > 0
                        && self.residual_norm(value, &cast_slice(x)[..n]) < rounding_error * F::of(16.0)
                },
            );
            if !converged {
                return None;
            }
        }
        Some(vectors)
    }

    /// `‖T·x − value·x‖`
    fn residual_norm(&self, value: F, x: &[F]) -> F {
        let entry = |i: usize| {
            let left = if i > 0 { self.subdiagonal[i] * x[i - 1] } else { F::zero() };
            let right = if i + 1 < x.len() { self.subdiagonal[i + 1] * x[i + 1] } else { F::zero() };
            left + (self.diagonal[i] - value) * x[i] + right
        };
        (0..x.len()).map(|i| entry(i).powi(2)).sum::<F>().sqrt()
    }

    /// LU factorisation of `T − shift·I` with partial pivoting. Pivot magnitudes are clamped to at least
    /// `min_pivot`.
    fn factorize_shifted(&self, shift: F, min_pivot: F) -> Vec<LuRow<F>> {
        let get_or_zero = |entries: &[F], i: usize| entries.get(i).copied().unwrap_or_default();
        let mut row = [self.diagonal[0] - shift, get_or_zero(&self.subdiagonal, 1), F::zero()];
        let step = |i: usize| {
            let mut below = [
                get_or_zero(&self.subdiagonal, i + 1),
                get_or_zero(&self.diagonal, i + 1) - shift,
                get_or_zero(&self.subdiagonal, i + 2),
            ];
            let swapped = below[0].abs() > row[0].abs();
            if swapped {
                std::mem::swap(&mut row, &mut below);
            }
            let inverse_pivot = row[0].abs().max(min_pivot).copysign(row[0]).recip();
            let (multiplier, right) = (below[0] * inverse_pivot, [row[1], row[2]]);
            row = [below[1] - multiplier * right[0], below[2] - multiplier * right[1], F::zero()];
            LuRow { swapped, multiplier, inverse_pivot, right }
        };
        (0..self.diagonal.len()).map(step).collect()
    }
}

/// One row of an LU factorisation of a tridiagonal matrix.
struct LuRow<F> {
    swapped: bool,
    multiplier: F,
    inverse_pivot: F,
    right: [F; 2],
}

/// Solves in place for the right-hand side `scale·x`. `scale` keeps the solution near unit norm.
fn solve_lu<F: Real>(factors: &[LuRow<F>], x: &mut [F], scale: F) {
    let mut carried = x[0];
    for (i, row) in factors.iter().enumerate() {
        let below = x.get(i + 1).copied().unwrap_or_default();
        let (pivot, other) = if row.swapped { (below, carried) } else { (carried, below) };
        x[i] = pivot * scale;
        carried = other - row.multiplier * pivot;
    }
    let mut after = [F::zero(); 2];
    for (x, row) in x.iter_mut().zip(factors).rev() {
        *x = (*x - row.right[1] * after[1] - row.right[0] * after[0]) * row.inverse_pivot;
        after = [*x, after[0]];
    }
}
