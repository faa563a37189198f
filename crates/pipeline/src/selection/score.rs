//! The validation score: the log loss of a candidate's held-out class scores.
//!
//! The log loss is a proper scoring rule, so a candidate whose scores carry no information gets the loss of
//! guessing, and cannot beat one that is better than chance. It is also far less noisy than accuracy.

use std::fmt;

use ndarray::ArrayView2;
use serde::{Deserialize, Serialize};

use crate::statistics::{mean, minimize, summarize};

/// The softmax is at most so sharp that the mean absolute margin is this many nats. Without a limit, all
/// candidates with zero errors would have zero loss, whatever their margins.
const MAX_SHARPNESS: f64 = 6.0;
/// This much probability is spread over all classes, which bounds the loss of a mislabelled sample.
const LABEL_NOISE: f64 = 1e-3;
/// An accuracy must exceed chance by this many standard errors to count as better: a one-sided 1% test.
const CHANCE_STANDARD_ERRORS: f64 = 2.33;

/// A model's accuracy on training samples that were held out from it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Validation {
    /// From 0 to 1.
    pub accuracy: f64,
    /// The expected accuracy of the same predictions in random order.
    pub chance: f64,
    /// The number of held-out queries.
    pub queries: usize,
    /// The number of classes that they were scored against.
    pub classes: usize,
}

impl Validation {
    pub(super) fn from_outcomes(outcomes: &[Outcome], class_count: usize) -> Option<Self> {
        let query_count = Some(outcomes.len()).filter(|&count| count > 0)?;
        let (mut true_counts, mut predicted_counts) = (vec![0.0; class_count], vec![0.0; class_count]);
        for outcome in outcomes {
            true_counts[outcome.class] += 1.0;
            predicted_counts[outcome.predicted] += 1.0;
        }
        let agreements: f64 = true_counts.iter().zip(&predicted_counts).map(|(a, b)| a * b).sum();
        let chance = agreements / (query_count as f64).powi(2);
        Some(Self {
            accuracy: compute_accuracy(outcomes),
            chance,
            queries: query_count,
            classes: class_count,
        })
    }

    /// Whether there were no errors, or the accuracy exceeds chance by more than sampling error explains.
    pub fn is_better_than_chance(&self) -> bool {
        let standard_error = (self.chance * (1.0 - self.chance) / self.queries as f64).sqrt();
        self.accuracy == 1.0 || self.accuracy > self.chance + CHANCE_STANDARD_ERRORS * standard_error
    }
}

/// A candidate's result on one held-out query.
#[derive(Clone, Copy, Debug)]
pub(super) struct Outcome {
    class: usize,
    predicted: usize,
    loss: f64,
}

/// How much lower a loss must be to replace the incumbent. Smaller gains would fit the noise.
#[derive(Clone, Copy)]
pub(super) struct Significance {
    pub standard_errors: f64,
    /// In nats per query, on top of the standard errors.
    pub min_gain: f64,
}

/// A candidate's result on every held-out query.
#[derive(Clone, Debug)]
pub(super) struct ValidationScore {
    pub outcomes: Vec<Outcome>,
    pub class_count: usize,
}

impl ValidationScore {
    /// The multiclass log loss of softmax(β · scores), at the best β. `scores` is queries × classes.
    pub(super) fn for_identification(scores: ArrayView2<f32>, classes: &[usize]) -> Self {
        let class_count = scores.ncols();
        let compute_losses = |scale: f64| {
            let mut losses = Vec::with_capacity(classes.len());
            for (scores, &class) in scores.outer_iter().zip(classes) {
                let odds: f32 =
                    scores.iter().map(|&score| (scale as f32 * (score - scores[class])).exp()).sum();
                losses.push(compute_log_loss(f64::from(odds).recip(), class_count));
            }
            losses
        };
        let margins = scores.outer_iter().zip(classes).map(|(scores, &class)| {
            let impostors = scores.indexed_iter().filter(|&(other, _)| other != class);
            f64::from(scores[class] - impostors.fold(f32::MIN, |best, (_, &score)| best.max(score)))
        });
        Self::new(scores, classes, minimize_loss(mean(margins.map(f64::abs)), &compute_losses))
    }

    /// The binary log loss of accepting each query's class and rejecting the others, at one threshold for all
    /// queries. Unlike identification, this needs the scores of all queries on one scale.
    pub(super) fn for_verification(scores: ArrayView2<f32>, classes: &[usize]) -> Self {
        let (mut genuine, mut impostor) = (Vec::new(), Vec::new());
        for ((query, class), &score) in scores.indexed_iter() {
            if classes[query] == class { &mut genuine } else { &mut impostor }.push(f64::from(score));
        }
        let ((genuine_mean, genuine_std), (impostor_mean, impostor_std)) =
            (summarize(&genuine), summarize(&impostor));
        let weight = impostor_std / (genuine_std + impostor_std).max(f64::MIN_POSITIVE);
        let threshold = impostor_mean + weight * (genuine_mean - impostor_mean);
        let compute_losses = |scale: f64| {
            let loss = |margin: f64| compute_log_loss((1.0 + (-scale * margin).exp()).recip(), 2);
            let mut losses = Vec::with_capacity(classes.len());
            for (genuine, impostor) in genuine.iter().zip(impostor.chunks(scores.ncols() - 1)) {
                let impostor_loss = mean(impostor.iter().map(|score| loss(threshold - score)));
                losses.push(0.5 * (loss(genuine - threshold) + impostor_loss));
            }
            losses
        };
        let typical_margin = mean(genuine.iter().map(|score| (score - threshold).abs()));
        Self::new(scores, classes, minimize_loss(typical_margin, &compute_losses))
    }

    fn new(scores: ArrayView2<f32>, classes: &[usize], losses: Vec<f64>) -> Self {
        let mut outcomes = Vec::with_capacity(classes.len());
        for ((scores, &class), loss) in scores.outer_iter().zip(classes).zip(losses) {
            let predicted = (0..scores.len())
                .fold(0, |best, other| if scores[other] > scores[best] { other } else { best });
            outcomes.push(Outcome { class, predicted, loss });
        }
        Self { outcomes, class_count: scores.ncols() }
    }

    pub(super) fn loss(&self) -> f64 {
        mean(self.outcomes.iter().map(|outcome| outcome.loss))
    }

    pub(super) fn has_zero_errors(&self) -> bool {
        self.outcomes.iter().all(|outcome| outcome.predicted == outcome.class)
    }

    /// Whether the loss on these queries is significantly lower than `incumbent`'s.
    pub(super) fn is_better(&self, incumbent: &Self, significance: Significance, queries: &[usize]) -> bool {
        let gains: Vec<_> =
            queries.iter().map(|&query| incumbent.outcomes[query].loss - self.outcomes[query].loss).collect();
        let (gain, std) = summarize(&gains);
        let standard_error = std / (gains.len().max(1) as f64).sqrt();
        gain > significance.standard_errors * standard_error + significance.min_gain
    }
}

impl fmt::Display for ValidationScore {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:.3} (accuracy {:.1}%)", self.loss(), 100.0 * compute_accuracy(&self.outcomes))
    }
}

fn compute_accuracy(outcomes: &[Outcome]) -> f64 {
    mean(outcomes.iter().map(|outcome| f64::from(u8::from(outcome.predicted == outcome.class))))
}

fn compute_log_loss(probability: f64, class_count: usize) -> f64 {
    -((1.0 - LABEL_NOISE) * probability + LABEL_NOISE / class_count as f64).ln()
}

/// The losses at the scale that minimizes their sum.
fn minimize_loss(typical_margin: f64, compute_losses: &dyn Fn(f64) -> Vec<f64>) -> Vec<f64> {
    // Under this margin, scores differ by rounding error alone.
    let max_scale = MAX_SHARPNESS / typical_margin.max(1e-6);
    compute_losses(minimize(0.0, max_scale, &|scale| compute_losses(scale).iter().sum()))
}
