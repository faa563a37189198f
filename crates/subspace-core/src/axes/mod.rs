//! The leading eigenvectors of `rowsᵀ·rows`.

mod cholesky;
mod krylov;
mod leading;

pub(crate) use cholesky::orthonormalize;
use ndarray::{Array1, Array2, ArrayView2, Axis, CowArray, Ix2, s};
use pulp::Arch;
use rayon::prelude::*;
use subspace_linalg_backend::parallel;

use crate::error::check_finite;
use crate::lanes::{Kernel, Lanes, dispatch, is_f32};
use crate::{Backend, Eigen, Error, Real, Result, Size};

/// Large matrices are converted and multiplied in chunks of about this many columns.
const CHUNK_COLUMNS: usize = 1024;

/// `f32` eigenvectors are accurate while their eigenvalues exceed this fraction of the largest eigenvalue.
const MIN_F32_EIGENVALUE_RATIO: f64 = 1e-4;

/// Up to `max_components` leading eigenvalues and orthonormal eigenvectors of `rowsᵀ·rows`, excluding its null
/// space.
///
/// Eigenvalues below 10⁻¹⁰ (`f32`) or 10⁻¹³ (`f64`) of the largest are treated as zero. Each vector's entry of
/// largest magnitude is positive. Uses the smaller of the two Gram matrices, or an iteration for a few axes of
/// a large matrix, and all cores.
#[inline(never)]
pub fn principal_axes<F: Real>(
    rows: ArrayView2<F>,
    max_components: usize,
    backend: Backend<F>,
) -> Result<Eigen<F>> {
    compute_row_pca(rows, None, Size::Dimension(max_components), backend)
}

/// Uncentred PCA of `rows`, with row `i` multiplied by `scales[i]`. The scaled matrix is never materialized.
pub(crate) fn compute_row_pca<F: Real>(
    rows: ArrayView2<F>,
    scales: Option<&[F]>,
    size: Size,
    backend: Backend<F>,
) -> Result<Eigen<F>> {
    if rows.is_empty() || size == Size::Dimension(0) {
        return Ok(Eigen { values: Array1::zeros(0), vectors: Array2::zeros((0, rows.ncols())) });
    }
    let is_wide = rows.nrows() < rows.ncols();

    if let Size::Dimension(max_components) = size
        && is_f32::<F>()
        && let Some(Eigen { values, vectors }) =
            krylov::compute_eigenpairs(rows, scales, max_components, backend)
        && values[max_components - 1] > values[0] * F::of(MIN_F32_EIGENVALUE_RATIO)
    {
        return finalize_axes(values, vectors, backend);
    }

    // A Gram matrix squares the condition number. `f32` is usually sufficient for the leading eigenpairs; `f64` is
    // needed otherwise, and to separate the null space from rounding error.
    if let Size::Dimension(max_components) = size
        && is_f32::<F>()
        && max_components <= rows.nrows().min(rows.ncols()) / 2
        && let Some(Eigen { values, mut vectors }) =
            leading::compute_eigenpairs(compute_smaller_gram(rows, scales, backend).view(), max_components)
        && values[max_components - 1] > values[0] * F::of(MIN_F32_EIGENVALUE_RATIO)
    {
        if is_wide {
            vectors = to_feature_space(&values, vectors, rows, scales, backend);
        }
        return finalize_axes(values, vectors, backend);
    }

    let gram = compute_smaller_gram(rows, scales, backend.double());
    if !gram.diag().sum().is_finite() {
        return check_finite(rows).and(Err(Error::Overflow));
    }
    if !is_wide {
        return compute_autocorrelation_pca(gram.view(), size, backend);
    }
    let Eigen { values, vectors } = truncated_eigh(gram.view(), size, backend)?;
    let vectors = to_feature_space(&values, vectors, rows, scales, backend.double());
    finalize_axes(values.mapv(F::of), vectors, backend)
}

pub(crate) fn compute_autocorrelation_pca<F: Real>(
    autocorrelation: ArrayView2<f64>,
    size: Size,
    backend: Backend<F>,
) -> Result<Eigen<F>> {
    let Eigen { values, vectors } = truncated_eigh(autocorrelation, size, backend)?;
    finalize_axes(values.mapv(F::of), vectors.mapv(F::of), backend)
}

/// The leading eigenpairs of `gram` selected by `size`, excluding the numerical null space at precision `F`.
fn truncated_eigh<F: Real>(gram: ArrayView2<f64>, size: Size, backend: Backend<F>) -> Result<Eigen<f64>> {
    let partial = match size {
        Size::Dimension(max_components) if max_components <= gram.nrows() / 2 => {
            leading::compute_eigenpairs(gram, max_components)
        }
        _ => None,
    };
    let Eigen { values, vectors } = partial.map_or_else(|| backend.double().eigh(gram), Ok)?;
    let null_threshold = values[0] * if is_f32::<F>() { 1e-10 } else { 1e-13 };
    let rank = values.iter().take_while(|&&value| value > null_threshold.max(0.0)).count();
    let kept = rank.min(match size {
        Size::Dimension(max_components) => max_components,
        Size::Energy(1.0) => rank,
        Size::Energy(fraction) => {
            // The tolerance keeps rounding error from adding a component when `fraction` is reached exactly.
            let mut remaining_energy = values.sum() * (fraction - 8.0 * F::epsilon().to_double());
            let last_index = values.iter().position(|value| {
                remaining_energy -= value;
                remaining_energy <= 0.0
            });
            last_index.map_or(rank, |last| last + 1)
        }
    });
    Ok(Eigen { values: values.slice_move(s![..kept]), vectors: vectors.slice_move(s![..kept, ..]) })
}

/// The smaller of the scaled rows' two Gram matrices, in precision `W`.
fn compute_smaller_gram<F: Real, W: Real>(
    rows: ArrayView2<F>,
    scales: Option<&[F]>,
    backend: Backend<W>,
) -> Array2<W> {
    if rows.nrows() >= rows.ncols() {
        return compute_scaled_gram(rows.t(), scales, backend);
    }
    let gram = compute_scaled_gram(rows, None, backend);
    match scales.map(to_row_matrix) {
        Some(scales) => gram * &scales * scales.t(),
        None => gram,
    }
}

/// `matrix·matrixᵀ` in precision `W`, with each column of `matrix` multiplied by its scale.
pub(crate) fn compute_scaled_gram<F: Real, W: Real>(
    matrix: ArrayView2<F>,
    scales: Option<&[F]>,
    backend: Backend<W>,
) -> Array2<W> {
    let (side, length) = matrix.dim();
    if length == 0 || (scales.is_none() && is_f32::<F>() == is_f32::<W>()) {
        return parallel::gram(backend, convert_precision(matrix).view());
    }
    // A small output has too few tiles to parallelize over, so parallelize over chunks instead.
    let (chunk, parallel_chunks) = if side <= 512 { (CHUNK_COLUMNS, 16) } else { (4 * CHUNK_COLUMNS, 1) };
    let part = |&start: &usize| {
        let columns = start..length.min(start + chunk);
        let mut part = convert_precision(matrix.slice(s![.., columns.clone()]));
        if let Some(scales) = scales {
            for (mut column, scale) in part.columns_mut().into_iter().zip(&scales[columns]) {
                column *= W::of(scale.to_double());
            }
        }
        if parallel_chunks > 1 && length > chunk {
            backend.gram(part.view())
        } else {
            parallel::gram(backend, part.view())
        }
    };
    let starts: Vec<_> = (0..length).step_by(chunk).collect();
    let parts =
        starts.chunks(parallel_chunks).flat_map(|starts| starts.par_iter().map(part).collect::<Vec<_>>());
    parts.reduce(|sum, part| sum + part).expect("the length is not zero")
}

/// Converts eigenvectors of `rows·rowsᵀ` into those of `rowsᵀ·rows`, in precision `W`.
fn to_feature_space<F: Real, W: Real>(
    values: &Array1<W>,
    mut weights: Array2<W>,
    rows: ArrayView2<F>,
    scales: Option<&[F]>,
    backend: Backend<W>,
) -> Array2<F> {
    weights /= &values.mapv(W::sqrt).insert_axis(Axis(1));
    if let Some(scales) = scales {
        weights *= &to_row_matrix(scales);
    }
    let mut axes = Array2::zeros((weights.nrows(), rows.ncols()));
    let chunks = axes.axis_chunks_iter_mut(Axis(1), CHUNK_COLUMNS).into_par_iter();
    chunks.zip(rows.axis_chunks_iter(Axis(1), CHUNK_COLUMNS)).for_each(|(mut axes, rows)| {
        let product = backend.product(weights.view(), convert_precision(rows).view());
        axes.zip_mut_with(&product, |axis, value| *axis = F::of(value.to_double()));
    });
    axes
}

/// Reorthonormalizes the vectors and normalizes their signs.
fn finalize_axes<F: Real>(values: Array1<F>, vectors: Array2<F>, backend: Backend<F>) -> Result<Eigen<F>> {
    if values.iter().any(|value| !value.is_finite()) {
        return Err(Error::Overflow);
    }
    let mut vectors = cholesky::reorthonormalize(to_standard_layout(vectors), backend);
    for mut vector in vectors.rows_mut() {
        if dispatch(
            Arch::new(),
            LargestIsNegative(vector.as_slice().expect("the vectors are in standard layout")),
        ) {
            vector.mapv_inplace(|x| -x);
        }
    }
    Ok(Eigen { values, vectors })
}

/// Whether the entry of largest magnitude is negative.
struct LargestIsNegative<'a, F>(&'a [F]);

impl<F: Real> Kernel<F> for LargestIsNegative<'_, F> {
    type Output = bool;

    #[inline(always)]
    fn run<L: Lanes<F>>(self, l: L) -> bool {
        let (zero, chunks) = (l.constant(0.0), self.0.chunks_exact(L::COUNT));
        let (rest, mut high, mut low) = (chunks.remainder(), zero, zero);
        for chunk in chunks {
            (high, low) = (l.max(high, l.load(chunk)), l.max(low, l.sub(zero, l.load(chunk))));
        }
        let extremes = [high, l.sub(zero, low)];
        let extremes = bytemuck::cast_slice::<_, F>(&extremes).iter().chain(rest);
        extremes.fold(F::zero(), |largest, &x| if x.abs() > largest.abs() { x } else { largest }) < F::zero()
    }
}

/// `matrix` in row-major contiguous layout.
pub(crate) fn to_standard_layout<F: Real>(matrix: Array2<F>) -> Array2<F> {
    if matrix.is_standard_layout() { matrix } else { matrix.as_standard_layout().into_owned() }
}

fn to_row_matrix<F: Real, W: Real>(values: &[F]) -> Array2<W> {
    Array2::from_shape_fn((1, values.len()), |(_, i)| W::of(values[i].to_double()))
}

/// The matrix in precision `W`, borrowed if it already is.
fn convert_precision<F: Real, W: Real>(matrix: ArrayView2<'_, F>) -> CowArray<'_, W, Ix2> {
    if is_f32::<F>() == is_f32::<W>() {
        // SAFETY: `Real` is sealed to f32 and f64, so `F` and `W` are one type, and the borrow is kept.
        unsafe { matrix.raw_view().cast::<W>().deref_into_view() }.into()
    } else {
        matrix.mapv(|value| W::of(value.to_double())).into()
    }
}
