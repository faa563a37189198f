//! The meaning of an array's axes.

use std::ops::ControlFlow;

use ndarray::{Axis, CowArray, Ix2, Ix4, IxDyn, Slice};

use crate::missing::impute;
use crate::{Array, Frames, Image, Kind, MissingValues};

/// A frame with a shorter side, such as 20 joints × 3 coordinates, is a vector instead of an image.
pub(super) const MIN_IMAGE_SIDE: usize = 8;
/// Frames are passed on in batches of this size.
const BATCH_SIZE: usize = 1024;

/// Frames in memory, along the first axis. The constructors interpret the axes as the
/// [`Reader`](super::Reader) does those of a `.npy` file. NaN marks a missing value.
#[derive(Debug)]
pub enum FrameArray<'a> {
    /// One frame per row.
    Vectors(CowArray<'a, f32, Ix2>),
    /// Images × height × width × channels, where 255 is full intensity.
    Bytes(CowArray<'a, u8, Ix4>),
    /// Images × height × width × channels, where 1 is full intensity.
    Floats(CowArray<'a, f32, Ix4>),
}

/// How to interpret an array's axes after the first.
#[derive(Clone, Copy)]
pub(super) struct AxisLayout {
    /// They are reversed, as in a MATLAB file.
    pub(super) is_reversed: bool,
    /// With [`Kind::Images`], a row of n² values is a square image.
    pub(super) kind: Kind,
}

impl<'a> FrameArray<'a> {
    /// The frames of an array of bytes.
    pub fn from_bytes(values: CowArray<'a, u8, IxDyn>, kind: Kind) -> Result<Self, String> {
        Self::arrange_bytes(values, AxisLayout { is_reversed: false, kind })
    }

    /// The frames of an array of floats.
    pub fn from_floats(values: CowArray<'a, f32, IxDyn>, kind: Kind) -> Result<Self, String> {
        Self::arrange_floats(values, AxisLayout { is_reversed: false, kind })
    }

    pub(super) fn from_array(array: Array, layout: AxisLayout) -> Result<Self, String> {
        match array {
            Array::Bytes(values) => Self::arrange_bytes(values.into(), layout),
            Array::Floats(values) => Self::arrange_floats(values.into(), layout),
            Array::Text(_) => Err("the array holds text, expected numbers".into()),
            Array::Cells(_) => Err("the cell array holds several sets, expected one".into()),
        }
    }

    fn arrange_bytes(values: CowArray<'a, u8, IxDyn>, layout: AxisLayout) -> Result<Self, String> {
        Ok(match arrange(values, layout)? {
            Arranged::Vectors(rows) => Self::Vectors(rows.mapv(f32::from).into()),
            Arranged::Images(pixels) => Self::Bytes(pixels),
        })
    }

    fn arrange_floats(values: CowArray<'a, f32, IxDyn>, layout: AxisLayout) -> Result<Self, String> {
        let pixels = match arrange(values, layout)? {
            Arranged::Vectors(rows) => return Ok(Self::Vectors(rows)),
            Arranged::Images(pixels) => pixels,
        };
        let are_bytes = pixels.iter().all(|&value| f32::from(value as u8) == value || value.is_nan())
            && pixels.iter().any(|&value| value > 1.0);
        Ok(match are_bytes {
            false => Self::Floats(pixels),
            true if pixels.iter().any(|value| value.is_nan()) => {
                Self::Floats(pixels.mapv(|v| v / 255.0).into())
            }
            true => Self::Bytes(pixels.mapv(|value| value as u8).into()),
        })
    }

    pub(super) fn len(&self) -> usize {
        match self {
            Self::Vectors(rows) => rows.nrows(),
            Self::Bytes(pixels) => pixels.dim().0,
            Self::Floats(pixels) => pixels.dim().0,
        }
    }

    /// Passes the frames to `visit` as one sequence: those that are wholly missing are dropped, and gaps
    /// in vectors are interpolated. `column_names` is for error messages, and may be empty.
    pub fn read(
        &self,
        column_names: &[String],
        visit: &mut dyn FnMut(Frames<'_>) -> ControlFlow<()>,
    ) -> Result<MissingValues, String> {
        let counts = self.read_rows(&Vec::from_iter(0..self.len()), column_names, visit)?;
        if counts.dropped_frames == self.len() {
            return Err("every frame is missing (NaN)".into());
        }
        Ok(counts)
    }

    /// As [`read`](Self::read), for the frames at these indices.
    pub(super) fn read_rows(
        &self,
        indices: &[usize],
        column_names: &[String],
        visit: &mut dyn FnMut(Frames<'_>) -> ControlFlow<()>,
    ) -> Result<MissingValues, String> {
        let mut counts = MissingValues::default();
        let mut images = Vec::new();
        match self {
            Self::Vectors(all_rows) => {
                let mut rows: CowArray<'_, f32, Ix2> = match *indices {
                    [first, ..] if indices.iter().copied().eq(first..first + indices.len()) => {
                        all_rows.slice_axis(Axis(0), Slice::from(first..first + indices.len())).into()
                    }
                    _ => all_rows.select(Axis(0), indices).into(),
                };
                if !rows.fold(true, |is_finite, value| is_finite & value.is_finite()) {
                    if let Some(((row, _), _)) = rows.indexed_iter().find(|(_, value)| value.is_infinite()) {
                        return Err(format!(
                            "frame {} has a value that is infinite or beyond ±3.4e38",
                            row + 1
                        ));
                    }
                    let imputed;
                    (imputed, counts) = impute(rows.view(), column_names)?;
                    rows = imputed.into();
                }
                let mut batches = rows.axis_chunks_iter(Axis(0), BATCH_SIZE);
                let _ = batches.try_for_each(|batch| visit(Frames::Vectors(batch.into())));
            }
            Self::Bytes(pixels) => {
                images.extend(
                    indices.iter().map(|&index| Image::Bytes(pixels.index_axis(Axis(0), index).into())),
                );
            }
            Self::Floats(pixels) => {
                for (number, &index) in (1_usize..).zip(indices) {
                    let image = pixels.index_axis(Axis(0), index);
                    if image.fold(true, |is_finite, value| is_finite & value.is_finite()) {
                        images.push(Image::Floats(image.into()));
                    } else if image.iter().all(|value| value.is_nan()) {
                        counts.dropped_frames += 1;
                    } else {
                        return Err(format!(
                            "image {number} has a pixel that is NaN, infinite or beyond ±3.4e38"
                        ));
                    }
                }
            }
        }
        let _ = images.chunks(BATCH_SIZE).try_for_each(|batch| visit(Frames::Images(batch.to_vec())));
        Ok(counts)
    }
}

enum Arranged<'a, T> {
    Vectors(CowArray<'a, T, Ix2>),
    Images(CowArray<'a, T, Ix4>),
}

fn arrange<T: Clone>(
    mut values: CowArray<'_, T, IxDyn>,
    layout: AxisLayout,
) -> Result<Arranged<'_, T>, String> {
    let shape = values.shape().to_vec();
    if shape.is_empty() || shape.contains(&0) {
        return Err(format!("the array has the shape {shape:?}, and so no frames"));
    }
    let (count, frame_length) = (shape[0], values.len() / shape[0]);
    let needs_images = layout.kind == Kind::Images;
    let to_message = |cause: ndarray::ShapeError| cause.to_string();
    let side = frame_length.isqrt();
    if needs_images && shape.len() == 2 && side * side == frame_length {
        values = into_standard_layout(values)
            .into_shape_with_order(vec![count, side, side])
            .map_err(to_message)?;
    }
    if layout.is_reversed {
        let order: Vec<_> = std::iter::once(0).chain((1..values.ndim()).rev()).collect();
        values = values.permuted_axes(order);
    }
    let min_side = if needs_images { 2 } else { MIN_IMAGE_SIDE };
    let pixels = match *values.shape() {
        [_, height, width] if height.min(width) >= min_side => values.insert_axis(Axis(3)),
        [_, height, width, 1 | 3 | 4] if height.min(width) >= min_side => values,
        [_, 1 | 3, height, width] if height.min(width) >= min_side => values.permuted_axes(vec![0, 2, 3, 1]),
        _ if needs_images => {
            return Err(format!(
                "an array of the shape {shape:?} is not images; expected count × height × width, with 1, 3 or 4 channels"
            ));
        }
        _ => {
            let rows = into_standard_layout(values).into_shape_with_order((count, frame_length));
            return rows.map(Arranged::Vectors).map_err(to_message);
        }
    };
    into_standard_layout(pixels).into_dimensionality().map(Arranged::Images).map_err(to_message)
}

fn into_standard_layout<T: Clone>(values: CowArray<'_, T, IxDyn>) -> CowArray<'_, T, IxDyn> {
    if values.is_standard_layout() { values } else { values.as_standard_layout().into_owned().into() }
}
