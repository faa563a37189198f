//! Class probabilities by temperature scaling: the softmax of the scores times a factor, which keeps their ranking.

use ndarray::{Array1, ArrayView1};
use serde::{Deserialize, Serialize};

use super::trials::{interpolate, split_levels};
use crate::{
    head::DEFAULT_SIZE_OFFSET,
    statistics::{mean, minimize, summarize},
};

/// The factor is searched in this range, relative to the standard deviation of a query's scores.
const RELATIVE_SCALES: [f64; 2] = [1e-3, 1e3];
/// The weight of the default size offset as a prior, in nats per squared unit.
const SIZE_OFFSET_PENALTY: f64 = 50.0;
const MAX_SIZE_OFFSET: f64 = 0.6;

/// The scores of a held-out query of a known class.
#[derive(Clone, Debug)]
pub(crate) struct HeldOutScores {
    pub scores: Array1<f32>,
    pub class: usize,
    pub cluster: u32,
    pub frame_count: u32,
}

impl HeldOutScores {
    /// The best score of another class.
    pub(super) fn find_best_rival(&self) -> f32 {
        let rivals = self.scores.indexed_iter().filter(|&(class, _)| class != self.class);
        rivals.fold(f32::MIN, |best, (_, &score)| best.max(score))
    }
}

/// The softmax factor for queries of about this many frames.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct SoftmaxScale {
    pub frame_count: f32,
    pub scale: f32,
}

/// The factor of least log loss at each level of frame counts.
pub(super) fn fit_scales(mut queries: Vec<HeldOutScores>) -> Vec<SoftmaxScale> {
    queries.retain(|query| query.scores.len() > 1);
    queries.sort_by_key(|query| query.frame_count);
    let fit_level = |queries: &[HeldOutScores]| SoftmaxScale {
        frame_count: mean(queries.iter().map(|query| f64::from(query.frame_count).ln())).exp() as f32,
        scale: fit_scale(queries, &vec![1.0; queries.len()]).0 as f32,
    };
    split_levels(&queries, |query| query.frame_count).into_iter().map(fit_level).collect()
}

/// The factor and its weighted loss.
fn fit_scale(queries: &[HeldOutScores], weights: &[f64]) -> (f64, f64) {
    // Laplace's rule of succession, as in Platt scaling: without it, zero errors would give an infinite factor.
    let error_rate = (queries.len() as f64 + 2.0).recip();
    let compute_loss = |log_scale: f64| {
        let mut total = 0.0;
        for (query @ HeldOutScores { scores, class, .. }, weight) in queries.iter().zip(weights) {
            let (scale, best) = (log_scale.exp() as f32, find_max(scores.view()));
            let normalizer = scores.fold(0.0, |sum, score| sum + (scale * (score - best)).exp()).ln();
            let target = (1.0 - error_rate) * f64::from(scores[*class] - best)
                + error_rate * f64::from(query.find_best_rival() - best);
            total += weight * (f64::from(normalizer) - f64::from(scale) * target);
        }
        total
    };
    let compute_spread = |query: &HeldOutScores| summarize(&query.scores.mapv(f64::from).to_vec()).1;
    let spread = mean(queries.iter().map(compute_spread)).max(1e-6);
    let [low, high] = RELATIVE_SCALES.map(|scale| (scale / spread).ln());
    let log_scale = minimize(low, high, &compute_loss);
    (log_scale.exp(), compute_loss(log_scale))
}

/// The multiple of `deficits`, one per class, whose addition to the scores gives the least class-balanced log loss.
pub(super) fn select_size_offset(queries: &[HeldOutScores], deficits: &Array1<f32>) -> f32 {
    if queries.is_empty() || deficits.iter().all(|&deficit| deficit == 0.0) {
        return DEFAULT_SIZE_OFFSET;
    }
    let mut counts = vec![0.0; deficits.len()];
    queries.iter().for_each(|query| counts[query.class] += 1.0);
    // The weights sum to the effective sample size, so that few samples of a small class move the prior little.
    let present: Vec<f64> = counts.iter().copied().filter(|&count| count > 0.0).collect();
    let harmonic_mean = mean(present.iter().map(|count| count.recip())).recip();
    let weights: Vec<_> = queries.iter().map(|query| harmonic_mean / counts[query.class]).collect();
    let compute_loss = |offset: f64| {
        let offsets = deficits * offset as f32;
        let shift = |query: &HeldOutScores| HeldOutScores { scores: &query.scores + &offsets, ..*query };
        let loss = fit_scale(&Vec::from_iter(queries.iter().map(shift)), &weights).1;
        loss + SIZE_OFFSET_PENALTY * (offset - f64::from(DEFAULT_SIZE_OFFSET)).powi(2)
    };
    minimize(0.0, MAX_SIZE_OFFSET, &compute_loss) as f32
}

/// `None` if there is no factor.
pub(super) fn compute_probabilities(
    scales: &[SoftmaxScale],
    scores: ArrayView1<f32>,
    frame_count: usize,
) -> Option<Array1<f32>> {
    let positions: Vec<_> = scales.iter().map(|level| f64::from(level.frame_count).ln()).collect();
    let weights = interpolate(&positions, (frame_count.max(1) as f64).ln());
    let log_scale = weights.iter().map(|&(level, weight)| weight as f32 * scales[level].scale.ln());
    let (scale, best) = (log_scale.reduce(|a, b| a + b)?.exp(), find_max(scores));
    let odds = scores.mapv(|score| (scale * (score - best)).exp());
    Some(&odds / odds.sum())
}

fn find_max(scores: ArrayView1<f32>) -> f32 {
    scores.fold(f32::MIN, |best, &score| best.max(score))
}
