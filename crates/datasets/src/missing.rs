//! Missing values in a sequence of frame vectors.

use ndarray::{Array2, ArrayView2, ArrayViewMut1, Axis};

use crate::MissingValues;

/// Drops the frames that are all NaN, and interpolates the remaining NaNs linearly along the frame index.
/// A gap at either end takes the nearest value. `column_names` is for the error, and may be empty.
pub(crate) fn impute(
    frames: ArrayView2<'_, f32>,
    column_names: &[String],
) -> Result<(Array2<f32>, MissingValues), String> {
    let is_present = |&row: &usize| !frames.row(row).iter().all(|value| value.is_nan());
    let kept_rows: Vec<_> = (0..frames.nrows()).filter(is_present).collect();
    let mut kept = frames.select(Axis(0), &kept_rows);
    let mut counts =
        MissingValues { dropped_frames: frames.nrows() - kept_rows.len(), interpolated_values: 0 };
    for (index, column) in kept.columns_mut().into_iter().enumerate() {
        let missing_count = column.iter().filter(|value| value.is_nan()).count();
        if 2 * missing_count > column.len() {
            let name = column_names.get(index).map_or((index + 1).to_string(), |name| format!("{name:?}"));
            let remedy = if column_names.is_empty() { "" } else { "; exclude it with --ignore-columns" };
            return Err(format!(
                "column {name} is missing (empty or NaN) in {missing_count} of {} frames, expected at most half{remedy}",
                column.len()
            ));
        }
        if missing_count > 0 {
            interpolate(column, &kept_rows);
            counts.interpolated_values += missing_count;
        }
    }
    Ok((kept, counts))
}

/// `times` has each value's frame index before frames were dropped. At least one value must be present.
fn interpolate(mut values: ArrayViewMut1<'_, f32>, times: &[usize]) {
    let present: Vec<_> = (0..values.len()).filter(|&index| !values[index].is_nan()).collect();
    for index in 0..values.len() {
        let Err(next) = present.binary_search(&index) else { continue };
        let (before, after) = (present[next.saturating_sub(1)], present[next.min(present.len() - 1)]);
        let weight = match times[after] - times[before] {
            0 => 0.0,
            span => (times[index] - times[before]) as f64 / span as f64,
        };
        values[index] =
            ((1.0 - weight) * f64::from(values[before]) + weight * f64::from(values[after])) as f32;
    }
}
