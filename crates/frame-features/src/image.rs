//! Colour conversion, cropping and resizing, and raw pixels as features.

use ndarray::{Array1, Array3, ArrayView3, CowArray, Ix3};
use serde::{Deserialize, Serialize};

use crate::resample::{Grid, Interpolation, resample};
use crate::{Error, Result, error, rows};

/// The maximum height or width of a resized image.
const MAX_SIDE: usize = 8192;
/// ITU-R BT.601.
const LUMA: [f32; 3] = [0.299, 0.587, 0.114];

/// A pixel's value in one channel: `u8` from 0 to 255, or `f32` from 0 to 1.
pub trait Pixel: Copy + Into<f32> + Send + Sync + sealed::Sealed {
    /// The value of full brightness.
    const WHITE: f32;

    /// The nearest value to a brightness from 0 to 1.
    fn from_brightness(brightness: f32) -> Self;
}

impl Pixel for u8 {
    const WHITE: f32 = 255.0;

    #[inline]
    fn from_brightness(brightness: f32) -> Self {
        (brightness * Self::WHITE + 0.5) as u8
    }
}

impl Pixel for f32 {
    const WHITE: f32 = 1.0;

    #[inline]
    fn from_brightness(brightness: f32) -> Self {
        brightness
    }
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for u8 {}
    impl Sealed for f32 {}
}

/// The colour model that an image is converted to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Colour {
    /// No conversion: any channels, such as RGB and depth.
    #[default]
    Keep,
    /// One channel, from grey or RGB.
    #[serde(alias = "gray")]
    Grey,
    /// Three channels, from grey or RGB.
    Rgb,
}

impl Colour {
    /// The conversion that gives this many channels: grey for 1, RGB for 3, and otherwise none.
    pub fn from_channel_count(channel_count: usize) -> Self {
        match channel_count {
            1 => Self::Grey,
            3 => Self::Rgb,
            _ => Self::Keep,
        }
    }

    pub(crate) fn convert(self, image: Array3<f32>) -> Result<Array3<f32>> {
        let (height, width, found) = image.dim();
        let shape = (height, width, self.output_channels(found)?);
        Ok(match (found, shape.2) {
            (3, 1) => {
                Array3::from_shape_fn(shape, |(y, x, _)| (0..3).map(|c| LUMA[c] * image[[y, x, c]]).sum())
            }
            (1, 3) => Array3::from_shape_fn(shape, |(y, x, _)| image[[y, x, 0]]),
            _ => image,
        })
    }

    fn output_channels(self, found: usize) -> Result<usize> {
        match (self, found) {
            (Self::Keep, _) => Ok(found),
            (Self::Grey, 1 | 3) => Ok(1),
            (Self::Rgb, 1 | 3) => Ok(3),
            _ => Err(Error::Channels(found)),
        }
    }
}

/// Converts, crops and resizes an image. The default changes nothing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Preparation {
    /// The output colour model.
    pub colour: Colour,
    /// The centre crop, as a fraction of the height and of the width.
    pub crop: f64,
    /// The height and width that the crop is resized to, by area averaging.
    pub size: Option<[usize; 2]>,
}

impl Default for Preparation {
    fn default() -> Self {
        Self { colour: Colour::Keep, crop: 1.0, size: None }
    }
}

impl Preparation {
    /// Checks the ranges of the parameters.
    pub fn validate(&self) -> Result<()> {
        check_crop(self.crop)?;
        self.size.map_or(Ok(()), check_size)
    }

    /// The prepared image, which is borrowed if nothing has to change.
    pub fn apply<'a, P: Pixel>(&self, image: ArrayView3<'a, P>) -> Result<CowArray<'a, P, Ix3>> {
        let (height, width, channels) = check_image(image)?;
        let same_size = self.crop == 1.0 && self.size.is_none_or(|size| size == [height, width]);
        if same_size && self.colour.output_channels(channels)? == channels {
            return Ok(image.into());
        }
        Ok(self.apply_as_floats(image)?.mapv(P::from_brightness).into())
    }

    fn apply_as_floats<P: Pixel>(&self, image: ArrayView3<P>) -> Result<Array3<f32>> {
        let (height, width, _) = check_image(image)?;
        self.validate()?;
        let grids = [0, 1].map(|axis| {
            let length = [height, width][axis];
            let cropped_length = self.crop * length as f64;
            match self.size {
                Some(size) => Grid {
                    start: (length as f64 - cropped_length) / 2.0,
                    step: cropped_length / size[axis] as f64,
                    count: size[axis],
                },
                // Whole pixels, so that a crop alone does not blur.
                None => {
                    let count = (cropped_length.round() as usize).max(1);
                    Grid { start: ((length - count) / 2) as f64, step: 1.0, count }
                }
            }
        });
        // Both steps are linear, and there are usually fewer pixels after resampling.
        self.colour.convert(check_finite_image(resample(image, grids, Interpolation::Area))?)
    }
}

pub(crate) fn check_finite_image(image: Array3<f32>) -> Result<Array3<f32>> {
    if rows::all_finite(image.view()) { Ok(image) } else { Err(Error::ImageNotFinite) }
}

pub(crate) fn check_image<P>(image: ArrayView3<P>) -> Result<(usize, usize, usize)> {
    if image.is_empty() { Err(Error::EmptyImage(image.dim().into())) } else { Ok(image.dim()) }
}

pub(crate) fn check_crop(crop: f64) -> Result<()> {
    error::check_parameter((0.01..=1.0).contains(&crop), "`crop`", crop, "a fraction from 0.01 to 1")
}

pub(crate) fn check_size([height, width]: [usize; 2]) -> Result<()> {
    error::check_count("the height", height, MAX_SIDE)?;
    error::check_count("the width", width, MAX_SIDE)
}

/// Raw pixel features: the image downscaled by exact area averaging, without rounding, and flattened.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Pixels {
    /// The output colour model.
    pub colour: Colour,
    /// The centre crop, as a fraction of the height and of the width.
    pub crop: f64,
    /// The output height and width.
    pub size: [usize; 2],
}

impl Default for Pixels {
    fn default() -> Self {
        Self { colour: Colour::Grey, crop: 1.0, size: [16, 16] }
    }
}

impl Pixels {
    /// Checks the ranges of the parameters.
    pub fn validate(&self) -> Result<()> {
        self.to_preparation().validate()
    }

    fn to_preparation(self) -> Preparation {
        Preparation { colour: self.colour, crop: self.crop, size: Some(self.size) }
    }

    /// The pixel values from 0 to 1, in row-major order with interleaved channels.
    pub fn row<P: Pixel>(&self, image: ArrayView3<P>) -> Result<Array1<f32>> {
        Ok(self.to_preparation().apply_as_floats(image)?.into_flat())
    }
}
