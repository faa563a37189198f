//! A decay model of the reliable eigenvalues, for identifying the noise-dominated ones.

use crate::{Error, Real, Result, Spectrum};

/// The curve `α / (k + β)` through the first eigenvalue and the one at a split point (eq. 12 to 15).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct EigenspectrumModel {
    alpha: f64,
    beta: f64,
}

impl EigenspectrumModel {
    /// Fits the curve. `split` is the 1-based index of the last reliable eigenvalue.
    pub fn fit<F: Real>(spectrum: &Spectrum<F>, split: usize) -> Result<Self> {
        let values = spectrum.values();
        let first = values[0].to_double();
        let last = values.get(split.wrapping_sub(1)).map(|value| value.to_double());
        let last = last.filter(|&last| last < first).ok_or(Error::Split { split, rank: values.len() })?;
        let m = split as f64;
        Ok(Self {
            alpha: first * last * (m - 1.0) / (first - last),
            beta: (m * last - first) / (first - last),
        })
    }

    /// The estimate of eigenvalue `k` (1-based, eq. 14).
    pub fn value(&self, k: usize) -> f64 {
        self.alpha / (k as f64 + self.beta)
    }

    /// The estimated ratio of eigenvalue `k + 1` to eigenvalue `k` (eq. 15). It increases towards 1.
    pub fn ratio(&self, k: usize) -> f64 {
        self.value(k + 1) / self.value(k)
    }
}
