//! The BLAS and LAPACK entry points of each precision, and what differs between the two libraries.

use std::ffi::{CStr, c_char, c_int};

use blas_src as _;
use cblas_sys::{CBLAS_LAYOUT as Layout, CBLAS_TRANSPOSE as Transpose, CBLAS_UPLO as Triangle};

use crate::Real;

type Int = *const c_int;
type Flag = *const c_char;
type Out = *mut c_int;

#[rustfmt::skip]
#[allow(clippy::type_complexity, reason = "these are the libraries' signatures")]
pub trait Routines: Real {
    const GEMM: unsafe extern "C" fn(Layout, Transpose, Transpose, c_int, c_int, c_int, Self, *const Self, c_int, *const Self, c_int, Self, *mut Self, c_int);
    const SYRK: unsafe extern "C" fn(Layout, Triangle, Transpose, c_int, c_int, Self, *const Self, c_int, Self, *mut Self, c_int);
    const SYEVD: unsafe extern "C" fn(Flag, Flag, Int, *mut Self, Int, *mut Self, *mut Self, Int, Out, Int, Out);
    const GESDD: unsafe extern "C" fn(Flag, Int, Int, *mut Self, Int, *mut Self, *mut Self, Int, *mut Self, Int, *mut Self, Int, Out, Out);
    const GEQRF: unsafe extern "C" fn(Int, Int, *mut Self, Int, *mut Self, *mut Self, Int, Out);
    const ORGQR: unsafe extern "C" fn(Int, Int, Int, *mut Self, Int, *const Self, *mut Self, Int, Out);
}

#[rustfmt::skip]
macro_rules! routines {
    ($float:ty: $gemm:ident, $syrk:ident, $syevd:ident, $gesdd:ident, $geqrf:ident, $orgqr:ident) => {
        impl Routines for $float {
            const GEMM: unsafe extern "C" fn(Layout, Transpose, Transpose, c_int, c_int, c_int, Self, *const Self, c_int, *const Self, c_int, Self, *mut Self, c_int) = cblas_sys::$gemm;
            const SYRK: unsafe extern "C" fn(Layout, Triangle, Transpose, c_int, c_int, Self, *const Self, c_int, Self, *mut Self, c_int) = cblas_sys::$syrk;
            const SYEVD: unsafe extern "C" fn(Flag, Flag, Int, *mut Self, Int, *mut Self, *mut Self, Int, Out, Int, Out) = lapack_sys::$syevd;
            const GESDD: unsafe extern "C" fn(Flag, Int, Int, *mut Self, Int, *mut Self, *mut Self, Int, *mut Self, Int, *mut Self, Int, Out, Out) = lapack_sys::$gesdd;
            const GEQRF: unsafe extern "C" fn(Int, Int, *mut Self, Int, *mut Self, *mut Self, Int, Out) = lapack_sys::$geqrf;
            const ORGQR: unsafe extern "C" fn(Int, Int, Int, *mut Self, Int, *const Self, *mut Self, Int, Out) = lapack_sys::$orgqr;
        }
    };
}
// Debian's OpenBLAS has no LAPACKE, so LAPACK is called through its Fortran symbols.
routines!(f32: cblas_sgemm, cblas_ssyrk, ssyevd_, sgesdd_, sgeqrf_, sorgqr_);
routines!(f64: cblas_dgemm, cblas_dsyrk, dsyevd_, dgesdd_, dgeqrf_, dorgqr_);

#[cfg(not(feature = "mkl"))]
pub(super) mod library {
    use super::{CStr, c_char, c_int};

    unsafe extern "C" {
        safe fn openblas_get_config() -> *const c_char;
        safe fn openblas_set_num_threads(threads: c_int);
    }

    pub(crate) const NAME: &str = "openblas";

    pub(crate) fn version() -> String {
        // SAFETY: OpenBLAS returns a static, NUL-terminated string.
        unsafe { CStr::from_ptr(openblas_get_config()) }.to_string_lossy().into_owned()
    }

    /// Disables OpenBLAS's thread pool, which would oversubscribe the cores: callers parallelize over tiles.
    pub(crate) fn make_sequential() {
        static ONCE: std::sync::Once = std::sync::Once::new();
        ONCE.call_once(|| openblas_set_num_threads(1));
    }
}

#[cfg(feature = "mkl")]
pub(super) mod library {
    use super::{CStr, c_char, c_int};

    unsafe extern "C" {
        fn MKL_Get_Version_String(buffer: *mut c_char, length: c_int);
    }

    pub(crate) const NAME: &str = "mkl";

    pub(crate) fn version() -> String {
        let mut buffer = [0; 256];
        // SAFETY: MKL may write all but the last byte, which keeps the string NUL-terminated.
        let text = unsafe {
            MKL_Get_Version_String(buffer.as_mut_ptr(), 255);
            CStr::from_ptr(buffer.as_ptr())
        };
        text.to_string_lossy().trim().to_owned()
    }

    /// No-op: the sequential build of MKL is linked.
    pub(crate) fn make_sequential() {}
}
