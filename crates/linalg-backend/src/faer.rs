//! The default backend, in pure Rust.

use faer::{
    Accum, ColMut, MatMut, MatRef, Par,
    dyn_stack::{MemBuffer, MemStack},
    linalg::{
        evd,
        matmul::{
            matmul,
            triangular::{self, BlockStructure},
        },
        svd,
    },
    traits::RealField,
};
use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut2};

use crate::{Backend, Eigen, LinalgBackend, Output, Real, Result, Svd, factors};

/// [faer](https://docs.rs/faer), which selects its SIMD level at run time and needs no system library.
#[derive(Clone, Copy, Debug)]
pub struct Faer;

impl<F: Real + RealField> LinalgBackend<F> for Faer {
    fn name(&self) -> &'static str {
        "faer"
    }

    fn version(&self) -> String {
        // faer exposes no version string; this is the version that the manifest requires.
        "faer 0.24".to_owned()
    }

    fn double(&self) -> Backend<f64> {
        f64::faer()
    }

    fn gemm(&self, out: ArrayViewMut2<F>, mode: Output, a: ArrayView2<F>, b: ArrayView2<F>) {
        let accum = match mode {
            Output::Replace => Accum::Replace,
            Output::Add => Accum::Add,
        };
        matmul(as_mat_mut(out), accum, as_mat_ref(a), as_mat_ref(b), F::of(1.0), Par::Seq);
    }

    fn gram(&self, rows: ArrayView2<F>) -> Array2<F> {
        let mut out = Array2::zeros((rows.nrows(), rows.nrows()));
        triangular::matmul(
            as_mat_mut(out.view_mut()),
            BlockStructure::TriangularLower,
            Accum::Replace,
            as_mat_ref(rows),
            BlockStructure::Rectangular,
            as_mat_ref(rows).transpose(),
            BlockStructure::Rectangular,
            F::of(1.0),
            Par::Seq,
        );
        factors::mirror_lower(&mut out);
        out
    }

    fn eigh(&self, symmetric: ArrayView2<F>) -> Result<Eigen<F>> {
        factors::eigh(symmetric, |matrix| {
            let n = matrix.nrows();
            let (mut values, mut vectors) = (vec![F::default(); n], Array2::zeros((n, n)));
            let scratch = evd::self_adjoint_evd_scratch::<F>(
                n,
                evd::ComputeEigenvectors::Yes,
                Par::Seq,
                Default::default(),
            );
            evd::self_adjoint_evd(
                as_mat_ref(matrix.t()),
                ColMut::from_slice_mut(&mut values).as_diagonal_mut(),
                Some(as_mat_mut(vectors.view_mut()).transpose_mut()),
                Par::Seq,
                MemStack::new(&mut MemBuffer::new(scratch)),
                Default::default(),
            )
            .ok()?;
            Some(Eigen { values: Array1::from(values), vectors })
        })
    }

    fn svd(&self, matrix: ArrayView2<F>) -> Result<Svd<F>> {
        factors::svd(matrix, |matrix| {
            let (rows, columns) = matrix.dim();
            let count = rows.min(columns);
            let mut values = vec![F::default(); count];
            let (mut left, mut right) = (Array2::zeros((count, rows)), Array2::zeros((count, columns)));
            let thin = svd::ComputeSvdVectors::Thin;
            let scratch = svd::svd_scratch::<F>(rows, columns, thin, thin, Par::Seq, Default::default());
            svd::svd(
                as_mat_ref(matrix.view()),
                ColMut::from_slice_mut(&mut values).as_diagonal_mut(),
                Some(as_mat_mut(left.view_mut()).transpose_mut()),
                Some(as_mat_mut(right.view_mut()).transpose_mut()),
                Par::Seq,
                MemStack::new(&mut MemBuffer::new(scratch)),
                Default::default(),
            )
            .ok()?;
            Some(Svd { left, values: Array1::from(values), right })
        })
    }

    fn orthonormalize(&self, rows: ArrayView2<F>) -> Array2<F> {
        let count = rows.nrows().min(rows.ncols());
        let mut basis = Array2::zeros((count, rows.ncols()));
        if count > 0 {
            // Without faer's `rayon` feature its convenience methods are sequential.
            let q = as_mat_ref(rows.t()).qr().compute_thin_Q();
            as_mat_mut(basis.view_mut()).transpose_mut().copy_from(q);
        }
        factors::align_signs(basis, rows)
    }
}

fn as_mat_ref<F>(array: ArrayView2<'_, F>) -> MatRef<'_, F> {
    let strides = array.strides();
    // SAFETY: pointer, shape and strides are those of a live view, whose lifetime the result keeps.
    unsafe { MatRef::from_raw_parts(array.as_ptr(), array.nrows(), array.ncols(), strides[0], strides[1]) }
}

fn as_mat_mut<F>(mut array: ArrayViewMut2<'_, F>) -> MatMut<'_, F> {
    let ((rows, columns), row_stride, column_stride) = (array.dim(), array.strides()[0], array.strides()[1]);
    // SAFETY: as in `as_mat_ref`; the exclusive view is consumed, so its elements are not aliased.
    unsafe { MatMut::from_raw_parts_mut(array.as_mut_ptr(), rows, columns, row_stride, column_stride) }
}
