//! The `f64` counterpart of `subspace_core::instances`. The command uses only `f32`, and does not build this crate.

/// Never called: it makes rustc instantiate the listed functions here.
#[inline(never)]
pub fn list_f64_instances() -> Vec<*const ()> {
    subspace_core::instances::list_instances::<f64>()
}
