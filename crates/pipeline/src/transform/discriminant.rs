//! Regularized linear discriminant analysis (LDA) in closed form, for features that outnumber the samples.
//!
//! The transform centres a vector, whitens it by the within-class scatter, and projects it on the span of the
//! whitened class means. A random projection of the remainder is appended. It is zero for every training class's
//! mean, so it does not change their ranking, but it lets new classes be enrolled and unknown ones be verified.

use ndarray::{Array1, Array2, ArrayView2, Axis};
use serde::{Deserialize, Serialize};
use subspace_core::principal_axes;
use subspace_linalg_backend::{Backend, parallel};

use crate::{
    error::{Error, Result, require},
    frames::{LabelledFrames, find_non_zero_rows},
    labels::{group_indices, renumber},
};

/// The transform is fitted on at most this many frames, since the time is cubic in their number.
pub(crate) const MAX_DISCRIMINANT_FRAMES: usize = 2048;
/// A mean squared distance from the mean below this fraction of its squared norm is rounding error.
const MIN_RELATIVE_VARIANCE: f32 = 1e-10;

/// Regularized LDA. Followed by the cosine head, it compares whitened features with the class means.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct DiscriminantParams {
    /// Added to the eigenvalues of the within-class scatter, as a multiple of a frame's mean squared distance from
    /// the overall mean.
    pub ridge: f64,
    /// The number of random directions outside the span of the class means.
    pub residual_dimension: usize,
}

impl Default for DiscriminantParams {
    fn default() -> Self {
        Self { ridge: 0.01, residual_dimension: 128 }
    }
}

impl DiscriminantParams {
    pub(super) fn validate(&self) -> Result<()> {
        let Self { ridge, residual_dimension } = *self;
        require(
            (1e-4..=1e6).contains(&ridge),
            format!("the discriminant ridge is {ridge}, expected 1e-4 to 1e6"),
        )?;
        require(
            (1..=4096).contains(&residual_dimension),
            format!("`residual-dimension` is {residual_dimension}, expected 1 to 4096"),
        )
    }

    pub(super) fn fit(&self, sets: &[LabelledFrames], backend: Backend<f32>) -> Result<Discriminant> {
        let (mut deviations, classes) = sample_frames(sets)?;
        let mean = deviations.mean_axis(Axis(0)).ok_or(Error::NoWithinClassVariation)?;
        deviations -= &mean;
        let variance = deviations.outer_iter().map(|row| row.dot(&row)).sum::<f32>() / classes.len() as f32;
        if variance <= MIN_RELATIVE_VARIANCE * mean.dot(&mean) {
            return Err(Error::NoWithinClassVariation);
        }
        let class_means = subtract_class_means(&mut deviations, &classes);
        let whitening = Whitening::fit(deviations, self.ridge as f32 * variance, backend)?;

        let whitened_means = whitening.apply(class_means);
        let mut axes = principal_axes(whitened_means.view(), whitened_means.nrows() - 1, backend)?.vectors;
        let mut residual = generate_random_signs(self.residual_dimension, mean.len());
        let overlap = parallel::product(backend, residual.view(), axes.t());
        residual -= &parallel::product(backend, overlap.view(), axes.view());
        axes.append(Axis(0), residual.view()).expect("both have one column per feature");
        Ok(Discriminant { mean, matrix: whitening.apply(axes) })
    }
}

/// Evenly spaced non-zero frames, one per row, and their classes numbered from 0.
fn sample_frames(sets: &[LabelledFrames]) -> Result<(Array2<f32>, Vec<usize>)> {
    let mut frames = Vec::new();
    for set in sets {
        frames.extend(find_non_zero_rows(set.frames).into_iter().map(|row| (set.frames.row(row), set.class)));
    }
    let count = frames.len().min(MAX_DISCRIMINANT_FRAMES);
    let (rows, classes): (Vec<_>, Vec<_>) =
        (0..count).map(|index| frames[index * frames.len() / count]).unzip();
    let mut matrix = Array2::zeros((count, rows.first().ok_or(Error::NoWithinClassVariation)?.len()));
    for (mut target, row) in matrix.outer_iter_mut().zip(rows) {
        target.assign(&row);
    }
    Ok((matrix, renumber(classes.into_iter().map(Some))))
}

/// Subtracts its class's mean from each row, and returns the means.
fn subtract_class_means(rows: &mut Array2<f32>, classes: &[usize]) -> Array2<f32> {
    let members = group_indices(classes.iter().copied());
    let mut means = Array2::zeros((members.len(), rows.ncols()));
    for (mut mean, members) in means.outer_iter_mut().zip(&members) {
        for &index in members {
            mean.scaled_add((members.len() as f32).recip(), &rows.row(index));
        }
        for &index in members {
            rows.row_mut(index).scaled_add(-1.0, &mean);
        }
    }
    means
}

/// A random projection that preserves norms in expectation. The signs come from the SplitMix64 generator.
fn generate_random_signs(row_count: usize, column_count: usize) -> Array2<f32> {
    let magnitude = (row_count as f32).sqrt().recip();
    let mut signs = vec![0.0; row_count * column_count];
    for (chunk, index) in signs.chunks_mut(64).zip(1u64..) {
        let mut bits = index.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^= bits >> 31;
        for (bit, sign) in chunk.iter_mut().enumerate() {
            *sign = [magnitude, -magnitude][(bits >> bit) as usize & 1];
        }
    }
    Array2::from_shape_vec((row_count, column_count), signs).expect("sized above")
}

/// (I + DᵀD / ridge)^-½ = I − Dᵀ U diag(gains) Uᵀ D, for deviations D with DDᵀ = U Λ Uᵀ.
struct Whitening {
    deviations: Array2<f32>,
    /// Uᵀ
    eigenvectors: Array2<f32>,
    gains: Array1<f32>,
    backend: Backend<f32>,
}

impl Whitening {
    fn fit(deviations: Array2<f32>, ridge: f32, backend: Backend<f32>) -> Result<Self> {
        let gram = parallel::gram(backend, deviations.view());
        let eigen = backend.eigh(gram.view()).map_err(hsnet::Error::from)?;
        // (1 − √(ridge / (λ + ridge))) / λ, in a form that is stable at λ = 0.
        let compute_gain = |value: f32| {
            let regularized = value.max(0.0) + ridge;
            (regularized + (ridge * regularized).sqrt()).recip()
        };
        Ok(Self { deviations, eigenvectors: eigen.vectors, gains: eigen.values.mapv(compute_gain), backend })
    }

    fn apply(&self, rows: Array2<f32>) -> Array2<f32> {
        let multiply = |a: &Array2<f32>, b: ArrayView2<f32>| parallel::product(self.backend, a.view(), b);
        let products = multiply(&rows, self.deviations.t());
        let coordinates = multiply(&products, self.eigenvectors.t()) * &self.gains;
        let weights = multiply(&coordinates, self.eigenvectors.view());
        rows - multiply(&weights, self.deviations.view())
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Discriminant {
    pub mean: Array1<f32>,
    /// One output dimension per row.
    pub matrix: Array2<f32>,
}

impl Discriminant {
    /// Zero frames stay zero.
    pub(super) fn apply(&self, frames: ArrayView2<f32>, backend: Backend<f32>) -> Result<Array2<f32>> {
        if let Some(expected) =
            [self.mean.len(), self.matrix.ncols()].into_iter().find(|&n| n != frames.ncols())
        {
            return Err(Error::Dimension { found: frames.ncols(), expected });
        }
        let mut centred = frames.to_owned();
        for row in find_non_zero_rows(&centred) {
            centred.row_mut(row).scaled_add(-1.0, &self.mean);
        }
        Ok(parallel::product(backend, centred.view(), self.matrix.t()))
    }
}
