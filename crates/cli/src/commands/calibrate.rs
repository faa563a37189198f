//! `calibrate`.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::json;
use subspace_pipeline::{Context, Criterion, Model};

use super::queries::QueryFlags;
use crate::console::Console;
use crate::criterion::{add_criterion, add_threshold, format_threshold};
use crate::input::{self, ModelFile};
use crate::output::Output;

const SHOWN_CRITERIA: [Criterion; 2] = [Criterion::FalseAcceptRate(0.01), Criterion::FalseRejectRate(0.05)];

#[derive(Args)]
pub(crate) struct Calibrate {
    #[command(flatten)]
    model: ModelFile,
    /// Labelled data that the model was not fitted on; labels that the model lacks are the impostors
    #[arg(value_name = "DIR")]
    data: PathBuf,
    #[command(flatten)]
    queries: QueryFlags,
}

impl Calibrate {
    pub(super) fn run(&self, console: &Console, context: &Context) -> Result<Output> {
        Model::update(&self.model.path, |model| {
            self.model.locate_network(model)?;
            let samples =
                input::read_labelled(&self.queries.build_reader(model)?, &self.data, console)?.samples;
            model.calibrate(&samples, context)?;

            let classes: HashSet<_> = model.labels().iter().collect();
            let known_count = samples
                .iter()
                .filter(|sample| sample.label.iter().any(|label| classes.contains(label)))
                .count();
            let unknown_count = samples.len() - known_count;
            let path = self.model.path.display();
            let mut summary = vec![format!(
                "Calibrated {path} on {known_count} samples of its classes and {unknown_count} of others."
            )];
            let mut thresholds = Vec::new();
            for criterion in SHOWN_CRITERIA {
                let Ok(threshold) = model.find_threshold(criterion, None) else { continue };
                let mut record = json!({});
                add_criterion(&mut record, criterion);
                add_threshold(&mut record, Some(threshold));
                thresholds.push(record);
                summary.push(format_threshold(threshold, criterion));
            }
            let json = json!({ "known_samples": known_count, "unknown_samples": unknown_count, "thresholds": thresholds });
            Ok(Output { json, table: None, summary })
        })
    }
}
