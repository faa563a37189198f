//! Row operations shared by the feature transforms.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, ArrayViewMut1, Axis};
use rayon::prelude::*;

use crate::{Error, Result};

/// The minimum number of values per parallel task.
const MIN_VALUES_PER_TASK: usize = 1 << 18;

fn par_rows<'a>(frames: ArrayView2<'a, f32>) -> impl IndexedParallelIterator<Item = ArrayView1<'a, f32>> {
    let rows = (0..frames.nrows()).into_par_iter().with_min_len(MIN_VALUES_PER_TASK / frames.ncols().max(1));
    rows.map(move |row| frames.index_axis_move(Axis(0), row))
}

fn par_rows_mut(frames: &mut Array2<f32>) -> impl IndexedParallelIterator<Item = ArrayViewMut1<'_, f32>> {
    let min_rows = MIN_VALUES_PER_TASK / frames.ncols().max(1);
    frames.outer_iter_mut().into_par_iter().with_min_len(min_rows)
}

/// Copies the rows at `indices`, and subtracts `centre` from each.
pub(crate) fn gather(
    frames: ArrayView2<f32>,
    indices: &[usize],
    centre: Option<&Array1<f32>>,
) -> Array2<f32> {
    let mut copy = Array2::zeros((indices.len(), frames.ncols()));
    par_rows_mut(&mut copy).zip(indices).for_each(|(mut row, &index)| {
        row.assign(&frames.row(index));
        if let Some(centre) = centre {
            row -= centre;
        }
    });
    copy
}

/// A row-major copy of `frames` with `mean` subtracted from each row.
pub(crate) fn subtract_mean(frames: ArrayView2<f32>, mean: &Array1<f32>) -> Array2<f32> {
    let mut centred = Array2::zeros(frames.dim());
    par_rows_mut(&mut centred).zip(par_rows(frames)).for_each(|(mut row, frame)| {
        row.assign(&frame);
        row -= mean;
    });
    centred
}

/// L2-normalizes each row. All-zero rows stay zero.
pub fn normalize_rows(frames: ArrayView2<f32>) -> Result<Array2<f32>> {
    check_finite(frames)?;
    let mut normalized = frames.as_standard_layout().into_owned();
    for mut row in normalized.outer_iter_mut() {
        let norm = squared_norm(row.view()).sqrt();
        if norm > 0.0 {
            let scale = norm.recip();
            row.mapv_inplace(|x| (f64::from(x) * scale) as f32);
        }
    }
    Ok(normalized)
}

/// Computed in `f64`, where the square of an `f32` cannot overflow or underflow.
pub(crate) fn squared_norm(row: ArrayView1<f32>) -> f64 {
    row.iter().map(|&x| f64::from(x).powi(2)).sum()
}

pub(crate) fn is_zero(row: ArrayView1<f32>) -> bool {
    row.iter().all(|&x| x == 0.0)
}

pub(crate) fn all_finite<D: ndarray::Dimension>(values: ndarray::ArrayView<f32, D>) -> bool {
    values.fold(true, |all, x| all & x.is_finite())
}

pub(crate) fn check_finite(frames: ArrayView2<f32>) -> Result<()> {
    par_rows(frames)
        .position_first(|row| !all_finite(row))
        .map_or(Ok(()), |row| Err(Error::NotFinite { row }))
}

/// Checks that `frames` is finite and has `expected` columns.
pub(crate) fn check_input(frames: ArrayView2<f32>, expected: usize) -> Result<()> {
    if frames.ncols() != expected {
        return Err(Error::Dimension { found: frames.ncols(), expected });
    }
    check_finite(frames)
}

pub(crate) fn non_zero_indices(frames: ArrayView2<f32>) -> Vec<usize> {
    (0..frames.nrows()).filter(|&row| !is_zero(frames.row(row))).collect()
}

/// Zeroes the rows of `output` that came from zero frames.
pub(crate) fn restore_zero_rows(frames: ArrayView2<f32>, output: &mut Array2<f32>) {
    for (frame, mut row) in frames.outer_iter().zip(output.outer_iter_mut()) {
        if is_zero(frame) {
            row.fill(0.0);
        }
    }
}

/// The mean of the rows at `indices`.
pub(crate) fn mean(frames: ArrayView2<f32>, indices: &[usize]) -> Array1<f32> {
    let mut sum = Array1::<f64>::zeros(frames.ncols());
    for &row in indices {
        sum.zip_mut_with(&frames.row(row), |sum, &x| *sum += f64::from(x));
    }
    sum.mapv(|sum| (sum / indices.len() as f64) as f32)
}

/// Scales `frames` to a mean squared norm of 1, and returns the factor. `None` if all frames are zero.
pub(crate) fn scale_to_unit_rms(frames: &mut Array2<f32>) -> Option<f32> {
    // Sum sequentially, so that the result is bit-identical at any thread count.
    let squared_norms: Vec<_> = par_rows(frames.view()).map(squared_norm).collect();
    let mean_squared_norm = squared_norms.iter().sum::<f64>() / frames.nrows() as f64;
    let factor = Some(mean_squared_norm.sqrt().recip() as f32).filter(|factor| factor.is_normal())?;
    par_rows_mut(frames).for_each(|mut row| row *= factor);
    Some(factor)
}

/// Runs an inlined closure with the processor's widest vectors. Only a closure that is inferred as `FnOnce` is
/// compiled for them, hence this signature.
#[inline(always)]
pub(crate) fn vectorized(work: impl FnOnce()) {
    pulp::Arch::new().dispatch(work);
}
