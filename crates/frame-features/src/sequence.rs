//! Transforms that encode temporal order and variation, to which a subspace is otherwise invariant.

use ndarray::{Array1, Array2, ArrayView2, s};
use serde::{Deserialize, Serialize};

use crate::{Result, error, rows};

/// Appends a positional encoding to each L2-normalized frame: a Gaussian over `bins`, centred at the frame's
/// relative time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct TimeIndex {
    /// The number of features appended.
    pub bins: usize,
    /// The Gaussian's standard deviation, in bins.
    pub width: f64,
    /// The norm of the encoding, relative to the frame's norm of 1.
    pub weight: f64,
}

impl Default for TimeIndex {
    fn default() -> Self {
        Self { bins: 30, width: 3.0, weight: 0.1 }
    }
}

impl TimeIndex {
    /// Checks the ranges of the parameters.
    pub fn validate(&self) -> Result<()> {
        error::check_count("the number of time bins", self.bins, 4096)?;
        error::check_positive("the time index width", self.width)?;
        error::check_positive("the time index weight", self.weight)
    }

    /// Appends the encoding to each frame of one complete sequence.
    pub fn apply(&self, frames: ArrayView2<f32>) -> Result<Array2<f32>> {
        self.validate()?;
        let (length, feature_count) = frames.dim();
        let mut indexed = Array2::zeros((length, feature_count + self.bins));
        indexed.slice_mut(s![.., ..feature_count]).assign(&rows::normalize_rows(frames)?);
        for time in rows::non_zero_indices(frames) {
            let progress = if length > 1 { time as f64 / (length - 1) as f64 } else { 0.5 };
            let peak = progress * (self.bins - 1) as f64;
            // Offset the exponent by the nearest bin's, so that a narrow Gaussian cannot underflow.
            let nearest = (peak.round() - peak).powi(2);
            let encoding = Array1::from_shape_fn(self.bins, |bin| {
                ((nearest - (bin as f64 - peak).powi(2)) / (2.0 * self.width.powi(2))).exp()
            });
            let scale = self.weight / encoding.dot(&encoding).sqrt();
            indexed.slice_mut(s![time, feature_count..]).assign(&encoding.mapv(|x| (x * scale) as f32));
        }
        Ok(indexed)
    }
}

/// Concatenates each sliding window of frames into one frame: the rows of a block Hankel matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Stack {
    /// The number of frames per window.
    pub frames: usize,
    /// The dilation: 2 takes every second frame, so that a window spans twice the time.
    pub step: usize,
}

impl Default for Stack {
    fn default() -> Self {
        Self { frames: 5, step: 1 }
    }
}

impl Stack {
    /// Checks the ranges of the parameters.
    pub fn validate(&self) -> Result<()> {
        error::check_count("the number of stacked frames", self.frames, 1024)?;
        error::check_count("the step between stacked frames", self.step, 1024)
    }

    /// The windows of one complete sequence, skipping all-zero frames. A sequence shorter than a window is
    /// upsampled by repetition to fill one. A sequence of only zero frames gives one zero frame.
    pub fn apply(&self, frames: ArrayView2<f32>) -> Result<Array2<f32>> {
        self.validate()?;
        rows::check_finite(frames)?;
        let span = (self.frames - 1) * self.step + 1;
        let mut times = rows::non_zero_indices(frames);
        if (1..span).contains(&times.len()) {
            times = (0..span).map(|index| times[index * times.len() / span]).collect();
        }
        let feature_count = frames.ncols();
        let mut windows = Array2::zeros((times.windows(span).len().max(1), self.frames * feature_count));
        for (mut window, times) in windows.outer_iter_mut().zip(times.windows(span)) {
            for (index, &time) in times.iter().step_by(self.step).enumerate() {
                window
                    .slice_mut(s![index * feature_count..(index + 1) * feature_count])
                    .assign(&frames.row(time));
            }
        }
        Ok(windows)
    }
}

/// Subtracts a fraction of a set's own mean from its frames. This emphasizes variation over the static component,
/// such as a gesture over the person's body shape.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Centre {
    /// The fraction of the mean to subtract, in [0, 1). At 1, a constant set would become all zero.
    pub share: f64,
}

impl Default for Centre {
    fn default() -> Self {
        Self { share: 0.75 }
    }
}

impl Centre {
    /// Checks the ranges of the parameters.
    pub fn validate(&self) -> Result<()> {
        error::check_parameter(
            (0.0..1.0).contains(&self.share),
            "the centring `share`",
            self.share,
            "at least 0 and below 1",
        )
    }

    /// Centres the frames of one complete set. All-zero frames stay zero.
    pub fn apply(&self, frames: ArrayView2<f32>) -> Result<Array2<f32>> {
        self.validate()?;
        rows::check_finite(frames)?;
        let mut centred = &frames - rows::mean(frames, &rows::non_zero_indices(frames)) * self.share as f32;
        rows::restore_zero_rows(frames, &mut centred);
        Ok(centred)
    }
}
