//! Metrics over classes and over probabilities.

use ndarray::ArrayView2;

use super::{ClassCounts, Evaluation, mean};

const BIN_COUNT: usize = 10;

/// The predictions whose probabilities are in one interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ReliabilityBin {
    /// The number of predictions.
    pub count: usize,
    /// Their mean probability.
    pub probability: f64,
    /// The fraction of them that is correct.
    pub accuracy: f64,
}

impl Evaluation {
    /// The mean recall of the classes that have a sample.
    pub fn balanced_accuracy(&self) -> Option<f64> {
        self.average_classes(|class| class.correct as f64 / class.samples as f64)
    }

    /// The mean F1 score of the classes that have a sample.
    pub fn macro_f1(&self) -> Option<f64> {
        self.average_classes(|class| 2.0 * class.correct as f64 / (class.samples + class.predicted) as f64)
    }

    /// The area under the ROC of each class against the other known ones, averaged over the classes.
    pub fn auroc(&self) -> Option<f64> {
        mean(self.class_aurocs.iter().copied())
    }

    /// The non-empty ones of ten equal intervals of the best class's probability.
    pub fn list_reliability_bins(&self) -> Vec<ReliabilityBin> {
        let mut sums = [(0, 0.0, 0.0); BIN_COUNT];
        for outcome in &self.scored {
            let Some(probability) = outcome.probability.map(f64::from) else { continue };
            let sum = &mut sums[((probability * BIN_COUNT as f64) as usize).min(BIN_COUNT - 1)];
            *sum = (sum.0 + 1, sum.1 + probability, sum.2 + f64::from(outcome.is_correct()));
        }
        let to_bin = |(count, probability, correct): (usize, f64, f64)| ReliabilityBin {
            count,
            probability: probability / count as f64,
            accuracy: correct / count as f64,
        };
        sums.into_iter().filter(|sum| sum.0 > 0).map(to_bin).collect()
    }

    /// The expected calibration error: the mean gap between probability and accuracy in those intervals.
    pub fn calibration_error(&self) -> Option<f64> {
        let bins = self.list_reliability_bins();
        let gap: f64 = bins.iter().map(|bin| bin.count as f64 * (bin.probability - bin.accuracy).abs()).sum();
        (!bins.is_empty()).then(|| gap / bins.iter().map(|bin| bin.count).sum::<usize>() as f64)
    }

    fn average_classes(&self, metric: fn(ClassCounts) -> f64) -> Option<f64> {
        let classes = self.count_by_class().into_values().filter(|class| class.samples > 0);
        mean(Vec::from_iter(classes.map(metric)).into_iter())
    }
}

/// The probability that a positive value exceeds a negative one, where a tie counts half. `None` without both.
pub(super) fn compute_auroc(mut positives: Vec<f32>, negatives: impl Iterator<Item = f32>) -> Option<f64> {
    positives.sort_unstable_by(f32::total_cmp);
    let (mut losses, mut pair_count) = (0, 0);
    for negative in negatives {
        losses += positives.partition_point(|&value| value < negative)
            + positives.partition_point(|&value| value <= negative);
        pair_count += positives.len();
    }
    (pair_count > 0).then(|| 1.0 - 0.5 * losses as f64 / pair_count as f64)
}

/// The one-vs-rest area of each class that has a sample. `classes` has each row's class, if it is known.
pub(super) fn list_class_aurocs(values: ArrayView2<f32>, classes: &[Option<usize>]) -> Vec<f64> {
    let members = crate::labels::group_indices(classes.iter().copied());
    let compute = |(class, members): (usize, &Vec<usize>)| {
        let positives = members.iter().map(|&row| values[[row, class]]).collect();
        let others = (0..classes.len()).filter(|&row| classes[row].is_some_and(|other| other != class));
        compute_auroc(positives, others.map(|row| values[[row, class]]))
    };
    members.iter().enumerate().filter(|(_, members)| !members.is_empty()).filter_map(compute).collect()
}
