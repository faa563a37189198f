//! Run-time dispatch for plain loops that the compiler vectorises by itself.

/// Runs `kernel` compiled for the widest instructions of this processor. Mark the closure and what it calls
/// `#[inline(always)]`.
///
/// The `FnOnce` bound matters: passed directly to `pulp`, a closure is called through a shim that is not
/// inlined, and so is compiled for the baseline processor.
#[inline(always)]
pub(crate) fn vectorized<R>(kernel: impl FnOnce() -> R) -> R {
    pulp::Arch::new().dispatch(kernel)
}
