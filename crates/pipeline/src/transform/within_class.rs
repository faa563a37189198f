//! Within-class covariance normalization (WCCN).

use ndarray::{Array2, ArrayView2, Axis, s};
use serde::{Deserialize, Serialize};
use subspace_core::principal_axes;
use subspace_frame_features::normalize_rows;
use subspace_linalg_backend::{Backend, parallel};

use crate::{
    error::{Error, Result, require},
    frames::{LabelledFrames, concatenate_rows, find_non_zero_rows},
    labels::group_indices,
};

/// The scatter matrix is estimated from about this many frames, evenly spaced within each class.
const MAX_FRAME_COUNT: usize = 4096;
/// Axes after this many stay unscaled. Their variance is small beside the ridge.
const MAX_AXIS_COUNT: usize = 1024;
/// Smaller mean squared distances between a unit frame and its class mean are rounding error.
const MIN_VARIANCE: f32 = 1e-9;

/// Maps unit frames by (S + ridge)^-½, where S is their scatter about their own class means.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WithinClassParams {
    /// Added to every eigenvalue of S, as a multiple of the mean eigenvalue.
    pub ridge: f64,
}

impl Default for WithinClassParams {
    fn default() -> Self {
        Self { ridge: 0.1 }
    }
}

impl WithinClassParams {
    pub(super) fn validate(&self) -> Result<()> {
        let ridge = self.ridge;
        require(
            (1e-6..=1e6).contains(&ridge),
            format!("the within-class ridge is {ridge}, expected 1e-6 to 1e6"),
        )
    }

    pub(super) fn fit(&self, sets: &[LabelledFrames], backend: Backend<f32>) -> Result<WithinClassWhitening> {
        let deviations = compute_deviations(sets)?;
        let scatter_trace = deviations.pow2().sum();
        if scatter_trace <= MIN_VARIANCE * deviations.nrows() as f32 {
            return Err(Error::NoWithinClassVariation);
        }
        let ridge = self.ridge as f32 * scatter_trace / deviations.ncols() as f32;
        let eigen = principal_axes(deviations.view(), MAX_AXIS_COUNT, backend)?;
        // x − MᵀMx scales axis i by √(ridge / (λᵢ + ridge)), and leaves the null space of S as it is.
        let scales = eigen.values.mapv(|value| (1.0 - (ridge / (value + ridge)).sqrt()).sqrt());
        Ok(WithinClassWhitening { matrix: eigen.vectors * scales.insert_axis(Axis(1)) })
    }
}

/// Unit frames less the mean of their class, one per row.
fn compute_deviations(sets: &[LabelledFrames]) -> Result<Array2<f32>> {
    let frame_count: usize = sets.iter().map(|set| set.frames.nrows()).sum();
    let stride = (frame_count / MAX_FRAME_COUNT).max(1);
    let mut deviations = Vec::new();
    for members in group_indices(sets.iter().map(|set| set.class)) {
        let frames = concatenate_rows(members.iter().map(|&index| sets[index].frames))?;
        let frames = normalize_rows(frames.select(Axis(0), &find_non_zero_rows(&frames)).view())?;
        if let Some(mean) = frames.mean_axis(Axis(0)).filter(|_| frames.nrows() > 1) {
            deviations.push(&frames.slice(s![..;stride, ..]) - mean);
        }
    }
    concatenate_rows(&deviations)
}

#[derive(Clone, Debug)]
pub(crate) struct WithinClassWhitening {
    /// M in x ↦ x − MᵀMx.
    pub matrix: Array2<f32>,
}

impl WithinClassWhitening {
    /// The whitened frames, at unit length.
    pub(super) fn apply(&self, frames: ArrayView2<f32>, backend: Backend<f32>) -> Result<Array2<f32>> {
        if frames.ncols() != self.matrix.ncols() {
            return Err(Error::Dimension { found: frames.ncols(), expected: self.matrix.ncols() });
        }
        let frames = normalize_rows(frames)?;
        let coordinates = parallel::product(backend, frames.view(), self.matrix.t());
        let whitened = frames - parallel::product(backend, coordinates.view(), self.matrix.view());
        Ok(normalize_rows(whitened.view())?)
    }
}
