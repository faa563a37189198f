#![doc = include_str!("../README.md")]

mod class;
mod error;
mod members;
mod method;
mod model;
mod scoring;

pub use ndarray;
pub use subspace_core::{Angles, Size, Subspace};
pub use subspace_whitening::{Backend, Band, Real, Spectrum, Weighting};

pub use crate::{
    class::{Class, ClassBuilder},
    error::{Error, Result},
    members::{Bagging, Members},
    method::{Ensemble, References},
    model::{Model, ModelState, Space},
    scoring::Candidate,
};
