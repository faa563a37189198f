//! The range of the training pixels, against which later images are converted or refused.

use std::ops::ControlFlow;

use subspace_datasets::{Frames, Image, Sample};

use crate::{
    error::{Error, Result},
    frames::read_frames,
    parallel::try_map,
};

/// If this many samples have 8 bits, the scale is known. Otherwise it is measured on the larger number.
const BYTE_SURVEY_SIZE: usize = 4;
const FLOAT_SURVEY_SIZE: usize = 128;
/// Pixels are refused if they span this many times the training range,
const MAX_SPAN_RATIO: f32 = 4.0;
/// or if a sample's brightest pixel is this many times darker than that of every training sample.
const MAX_DARKNESS_RATIO: f32 = 8.0;

/// Values are on the scale of [`Image::Floats`], where 8-bit pixels run from 0 to 1.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PixelRange {
    pub low: f32,
    pub high: f32,
    /// The smallest, over the training samples, of a sample's largest absolute value.
    pub min_peak: f32,
}

/// The range of the pixels of some images.
#[derive(Clone, Copy)]
pub(crate) struct Extent {
    low: f32,
    high: f32,
    are_bytes: bool,
    /// Whether every value is a multiple of 1/255, so that the scale is that of 8-bit data.
    are_quantized: bool,
}

impl Extent {
    pub(crate) const EMPTY: Self =
        Self { low: f32::INFINITY, high: f32::NEG_INFINITY, are_bytes: true, are_quantized: true };

    fn measure(images: &[Image]) -> Self {
        let mut extent = Self::EMPTY;
        for image in images {
            extent = extent.merge(match image {
                Image::Bytes(pixels) => {
                    let (low, high) =
                        pixels.fold((u8::MAX, 0), |(low, high), &value| (low.min(value), high.max(value)));
                    Self { low: f32::from(low) / 255.0, high: f32::from(high) / 255.0, ..Self::EMPTY }
                }
                Image::Floats(pixels) => Self {
                    low: pixels.fold(f32::INFINITY, |low, &value| low.min(value)),
                    high: pixels.fold(f32::NEG_INFINITY, |high, &value| high.max(value)),
                    are_bytes: false,
                    are_quantized: pixels
                        .iter()
                        .all(|value| (value * 255.0 - (value * 255.0).round()).abs() < 1e-3),
                },
            });
        }
        extent
    }

    fn merge(self, other: Self) -> Self {
        Self {
            low: self.low.min(other.low),
            high: self.high.max(other.high),
            are_bytes: self.are_bytes && other.are_bytes,
            are_quantized: self.are_quantized && other.are_quantized,
        }
    }

    /// The largest absolute value; negative if there are no pixels.
    fn peak(self) -> f32 {
        self.high.max(-self.low)
    }
}

impl PixelRange {
    /// Measures the first frames of the first samples in `order`. It is `None` if they are all black.
    pub(crate) fn measure(samples: &[Sample], order: &[usize]) -> Result<Option<Self>> {
        let measure_first = |count: usize| {
            try_map(&order[..order.len().min(count)], |&index| measure_first_run(&samples[index]))
        };
        let mut extents = measure_first(BYTE_SURVEY_SIZE)?;
        if !extents.iter().all(|extent| extent.are_bytes && extent.peak() > 0.0) {
            extents = measure_first(FLOAT_SURVEY_SIZE)?;
        }
        let total = extents.iter().copied().fold(Extent::EMPTY, Extent::merge);
        let (low, high) = if total.are_bytes { (0.0, 1.0) } else { (total.low, total.high) };
        let min_peak = extents.iter().map(|extent| extent.peak()).filter(|&peak| peak > 0.0).reduce(f32::min);
        Ok(min_peak.map(|min_peak| Self { low, high, min_peak }).filter(|_| (high - low).is_finite()))
    }

    /// Whether the training pixels were on the scale from 0 to `full_scale`.
    fn has_scale(&self, full_scale: f32) -> bool {
        self.low >= -0.5 * self.high && (0.25 * full_scale..=2.0 * full_scale).contains(&self.high)
    }

    /// Converts a run of images between the scales 0 to 1 and 0 to 255 if needed, and refuses pixels that are
    /// far outside the range. `seen` accumulates the sample's pixels for [`PixelRange::check_brightness`].
    pub(crate) fn adapt<'a>(&self, images: Vec<Image<'a>>, seen: &mut Extent) -> Result<Vec<Image<'a>>> {
        if self.has_scale(1.0) && images.iter().all(|image| matches!(image, Image::Bytes(_))) {
            return Ok(images);
        }
        let found = Extent::measure(&images);
        // Resampling overshoots a little, so the bounds of 0 to 255 are not exact.
        let is_byte_scale =
            found.low >= -16.0 && (MAX_SPAN_RATIO * self.high.max(1.0)..=271.0).contains(&found.high);
        if self.has_scale(1.0) && is_byte_scale {
            return Ok(rescale(&images, 1.0 / 255.0));
        }
        if self.has_scale(255.0) && self.high <= 271.0 && found.are_bytes {
            return Ok(rescale(&images, 255.0));
        }
        let span = (self.high - self.low).max(self.min_peak);
        let is_signed = self.low < -0.5 * self.high;
        let max_undershoot = if is_signed { MAX_SPAN_RATIO - 1.0 } else { 0.75 } * span;
        let is_outside =
            found.high > self.low + MAX_SPAN_RATIO * span || found.low < self.low.min(0.0) - max_undershoot;
        if is_outside || is_signed && found.are_bytes && found.peak() > 0.0 {
            return Err(self.make_error(found));
        }
        *seen = seen.merge(found);
        Ok(images)
    }

    /// Refuses a sample that is far darker than the training samples, as 10-bit data in a 16-bit file is.
    pub(crate) fn check_brightness(&self, seen: Extent) -> Result<()> {
        let is_dark = seen.peak() > 0.0 && seen.peak() < self.min_peak / MAX_DARKNESS_RATIO;
        if is_dark && !(seen.are_quantized && self.has_scale(1.0)) {
            Err(self.make_error(seen))
        } else {
            Ok(())
        }
    }

    fn make_error(&self, found: Extent) -> Error {
        Error::PixelRange { found: [found.low, found.high], expected: [self.low, self.high] }
    }
}

fn measure_first_run(sample: &Sample) -> Result<Extent> {
    let mut extent = Extent::EMPTY;
    read_frames(sample, &mut |frames| {
        if let Frames::Images(images) = &frames {
            extent = Extent::measure(images);
        }
        Ok(ControlFlow::Break(()))
    })?;
    Ok(extent)
}

fn rescale<'a>(images: &[Image], factor: f32) -> Vec<Image<'a>> {
    let rescale_image = |image: &Image| match image {
        Image::Bytes(pixels) => pixels.mapv(|value| f32::from(value) * (factor / 255.0)),
        Image::Floats(pixels) => pixels.mapv(|value| value * factor),
    };
    images.iter().map(|image| Image::Floats(rescale_image(image).into())).collect()
}
