//! Image files.

mod alpha;
pub(crate) mod gif;
mod tiff;

use std::fs;
use std::io::Cursor;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Limits};
use ndarray::{Array3, Axis};
use rayon::prelude::*;

use crate::error::catch_panic;
use crate::{Error, Frames, Image, Result, Source};

/// A photograph of 200 megapixels takes 600 MB.
const MAX_DECODED_BYTES: u64 = 768 << 20;
/// A batch of images ends at this many bytes or at [`MAX_BATCH_SIZE`] images.
const MAX_BATCH_BYTES: usize = 8 << 20;
const MAX_BATCH_SIZE: usize = 64;

impl Image<'_> {
    /// Decodes a PNG, JPEG, PGM, PPM, BMP, TIFF, WebP or still GIF file, whatever its extension, to one or
    /// three channels. The EXIF orientation is applied, and transparency is composited on white, or on black
    /// if the image itself is white.
    pub fn open(path: &Path) -> Result<Image<'static>> {
        Self::decode(path, &fs::read(path).map_err(Error::io(path))?)
    }

    /// As [`open`](Self::open), for the bytes of a file. `path` names it in errors.
    pub fn decode(path: &Path, bytes: &[u8]) -> Result<Image<'static>> {
        catch_panic(path, &mut || decode_any_format(path, bytes))
    }

    /// How many images of this size make a batch.
    pub(crate) fn compute_batch_size(&self) -> usize {
        let byte_count = match self {
            Self::Bytes(pixels) => pixels.len(),
            Self::Floats(pixels) => pixels.len() * size_of::<f32>(),
        };
        (MAX_BATCH_BYTES / byte_count.max(1)).clamp(1, MAX_BATCH_SIZE)
    }
}

fn decode_any_format(path: &Path, bytes: &[u8]) -> Result<Image<'static>> {
    let reason = match (image::guess_format(bytes), bytes) {
        (Ok(ImageFormat::Gif), _) => return gif::decode_still(path, bytes),
        (Ok(ImageFormat::Tiff), _) | (_, [b'I', b'I', b'+', 0, ..] | [b'M', b'M', 0, b'+', ..]) => {
            return tiff::decode(path, bytes);
        }
        (Ok(format), _) if format.reading_enabled() => return decode_with_image_crate(path, bytes, format),
        (_, []) => "the file is empty".into(),
        (format, _) => match name_unsupported_format(format.ok(), bytes) {
            Some(name) => format!("the {name} format is not supported; {CONVERSION_HINT}"),
            None => "this is not a PNG, JPEG, PGM, PPM, BMP, TIFF, WebP or GIF image".into(),
        },
    };
    Err(Error::malformed(path, reason))
}

const CONVERSION_HINT: &str = "convert it to PNG, as with ImageMagick's `magick FILE out.png`";

fn name_unsupported_format(format: Option<ImageFormat>, bytes: &[u8]) -> Option<String> {
    match bytes.get(4..12) {
        Some(b"ftypavif" | b"ftypavis") => Some("AVIF".into()),
        Some(b"ftypheic" | b"ftypheix" | b"ftyphevc" | b"ftypmif1" | b"ftypmsf1") => {
            Some("HEIC (HEIF)".into())
        }
        _ => format.map(|format| format!("{format:?}").to_uppercase()),
    }
}

fn check_decoded_size(path: &Path, (width, height): (u32, u32), bytes_per_pixel: u64) -> Result<()> {
    match (u64::from(width) * u64::from(height)).saturating_mul(bytes_per_pixel) {
        0 => Err(Error::malformed(path, format!("the image has {width} × {height} pixels"))),
        1..=MAX_DECODED_BYTES => Ok(()),
        _ => Err(make_size_error(path, format!("an image of {width} × {height} pixels"))),
    }
}

fn make_size_error(path: &Path, found: String) -> Error {
    Error::TooLarge { path: path.to_owned(), found, limit: "768 MiB decoded" }
}

fn make_decoding_error(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::malformed(path, format!("the image cannot be decoded: {cause}"))
}

fn decode_with_image_crate(path: &Path, bytes: &[u8], format: ImageFormat) -> Result<Image<'static>> {
    let to_error = |cause| match cause {
        ImageError::Limits(_) => make_size_error(path, "the image".into()),
        ImageError::Unsupported(cause) => make_decoding_error(path, format!("{cause}; {CONVERSION_HINT}")),
        cause => make_decoding_error(path, cause),
    };
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    let mut limits = Limits::default();
    limits.max_alloc = Some(2 * MAX_DECODED_BYTES);
    reader.limits(limits);
    let mut decoder = reader.into_decoder().map_err(to_error)?;

    let color = decoder.color_type();
    let bytes_per_sample = if color.bytes_per_pixel() == color.channel_count() { 1 } else { 4 };
    check_decoded_size(path, decoder.dimensions(), bytes_per_sample * u64::from(color.channel_count()))?;
    if format == ImageFormat::Jpeg && is_jpeg_truncated(bytes) {
        return Err(Error::malformed(path, "the JPEG file is truncated"));
    }
    // Some writers keep JPEG's "Exif" prefix in PNG and WebP files, which `orientation` does not expect.
    let exif = decoder.exif_metadata().unwrap_or_default().unwrap_or_default();
    let prefixed = exif.strip_prefix(b"Exif\0\0").and_then(Orientation::from_exif_chunk);
    let orientation = prefixed.or(decoder.orientation().ok()).unwrap_or(Orientation::NoTransforms);
    let image = convert_pixels(path, DynamicImage::from_decoder(decoder).map_err(to_error)?)?;
    Ok(apply_orientation(image, orientation))
}

fn convert_pixels(path: &Path, image: DynamicImage) -> Result<Image<'static>> {
    let color = image.color();
    let shape = (image.height() as usize, image.width() as usize, usize::from(color.channel_count()));
    let to_error = |cause| make_decoding_error(path, cause);
    if color.bytes_per_pixel() == color.channel_count() {
        let pixels = Array3::from_shape_vec(shape, image.into_bytes()).map_err(to_error)?;
        return Ok(Image::Bytes(
            if color.has_alpha() { alpha::composite_bytes(&pixels) } else { pixels }.into(),
        ));
    }
    let flat =
        image.as_flat_samples_u16().ok_or_else(|| make_decoding_error(path, "expected 8 or 16 bits"))?;
    let values = flat.samples.iter().map(|&value| f32::from(value) / 65535.0).collect();
    let pixels = Array3::from_shape_vec(shape, values).map_err(to_error)?;
    Ok(Image::Floats(if color.has_alpha() { alpha::composite_floats(&pixels) } else { pixels }.into()))
}

fn apply_orientation(image: Image<'static>, orientation: Orientation) -> Image<'static> {
    fn transform<T: Clone>(mut pixels: Array3<T>, exif_value: u8) -> Array3<T> {
        if exif_value >= 5 {
            pixels.swap_axes(0, 1);
        }
        if matches!(exif_value, 3 | 4 | 7 | 8) {
            pixels.invert_axis(Axis(0));
        }
        if matches!(exif_value, 2 | 3 | 6 | 7) {
            pixels.invert_axis(Axis(1));
        }
        pixels.as_standard_layout().into_owned()
    }
    match (image, orientation.to_exif()) {
        (image, 1) => image,
        (Image::Bytes(pixels), value) => Image::Bytes(transform(pixels.into_owned(), value).into()),
        (Image::Floats(pixels), value) => Image::Floats(transform(pixels.into_owned(), value).into()),
    }
}

/// The decoder fills a truncated JPEG with gray and reports no error, so look for the end marker. Segments
/// before the first scan are skipped, since a thumbnail among them has its own end marker.
fn is_jpeg_truncated(bytes: &[u8]) -> bool {
    let mut rest = bytes.get(2..).unwrap_or_default();
    while let [0xFF, 0xC0..=0xCF | 0xDB..=0xFE, high, low, ..] = *rest {
        rest = rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default();
    }
    !rest.windows(2).rev().any(|pair| pair == [0xFF, 0xD9])
}

/// Image files as the frames of one sample, in the order given.
#[derive(Clone, Debug)]
pub struct ImageFiles(pub Vec<PathBuf>);

impl Source for ImageFiles {
    fn read(&self, visit: &mut dyn FnMut(Frames<'_>) -> ControlFlow<()>) -> Result<()> {
        let mut remaining = self.0.as_slice();
        while let Some((path, rest)) = remaining.split_first() {
            let first = Image::open(path)?;
            let batch;
            (batch, remaining) = rest.split_at(rest.len().min(first.compute_batch_size() - 1));
            // All results are collected first, so that the error is the same at any thread count.
            let others: Vec<_> = batch.par_iter().map(|path| Image::open(path)).collect();
            let images = std::iter::once(Ok(first)).chain(others).collect::<Result<_>>()?;
            if visit(Frames::Images(images)).is_break() {
                break;
            }
        }
        Ok(())
    }
}
