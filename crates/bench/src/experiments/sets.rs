//! Fitting a recipe and scoring it on a test split.

use anyhow::{Context as _, Result};
use ndarray::Array2;
use serde_json::Value;
use subspace_core::metrics::{Roc, top_k_accuracy};
use subspace_datasets::published::Split;
use subspace_ensemble::Ensemble;
use subspace_pipeline::{Context, Frames, Model, Recipe, Sample, SetRecipe};

use crate::run::Measurement;

/// A recipe that runs `method` on vector frames. Closed-set identification needs no thresholds.
pub(crate) fn method_recipe(method: Ensemble) -> SetRecipe {
    SetRecipe { method: Some(method), ..auto_recipe() }
}

/// The default recipe, without thresholds.
pub(crate) fn auto_recipe() -> SetRecipe {
    SetRecipe { calibrate: false, ..SetRecipe::default() }
}

/// A model and its scores on the test sets.
pub(crate) struct Evaluation {
    pub model: Model,
    scores: Array2<f32>,
    truth: Vec<usize>,
}

impl Evaluation {
    pub(crate) fn new(recipe: SetRecipe, split: &Split) -> Result<Self> {
        Self::from_model(Recipe::Sets(recipe).fit(&split.train, &Context::default())?, &split.test)
    }

    pub(crate) fn from_model(model: Model, test: &[Sample]) -> Result<Self> {
        let class =
            |sample: &Sample| model.labels().iter().position(|label| Some(label) == sample.label.as_ref());
        let truth = test
            .iter()
            .map(class)
            .collect::<Option<_>>()
            .context("a test label is not among the training classes")?;
        Ok(Self { scores: model.scores(test, &Context::default())?, truth, model })
    }

    pub(crate) fn accuracy(&self) -> Result<f64> {
        Ok(top_k_accuracy(self.scores.view(), &self.truth, 1)?)
    }

    /// The ROC of all (test set, class) pairs as verification trials.
    pub(crate) fn compute_roc(&self) -> Result<Roc<f32>> {
        let select_scores = |genuine: bool| -> Vec<_> {
            let trials =
                self.scores.indexed_iter().filter(|&((set, class), _)| (self.truth[set] == class) == genuine);
            trials.map(|(_, &score)| score).collect()
        };
        Ok(Roc::new(&select_scores(true), &select_scores(false))?)
    }

    /// The accuracy, the equal error rate and the selected hyperparameters.
    pub(crate) fn to_measurement(&self) -> Result<Measurement> {
        let measure = Measurement::from_accuracy(self.accuracy()?)
            .with("EER %", 100.0 * self.compute_roc()?.equal_error_rate());
        let choices: Vec<Value> = self
            .model
            .choices()
            .iter()
            .map(|choice| format!("{}: {}", choice.setting, choice.value).into())
            .collect();
        Ok(if choices.is_empty() { measure } else { measure.with("chosen", choices) })
    }
}

/// Replaces each sample's frames by `model`'s features, so that several methods share one extraction.
pub(crate) fn extract_features(model: &Model, samples: &[Sample]) -> Result<Vec<Sample<'static>>> {
    use rayon::prelude::*;
    let extract = |sample: &Sample| {
        let frames = Frames::Vectors(model.extract(sample, &Context::default())?.into());
        let (label, group) = (sample.label.clone(), sample.group.clone());
        Ok(Sample { label, group, ..Sample::new(&sample.name, frames) })
    };
    samples.par_iter().map(extract).collect()
}
