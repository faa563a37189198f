//! Reading a sample's frames, and matrices with one frame per row.

use std::ops::ControlFlow;

use ndarray::{Array2, ArrayView2, Axis};
use subspace_datasets::{Frames, Image, Sample};

use crate::error::{Error, Result};

/// The feature vectors of one training sample.
#[derive(Clone, Copy)]
pub(crate) struct LabelledFrames<'a> {
    pub class: usize,
    pub group: Option<usize>,
    pub frames: &'a Array2<f32>,
}

impl LabelledFrames<'_> {
    /// The same class and group with other frames.
    pub(crate) fn with_frames<'b>(&self, frames: &'b Array2<f32>) -> LabelledFrames<'b> {
        LabelledFrames { class: self.class, group: self.group, frames }
    }
}

/// Passes each run of a sample's frames to `visit` until it breaks or fails. Errors name the sample.
pub(crate) fn read_frames(
    sample: &Sample,
    visit: &mut dyn FnMut(Frames<'_>) -> Result<ControlFlow<()>>,
) -> Result<()> {
    read_scaled_frames(sample, None, visit)
}

/// As [`read_frames`], and lets the decoder scale images to `size`.
pub(crate) fn read_scaled_frames(
    sample: &Sample,
    size: Option<[usize; 2]>,
    visit: &mut dyn FnMut(Frames<'_>) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let mut result = Ok(());
    let mut visit_until_error = |frames: Frames<'_>| {
        visit(frames).unwrap_or_else(|error| {
            result = Err(error.in_sample(sample));
            ControlFlow::Break(())
        })
    };
    match size {
        Some(size) => sample.source.read_scaled(size, &mut visit_until_error)?,
        None => sample.source.read(&mut visit_until_error)?,
    }
    result
}

/// The images of a run of frames.
pub(crate) fn expect_images(frames: Frames<'_>) -> Result<Vec<Image<'_>>> {
    match frames {
        Frames::Images(images) => Ok(images),
        Frames::Vectors(_) => Err(Error::FrameKind { found: "vectors", expected: "images" }),
    }
}

/// Maps the only image of a sample.
pub(crate) fn map_single_image<T>(sample: &Sample, map: impl Fn(&Image) -> Result<T>) -> Result<T> {
    let mut mapped = None;
    read_frames(sample, &mut |frames| {
        for image in expect_images(frames)? {
            if mapped.replace(map(&image)?).is_some() {
                return Err(Error::FrameKind { found: "several images", expected: "a single image" });
            }
        }
        Ok(ControlFlow::Continue(()))
    })?;
    mapped.ok_or_else(|| Error::FrameKind { found: "no image", expected: "a single image" }.in_sample(sample))
}

/// Keeps evenly spaced images of a stream of unknown length, holding at most twice as many as it returns.
pub(crate) struct EvenSampler {
    count: usize,
    /// Doubles whenever `kept` is full.
    stride: usize,
    seen_count: usize,
    kept: Vec<Image<'static>>,
}

impl EvenSampler {
    pub(crate) fn new(count: usize) -> Self {
        Self { count, stride: 1, seen_count: 0, kept: Vec::new() }
    }

    /// `map` is called only on the images that are kept for now.
    pub(crate) fn extend(
        &mut self,
        images: &[Image],
        map: &dyn Fn(&Image) -> Result<Image<'static>>,
    ) -> Result<()> {
        for image in images {
            if self.seen_count.is_multiple_of(self.stride) {
                self.kept.push(map(image)?);
            }
            self.seen_count += 1;
            if self.kept.len() > 2 * self.count {
                self.kept = std::mem::take(&mut self.kept).into_iter().step_by(2).collect();
                self.stride *= 2;
            }
        }
        Ok(())
    }

    pub(crate) fn finish(self) -> Vec<Image<'static>> {
        select_evenly(self.kept.len(), self.count).into_iter().map(|index| self.kept[index].clone()).collect()
    }
}

/// The centres of `count` equal intervals of `0..length`, or every index if there are fewer.
pub(crate) fn select_evenly(length: usize, count: usize) -> Vec<usize> {
    let count = count.min(length);
    (0..count).map(|index| (2 * index + 1) * length / (2 * count)).collect()
}

pub(crate) fn is_all_zero(frames: ArrayView2<f32>) -> bool {
    frames.iter().all(|&value| value == 0.0)
}

/// The indices of the frames that have a non-zero value.
pub(crate) fn find_non_zero_rows(frames: &Array2<f32>) -> Vec<usize> {
    (0..frames.nrows()).filter(|&row| frames.row(row).iter().any(|&value| value != 0.0)).collect()
}

/// The rows of all `parts`, in order.
pub(crate) fn concatenate_rows<'a>(parts: impl IntoIterator<Item = &'a Array2<f32>>) -> Result<Array2<f32>> {
    concatenate_views(&parts.into_iter().map(Array2::view).collect::<Vec<_>>())
}

fn concatenate_views(parts: &[ArrayView2<f32>]) -> Result<Array2<f32>> {
    let expected = parts.first().map_or(0, ArrayView2::ncols);
    if let Some(part) = parts.iter().find(|part| part.ncols() != expected) {
        return Err(Error::Dimension { found: part.ncols(), expected });
    }
    Ok(ndarray::concatenate(Axis(0), parts).unwrap_or_default())
}

/// The index of a sample, and the features of a part of it. Only the transforms are fitted on it.
pub(crate) type Crop = (usize, Array2<f32>);

/// Appends the crops of the selected `samples` to `sets`.
pub(crate) fn append_crops<'a>(
    sets: &mut Vec<LabelledFrames<'a>>,
    samples: &[LabelledFrames],
    crops: &'a [Crop],
    is_selected: &dyn Fn(usize) -> bool,
) {
    let selected = crops.iter().filter(|crop| is_selected(crop.0));
    sets.extend(selected.map(|(sample, frames)| samples[*sample].with_frames(frames)));
}
