//! Compiles the large generic functions for `f32` once, in this crate.
//!
//! A generic function is normally compiled again in every crate that calls it. If it is `#[inline(never)]` and an
//! upstream crate has instantiated it, rustc links to that instance instead.

use crate::{FrameStream, Real, Scorer, Subspace, SubspaceParams, canonical_angles, principal_axes};

/// Never called: being public and not generic is what makes rustc instantiate the listed functions.
#[inline(never)]
pub fn list_f32_instances() -> Vec<*const ()> {
    list_instances::<f32>()
}

/// The addresses of the large generic functions.
pub fn list_instances<F: Real>() -> Vec<*const ()> {
    vec![
        canonical_angles::<F> as _,
        principal_axes::<F> as _,
        Subspace::<F>::from_orthonormal as _,
        Subspace::<F>::span as _,
        SubspaceParams::<F>::fit as _,
        SubspaceParams::<F>::fit_all as _,
        FrameStream::<F>::push as _,
        FrameStream::<F>::merge as _,
        FrameStream::<F>::finish_with_size as _,
        Scorer::<F>::pair as _,
        Scorer::<F>::paired as _,
        Scorer::<F>::all_pairs as _,
        Scorer::<F>::search as _,
    ]
}
