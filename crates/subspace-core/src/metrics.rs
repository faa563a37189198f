//! Classification and verification metrics. Classes are indices, and rates are in [0, 1].

use ndarray::{Array2, ArrayView2};

use crate::error::{check_count, check_finite, check_nonzero};
use crate::{Error, Real, Result};

/// The fraction of correct predictions.
pub fn accuracy<T: PartialEq>(predicted: &[T], truth: &[T]) -> Result<f64> {
    check_count("predictions", truth.len(), predicted.len())?;
    compute_rate(predicted.iter().zip(truth).filter(|(a, b)| a == b).count(), truth.len())
}

/// The fraction of samples whose true class is among the top `k` in `scores` (`samples × classes`).
///
/// Ties go to the lower class index, as in a search.
pub fn top_k_accuracy<F: Real>(scores: ArrayView2<F>, truth: &[usize], k: usize) -> Result<f64> {
    check_nonzero("k", k)?;
    check_count("rows of scores", truth.len(), scores.nrows())?;
    check_class_indices(truth, scores.ncols())?;
    check_finite(scores)?;
    let correct = scores.rows().into_iter().zip(truth).filter(|&(ref row, &class)| {
        let ranks_higher =
            |&(other, &score): &(usize, &F)| score > row[class] || (score == row[class] && other < class);
        row.iter().enumerate().filter(ranks_higher).count() < k
    });
    compute_rate(correct.count(), truth.len())
}

/// The number of samples for each true class (row) and predicted class (column).
pub fn confusion_matrix(predicted: &[usize], truth: &[usize], classes: usize) -> Result<Array2<usize>> {
    check_count("predictions", truth.len(), predicted.len())?;
    check_class_indices(predicted, classes)?;
    check_class_indices(truth, classes)?;
    let mut counts = Array2::zeros((classes, classes));
    for (&truth, &predicted) in truth.iter().zip(predicted) {
        counts[[truth, predicted]] += 1;
    }
    Ok(counts)
}

/// The mean and the sample standard deviation, which is 0 for a single value.
pub fn mean_and_std(values: &[f64]) -> Result<(f64, f64)> {
    let values = ndarray::aview1(values);
    check_finite(values.insert_axis(ndarray::Axis(0)))?;
    let mean = values.mean().ok_or(Error::Missing { what: "values" })?;
    Ok((mean, if values.len() > 1 { values.std(1.0) } else { 0.0 }))
}

fn compute_rate(correct: usize, samples: usize) -> Result<f64> {
    if samples == 0 { Err(Error::Missing { what: "samples" }) } else { Ok(correct as f64 / samples as f64) }
}

fn check_class_indices(classes: &[usize], count: usize) -> Result<()> {
    match classes.iter().find(|&&class| class >= count) {
        Some(&index) => Err(Error::Index { what: "classes", index, count }),
        None => Ok(()),
    }
}

/// A verifier's operating point at one threshold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RocPoint<F> {
    /// A pair is accepted when its score is at least this.
    pub threshold: F,
    /// The fraction of impostor pairs accepted.
    pub false_accept_rate: f64,
    /// The fraction of genuine pairs accepted.
    pub true_accept_rate: f64,
}

/// The receiver operating characteristic of a verifier.
#[derive(Clone, Debug)]
pub struct Roc<F> {
    points: Vec<RocPoint<F>>,
    genuine_fraction: f64,
}

impl<F: Real> Roc<F> {
    /// Computes the curve from the scores of genuine (same-class) and impostor (different-class) pairs.
    pub fn new(genuine: &[F], impostor: &[F]) -> Result<Self> {
        let sorted = |scores: &[F], what| {
            check_finite(ndarray::aview1(scores).insert_axis(ndarray::Axis(0)))?;
            let mut scores = scores.to_vec();
            scores.sort_unstable_by(|a, b| b.to_double().total_cmp(&a.to_double()));
            if scores.is_empty() { Err(Error::Missing { what }) } else { Ok(scores) }
        };
        let (genuine, impostor) = (sorted(genuine, "genuine scores")?, sorted(impostor, "impostor scores")?);
        let threshold = next_above(genuine[0].max(impostor[0]));
        let mut points = vec![RocPoint { threshold, false_accept_rate: 0.0, true_accept_rate: 0.0 }];
        let (mut true_accepts, mut false_accepts) = (0, 0);
        while let Some(threshold) =
            genuine.get(true_accepts).into_iter().chain(impostor.get(false_accepts)).copied().reduce(F::max)
        {
            true_accepts += genuine[true_accepts..].iter().take_while(|&&score| score >= threshold).count();
            false_accepts +=
                impostor[false_accepts..].iter().take_while(|&&score| score >= threshold).count();
            points.push(RocPoint {
                threshold,
                false_accept_rate: false_accepts as f64 / impostor.len() as f64,
                true_accept_rate: true_accepts as f64 / genuine.len() as f64,
            });
        }
        Ok(Self { points, genuine_fraction: genuine.len() as f64 / (genuine.len() + impostor.len()) as f64 })
    }

    /// A point that rejects every pair, then one point per distinct score, by descending threshold.
    pub fn points(&self) -> &[RocPoint<F>] {
        &self.points
    }

    /// The rate at which false accepts equal false rejects, interpolated between points.
    pub fn equal_error_rate(&self) -> f64 {
        let excess = |point: &RocPoint<F>| point.false_accept_rate - (1.0 - point.true_accept_rate);
        // The excess rises from −1 at the first point to 1 at the last.
        let crossing = self.points.partition_point(|point| excess(point) < 0.0);
        let (before, after) = (&self.points[crossing - 1], &self.points[crossing]);
        let fraction = excess(before) / (excess(before) - excess(after));
        before.false_accept_rate + fraction * (after.false_accept_rate - before.false_accept_rate)
    }

    /// The highest true-accept rate at a false-accept rate of at most `false_accept_rate`.
    pub fn true_accept_rate_at(&self, false_accept_rate: f64) -> f64 {
        self.find_operating_point(false_accept_rate).true_accept_rate
    }

    /// The lowest score that, as a threshold, gives a false-accept rate of at most `false_accept_rate`. If there is
    /// none, a threshold just above all scores.
    pub fn threshold_at(&self, false_accept_rate: f64) -> F {
        self.find_operating_point(false_accept_rate).threshold
    }

    /// The threshold that maximizes accuracy: the midpoint between the two adjacent scores.
    pub fn most_accurate_threshold(&self) -> F {
        let gain = |i: usize| {
            let RocPoint { false_accept_rate, true_accept_rate, .. } = self.points[i];
            self.genuine_fraction * true_accept_rate - (1.0 - self.genuine_fraction) * false_accept_rate
        };
        let best = (1..self.points.len()).fold(0, |best, i| if gain(i) > gain(best) { i } else { best });
        let lowest_accepted = self.points[best].threshold;
        let highest_rejected = self.points.get(best + 1).map_or(lowest_accepted, |next| next.threshold);
        let midpoint = (lowest_accepted + highest_rejected) * F::of(0.5);
        if midpoint > highest_rejected { midpoint } else { lowest_accepted }
    }

    fn find_operating_point(&self, false_accept_rate: f64) -> &RocPoint<F> {
        let within = self.points.partition_point(|point| point.false_accept_rate <= false_accept_rate);
        &self.points[within.saturating_sub(1)]
    }
}

fn next_above<F: Real>(score: F) -> F {
    score + (score.abs() * F::epsilon()).max(F::min_positive_value())
}
