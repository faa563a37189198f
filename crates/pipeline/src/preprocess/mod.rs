//! The first stage: from raw frames to frames that an encoder accepts.

mod columns;
mod pixel_range;
mod resize;
mod standardize;

use subspace_datasets::{Frames, InputSchema, Sample};

pub(crate) use self::{
    columns::Columns,
    pixel_range::{Extent, PixelRange},
    resize::{Resize, ResizedImage},
    standardize::Standardization,
};
use crate::{
    error::{Error, Result},
    frames::expect_images,
    parallel::try_map,
};

#[derive(Clone, Debug)]
pub(crate) enum Preprocess {
    /// Vectors, whose columns are put in training order.
    Vectors(Columns),
    /// Images of any shape, for an encoder that resamples them itself.
    Images,
    /// Images that are brought to one shape.
    Resize(Resize),
}

impl Preprocess {
    /// Preprocesses the run of `sample` that starts at frame `first_index`.
    pub(crate) fn apply<'a>(
        &self,
        frames: Frames<'a>,
        schema: &InputSchema,
        sample: &Sample,
        first_index: usize,
    ) -> Result<Frames<'a>> {
        match (self, frames) {
            (Self::Vectors(columns), Frames::Vectors(rows)) => {
                Ok(Frames::Vectors(columns.apply(rows, schema, sample, first_index)?))
            }
            (Self::Vectors(_), Frames::Images(_)) => {
                Err(Error::FrameKind { found: "images", expected: "vectors" })
            }
            (Self::Images, frames) => Ok(Frames::Images(expect_images(frames)?)),
            (Self::Resize(resize), frames) => {
                let images = try_map(&expect_images(frames)?, |image| Ok(resize.apply(image)?.0))?;
                Ok(Frames::Images(images))
            }
        }
    }
}
