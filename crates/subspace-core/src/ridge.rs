//! Leave-group-out kernel ridge regression in closed form.

use ndarray::{Array2, ArrayView2, Axis};

use crate::{Backend, Eigen, Error, Result};

/// Regresses one-hot class indicators on a kernel. One eigendecomposition gives the prediction for each sample had
/// that sample's group been left out.
pub struct RidgeValidator {
    /// Samples × classes.
    indicators: Array2<f32>,
    /// The samples that are left out together.
    groups: Vec<Vec<usize>>,
    backend: Backend<f32>,
}

impl RidgeValidator {
    /// `classes` and `groups` have one index per sample, numbered from 0.
    pub fn new(classes: &[usize], groups: &[usize], backend: Backend<f32>) -> Self {
        let count_distinct = |indices: &[usize]| indices.iter().max().map_or(0, |last| last + 1);
        let shape = (classes.len(), count_distinct(classes));
        let indicators = Array2::from_shape_fn(shape, |(sample, class)| f32::from(classes[sample] == class));
        let mut members = vec![Vec::new(); count_distinct(groups)];
        for (sample, &group) in groups.iter().enumerate().take(classes.len()) {
            members[group].push(sample);
        }
        members.retain(|members| !members.is_empty());
        Self { indicators, groups: members, backend }
    }

    /// The held-out scores, samples × classes, at the one of `ridges` with the least squared error.
    pub fn predict_held_out(&self, kernel: ArrayView2<f32>, ridges: &[f32]) -> Result<Array2<f32>> {
        let expected = self.indicators.nrows();
        if kernel.nrows() != expected {
            return Err(Error::Count { what: "kernel rows", expected, found: kernel.nrows() });
        }
        let eigen = self.backend.eigh(kernel)?;
        let mut residuals = Vec::new();
        for &ridge in ridges {
            residuals.push(self.compute_residuals(&self.invert(&eigen, ridge))?);
        }
        let best = residuals.iter().min_by(|a, b| a.pow2().sum().total_cmp(&b.pow2().sum()));
        Ok(&self.indicators - best.ok_or(Error::Missing { what: "ridges" })?)
    }

    fn invert(&self, eigen: &Eigen<f32>, ridge: f32) -> Array2<f32> {
        let roots = eigen.values.mapv(|value| (value.max(0.0) + ridge).sqrt()).insert_axis(Axis(1));
        self.backend.gram((&eigen.vectors / &roots).t())
    }

    /// With H = (K + ridge)⁻¹, the held-out residuals of a group g are H[g, g]⁻¹ · (H · Y)[g].
    fn compute_residuals(&self, inverse: &Array2<f32>) -> Result<Array2<f32>> {
        let mut residuals = self.backend.product(inverse.view(), self.indicators.view());
        for group in &self.groups {
            let block = inverse.select(Axis(0), group).select(Axis(1), group);
            let block = if group.len() == 1 {
                1.0 / block
            } else {
                self.invert(&self.backend.eigh(block.view())?, 0.0)
            };
            let group_residuals = self.backend.product(block.view(), residuals.select(Axis(0), group).view());
            for (&sample, row) in group.iter().zip(group_residuals.outer_iter()) {
                residuals.row_mut(sample).assign(&row);
            }
        }
        Ok(residuals)
    }
}
