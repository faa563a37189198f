//! Cropping, resizing and colour conversion to a network's input shape.

use hsnet::{AsImage, Shape};
use serde::{Deserialize, Serialize};
use subspace_datasets::{Image, Sample};
use subspace_frame_features::{Colour, Preparation};

use super::{Extent, PixelRange};
use crate::{
    error::{Error, Result},
    frames::map_single_image,
    parallel::try_map,
};

/// A batch has at most this many pixel values and this many images.
const MAX_BATCH_VALUES: usize = 1 << 23;
const MAX_BATCH_IMAGES: usize = 1024;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Resize {
    /// The fraction of the height and of the width that is kept, about the centre.
    pub crop: f64,
    pub shape: Shape,
}

/// An image that HS-Net can borrow.
pub(crate) struct ResizedImage<'a>(pub Image<'a>);

impl AsImage for ResizedImage<'_> {
    fn as_image(&self) -> hsnet::Image<'_> {
        match &self.0 {
            Image::Bytes(pixels) => pixels.as_image(),
            Image::Floats(pixels) => pixels.as_image(),
        }
    }
}

impl Resize {
    /// Grey and RGB convert to each other.
    pub(crate) fn apply<'a>(&self, image: &Image) -> Result<ResizedImage<'a>> {
        let colour = match (image.dim().2, self.shape.channels) {
            (3, 1) => Colour::Grey,
            (1, 3) => Colour::Rgb,
            (found, expected) if found == expected => Colour::Keep,
            (found, expected) => return Err(Error::Channels { found, expected }),
        };
        let preparation =
            Preparation { colour, crop: self.crop, size: Some([self.shape.height, self.shape.width]) };
        let resized = ResizedImage(match image {
            Image::Bytes(pixels) => Image::Bytes(preparation.apply(pixels.view())?.into_owned().into()),
            Image::Floats(pixels) => Image::Floats(preparation.apply(pixels.view())?.into_owned().into()),
        });
        // Checked here, where the error can still name the sample.
        resized.as_image().check_values()?;
        Ok(resized)
    }

    /// Decodes and resizes samples of one image each, on all cores.
    pub(crate) fn load(&self, samples: &[&Sample]) -> Result<Vec<ResizedImage<'static>>> {
        self.load_within(samples, None)
    }

    /// As [`Resize::load`], and first converts or refuses pixels that are outside `range`.
    pub(crate) fn load_within(
        &self,
        samples: &[&Sample],
        range: Option<PixelRange>,
    ) -> Result<Vec<ResizedImage<'static>>> {
        let resize_image = |image: &Image| {
            let Some(range) = range else { return self.apply(image) };
            let mut seen = Extent::EMPTY;
            let adapted = range.adapt(vec![image.view()], &mut seen)?;
            range.check_brightness(seen)?;
            self.apply(&adapted[0])
        };
        try_map(samples, |sample| map_single_image(sample, resize_image))
    }

    /// The number of resized images to hold in memory at a time.
    pub(crate) fn batch_size(&self) -> usize {
        let Shape { height, width, channels } = self.shape;
        (MAX_BATCH_VALUES / (height * width * channels).max(1)).clamp(16, MAX_BATCH_IMAGES)
    }
}
