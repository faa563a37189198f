//! The results of factorisations, and the conventions that make them agree across backends.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, s};

use crate::Real;

/// A factorisation error.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants and their fields")]
pub enum Error {
    #[error("the matrix is {rows} × {columns}, expected a square matrix for the eigendecomposition")]
    NotSquare { rows: usize, columns: usize },
    #[error("the {rows} × {columns} matrix contains NaN or infinity")]
    NotFinite { rows: usize, columns: usize },
    #[error("the factorisation of a {rows} × {columns} matrix did not converge")]
    NoConvergence { rows: usize, columns: usize },
}

/// The result of a factorisation.
pub type Result<T> = std::result::Result<T, Error>;

/// Eigenpairs of a symmetric matrix.
#[derive(Clone, Debug, PartialEq)]
pub struct Eigen<F> {
    /// Eigenvalues in descending order.
    pub values: Array1<F>,
    /// One eigenvector per row. Its first entry within 1% of the maximum magnitude is positive.
    pub vectors: Array2<F>,
}

/// A thin decomposition `leftᵀ · diag(values) · right`.
#[derive(Clone, Debug, PartialEq)]
pub struct Svd<F> {
    /// One left singular vector per row.
    pub left: Array2<F>,
    /// Singular values in descending order.
    pub values: Array1<F>,
    /// One right singular vector per row, with the sign convention of [`Eigen::vectors`].
    pub right: Array2<F>,
}

/// Validates the input, calls `solve` for ascending eigenpairs, and applies the order and sign conventions.
///
/// `solve` receives a row-major copy scaled to entries near 1, and returns `None` if it does not converge.
pub(crate) fn eigh<F: Real>(
    symmetric: ArrayView2<F>,
    solve: impl FnOnce(Array2<F>) -> Option<Eigen<F>>,
) -> Result<Eigen<F>> {
    let (rows, columns) = symmetric.dim();
    if rows != columns {
        return Err(Error::NotSquare { rows, columns });
    }
    let Some((scaled, scale)) = normalize_scale(symmetric)? else {
        return Ok(Eigen { values: Array1::zeros(rows), vectors: Array2::eye(rows) });
    };
    let ascending = solve(scaled).ok_or(Error::NoConvergence { rows, columns })?;
    let mut vectors = ascending.vectors.slice(s![..;-1, ..]).as_standard_layout().into_owned();
    for mut vector in vectors.rows_mut() {
        vector *= canonical_sign(vector.view());
    }
    Ok(Eigen { values: ascending.values.iter().rev().map(|&value| value * scale).collect(), vectors })
}

/// As [`eigh`], for a `solve` that returns descending singular triples.
pub(crate) fn svd<F: Real>(
    matrix: ArrayView2<F>,
    solve: impl FnOnce(Array2<F>) -> Option<Svd<F>>,
) -> Result<Svd<F>> {
    let (rows, columns) = matrix.dim();
    let Some((scaled, scale)) = normalize_scale(matrix)? else {
        let count = rows.min(columns);
        let identity = |length| Array2::from_shape_fn((count, length), |(i, j)| F::of(f64::from(i == j)));
        return Ok(Svd { left: identity(rows), values: Array1::zeros(count), right: identity(columns) });
    };
    let mut svd = solve(scaled).ok_or(Error::NoConvergence { rows, columns })?;
    for (mut left, mut right) in svd.left.rows_mut().into_iter().zip(svd.right.rows_mut()) {
        let sign = canonical_sign(right.view());
        left *= sign;
        right *= sign;
    }
    svd.values *= scale;
    Ok(svd)
}

/// A row-major copy divided by a power of two, and that power; `None` for a zero or empty matrix.
///
/// The iterative solvers square the entries, which would overflow or underflow at extreme scales.
fn normalize_scale<F: Real>(matrix: ArrayView2<F>) -> Result<Option<(Array2<F>, F)>> {
    let (max_abs, finite) =
        matrix.fold((F::zero(), true), |(max, finite), x| (max.max(x.abs()), finite & x.is_finite()));
    if !finite {
        return Err(Error::NotFinite { rows: matrix.nrows(), columns: matrix.ncols() });
    }
    Ok((max_abs > F::zero()).then(|| {
        let scale = F::of(max_abs.to_double().log2().floor().min(1023.0).exp2());
        (matrix.as_standard_layout().mapv(|x| x / scale), scale)
    }))
}

/// The sign of the first entry within 1% of the maximum magnitude. The tolerance keeps rounding error from breaking
/// ties in symmetric vectors.
fn canonical_sign<F: Real>(vector: ArrayView1<F>) -> F {
    let threshold = vector.fold(F::zero(), |max, x| max.max(x.abs())) * F::of(0.99);
    vector.iter().find(|x| x.abs() >= threshold).map_or(F::one(), |x| x.signum())
}

/// Negates each row of `basis` whose dot product with the corresponding row of `rows` is negative.
pub(crate) fn align_signs<F: Real>(mut basis: Array2<F>, rows: ArrayView2<F>) -> Array2<F> {
    for (mut axis, row) in basis.axis_iter_mut(Axis(0)).zip(rows.rows()) {
        if axis.dot(&row) < F::zero() {
            axis.mapv_inplace(|x| -x);
        }
    }
    basis
}

/// Copies the lower triangle over the upper one, in blocks that stay in cache.
pub(crate) fn mirror_lower<F: Real>(matrix: &mut Array2<F>) {
    const BLOCK: usize = 16;
    let n = matrix.nrows();
    let values = matrix.as_slice_mut().expect("products are row-major");
    for block_start in (0..n).step_by(BLOCK) {
        for column in block_start..n {
            for row in block_start..column.min(block_start + BLOCK) {
                values[row * n + column] = values[column * n + row];
            }
        }
    }
}
