//! GIF files. One with a single frame is an image, and one with more is a video.

use std::fs::File;
use std::io::BufReader;
use std::num::NonZeroU64;
use std::path::Path;

use gif::{ColorOutput, DecodeOptions, DecodingError, MemoryLimit};
use ndarray::{Array3, ArrayView3, s};

use super::{MAX_DECODED_BYTES, alpha, check_decoded_size, make_decoding_error};
use crate::{Error, Image, Result};

/// The number of frames, counted up to `max_count`, without decoding them.
pub(crate) fn count_frames(path: &Path, max_count: usize) -> std::result::Result<usize, DecodingError> {
    let mut options = DecodeOptions::new();
    options.skip_frame_decoding(true);
    let mut decoder = options.read_info(BufReader::new(File::open(path)?))?;
    let mut count = 0;
    while count < max_count && decoder.next_frame_info()?.is_some() {
        count += 1;
    }
    Ok(count)
}

pub(crate) fn is_animated(path: &Path) -> bool {
    matches!(count_frames(path, 2), Ok(2))
}

pub(super) fn decode_still(path: &Path, bytes: &[u8]) -> Result<Image<'static>> {
    let to_error = |cause| make_decoding_error(path, cause);
    let mut options = DecodeOptions::new();
    options.set_color_output(ColorOutput::RGBA);
    options.check_frame_consistency(true);
    options.set_memory_limit(MemoryLimit::Bytes(
        NonZeroU64::new(MAX_DECODED_BYTES).expect("the limit is positive"),
    ));
    let mut decoder = options.read_info(bytes).map_err(to_error)?;
    let (width, height) = (decoder.width(), decoder.height());
    check_decoded_size(path, (width.into(), height.into()), 4)?;

    let frame = decoder.read_next_frame().map_err(to_error)?;
    let frame = frame.ok_or_else(|| make_decoding_error(path, "the GIF file has no frame"))?;
    let [top, left, rows, columns] = [frame.top, frame.left, frame.height, frame.width].map(usize::from);
    let frame = ArrayView3::from_shape((rows, columns, 4), &frame.buffer)
        .map_err(|cause| make_decoding_error(path, cause))?;
    let mut canvas = Array3::zeros((height.into(), width.into(), 4));
    canvas.slice_mut(s![top..top + rows, left..left + columns, ..]).assign(&frame);
    if matches!(decoder.next_frame_info(), Ok(Some(_))) {
        let reason =
            "this is an animated GIF, expected a single image; with the extension .gif it is read as a set";
        return Err(Error::malformed(path, reason));
    }
    let pixels = alpha::composite_bytes(&canvas);
    // GIF has no grayscale mode, so a gray palette stands for one.
    let is_gray = pixels.rows().into_iter().all(|pixel| pixel[0] == pixel[1] && pixel[1] == pixel[2]);
    Ok(Image::Bytes(
        if is_gray { pixels.slice(s![.., .., ..1]).as_standard_layout().into_owned() } else { pixels }.into(),
    ))
}
