//! The upper tail of a distribution, estimated from scores that are correlated within clusters.

use std::collections::BTreeMap;

use super::trials::ScoreSample;

/// The tail's slope is measured between the median and this quantile.
const SLOPE_RATE: f64 = 0.05;
/// The slope of scores that are all equal.
const MIN_SLOPE: f64 = 1e-3;

#[derive(Clone, Debug)]
pub(super) struct Tail {
    /// Descending, and not empty.
    values: Vec<f64>,
    /// The number of independent values that would be as informative.
    effective_count: f64,
    /// The increase of a value beyond the largest, per factor of e in its rate.
    slope: f64,
}

impl Tail {
    /// `None` if there are fewer than two values. `slope_factor` widens the extrapolation.
    pub(super) fn estimate(sample: &ScoreSample, slope_factor: f64) -> Option<Self> {
        let samples = &sample.values;
        let mut values: Vec<_> = samples.iter().map(|sample| sample.0).collect();
        values.sort_unstable_by(|a, b| b.total_cmp(a));
        let count = Some(values.len()).filter(|&count| count > 1)? as f64;
        let effective_count = (count / compute_design_effect(samples)).min(sample.own_count as f64);
        let rank = (SLOPE_RATE * count) as usize;
        let spread = values[rank] - values[values.len() / 2];
        let distance = (0.5 * (count + 1.0) / (rank + 1) as f64).ln();
        let slope = (slope_factor * spread / distance).max(MIN_SLOPE);
        Some(Self { values, effective_count, slope })
    }

    /// The probability that a new value exceeds `value`: the conformal p-value within the observed range, and an
    /// exponential extrapolation beyond.
    pub(super) fn estimate_rate(&self, value: f64) -> f64 {
        let compute_p_value = |greater_count: usize| {
            let fraction = greater_count as f64 / self.values.len() as f64;
            (fraction * self.effective_count + 1.0) / (self.effective_count + 1.0)
        };
        let greater_count = self.values.partition_point(|&other| other > value);
        compute_p_value(greater_count) * (-(value - self.values[0]).max(0.0) / self.slope).exp()
    }
}

/// The factor by which the clusters reduce the information about the tail.
fn compute_design_effect(samples: &[(f64, u32)]) -> f64 {
    let mut clusters = BTreeMap::<_, (f64, f64)>::new();
    for &(value, cluster) in samples {
        let (sum, size) = clusters.entry(cluster).or_default();
        (*sum, *size) = (*sum + value, *size + 1.0);
    }
    let (count, cluster_count) = (samples.len() as f64, clusters.len() as f64);
    if cluster_count < 2.0 || cluster_count == count {
        return 1.0;
    }
    let mean = samples.iter().map(|sample| sample.0).sum::<f64>() / count;
    let total: f64 = samples.iter().map(|sample| (sample.0 - mean).powi(2)).sum();
    let between: f64 = clusters.values().map(|(sum, size)| size * (sum / size - mean).powi(2)).sum();
    let (between, within) = (between / (cluster_count - 1.0), (total - between) / (count - cluster_count));
    let size = count / cluster_count;
    let correlation = (between - within) / (between + (size - 1.0) * within).max(f64::MIN_POSITIVE);
    // Extremes are less correlated than the values are. For normal scores the factor is about this power.
    1.0 + (size - 1.0) * correlation.clamp(0.0, 1.0).powi(3)
}
