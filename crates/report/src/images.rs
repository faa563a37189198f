use std::io::Cursor;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use image::{ImageFormat, Rgb, RgbImage, imageops};
use maud::html;
use ndarray::ArrayView3;

use crate::Figure;

const MAX_SIDE: u32 = 128;

/// An image downscaled to at most 128 pixels per side, and encoded as PNG for embedding.
///
/// Inputs are height × width × channels. The first three channels are shown, or the first if there are fewer.
#[derive(Clone, Debug)]
pub struct Thumbnail {
    png: Vec<u8>,
}

impl Thumbnail {
    /// From bytes.
    pub fn from_bytes(pixels: ArrayView3<u8>) -> Self {
        Self::new(pixels, |value| value)
    }

    /// From floats between 0 and 1.
    pub fn from_floats(pixels: ArrayView3<f32>) -> Self {
        Self::new(pixels, to_byte)
    }

    /// From signed weights: zero is mid-grey, and the largest magnitude black or white.
    fn from_filter(weights: ArrayView3<f32>) -> Self {
        let max_abs = weights.fold(f32::MIN_POSITIVE, |max_abs, weight| max_abs.max(weight.abs()));
        Self::new(weights, |weight| to_byte(0.5 + 0.5 * weight / max_abs))
    }

    fn new<T: Copy>(pixels: ArrayView3<T>, convert: impl Fn(T) -> u8) -> Self {
        let (height, width, channels) = pixels.dim();
        let channel_indices = if channels < 3 { [0; 3] } else { [0, 1, 2] };
        let mut image = RgbImage::from_fn(width.max(1) as u32, height.max(1) as u32, |x, y| {
            Rgb(channel_indices.map(|channel| {
                pixels.get((y as usize, x as usize, channel)).map_or(0, |&value| convert(value))
            }))
        });
        let longest = image.width().max(image.height());
        if longest > MAX_SIDE {
            let scale_side =
                |side: u32| (u64::from(side) * u64::from(MAX_SIDE)).div_ceil(longest.into()) as u32;
            image = imageops::thumbnail(&image, scale_side(image.width()), scale_side(image.height()));
        }
        let mut png = Cursor::new(Vec::new());
        image.write_to(&mut png, ImageFormat::Png).expect("a small RGB image encodes into memory");
        Self { png: png.into_inner() }
    }
}

fn to_byte(intensity: f32) -> u8 {
    (255.0 * intensity).round() as u8
}

/// A grid of thumbnails.
#[derive(Clone, Debug)]
pub struct Images {
    class: &'static str,
    caption: String,
    tiles: Vec<(Thumbnail, String)>,
}

impl Images {
    /// Thumbnails, each with a text label below it.
    pub fn new(caption: impl Into<String>, tiles: impl IntoIterator<Item = (Thumbnail, String)>) -> Self {
        Self { class: "images", caption: caption.into(), tiles: tiles.into_iter().collect() }
    }

    /// A bank of filters, each height × width × channels, and scaled by its own largest weight.
    pub fn filters<'a>(
        caption: impl Into<String>,
        bank: impl IntoIterator<Item = ArrayView3<'a, f32>>,
    ) -> Self {
        let tiles = bank.into_iter().map(|filter| (Thumbnail::from_filter(filter), String::new()));
        Self { class: "chart filters", ..Self::new(caption, tiles) }
    }
}

impl From<Images> for Figure {
    fn from(images: Images) -> Self {
        let content = html! {
            .tiles {
                @for (thumbnail, text) in &images.tiles {
                    div { img src={ "data:image/png;base64," (STANDARD.encode(&thumbnail.png)) } alt=""; (text) }
                }
            }
        };
        Self::new(images.class, &images.caption, content)
    }
}
