//! TIFF files. The image crate decodes plain gray and RGB; the others are interpreted here from their raw bands.

use std::io::Cursor;
use std::path::Path;

use image::ImageFormat;
use image::metadata::Orientation;
use ndarray::{Array3, Axis, Zip, concatenate, s};
use tiff::TiffError;
use tiff::decoder::{Decoder, DecodingResult, Limits};
use tiff::tags::Tag;

use super::{
    CONVERSION_HINT, MAX_DECODED_BYTES, alpha, apply_orientation, check_decoded_size,
    decode_with_image_crate, make_decoding_error,
};
use crate::{Error, Image, Result};

// Values of PhotometricInterpretation.
const WHITE_IS_ZERO: u16 = 0;
const BLACK_IS_ZERO: u16 = 1;
const RGB: u16 = 2;
const PALETTE: u16 = 3;
const CMYK: u16 = 5;
const YCBCR: u16 = 6;
// Values of ExtraSamples.
const PREMULTIPLIED_ALPHA: u16 = 1;
const STRAIGHT_ALPHA: u16 = 2;
// Values of SampleFormat and of Compression.
const UNSIGNED: u16 = 1;
const FLOAT: u16 = 3;
const JPEG: u16 = 7;

/// The tags that say what the samples mean.
struct Layout {
    photometric: u16,
    bits: u16,
    sample_format: u16,
    band_count: usize,
    color_count: usize,
    /// The index of the alpha band, and whether the colours are premultiplied by it.
    alpha: Option<(usize, bool)>,
    is_planar: bool,
    palette: Vec<u16>,
    orientation: Orientation,
}

pub(super) fn decode(path: &Path, bytes: &[u8]) -> Result<Image<'static>> {
    let to_error = |cause| match cause {
        TiffError::UnsupportedError(cause) => make_unsupported_error(path, cause),
        cause => make_decoding_error(path, cause),
    };
    let mut decoder = Decoder::new(Cursor::new(bytes)).map_err(to_error)?;
    let size = decoder.dimensions().map_err(to_error)?;
    let directory_offset = decoder.ifd_pointer().map_or(0, |pointer| pointer.0 as usize);
    let layout = Layout::read(&mut decoder).map_err(|variant| make_unsupported_error(path, variant))?;
    // A smaller second page is a thumbnail.
    if decoder.more_images()
        && decoder.next_image().is_ok()
        && decoder.dimensions().is_ok_and(|(width, height)| width >= size.0 && height >= size.1)
    {
        let reason =
            "the TIFF file has several pages; split it, as with ImageMagick's `magick FILE page%d.png`";
        return Err(Error::malformed(path, reason));
    }
    let is_plain = matches!((layout.photometric, layout.band_count), (BLACK_IS_ZERO, 1) | (RGB, 3));
    if is_plain && layout.sample_format == UNSIGNED && matches!(layout.bits, 8 | 16) {
        return decode_with_image_crate(path, bytes, ImageFormat::Tiff);
    }

    check_decoded_size(path, size, 4 * layout.band_count as u64)?;
    let relabelled = relabel_as_gray(bytes, directory_offset);
    let relabelled = relabelled.ok_or_else(|| make_decoding_error(path, "the TIFF directory is damaged"))?;
    let samples = read_samples(&relabelled).map_err(to_error)?;
    let bands = layout.arrange_bands(samples, size).map_err(|cause| make_decoding_error(path, cause))?;
    if !bands.iter().all(|value| value.is_finite()) {
        return Err(Error::malformed(path, "some pixels are NaN or infinite"));
    }
    Ok(apply_orientation(layout.interpret(bands), layout.orientation))
}

fn make_unsupported_error(path: &Path, variant: impl std::fmt::Display) -> Error {
    Error::malformed(path, format!("this TIFF variant is not supported ({variant}); {CONVERSION_HINT}"))
}

impl Layout {
    /// The error names the unsupported variant.
    fn read(decoder: &mut Decoder<Cursor<&[u8]>>) -> std::result::Result<Self, String> {
        let mut read_tag = |tag| decoder.find_tag_unsigned_vec::<u16>(tag).ok().flatten().unwrap_or_default();
        let [extra_samples, palette, subsampling] =
            [Tag::ExtraSamples, Tag::ColorMap, Tag::ChromaSubsampling].map(&mut read_tag);
        // The default of each of these tags is 1.
        let mut read_value = |tag| read_tag(tag).first().copied().unwrap_or(1);
        let (photometric, bits) =
            (read_value(Tag::PhotometricInterpretation), read_value(Tag::BitsPerSample));
        let band_count = usize::from(read_value(Tag::SamplesPerPixel));
        let color_count = match photometric {
            WHITE_IS_ZERO | BLACK_IS_ZERO => 1,
            PALETTE if bits <= 16 && palette.len() == 3 << bits => 1,
            YCBCR if read_value(Tag::Compression) != JPEG && subsampling != [1, 1] => {
                return Err("subsampled YCbCr".into());
            }
            RGB | YCBCR => 3,
            CMYK => 4,
            8..=10 => return Err("CIELAB colour".into()),
            _ => return Err(format!("photometric interpretation {photometric}")),
        };
        if band_count < color_count || !matches!(bits, 1 | 2 | 4 | 8 | 16 | 32 | 64) {
            return Err(format!("{band_count} samples of {bits} bits"));
        }
        if read_value(Tag::FillOrder) != 1 {
            return Err("reversed bit order".into());
        }
        let first_extra = band_count.saturating_sub(extra_samples.len()).max(color_count);
        let alpha =
            match extra_samples.iter().position(|&kind| matches!(kind, PREMULTIPLIED_ALPHA | STRAIGHT_ALPHA))
            {
                Some(index) => Some((first_extra + index, extra_samples[index] == PREMULTIPLIED_ALPHA)),
                // Some writers omit ExtraSamples for RGBA.
                None => (extra_samples.is_empty() && photometric == RGB).then_some((3, false)),
            };
        let orientation = u8::try_from(read_value(Tag::Orientation)).ok().and_then(Orientation::from_exif);
        Ok(Self {
            photometric,
            bits,
            sample_format: read_value(Tag::SampleFormat),
            band_count,
            color_count,
            alpha: alpha.filter(|&(index, _)| index < band_count),
            is_planar: read_value(Tag::PlanarConfiguration) == 2,
            palette,
            orientation: orientation.unwrap_or(Orientation::NoTransforms),
        })
    }

    /// Height × width × bands, with samples of fewer than 8 bits unpacked.
    fn arrange_bands(
        &self,
        mut samples: Vec<f32>,
        (width, height): (u32, u32),
    ) -> std::result::Result<Array3<f32>, ndarray::ShapeError> {
        let (width, height, bits) = (width as usize, height as usize, usize::from(self.bits));
        if bits < 8 {
            let row_length = if self.is_planar { width } else { width * self.band_count };
            let mut unpacked = Vec::new();
            for row in samples.chunks((row_length * bits).div_ceil(8)) {
                let shifts = (0..8 / bits).rev().map(|index| index * bits);
                let values = row
                    .iter()
                    .flat_map(|&byte| shifts.clone().map(move |shift| (byte as u8 >> shift) % (1 << bits)));
                unpacked.extend(values.take(row_length).map(f32::from));
            }
            samples = unpacked;
        }
        if self.is_planar {
            return Ok(
                Array3::from_shape_vec((self.band_count, height, width), samples)?.permuted_axes([1, 2, 0])
            );
        }
        Array3::from_shape_vec((height, width, self.band_count), samples)
    }

    /// The sample value of full intensity. Wide, signed and floating-point samples have no fixed one, and
    /// follow the rule for arrays: integers up to 255 are bytes, and other values stay as they are.
    fn find_full_scale(&self, bands: &Array3<f32>) -> f32 {
        if self.sample_format == UNSIGNED && self.bits <= 16 {
            return ((1_u32 << self.bits) - 1) as f32;
        }
        let are_bytes = bands.iter().all(|&value| f32::from(value as u8) == value);
        if are_bytes && (self.sample_format != FLOAT || bands.iter().any(|&value| value > 1.0)) {
            255.0
        } else {
            1.0
        }
    }

    fn interpret(&self, bands: Array3<f32>) -> Image<'static> {
        let full_scale = self.find_full_scale(&bands);
        let mut colors = self.convert_colors(&bands, full_scale);
        if let Some((index, is_premultiplied)) = self.alpha {
            let opacity =
                bands.slice(s![.., .., index..=index]).mapv(|value| (value / full_scale).clamp(0.0, 1.0));
            if is_premultiplied {
                colors.zip_mut_with(&opacity, |value, &opacity| {
                    *value = (*value / opacity.max(f32::EPSILON)).min(1.0)
                });
            }
            let with_alpha =
                concatenate(Axis(2), &[colors.view(), opacity.view()]).expect("the sizes are equal");
            colors = alpha::composite_floats(&with_alpha);
        }
        if self.bits <= 8 && self.sample_format == UNSIGNED || full_scale == 255.0 {
            return Image::Bytes(colors.mapv(|value| (value * 255.0).round() as u8).into());
        }
        Image::Floats(colors.into())
    }

    /// Gray or RGB, in standard layout, where 1 is full intensity.
    fn convert_colors(&self, bands: &Array3<f32>, full_scale: f32) -> Array3<f32> {
        let (height, width, _) = bands.dim();
        let channel_count = if self.color_count == 1 && self.photometric != PALETTE { 1 } else { 3 };
        let mut colors = Array3::zeros((height, width, channel_count));
        Zip::from(colors.rows_mut()).and(bands.rows()).for_each(|mut color, samples| {
            let read = |band: usize| samples[band] / full_scale;
            for (channel, value) in color.iter_mut().enumerate() {
                *value = match self.photometric {
                    WHITE_IS_ZERO => 1.0 - read(0),
                    PALETTE => {
                        let entry = self.palette.get((channel << self.bits) + samples[0] as usize);
                        entry.map_or(0.0, |&entry| f32::from(entry >> 8) / 255.0)
                    }
                    CMYK => (1.0 - read(channel)) * (1.0 - read(3)),
                    YCBCR => {
                        // ITU-R BT.601, full range.
                        let [blue, red] = [1, 2].map(|band| read(band) - 128.0 / 255.0);
                        (read(0) + [1.402 * red, -0.344_136 * blue - 0.714_136 * red, 1.772 * blue][channel])
                            .clamp(0.0, 1.0)
                    }
                    _ => read(channel),
                };
            }
        });
        colors
    }
}

/// A copy of the file whose PhotometricInterpretation is BlackIsZero. The tiff crate then returns every band
/// as stored; otherwise it refuses palettes, and misplaces rows when it drops extra bands from tiles.
fn relabel_as_gray(bytes: &[u8], directory_offset: usize) -> Option<Vec<u8>> {
    let (is_big_endian, is_bigtiff) = (bytes.starts_with(b"MM"), bytes.get(2..4)?.contains(&b'+'));
    let encode = |value: u16| if is_big_endian { value.to_be_bytes() } else { value.to_le_bytes() };
    // An entry has a tag, a type, a count and a value. The number of entries precedes them.
    let (count_size, field_size) = if is_bigtiff { (8, 8) } else { (2, 4) };
    let mut copy = bytes.to_vec();
    let mut entries =
        copy.get_mut(directory_offset.checked_add(count_size)?..)?.chunks_exact_mut(4 + 2 * field_size);
    let entry = entries.find(|entry| entry[..2] == encode(Tag::PhotometricInterpretation.to_u16()))?;
    const SHORT: u16 = 3;
    entry[2..4].copy_from_slice(&encode(SHORT));
    entry[4 + field_size..][..2].copy_from_slice(&encode(BLACK_IS_ZERO));
    Some(copy)
}

fn read_samples(bytes: &[u8]) -> std::result::Result<Vec<f32>, TiffError> {
    let mut limits = Limits::default();
    limits.decoding_buffer_size = 2 * MAX_DECODED_BYTES as usize;
    limits.intermediate_buffer_size = MAX_DECODED_BYTES as usize;
    let mut samples = DecodingResult::U8(Vec::new());
    Decoder::new(Cursor::new(bytes))?.with_limits(limits).read_image_to_buffer(&mut samples)?;
    Ok(match samples {
        DecodingResult::U8(values) => values.into_iter().map(f32::from).collect(),
        DecodingResult::U16(values) => values.into_iter().map(f32::from).collect(),
        DecodingResult::U32(values) => values.into_iter().map(|value| value as f32).collect(),
        DecodingResult::U64(values) => values.into_iter().map(|value| value as f32).collect(),
        DecodingResult::I8(values) => values.into_iter().map(f32::from).collect(),
        DecodingResult::I16(values) => values.into_iter().map(f32::from).collect(),
        DecodingResult::I32(values) => values.into_iter().map(|value| value as f32).collect(),
        DecodingResult::I64(values) => values.into_iter().map(|value| value as f32).collect(),
        DecodingResult::F16(values) => values.into_iter().map(f32::from).collect(),
        DecodingResult::F32(values) => values,
        DecodingResult::F64(values) => values.into_iter().map(|value| value as f32).collect(),
    })
}
