//! Frames that are made from image files as they are read.

use std::ops::ControlFlow;
use std::path::Path;

use ndarray::Array3;
use rayon::prelude::*;

use crate::{Error, Frames, Image, Result, Source};

/// The published frames are small enough for a fixed number of them to bound a batch's memory.
const BATCH_SIZE: usize = 32;

/// Opens an 8-bit image, in standard layout.
pub(super) fn open(path: &Path) -> Result<Array3<u8>> {
    match Image::open(path)? {
        Image::Bytes(pixels) => Ok(pixels.into_owned()),
        Image::Floats(_) => Err(Error::malformed(path, "the published images have 8 bits per channel")),
    }
}

/// Opens an image, and sets it to black wherever its mask is dark.
pub(super) fn open_masked(image: &Path, mask_path: &Path) -> Result<Array3<u8>> {
    let (mut pixels, mask) = (open(image)?, open(mask_path)?);
    let ((height, width, channels), (mask_height, mask_width, mask_channels)) = (pixels.dim(), mask.dim());
    if (height, width) != (mask_height, mask_width) {
        let reason = format!("the mask is {mask_width} × {mask_height}, but its image is {width} × {height}");
        return Err(Error::malformed(mask_path, reason));
    }
    let (values, mask) = pixels.as_slice_mut().zip(mask.as_slice()).expect("decoded in standard layout");
    for (pixel, mask) in values.chunks_exact_mut(channels).zip(mask.chunks_exact(mask_channels)) {
        if mask.iter().all(|&value| value <= u8::MAX / 2) {
            pixel.fill(0);
        }
    }
    Ok(pixels)
}

/// Passes `visit` one frame for each item, loaded in parallel one batch at a time.
pub(super) fn visit_frames<'a, T: Sync>(
    items: &'a [T],
    load_frame: impl Fn(&'a T) -> Result<Image<'a>> + Sync,
    visit: &mut dyn FnMut(Frames<'_>) -> ControlFlow<()>,
) -> Result<()> {
    for batch in items.chunks(BATCH_SIZE) {
        // Collected before the first error is picked, so that it is the same one at any thread count.
        let images: Vec<_> = batch.par_iter().map(&load_frame).collect();
        if visit(Frames::Images(images.into_iter().collect::<Result<_>>()?)).is_break() {
            break;
        }
    }
    Ok(())
}

/// A source that makes one frame of each item.
pub(super) struct MappedFrames<T, F>(pub(super) Vec<T>, pub(super) F);

impl<T, F> Source for MappedFrames<T, F>
where
    T: Send + Sync,
    F: Fn(&T) -> Result<Array3<u8>> + Send + Sync,
{
    fn read(&self, visit: &mut dyn FnMut(Frames<'_>) -> ControlFlow<()>) -> Result<()> {
        visit_frames(&self.0, |item| Ok(Image::Bytes(self.1(item)?.into())), visit)
    }
}
