//! Metrics of a model on labelled samples, and of a recipe under cross-validation.

mod cross_validation;
mod metrics;

use std::collections::{BTreeMap, HashMap};

use subspace_core::metrics::Roc;
use subspace_datasets::Sample;

pub use self::{cross_validation::CrossValidation, metrics::ReliabilityBin};
use crate::{
    calibration::{Criterion, Threshold},
    context::Context,
    error::Result,
    labels::check_labelled,
    model::Model,
};

/// The number of scores that are held at a time.
const MAX_SCORE_COUNT: usize = 1 << 25;
/// A ROC needs at most this many impostor scores; of more, every n-th is taken.
const MAX_IMPOSTOR_COUNT: usize = 1 << 21;

/// A model's prediction for one labelled sample.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    /// Its index among the samples.
    pub sample: usize,
    /// Its label.
    pub label: String,
    /// The score of its own class; `None` if the model has no such class.
    pub true_score: Option<f32>,
    /// The best class and its score; `None` for a set with only zero frames.
    pub prediction: Option<(String, f32)>,
    /// The number of its non-zero frames.
    pub frame_count: usize,
    /// The probability of the best class, if the model has probabilities.
    pub probability: Option<f32>,
    /// The threshold for its best score, if a criterion was given.
    pub threshold: Option<Threshold>,
}

impl Outcome {
    /// Whether [`Model::identify`] accepts the sample.
    pub fn is_accepted(&self) -> bool {
        self.prediction
            .as_ref()
            .is_some_and(|best| self.threshold.is_none_or(|threshold| best.1 >= threshold.score))
    }

    /// Whether the best class is the sample's own.
    pub fn is_correct(&self) -> bool {
        self.prediction.as_ref().is_some_and(|(label, _)| *label == self.label)
    }
}

/// The counts of one class.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ClassCounts {
    /// Samples of the class.
    pub samples: usize,
    /// Samples that were predicted to be of it.
    pub predicted: usize,
    /// Samples that are both.
    pub correct: usize,
}

/// A model's predictions for labelled samples.
///
/// Samples whose label the model does not know are kept apart, and count in no metric.
#[derive(Clone, Debug, Default)]
pub struct Evaluation {
    /// The samples of known classes.
    pub scored: Vec<Outcome>,
    /// The others.
    pub unseen: Vec<Outcome>,
    /// Each sample's score for its own class against those for the others. There is one curve per model, since
    /// the scores of two models are on different scales.
    pub curves: Vec<Roc<f32>>,
    /// The one-vs-rest area under the ROC of each class, for each model.
    class_aurocs: Vec<f64>,
}

impl Evaluation {
    /// Scores every sample.
    pub fn compute(model: &Model, samples: &[Sample], context: &Context) -> Result<Self> {
        Self::compute_open_set(model, samples, None, context)
    }

    /// As [`Evaluation::compute`], with each sample's threshold under `criterion`.
    pub fn compute_open_set(
        model: &Model,
        samples: &[Sample],
        criterion: Option<Criterion>,
        context: &Context,
    ) -> Result<Self> {
        criterion.map(|criterion| model.find_threshold(criterion, None)).transpose()?;
        check_labelled(samples)?;
        let labels = model.labels();
        let classes: HashMap<_, _> = labels.iter().zip(0_usize..).collect();
        let stride = (samples.len() * labels.len()).div_ceil(MAX_IMPOSTOR_COUNT).max(1);
        let (mut evaluation, mut genuine, mut impostor) = (Self::default(), Vec::new(), Vec::new());
        for batch in samples.chunks((MAX_SCORE_COUNT / labels.len().max(1)).max(1)) {
            let scores = model.score_samples(batch, context)?;
            let truths: Vec<_> =
                batch.iter().map(|sample| classes.get(sample.label.as_ref()?).copied()).collect();
            let probabilities =
                model.has_probabilities().then(|| model.predict_probabilities(&scores)).transpose()?;
            evaluation.class_aurocs.extend(metrics::list_class_aurocs(
                probabilities.as_ref().unwrap_or(&scores.values).view(),
                &truths,
            ));
            for (row, found) in model.identify_scores(&scores, 1, criterion)?.into_iter().enumerate() {
                let (sample, scores, truth) = (&batch[row], scores.values.row(row), truths[row]);
                let index = evaluation.scored.len() + evaluation.unseen.len();
                let label = sample.label.clone().unwrap_or_default();
                let prediction =
                    found.candidates.first().map(|best| (labels[best.class].clone(), best.score));
                let outcome = Outcome {
                    sample: index,
                    label,
                    true_score: truth.map(|class| scores[class]),
                    prediction,
                    probability: found.probabilities.first().copied(),
                    threshold: found.threshold,
                    frame_count: found.frame_count,
                };
                let Some(truth) = truth else {
                    evaluation.unseen.push(outcome);
                    continue;
                };
                genuine.push(scores[truth]);
                let others = (index % stride..labels.len()).step_by(stride).filter(|&class| class != truth);
                impostor.extend(others.map(|class| scores[class]));
                evaluation.scored.push(outcome);
            }
        }
        if !impostor.is_empty() {
            evaluation.curves.push(Roc::new(&genuine, &impostor)?);
        }
        Ok(evaluation)
    }

    /// From 0 to 1; `None` if no sample is of a known class.
    pub fn accuracy(&self) -> Option<f64> {
        mean(self.scored.iter().map(|outcome| f64::from(u8::from(outcome.is_correct()))))
    }

    /// The mean over the curves, from 0 to 1.
    pub fn equal_error_rate(&self) -> Option<f64> {
        mean(self.curves.iter().map(Roc::equal_error_rate))
    }

    /// The area under the ROC of the best score, for samples of known classes against the others.
    pub fn open_set_auroc(&self) -> Option<f64> {
        let get_best = |outcome: &Outcome| outcome.prediction.as_ref().map_or(f32::MIN, |best| best.1);
        metrics::compute_auroc(self.scored.iter().map(get_best).collect(), self.unseen.iter().map(get_best))
    }

    /// The counts of every class that was a label or a prediction.
    pub fn count_by_class(&self) -> BTreeMap<&str, ClassCounts> {
        let mut classes = BTreeMap::<_, ClassCounts>::new();
        for outcome in &self.scored {
            let own = classes.entry(outcome.label.as_str()).or_default();
            own.samples += 1;
            own.correct += usize::from(outcome.is_correct());
            if let Some((predicted, _)) = &outcome.prediction {
                classes.entry(predicted).or_default().predicted += 1;
            }
        }
        classes
    }

    /// The misclassified samples, in descending order of the margin by which their own class lost.
    pub fn errors(&self) -> Vec<&Outcome> {
        let margin = |outcome: &Outcome| match (&outcome.prediction, outcome.true_score) {
            (Some((_, best)), Some(own)) => best - own,
            _ => 0.0,
        };
        let mut errors: Vec<_> = self.scored.iter().filter(|outcome| !outcome.is_correct()).collect();
        errors.sort_by(|a, b| margin(b).total_cmp(&margin(a)));
        errors
    }
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> Option<f64> {
    let count = values.len();
    (count > 0).then(|| values.sum::<f64>() / count as f64)
}
