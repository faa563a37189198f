//! A low-rank summary of a linear head's training features, with which it can learn more samples without them.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, concatenate};
use subspace_core::principal_axes;
use subspace_frame_features::{Sketch, normalize_rows};
use subspace_linalg_backend::{Backend, parallel};

use crate::{
    error::{Error, Result},
    frames::{concatenate_rows, select_evenly},
};

const SKETCH: Sketch = Sketch { dimension: 4096, seed: 0 };
const MAX_RANK: usize = 256;
/// The summary is estimated from at most this many rows.
const MAX_ROW_COUNT: usize = 512;
const BATCH_SIZE: usize = 64;
/// The ridge is raised by this fraction of a row's squared deviation, which is about the sketch's error.
const SKETCH_ERROR: f32 = 0.03;

#[derive(Clone, Debug)]
pub(crate) struct Scatter {
    /// The mean row at training.
    pub mean: Array1<f32>,
    /// Orthogonal rows B, by descending norm, such that BᵀB approximates the scatter of the sketched deviations.
    pub factor: Array2<f32>,
    /// The number of rows that it stands for.
    pub row_count: u32,
}

impl Scatter {
    /// From evenly spaced ones of `row_count` rows, which `select_rows` gives a few at a time.
    pub(crate) fn fit(
        row_count: usize,
        select_rows: &dyn Fn(&[usize]) -> Array2<f32>,
        backend: Backend<f32>,
    ) -> Result<Self> {
        let indices = select_evenly(row_count, MAX_ROW_COUNT);
        let (mut sums, mut sketches) = (Vec::new(), Vec::new());
        for batch in indices.chunks(BATCH_SIZE) {
            let rows = select_rows(batch);
            sums.push(rows.sum_axis(Axis(0)).insert_axis(Axis(0)));
            sketches.push(SKETCH.apply(rows.view())?);
        }
        let mean = concatenate_rows(&sums)?.sum_axis(Axis(0)) / indices.len() as f32;
        let deviations = concatenate_rows(&sketches)? - SKETCH.apply(mean.view().insert_axis(Axis(0)))?;
        let factor = compute_factor(deviations * (row_count as f32 / indices.len() as f32).sqrt(), backend)?;
        Ok(Self { mean, factor, row_count: row_count as u32 })
    }

    /// Checks a summary that was read from a file.
    pub(super) fn validate(&self, feature_count: usize) -> Result<()> {
        let found = [self.mean.len(), self.factor.ncols()];
        let expected = [feature_count, feature_count.min(SKETCH.dimension)];
        if found != expected || self.row_count == 0 {
            let row_count = self.row_count;
            return Err(Error::InvalidModel(format!(
                "the scatter of {row_count} rows has the widths {found:?}, expected {expected:?}"
            )));
        }
        Ok(())
    }

    pub(super) fn sketch_deviations(&self, rows: ArrayView2<f32>) -> Result<Array2<f32>> {
        Ok(SKETCH.apply(rows)? - SKETCH.apply(self.mean.view().insert_axis(Axis(0)))?)
    }

    pub(super) fn add_rows(&mut self, rows: ArrayView2<f32>, backend: Backend<f32>) -> Result<()> {
        self.factor =
            compute_factor(concatenate![Axis(0), self.factor, self.sketch_deviations(rows)?], backend)?;
        self.row_count = self.row_count.saturating_add(rows.nrows() as u32);
        Ok(())
    }

    /// Removes the variation along `direction`, so that a later regression is free to use it.
    pub(super) fn remove_direction(
        &mut self,
        direction: ArrayView1<f32>,
        backend: Backend<f32>,
    ) -> Result<()> {
        let unit = normalize_rows(SKETCH.apply(direction.insert_axis(Axis(0)))?.view())?;
        self.factor = compute_factor(&self.factor - self.factor.dot(&unit.t()) * &unit, backend)?;
        Ok(())
    }

    /// The weights (targets × features) and biases of a ridge regression on `rows` and on the summarized rows, whose
    /// targets are 0.
    pub(super) fn regress(
        &self,
        rows: ArrayView2<f32>,
        targets: ArrayView2<f32>,
        ridge: f32,
        backend: Backend<f32>,
    ) -> Result<(Array2<f32>, Array1<f32>)> {
        let multiply = |a: ArrayView2<f32>, b: ArrayView2<f32>| parallel::product(backend, a, b);
        let sketches = self.sketch_deviations(rows)?;
        let eigenvalues = self.factor.map_axis(Axis(1), |row| row.dot(&row));
        // The eigenvalues that were truncated are at most the last.
        let truncated = eigenvalues.get(MAX_RANK - 1).map_or(0.0, |last| 0.5 * last);
        let ridge = ridge + truncated + SKETCH_ERROR * sketches.pow2().sum() / rows.nrows() as f32;

        // With S = BᵀB, (S + ridge)⁻¹ = (I − Bᵀ(BBᵀ + ridge)⁻¹B) / ridge.
        let coordinates = multiply(sketches.view(), self.factor.t()) / (eigenvalues + ridge);
        let explained = multiply(coordinates.view(), self.factor.view());
        let bias_variance = (self.row_count as f32).recip();
        let covariance = multiply((&sketches - &explained).view(), sketches.t()) / ridge + bias_variance;
        let eigen = backend.eigh(covariance.view()).map_err(subspace_core::Error::from)?;
        let projected =
            multiply(targets.t(), eigen.vectors.t()) / eigen.values.mapv(|value| value.max(0.0) + 1.0);
        let duals = multiply(projected.view(), eigen.vectors.view());

        // The new rows enter exactly, and only their part in the span of the old ones passes through the sketch.
        let dual_sums = duals.sum_axis(Axis(1));
        let mut weights = multiply(duals.view(), rows);
        weights -= &SKETCH.apply_transpose(multiply(duals.view(), explained.view()).view(), rows.ncols());
        for (mut row, &sum) in weights.outer_iter_mut().zip(&dual_sums) {
            row.scaled_add(-sum, &self.mean);
        }
        weights /= ridge;
        let biases = dual_sums * bias_variance - weights.dot(&self.mean);
        Ok((weights, biases))
    }
}

fn compute_factor(rows: Array2<f32>, backend: Backend<f32>) -> Result<Array2<f32>> {
    if rows.iter().all(|&value| value == 0.0) {
        return Ok(Array2::zeros((0, rows.ncols())));
    }
    let axes = principal_axes(rows.view(), MAX_RANK, backend)?;
    Ok(axes.vectors * axes.values.mapv(f32::sqrt).insert_axis(Axis(1)))
}
