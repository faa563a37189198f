//! Principal component analysis.

use ndarray::{Array1, Array2, ArrayView2};
use serde::{Deserialize, Serialize};
use subspace_core::principal_axes;
use subspace_linalg_backend::{Backend, parallel};

use crate::{Error, Result, error, rows};

/// Hyperparameters of a [`Pca`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct PcaParams {
    /// The maximum number of components. The result has fewer if the frames have a lower rank.
    pub dimension: usize,
    /// Subtract the training frames' mean. Without this, angles between frames in the kept span are unchanged.
    pub centre: bool,
    /// Scale every component to unit variance.
    pub whiten: bool,
}

impl Default for PcaParams {
    fn default() -> Self {
        Self { dimension: 512, centre: false, whiten: false }
    }
}

impl PcaParams {
    /// Checks the ranges of the parameters.
    pub fn validate(&self) -> Result<()> {
        error::check_parameter(self.dimension > 0, "the PCA dimension", self.dimension, "at least 1")
    }

    /// Fits the components on the non-zero frames.
    pub fn fit(&self, frames: ArrayView2<f32>, backend: Backend<f32>) -> Result<Pca> {
        self.validate()?;
        rows::check_finite(frames)?;
        let indices = rows::non_zero_indices(frames);
        let mean = self.centre.then(|| rows::mean(frames, &indices));
        let mut frames = rows::gather(frames, &indices, mean.as_ref());
        let factor = rows::scale_to_unit_rms(&mut frames).ok_or(Error::NoVariation("PCA"))?;
        let eigen = principal_axes(frames.view(), self.dimension, backend)?;
        let mut axes = eigen.vectors;
        if self.whiten {
            for (mut axis, value) in axes.outer_iter_mut().zip(eigen.values) {
                axis *= factor * (frames.nrows() as f32 / value).sqrt();
            }
        }
        Pca::from_parts(mean, axes)
    }
}

/// A projection on principal components.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Pca {
    mean: Option<Array1<f32>>,
    axes: Array2<f32>,
}

#[derive(Deserialize)]
struct Unchecked {
    mean: Option<Array1<f32>>,
    axes: Array2<f32>,
}

impl TryFrom<Unchecked> for Pca {
    type Error = Error;

    fn try_from(Unchecked { mean, axes }: Unchecked) -> Result<Self> {
        Self::from_parts(mean, axes)
    }
}

impl Pca {
    /// The inverse of [`Pca::mean`] and [`Pca::axes`].
    pub fn from_parts(mean: Option<Array1<f32>>, axes: Array2<f32>) -> Result<Self> {
        let invalid = |reason| Err(Error::InvalidModel { name: "PCA", reason });
        if axes.is_empty() {
            return invalid(format!("`axes` has shape {:?}, expected at least (1, 1)", axes.dim()));
        }
        if let Some(mean) = &mean
            && mean.len() != axes.ncols()
        {
            return invalid(format!("`mean` has length {}, expected {}", mean.len(), axes.ncols()));
        }
        let is_mean_finite = mean.as_ref().is_none_or(|mean| rows::all_finite(mean.view()));
        if !is_mean_finite || !rows::all_finite(axes.view()) {
            return invalid("`mean` or `axes` contains NaN or infinity".into());
        }
        Ok(Self { mean, axes })
    }

    /// The mean that is subtracted, if any.
    pub fn mean(&self) -> Option<&Array1<f32>> {
        self.mean.as_ref()
    }

    /// The components, one per row.
    pub fn axes(&self) -> &Array2<f32> {
        &self.axes
    }

    /// The number of input features.
    pub fn input_dimension(&self) -> usize {
        self.axes.ncols()
    }

    /// The number of components.
    pub fn output_dimension(&self) -> usize {
        self.axes.nrows()
    }

    /// Projects `frames` onto the components, ordered by descending variance.
    pub fn transform(&self, frames: ArrayView2<f32>, backend: Backend<f32>) -> Result<Array2<f32>> {
        rows::check_input(frames, self.input_dimension())?;
        let centred = self.mean.as_ref().map(|mean| rows::subtract_mean(frames, mean));
        let input = centred.as_ref().map_or(frames.view(), Array2::view);
        let mut components = parallel::product(backend, input, self.axes.t());
        rows::restore_zero_rows(frames, &mut components);
        rows::check_finite(components.view())?;
        Ok(components)
    }
}
