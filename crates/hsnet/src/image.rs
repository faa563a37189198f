//! Input image types and their validation.

use std::fmt;

use ndarray::{ArrayBase, ArrayView3, ArrayViewD, Data, Ix3};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// Far above any pixel or depth value, yet low enough that sums of squares stay finite in `f32`.
const MAX_PIXEL_MAGNITUDE: f32 = 1e9;

/// The size of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    /// Rows of pixels.
    pub height: usize,
    /// Columns of pixels.
    pub width: usize,
    /// Values per pixel: 1 for grey, 3 for colour, 4 for colour and depth, or any other count.
    pub channels: usize,
}

impl Shape {
    /// The shape after downsampling by `factor`.
    pub(crate) fn downsample(self, factor: usize) -> Self {
        Self { height: self.height / factor, width: self.width / factor, ..self }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}×{}×{}", self.height, self.width, self.channels)
    }
}

/// A borrowed image: height × width × channels, in any layout.
#[derive(Clone, Copy, Debug)]
pub enum Image<'a> {
    /// Values from 0 to 255, where 255 means 1.0.
    Bytes(ArrayView3<'a, u8>),
    /// Finite values, normally from 0 to 1.
    Floats(ArrayView3<'a, f32>),
}

impl Image<'_> {
    /// The image's size.
    pub fn shape(&self) -> Shape {
        let (height, width, channels) = match self {
            Self::Bytes(pixels) => pixels.dim(),
            Self::Floats(pixels) => pixels.dim(),
        };
        Shape { height, width, channels }
    }

    /// A hash of the pixels. A hash of a filtered map would depend on the processor's rounding.
    pub(crate) fn fingerprint(&self, seed: u64) -> u64 {
        let mix = |hash: u64, bits: u32| hash.wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(bits.into());
        match self {
            Self::Bytes(pixels) => {
                pixels.iter().map(|&byte| (f32::from(byte) / 255.0).to_bits()).fold(seed, mix)
            }
            Self::Floats(pixels) => pixels.iter().map(|pixel| pixel.to_bits()).fold(seed, mix),
        }
    }

    /// Checks the image at `index` of a batch.
    pub(crate) fn check(&self, index: usize, expected: Shape) -> Result<()> {
        if self.shape() != expected {
            return Err(Error::ImageShape { index, found: self.shape(), expected });
        }
        self.check_values().map_err(|cause| Error::InImage { index, cause: Box::new(cause) })
    }

    /// Checks that every value is finite, with a magnitude of at most 1e9.
    pub fn check_values(&self) -> Result<()> {
        let Self::Floats(pixels) = self else { return Ok(()) };
        check_magnitude(pixels.view().into_dyn())
    }
}

pub(crate) fn check_magnitude(pixels: ArrayViewD<'_, f32>) -> Result<()> {
    // Magnitudes order like their bits, with NaN on top, and an integer maximum vectorises.
    let value = f32::from_bits(pixels.fold(0, |max_bits, pixel| max_bits.max(pixel.abs().to_bits())));
    if value <= MAX_PIXEL_MAGNITUDE { Ok(()) } else { Err(Error::PixelValue(value)) }
}

/// The element types of an image: `u8` and `f32`.
pub trait Pixel: Sized {
    /// Wraps a view of this element type.
    fn image(pixels: ArrayView3<'_, Self>) -> Image<'_>;
}

impl Pixel for u8 {
    fn image(pixels: ArrayView3<'_, u8>) -> Image<'_> {
        Image::Bytes(pixels)
    }
}

impl Pixel for f32 {
    fn image(pixels: ArrayView3<'_, f32>) -> Image<'_> {
        Image::Floats(pixels)
    }
}

/// A type that can be borrowed as an [`Image`], such as a three-dimensional array or view of `u8` or `f32`.
pub trait AsImage {
    /// Borrows the pixels.
    fn as_image(&self) -> Image<'_>;
}

impl<S: Data<Elem: Pixel>> AsImage for ArrayBase<S, Ix3> {
    fn as_image(&self) -> Image<'_> {
        Pixel::image(self.view())
    }
}

impl AsImage for Image<'_> {
    fn as_image(&self) -> Image<'_> {
        match self {
            Self::Bytes(pixels) => pixels.as_image(),
            Self::Floats(pixels) => pixels.as_image(),
        }
    }
}

/// Borrows a batch, so that the code behind the public calls is not generic.
pub(crate) fn borrow_images(images: &[impl AsImage]) -> Vec<Image<'_>> {
    images.iter().map(AsImage::as_image).collect()
}

pub(crate) fn check_images(images: &[Image<'_>], expected: Shape) -> Result<()> {
    images.iter().enumerate().try_for_each(|(index, image)| image.check(index, expected))
}
