//! One adapter for OpenBLAS and MKL.
//!
//! LAPACK is column-major, so it reads each row-major matrix as its transpose. The column vectors that it returns
//! are therefore already the row vectors that this crate exposes.

mod routines;

use std::ffi::c_int;

use cblas_sys::{
    CBLAS_LAYOUT::CblasRowMajor,
    CBLAS_TRANSPOSE::{self, CblasNoTrans, CblasTrans},
    CBLAS_UPLO::CblasLower,
};
use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut2, CowArray, Ix2, s};

use self::routines::{Routines, library};
use crate::{Backend, Eigen, LinalgBackend, Output, Result, Svd, factors};

/// The BLAS and LAPACK library that this build links.
#[derive(Clone, Copy, Debug)]
pub struct Blas;

impl<F: Routines> LinalgBackend<F> for Blas {
    fn name(&self) -> &'static str {
        library::NAME
    }

    fn version(&self) -> String {
        library::version()
    }

    fn double(&self) -> Backend<f64> {
        crate::linked()
    }

    fn gemm(&self, mut out: ArrayViewMut2<F>, mode: Output, a: ArrayView2<F>, b: ArrayView2<F>) {
        let ((m, k), n) = (a.dim(), b.ncols());
        assert!(b.nrows() == k && out.dim() == (m, n), "{:?} · {:?} into {:?}", a.dim(), b.dim(), out.dim());
        if m == 0 || n == 0 || k == 0 {
            if mode == Output::Replace {
                out.fill(F::zero());
            }
            return;
        }
        let Some(stride) = row_stride(out.view()) else {
            if row_stride(out.t()).is_some() {
                return self.gemm(out.reversed_axes(), mode, b.t(), a.t());
            }
            let product = self.product(a, b);
            return if mode == Output::Add { out += &product } else { out.assign(&product) };
        };
        let (a, b) = (Operand::new(a), Operand::new(b));
        let beta = F::of(f64::from(mode == Output::Add));
        library::make_sequential();
        // SAFETY: the shapes were checked above, and each stride is that of its live matrix.
        unsafe {
            F::GEMM(
                CblasRowMajor,
                a.transpose,
                b.transpose,
                to_c_int(m),
                to_c_int(n),
                to_c_int(k),
                F::one(),
                a.values.as_ptr(),
                a.stride,
                b.values.as_ptr(),
                b.stride,
                beta,
                out.as_mut_ptr(),
                stride,
            );
        }
    }

    fn gram(&self, rows: ArrayView2<F>) -> Array2<F> {
        let mut out = Array2::zeros((rows.nrows(), rows.nrows()));
        if rows.is_empty() {
            return out;
        }
        let (n, k, a) = (to_c_int(rows.nrows()), to_c_int(rows.ncols()), Operand::new(rows));
        let (input, output) = (a.values.as_ptr(), out.as_mut_ptr());
        library::make_sequential();
        // SAFETY: `a` is n × k with its own stride, and `out` is a dense n × n matrix.
        unsafe {
            F::SYRK(
                CblasRowMajor,
                CblasLower,
                a.transpose,
                n,
                k,
                F::one(),
                input,
                a.stride,
                F::zero(),
                output,
                n,
            );
        }
        factors::mirror_lower(&mut out);
        out
    }

    fn eigh(&self, symmetric: ArrayView2<F>) -> Result<Eigen<F>> {
        factors::eigh(symmetric, |mut vectors| {
            let mut values = Array1::zeros(vectors.nrows());
            let mut integer_workspace = vec![0; 3 + 5 * vectors.nrows()];
            let (n, count) = (to_c_int(vectors.nrows()), to_c_int(integer_workspace.len()));
            let (a, w, iwork) = (vectors.as_mut_ptr(), values.as_mut_ptr(), integer_workspace.as_mut_ptr());
            // SAFETY: `a` is dense n × n, `w` holds n values, and `iwork` has the documented length.
            call_lapack(|work, size, info| unsafe {
                F::SYEVD(c"V".as_ptr(), c"L".as_ptr(), &n, a, &n, w, work, size, iwork, &count, info);
            })?;
            Some(Eigen { values, vectors })
        })
    }

    fn svd(&self, matrix: ArrayView2<F>) -> Result<Svd<F>> {
        factors::svd(matrix, |mut matrix| {
            let (rows, columns) = matrix.dim();
            let count = rows.min(columns);
            let (mut left, mut right) = (Array2::zeros((rows, count)), Array2::zeros((count, columns)));
            let (mut values, mut integer_workspace) = (Array1::zeros(count), vec![0; 8 * count]);
            let (m, n, k) = (to_c_int(columns), to_c_int(rows), to_c_int(count));
            let (a, s, iwork) = (matrix.as_mut_ptr(), values.as_mut_ptr(), integer_workspace.as_mut_ptr());
            let (u, vt) = (right.as_mut_ptr(), left.as_mut_ptr());
            // SAFETY: seen column-major, `a` is m × n, `u` is m × k and `vt` is k × n, all dense.
            call_lapack(|work, size, info| unsafe {
                F::GESDD(c"S".as_ptr(), &m, &n, a, &m, s, u, &m, vt, &k, work, size, iwork, info);
            })?;
            Some(Svd { left: left.t().as_standard_layout().into_owned(), values, right })
        })
    }

    fn orthonormalize(&self, rows: ArrayView2<F>) -> Array2<F> {
        let count = rows.nrows().min(rows.ncols());
        let mut basis = rows.slice(s![..count, ..]).as_standard_layout().into_owned();
        if count > 0 {
            let mut scales = vec![F::zero(); count];
            let (m, n, a, tau) =
                (to_c_int(rows.ncols()), to_c_int(count), basis.as_mut_ptr(), scales.as_mut_ptr());
            // SAFETY: seen column-major, `a` is dense m × n with m ≥ n, and `tau` holds n values.
            call_lapack(|work, size, info| unsafe { F::GEQRF(&m, &n, a, &m, tau, work, size, info) })
                .and_then(|()| {
                    // SAFETY: the same buffers, now holding the reflectors.
                    call_lapack(|work, size, info| unsafe {
                        F::ORGQR(&m, &n, &n, a, &m, tau, work, size, info)
                    })
                })
                .expect("QR fails only on illegal arguments");
        }
        factors::align_signs(basis, rows)
    }
}

/// Calls a LAPACK routine twice: a workspace query, then the computation.
fn call_lapack<F: Routines>(routine: impl Fn(*mut F, *const c_int, *mut c_int)) -> Option<()> {
    library::make_sequential();
    let (mut workspace_size, mut info) = (F::zero(), 0);
    routine(&mut workspace_size, &-1, &mut info);
    // The size is returned as a float, which may have been rounded down in single precision.
    let mut work = vec![F::zero(); (workspace_size.to_double() * 1.001) as usize + 1];
    routine(work.as_mut_ptr(), &to_c_int(work.len()), &mut info);
    (info == 0).then_some(())
}

fn to_c_int(size: usize) -> c_int {
    size.try_into().expect("BLAS dimensions must be less than 2³¹")
}

/// The row stride (leading dimension), if BLAS can read `matrix` as row-major.
fn row_stride<F>(matrix: ArrayView2<F>) -> Option<c_int> {
    let (rows, columns) = matrix.dim();
    let stride = if rows == 1 { columns } else { matrix.strides()[0].try_into().ok()? };
    ((columns == 1 || matrix.strides()[1] == 1) && stride >= columns).then(|| to_c_int(stride))
}

/// A BLAS matrix argument. It is copied only when neither its rows nor its columns are contiguous.
struct Operand<'a, F> {
    values: CowArray<'a, F, Ix2>,
    transpose: CBLAS_TRANSPOSE,
    stride: c_int,
}

impl<'a, F: Routines> Operand<'a, F> {
    fn new(matrix: ArrayView2<'a, F>) -> Self {
        let (values, transpose, stride) = match (row_stride(matrix), row_stride(matrix.t())) {
            (Some(stride), _) => (matrix.into(), CblasNoTrans, stride),
            (_, Some(stride)) => (matrix.into(), CblasTrans, stride),
            _ => (matrix.as_standard_layout().into_owned().into(), CblasNoTrans, to_c_int(matrix.ncols())),
        };
        Self { values, transpose, stride }
    }
}
