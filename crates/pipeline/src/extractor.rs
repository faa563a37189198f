//! The stages before the head, composed: from a sample to its feature vectors.

use std::ops::ControlFlow;

use hsnet::Network;
use ndarray::{Array2, ArrayView2, Axis, CowArray, Ix2};
use subspace_datasets::{Frames, Image, InputSchema, Sample};
use subspace_linalg_backend::Backend;

use crate::{
    context::Context,
    encoder::{Encoder, TemporalEncoder},
    error::{Error, Result},
    frames::{find_non_zero_rows, read_scaled_frames},
    parallel::try_map_indices,
    preprocess::{Extent, PixelRange, Preprocess, Resize},
    transform::Transforms,
};

/// Single images are transformed this many at a time, so that they share matrix products.
pub(crate) const IMAGE_BATCH_SIZE: usize = 128;

/// What one sample consists of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SampleKind {
    Set,
    SingleImage,
}

/// A sample, with the encoder's output if that is already known.
pub(crate) type CachedSample<'a> = (&'a Sample<'a>, Option<&'a Array2<f32>>);

#[derive(Clone, Debug)]
pub(crate) struct Extractor {
    pub sample_kind: SampleKind,
    /// How the training data was read.
    pub schema: InputSchema,
    /// `None` for vectors, during training, and for a model of format 1.
    pub pixel_range: Option<PixelRange>,
    pub preprocess: Preprocess,
    pub encoder: Encoder,
    /// The length of the encoder's output vectors.
    pub encoded_dimension: usize,
    /// Pools the encoded frames of a sample into one vector.
    pub temporal: Option<Box<TemporalEncoder>>,
    /// Whether a video decoder may scale the frames. Its filter differs slightly from the encoder's, so only the
    /// temporal encoder allows it.
    pub allows_decoder_scaling: bool,
    pub transforms: Transforms,
}

impl Extractor {
    pub(crate) fn feature_count(&self) -> usize {
        let pooled_dimension = self.temporal.as_ref().map(|temporal| temporal.feature_count());
        self.transforms.output_dimension(pooled_dimension.unwrap_or(self.encoded_dimension))
    }

    /// Whether the transforms receive one row per sample, so that samples can share their matrix products.
    pub(crate) fn has_single_rows(&self) -> bool {
        self.sample_kind == SampleKind::SingleImage || self.temporal.is_some()
    }

    /// The temporal encoder's output for a sample's encoded frames, or else those frames.
    pub(crate) fn pool_frames(&self, encoded: Array2<f32>, backend: Backend<f32>) -> Result<Array2<f32>> {
        match &self.temporal {
            Some(temporal) => temporal.encode(&encoded, backend),
            None => Ok(encoded),
        }
    }

    /// The stages, if the features are exactly those of an HS-Net. They can then be held at one byte each.
    pub(crate) fn as_plain_network(&self) -> Option<(&Resize, &Network)> {
        match (&self.preprocess, &self.encoder) {
            (Preprocess::Resize(resize), Encoder::HsNet(hsnet))
                if self.sample_kind == SampleKind::SingleImage
                    && hsnet.sketch.is_none()
                    && self.transforms.0.is_empty() =>
            {
                Some((resize, &hsnet.network))
            }
            _ => None,
        }
    }

    /// As [`read_scaled_frames`], and converts or refuses pixels that are outside the training range.
    fn read_within_range(
        &self,
        sample: &Sample,
        size: Option<[usize; 2]>,
        visit: &mut dyn FnMut(Frames<'_>) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let Some(range) = self.pixel_range else { return read_scaled_frames(sample, size, visit) };
        let mut seen = Extent::EMPTY;
        read_scaled_frames(sample, size, &mut |frames| match frames {
            Frames::Images(images) => visit(Frames::Images(range.adapt(images, &mut seen)?)),
            vectors => visit(vectors),
        })?;
        range.check_brightness(seen).map_err(|error| error.in_sample(sample))
    }

    /// Passes each run of a sample's frames to `consume`, as it was read and as the encoder's output.
    pub(crate) fn encode_runs(
        &self,
        sample: &Sample,
        consume: &mut dyn FnMut(&Frames, ArrayView2<f32>) -> Result<()>,
        context: &Context,
    ) -> Result<()> {
        let mut frame_count = 0;
        let size = match &self.encoder {
            Encoder::Pixels(pixels) if self.allows_decoder_scaling && pixels.crop == 1.0 => Some(pixels.size),
            _ => None,
        };
        self.read_within_range(sample, size, &mut |frames| {
            if frames.is_empty() {
                return Ok(ControlFlow::Continue(()));
            }
            let preprocessed = self.preprocess.apply(frames.view(), &self.schema, sample, frame_count)?;
            let mut rows = self.encoder.encode(preprocessed)?;
            if let Frames::Images(images) = &frames {
                context.check_cancelled()?;
                // In a set, a black image, as at the start of a video, is a zero frame whatever the encoder outputs.
                for (index, image) in images.iter().enumerate() {
                    if self.sample_kind == SampleKind::Set && is_black(image) {
                        rows.row_mut(index).fill(0.0);
                    }
                }
            }
            if rows.ncols() != self.encoded_dimension {
                return Err(Error::Dimension { found: rows.ncols(), expected: self.encoded_dimension });
            }
            frame_count += rows.nrows();
            consume(&frames, rows.view())?;
            Ok(ControlFlow::Continue(()))
        })
    }

    /// The input of the transforms for a sample, and its number of non-zero frames. Decoded images are held one run at a time, and `observe` sees each
    /// run as it was read.
    fn encode_frames(
        &self,
        sample: &Sample,
        observe: &mut dyn FnMut(&Frames) -> Result<()>,
        context: &Context,
    ) -> Result<(Array2<f32>, usize)> {
        let mut encoded = Array2::zeros((0, self.encoded_dimension));
        let mut append_run = |frames: &Frames, rows: ArrayView2<f32>| {
            encoded.append(Axis(0), rows).expect("the run's dimension was checked");
            observe(frames)
        };
        self.encode_runs(sample, &mut append_run, context)?;
        let frame_count = find_non_zero_rows(&encoded).len();
        Ok((
            self.pool_frames(encoded, context.backend).map_err(|error| error.in_sample(sample))?,
            frame_count,
        ))
    }

    /// As [`Extractor::encode_frames`], and checks that a single image is one.
    pub(crate) fn encode_sample(
        &self,
        sample: &Sample,
        observe: &mut dyn FnMut(&Frames) -> Result<()>,
        context: &Context,
    ) -> Result<(Array2<f32>, usize)> {
        let (encoded, frame_count) = self.encode_frames(sample, observe, context)?;
        let found = match (self.sample_kind, encoded.nrows()) {
            (SampleKind::Set, _) | (_, 1) => return Ok((encoded, frame_count)),
            (_, 0) => "no image",
            _ => "several images",
        };
        Err(Error::FrameKind { found, expected: "a single image" }.in_sample(sample))
    }

    /// The features of each of a sample's frames, one per row.
    pub(crate) fn extract(&self, sample: &Sample, context: &Context) -> Result<Array2<f32>> {
        let (encoded, _) = self.encode_frames(sample, &mut |_| Ok(()), context)?;
        let features = self.transforms.apply(encoded.into(), context.backend);
        Ok(features.map_err(|error| error.in_sample(sample))?.into_owned())
    }

    /// Calls `map` on each sample's index, features and number of non-zero frames, on all cores. Only a few samples'
    /// features exist at a time.
    pub(crate) fn map_features<T: Send>(
        &self,
        samples: &[CachedSample],
        context: &Context,
        map: &(dyn Fn(usize, Array2<f32>, usize) -> Result<T> + Sync),
    ) -> Result<Vec<T>> {
        let name_sample = |index: usize| move |error: Error| error.in_sample(samples[index].0);
        if !self.has_single_rows() {
            return try_map_indices(samples.len(), &|index| {
                let (encoded, frame_count) = self.encode_unless_cached(&samples[index], context)?;
                let features = self.transforms.apply(encoded, context.backend);
                features
                    .and_then(|features| map(index, features.into_owned(), frame_count))
                    .map_err(name_sample(index))
            });
        }
        let mut mapped = Vec::with_capacity(samples.len());
        for batch in samples.chunks(IMAGE_BATCH_SIZE) {
            let encode = |index: usize| {
                self.encode_unless_cached(&batch[index], context)
                    .map(|(rows, count)| (rows.into_owned(), count))
            };
            let encoded = try_map_indices(batch.len(), &encode)?;
            let features = self
                .transforms
                .apply_all(&Vec::from_iter(encoded.iter().map(|sample| &sample.0)), context.backend)?;
            for (features, (_, frame_count)) in features.into_iter().zip(encoded) {
                mapped.push(map(mapped.len(), features, frame_count).map_err(name_sample(mapped.len()))?);
            }
        }
        Ok(mapped)
    }

    fn encode_unless_cached<'a>(
        &self,
        &(sample, cached): &CachedSample<'a>,
        context: &Context,
    ) -> Result<(CowArray<'a, f32, Ix2>, usize)> {
        match cached {
            Some(encoded) => Ok((encoded.view().into(), encoded.nrows())),
            None => self
                .encode_sample(sample, &mut |_| Ok(()), context)
                .map(|(encoded, count)| (encoded.into(), count)),
        }
    }
}

fn is_black(image: &Image) -> bool {
    match image {
        Image::Bytes(pixels) => pixels.iter().all(|&value| value == 0),
        Image::Floats(pixels) => pixels.iter().all(|&value| value == 0.0),
    }
}
