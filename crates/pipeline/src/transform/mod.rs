//! The third stage: from feature vectors to feature vectors.

mod discriminant;
mod kernel;
mod within_class;

use ndarray::{Array2, ArrayView2, Axis, CowArray, Ix2, s};
use serde::{Deserialize, Serialize};
use subspace_frame_features::{Centre, KernelParams, Pca, PcaParams, Stack, TimeIndex, normalize_rows};
use subspace_linalg_backend::Backend;

pub(crate) use self::discriminant::{Discriminant, MAX_DISCRIMINANT_FRAMES};
pub(crate) use self::kernel::{Kernel, LandmarkSources};
pub(crate) use self::within_class::WithinClassWhitening;
pub use self::{discriminant::DiscriminantParams, within_class::WithinClassParams};
use crate::{
    error::Result,
    frames::{LabelledFrames, concatenate_rows},
    parallel::try_map,
};

/// Optional transforms of the feature vectors, applied in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Steps {
    /// Projects on principal components.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pca: Option<PcaParams>,
    /// Subtracts a fraction of the set's own mean.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub centre: Option<Centre>,
    /// Concatenates consecutive frames.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stack: Option<Stack>,
    /// Appends each frame's position in its sequence.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_index: Option<TimeIndex>,
    /// Maps unit frames into a Gaussian kernel's feature space, which gives any head its kernel version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel: Option<KernelParams>,
    /// Whitens the variation within the classes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub within_class: Option<WithinClassParams>,
    /// Projects on the directions that separate the training classes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub discriminant: Option<DiscriminantParams>,
}

impl Steps {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether a step is fitted to training frames.
    pub(crate) fn needs_training_data(&self) -> bool {
        self.pca.is_some()
            || self.kernel.is_some()
            || self.within_class.is_some()
            || self.discriminant.is_some()
    }

    /// Whether a step combines several frames of a set.
    pub(crate) fn needs_sets(&self) -> bool {
        self.centre.is_some() || self.stack.is_some() || self.time_index.is_some()
    }

    pub(crate) fn validate(&self) -> Result<()> {
        self.pca.as_ref().map(PcaParams::validate).transpose()?;
        self.centre.as_ref().map(Centre::validate).transpose()?;
        self.stack.as_ref().map(Stack::validate).transpose()?;
        self.time_index.as_ref().map(TimeIndex::validate).transpose()?;
        self.kernel.as_ref().map(KernelParams::validate).transpose()?;
        self.discriminant.as_ref().map(DiscriminantParams::validate).transpose()?;
        self.within_class.as_ref().map_or(Ok(()), WithinClassParams::validate)
    }

    pub(crate) fn fit<'a>(&self, sets: &[LabelledFrames<'a>], backend: Backend<f32>) -> Result<Transforms> {
        let frames: Vec<_> = sets.iter().map(|set| set.frames).collect();
        let mut transforms = Transforms::default();
        if let Some(pca) = self.pca {
            transforms.0.push(Transform::Pca(pca.fit(concatenate_rows(frames.clone())?.view(), backend)?));
        }
        transforms.0.extend(self.centre.map(Transform::Centre));
        transforms.0.extend(self.stack.map(Transform::Stack));
        transforms.0.extend(self.time_index.map(Transform::TimeIndex));
        if let Some(kernel) = self.kernel {
            // The landmarks are sampled from three times as many frames, spread over all sets.
            let frame_count: usize = frames.iter().map(|set| set.nrows()).sum();
            let stride = (frame_count / (3 * kernel.landmarks)).max(1);
            let candidates = try_map(&frames, |set| {
                let transformed = transforms.apply(set.view().into(), backend)?;
                Ok(normalize_rows(transformed.slice(s![..;stride, ..]))?)
            })?;
            let (map, rows) = kernel.fit_with_indices(concatenate_rows(&candidates)?.view(), backend)?;
            let mut row_classes = Vec::new();
            for (set, frames) in sets.iter().zip(&candidates) {
                row_classes.extend(std::iter::repeat_n(set.class, frames.nrows()));
            }
            let classes = rows.iter().map(|&row| row_classes[row]).collect();
            let sources = Some(LandmarkSources { classes, labels: Vec::new() });
            transforms.0.push(Transform::Kernel(Box::new(Kernel { map, sources })));
        }
        if let Some(within_class) = self.within_class {
            let transformed = transforms.apply_all(&frames, backend)?;
            let sets: Vec<_> =
                sets.iter().zip(&transformed).map(|(set, frames)| set.with_frames(frames)).collect();
            transforms.0.push(Transform::WithinClass(within_class.fit(&sets, backend)?));
        }
        if let Some(discriminant) = self.discriminant {
            // Copying the temporal encoder's features would double the peak memory.
            let transformed =
                if transforms.0.is_empty() { Vec::new() } else { transforms.apply_all(&frames, backend)? };
            let with_transformed = |(index, set): (usize, &LabelledFrames<'a>)| {
                set.with_frames(transformed.get(index).unwrap_or(set.frames))
            };
            let sets: Vec<_> = sets.iter().enumerate().map(with_transformed).collect();
            transforms.0.push(Transform::Discriminant(discriminant.fit(&sets, backend)?));
        }
        Ok(transforms)
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Transform {
    Pca(Pca),
    Centre(Centre),
    Stack(Stack),
    TimeIndex(TimeIndex),
    Kernel(Box<Kernel>),
    WithinClass(WithinClassWhitening),
    Discriminant(Discriminant),
}

impl Transform {
    fn apply(&self, frames: ArrayView2<f32>, backend: Backend<f32>) -> Result<Array2<f32>> {
        Ok(match self {
            Self::Pca(pca) => pca.transform(frames, backend)?,
            Self::Centre(centre) => centre.apply(frames)?,
            Self::Stack(stack) => stack.apply(frames)?,
            Self::TimeIndex(time_index) => time_index.apply(frames)?,
            Self::Kernel(kernel) => kernel.map.transform(normalize_rows(frames)?.view(), backend)?,
            Self::WithinClass(whitening) => whitening.apply(frames, backend)?,
            Self::Discriminant(discriminant) => discriminant.apply(frames, backend)?,
        })
    }

    /// Whether each output row depends on one input row alone.
    fn is_row_wise(&self) -> bool {
        matches!(self, Self::Pca(_) | Self::Kernel(_) | Self::WithinClass(_) | Self::Discriminant(_))
    }

    fn output_dimension(&self, input_dimension: usize) -> usize {
        match self {
            Self::Pca(pca) => pca.output_dimension(),
            Self::Centre(_) | Self::WithinClass(_) => input_dimension,
            Self::Stack(stack) => input_dimension.saturating_mul(stack.frames),
            Self::TimeIndex(time_index) => input_dimension.saturating_add(time_index.bins),
            Self::Kernel(kernel) => kernel.map.output_dimension(),
            Self::Discriminant(discriminant) => discriminant.matrix.nrows(),
        }
    }

    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Pca(_) => "PCA",
            Self::Centre(_) => "centring",
            Self::Stack(_) => "stacked frames",
            Self::TimeIndex(_) => "time index",
            Self::Kernel(_) => "Gaussian kernel",
            Self::WithinClass(_) => "within-class whitening",
            Self::Discriminant(_) => "linear discriminant",
        }
    }
}

/// Fitted transforms, in the order of application.
#[derive(Clone, Debug, Default)]
pub(crate) struct Transforms(pub Vec<Transform>);

impl Transforms {
    pub(crate) fn find_kernel_mut(&mut self) -> Option<&mut Kernel> {
        self.0.iter_mut().find_map(|transform| match transform {
            Transform::Kernel(kernel) => Some(&mut **kernel),
            _ => None,
        })
    }

    /// Transforms the frames of one whole sample.
    pub(crate) fn apply<'a>(
        &self,
        mut frames: CowArray<'a, f32, Ix2>,
        backend: Backend<f32>,
    ) -> Result<CowArray<'a, f32, Ix2>> {
        for transform in &self.0 {
            frames = transform.apply(frames.view(), backend)?.into();
        }
        Ok(frames)
    }

    /// Transforms the frames of each sample. Samples of one frame share their matrix products.
    pub(crate) fn apply_all(
        &self,
        samples: &[&Array2<f32>],
        backend: Backend<f32>,
    ) -> Result<Vec<Array2<f32>>> {
        let is_one_matrix = !samples.is_empty()
            && !self.0.is_empty()
            && self.0.iter().all(Transform::is_row_wise)
            && samples.iter().all(|frames| frames.nrows() == 1);
        if !is_one_matrix {
            return try_map(samples, |frames| Ok(self.apply(frames.view().into(), backend)?.into_owned()));
        }
        let rows = self.apply(concatenate_rows(samples.iter().copied())?.into(), backend)?;
        Ok(rows.axis_chunks_iter(Axis(0), 1).map(|row| row.to_owned()).collect())
    }

    /// Whether the result depends on the order of the frames.
    pub(crate) fn uses_order(&self) -> bool {
        self.0.iter().any(|transform| matches!(transform, Transform::Stack(_) | Transform::TimeIndex(_)))
    }

    pub(crate) fn output_dimension(&self, input_dimension: usize) -> usize {
        self.0.iter().fold(input_dimension, |dimension, transform| transform.output_dimension(dimension))
    }
}
