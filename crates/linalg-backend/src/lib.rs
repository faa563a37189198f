#![doc = include_str!("../README.md")]

#[cfg(all(feature = "openblas", feature = "mkl"))]
compile_error!(
    "enable only one of the `openblas` and `mkl` features: both libraries export the same symbols, so one \
     would silently shadow the other"
);

#[cfg(any(feature = "openblas", feature = "mkl"))]
mod blas;
mod factors;
mod faer;
pub mod parallel;

use std::{fmt::Debug, iter::Sum};

pub use ndarray;
use ndarray::{Array2, ArrayView2, ArrayViewMut2, NdFloat};

#[cfg(feature = "mkl")]
pub use crate::blas::Blas as Mkl;
#[cfg(all(feature = "openblas", not(feature = "mkl")))]
pub use crate::blas::Blas as OpenBlas;
pub use crate::{
    factors::{Eigen, Error, Result, Svd},
    faer::Faer,
};

/// A reference to a backend, as stored in hyperparameter structs.
pub type Backend<F> = &'static dyn LinalgBackend<F>;

/// What [`LinalgBackend::gemm`] does with the values already in its output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    /// Overwrite them without reading them.
    Replace,
    /// Add the product to them.
    Add,
}

/// Products and factorisations. Every call runs on the calling thread and takes views of any layout.
pub trait LinalgBackend<F: Real>: Debug + Send + Sync {
    /// `faer`, `openblas` or `mkl`.
    fn name(&self) -> &'static str;

    /// The version string reported by the linked library.
    fn version(&self) -> String;

    /// The same library in double precision.
    fn double(&self) -> Backend<f64>;

    /// Writes or adds `a · b` to `out`.
    ///
    /// # Panics
    /// If the shapes are incompatible.
    fn gemm(&self, out: ArrayViewMut2<F>, mode: Output, a: ArrayView2<F>, b: ArrayView2<F>);

    /// `a · b`.
    ///
    /// # Panics
    /// If the shapes are incompatible.
    fn product(&self, a: ArrayView2<F>, b: ArrayView2<F>) -> Array2<F> {
        let mut out = Array2::zeros((a.nrows(), b.ncols()));
        self.gemm(out.view_mut(), Output::Replace, a, b);
        out
    }

    /// `rows · rowsᵀ`, exactly symmetric, at half the cost of a general product.
    fn gram(&self, rows: ArrayView2<F>) -> Array2<F>;

    /// All eigenpairs of a symmetric matrix.
    fn eigh(&self, symmetric: ArrayView2<F>) -> Result<Eigen<F>>;

    /// The thin singular value decomposition.
    fn svd(&self, matrix: ArrayView2<F>) -> Result<Svd<F>>;

    /// Orthonormalizes `rows` by Householder QR. Returns `min(nrows, ncols)` rows.
    ///
    /// For linearly independent rows, the span and orientation of the first k rows are preserved for every k.
    fn orthonormalize(&self, rows: ArrayView2<F>) -> Array2<F>;
}

/// `f32` or `f64`.
pub trait Real: NdFloat + Default + Sum + bytemuck::Pod + sealed::Sealed {
    /// The nearest value to `x`.
    fn of(x: f64) -> Self;

    /// The same value as an `f64`.
    fn to_double(self) -> f64;

    /// The default backend.
    fn faer() -> Backend<Self>;
}

/// OpenBLAS or MKL if its feature is enabled, and faer otherwise.
pub fn linked<F: Real>() -> Backend<F> {
    F::linked()
}

mod sealed {
    pub trait Sealed: Sized {
        fn linked() -> &'static dyn super::LinalgBackend<Self>;
    }
}

#[cfg(any(feature = "openblas", feature = "mkl"))]
use crate::blas::Blas as Linked;
#[cfg(not(any(feature = "openblas", feature = "mkl")))]
use crate::faer::Faer as Linked;

// Backends are coerced to trait objects only here, so their generic code is instantiated once and not in every
// dependent crate.
macro_rules! real {
    ($float:ty) => {
        impl sealed::Sealed for $float {
            #[inline(never)]
            fn linked() -> Backend<Self> {
                &Linked
            }
        }

        impl Real for $float {
            #[inline(always)]
            fn of(x: f64) -> Self {
                x as Self
            }

            #[inline(always)]
            fn to_double(self) -> f64 {
                self.into()
            }

            #[inline(never)]
            fn faer() -> Backend<Self> {
                &Faer
            }
        }
    };
}
real!(f32);
real!(f64);
