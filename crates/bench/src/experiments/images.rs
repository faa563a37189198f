//! Helpers for the single-image experiments.

use anyhow::Result;
use hsnet::Network;
use subspace_datasets::published::Split;
use subspace_pipeline::{Context, ImageRecipe, Model, Sample};
use subspace_report::Images;

use super::sets::Evaluation;
use crate::run::{Measurement, Run};

/// An image model and its test accuracy.
pub(super) struct ImageEvaluation {
    pub accuracy: f64,
    model: Model,
}

impl ImageEvaluation {
    pub(super) fn new(recipe: &ImageRecipe, train: &[Sample], test: &[Sample]) -> Result<Self> {
        // Keep the features in memory, so that timings do not depend on the disk.
        let recipe = ImageRecipe { calibrate: false, ..recipe.clone() };
        let model = recipe.fit(train, &Context { memory: usize::MAX, ..Context::default() })?;
        Ok(Self { accuracy: Evaluation::from_model(model.clone(), test)?.accuracy()?, model })
    }

    /// The accuracy, the feature count and the selected hyperparameters.
    pub(super) fn to_measurement(&self) -> Measurement {
        let choices = self
            .model
            .choices()
            .iter()
            .map(|choice| format!("{}: {} ({})", choice.setting, choice.value, choice.reason));
        Measurement::from_accuracy(self.accuracy)
            .with("features", self.model.feature_count())
            .with("chosen", choices.collect::<Vec<_>>())
    }
}

/// Measures the rows that are named after a preset.
pub(super) fn measure_presets(run: &mut Run, Split { train, test }: &Split) -> Result<()> {
    for method in run.experiment.methods {
        let Ok(recipe) = ImageRecipe::preset(method.name) else { continue };
        run.measure(method.name, |run| {
            let evaluation = ImageEvaluation::new(&recipe, train, test)?;
            evaluation.model.network().inspect(|network| add_filter_figures(run, method.name, network));
            Ok(evaluation.to_measurement())
        })?;
    }
    Ok(())
}

/// Adds the filter banks of the paper's networks to the report. HS-Net's first branch is PCANet.
pub(super) fn add_filter_figures(run: &mut Run, method: &str, network: &Network) {
    let banks: &[_] = match method {
        "HS-Net" => &["PCA", "GDS"],
        "LDANet" => &["LDA"],
        _ => return,
    };
    for (bank, stages) in banks.iter().zip(network.filters()) {
        let filters = stages.iter().flat_map(|stage| stage.outer_iter());
        run.add_figure(Images::filters(format!("{method}'s {bank} filters: stage 1, then stage 2"), filters));
    }
}
