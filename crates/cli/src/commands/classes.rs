//! `enroll` and `remove`, which update a model file under its lock.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::Args;
use serde_json::json;
use subspace_datasets::{Kind, Reader, Sample, is_image, normalize_name};
use subspace_pipeline::{Context, Model};

use crate::console::Console;
use crate::input::{self, ModelFile, Reading};
use crate::output::{Output, format_count};

#[derive(Args)]
pub(crate) struct Enroll {
    #[command(flatten)]
    model: ModelFile,
    /// The class label, new or existing
    #[arg(required_unless_present = "from", conflicts_with = "from")]
    label: Option<String>,
    /// The class's sets: directories of frames, or files. Individually listed images form one set
    #[arg(required_unless_present = "from", value_name = "SET")]
    sets: Vec<PathBuf>,
    /// Add many classes at once, from labelled data in any format that `fit` accepts
    #[arg(long, value_name = "DIR")]
    from: Option<PathBuf>,
    #[command(flatten)]
    reading: Reading,
}

impl Enroll {
    pub(super) fn run(&self, console: &Console, context: &Context) -> Result<Output> {
        Model::update(&self.model.path, |model| {
            self.model.locate_network(model)?;
            let reader = self.reading.build_reader_for(model)?;
            let sets = match &self.from {
                Some(data) => input::read_labelled(&reader, data, console)?.samples,
                None => self.read_sets_of_label(
                    &reader,
                    &normalize_name(self.label.as_deref().unwrap_or_default().trim()),
                    console,
                )?,
            };
            let initial_count = model.labels().len();
            model.enroll(&sets, context)?;
            let (classes, new_count) = (model.labels().len(), model.labels().len() - initial_count);
            let target = match (&self.label, new_count) {
                (Some(label), 0) => format!("to the class {label}"),
                (Some(label), _) => format!("to the new class {label}"),
                (None, _) => format!("and {}", format_count(new_count, "new class")),
            };
            Ok(Output {
                json: json!({ "sets": sets.len(), "new_classes": new_count, "classes": classes }),
                table: None,
                summary: vec![format!(
                    "Added {} {target}. {}",
                    format_count(sets.len(), input::get_sample_noun(reader.kind)),
                    format_class_count(model)
                )],
            })
        })
    }

    fn read_sets_of_label(
        &self,
        reader: &Reader,
        label: &str,
        console: &Console,
    ) -> Result<Vec<Sample<'static>>> {
        ensure!(!label.is_empty(), "the label is empty");
        let (images, others): (Vec<_>, Vec<_>) =
            self.sets.iter().cloned().partition(|path| reader.kind == Kind::Sets && is_image(path));
        let mut sets = Vec::new();
        if !images.is_empty() {
            let dataset = input::report_notices(reader.read_sets(&[(&images, None)])?, console);
            dataset.check_skipped(&images[0])?;
            sets = dataset.samples;
        }
        if !others.is_empty() {
            sets.extend(input::read_unlabelled(reader, &others, console)?.samples);
        }
        for set in &sets {
            if let Some(other) = set.label.as_ref().filter(|&other| other != label) {
                bail!(
                    "{}: its label is {other}, but it would be enrolled as {label}; --from keeps the labels",
                    set.name
                );
            }
        }
        Ok(sets.into_iter().map(|set| set.labelled(label)).collect())
    }
}

#[derive(Args)]
pub(crate) struct Remove {
    /// A file written by `subspace fit`
    model: PathBuf,
    /// The class label
    label: String,
}

impl Remove {
    pub(super) fn run(&self) -> Result<Output> {
        let label = normalize_name(&self.label);
        Model::update(&self.model, |model| {
            model.remove(&label)?;
            Ok(Output {
                json: json!({ "label": label, "classes": model.labels().len() }),
                table: None,
                summary: vec![format!("Removed {label}. {}", format_class_count(model))],
            })
        })
    }
}

fn format_class_count(model: &Model) -> String {
    format!("The model has {}.", format_count(model.labels().len(), "class"))
}
