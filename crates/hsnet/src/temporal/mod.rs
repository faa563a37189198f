//! HS-Net with a time axis, for multichannel sequences and for video.
//!
//! A sequence of vectors is a video of 1 × 1 pixels, so both take the same path. The filters are learned by the
//! routines of the image branches.

mod branch;
mod fit;
mod network;
mod params;
mod patches;
mod pooling;
mod presets;
mod resample;

pub use network::TemporalNetwork;
pub use params::{Coding, Patch, TemporalBranch, TemporalParams};
pub use resample::resample_clip;
