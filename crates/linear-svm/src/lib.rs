#![doc = include_str!("../README.md")]

mod descent;
mod error;
mod features;
mod model;
mod params;
mod smo;
mod tiles;

pub use error::{Error, Result};
pub use features::Features;
pub use model::{Convergence, LinearSvm};
pub use params::{ClassWeights, Solver, SvmParams};
pub use {linfa, ndarray};
