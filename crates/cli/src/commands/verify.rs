use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::json;
use subspace_core::metrics::Roc;
use subspace_datasets::{ListedPair, Reader, Sample, read_pairs};
use subspace_pipeline::{Context, Criterion, Verification};

use crate::console::Console;
use crate::criterion::{
    CriterionFlags, THRESHOLD_COLUMNS, add_criterion, add_threshold, format_threshold, list_threshold_cells,
    summarize_thresholds,
};
use crate::input::{self, ModelFile, Reading};
use crate::output::{Cell, Output, Table, format_count, format_percent, shorten_score};

const DEFAULT_CRITERION: Criterion = Criterion::FalseAcceptRate(0.01);

#[derive(Args)]
pub(crate) struct Verify {
    #[command(flatten)]
    model: ModelFile,
    /// A sample: a directory of frames, or a file
    #[arg(required_unless_present = "pairs", conflicts_with = "pairs")]
    a: Option<PathBuf>,
    /// Another sample
    #[arg(required_unless_present = "pairs")]
    b: Option<PathBuf>,
    /// Rows of two paths and, to measure the answers, a third column of 1 (same) or 0
    #[arg(long, value_name = "FILE")]
    pairs: Option<PathBuf>,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    criterion: CriterionFlags,
}

/// The pairs that could be read, with each set in them once.
#[derive(Default)]
struct Trials {
    sets: Vec<Sample<'static>>,
    pairs: Vec<(usize, usize)>,
    truths: Vec<Option<bool>>,
}

impl Trials {
    fn read(listed: &[ListedPair], reader: &Reader, console: &Console) -> Result<Self> {
        let (mut trials, mut positions) = (Self::default(), HashMap::new());
        for pair in listed {
            for path in &pair.paths {
                if !positions.contains_key(path) {
                    let set = input::read_single(reader, path, console)?;
                    positions.insert(path, set.is_some().then_some(trials.sets.len()));
                    trials.sets.extend(set);
                }
            }
            if let [Some(first), Some(second)] = pair.paths.each_ref().map(|path| positions[path]) {
                trials.pairs.push((first, second));
                trials.truths.push(pair.same);
            }
        }
        let (read_count, total) = (trials.pairs.len(), listed.len());
        ensure!(
            2 * read_count >= total,
            "only {read_count} of {total} pairs are readable, and --skip-unreadable skips at most half"
        );
        Ok(trials)
    }
}

impl Verify {
    pub(super) fn run(&self, console: &Console, context: &Context) -> Result<Output> {
        let model = self.model.load()?;
        let criterion = self.criterion.to_criterion().unwrap_or(DEFAULT_CRITERION);
        let typical_threshold = model.find_pair_threshold(criterion, None)?;
        let listed = match &self.pairs {
            Some(path) => read_pairs(path)?,
            None => Vec::from_iter(
                self.a.clone().zip(self.b.clone()).map(|(a, b)| ListedPair { paths: [a, b], same: None }),
            ),
        };
        let Trials { sets, pairs, truths } =
            Trials::read(&listed, &self.reading.build_reader_for(&model)?, console)?;
        let verifications = model.verify_with_thresholds(&sets, &pairs, criterion, context)?;

        let (mut rows, mut records) = (Vec::new(), Vec::new());
        for (&(a, b), verification) in pairs.iter().zip(&verifications) {
            let (a, b, score, is_same) =
                (&sets[a].name, &sets[b].name, verification.score, verification.is_same());
            let mut row = vec![
                Cell::text(a),
                Cell::text(b),
                Cell::Score(Some(score)),
                Cell::text(if is_same { "same" } else { "different" }),
            ];
            row.extend(list_threshold_cells(verification.threshold));
            rows.push(row);
            let mut record = json!({ "a": a, "b": b, "score": shorten_score(score), "same": is_same });
            add_threshold(&mut record, Some(verification.threshold));
            records.push(record);
        }
        let mut table = Table::new(["a", "b", "score", "answer"], rows);
        table.csv_column_count = Some(table.columns.len());
        table.columns.extend(THRESHOLD_COLUMNS.map(str::to_owned));
        let thresholds = verifications.iter().map(|verification| verification.threshold).collect();
        let threshold = summarize_thresholds(thresholds).unwrap_or(typical_threshold);
        let mut output = Output {
            json: if self.pairs.is_some() { json!({ "pairs": records }) } else { records.remove(0) },
            table: Some(table),
            summary: vec![format_threshold(threshold, criterion)],
        };
        add_threshold(&mut output.json, Some(threshold));
        add_criterion(&mut output.json, criterion);
        add_measurements(&mut output, &verifications, &truths)?;
        Ok(output)
    }
}

/// The metrics of the pairs whose answers are known.
fn add_measurements(
    output: &mut Output,
    verifications: &[Verification],
    truths: &[Option<bool>],
) -> Result<()> {
    let [genuine, impostor] = [true, false].map(|is_same| {
        let selected = verifications.iter().zip(truths).filter(|(_, truth)| **truth == Some(is_same));
        Vec::from_iter(selected.map(|(verification, _)| verification))
    });
    let accepted = |pairs: &[&Verification]| pairs.iter().filter(|pair| pair.is_same()).count();
    let correct_count = accepted(&genuine) + impostor.len() - accepted(&impostor);
    for (key, title, part, whole) in [
        ("accuracy", "Accuracy", correct_count, genuine.len() + impostor.len()),
        ("true_accept_rate", "True accepts", accepted(&genuine), genuine.len()),
        ("false_accept_rate", "False accepts", accepted(&impostor), impostor.len()),
    ] {
        if whole > 0 {
            let rate = part as f64 / whole as f64;
            output.json[key] = json!(rate);
            output.summary.push(format!(
                "{title}: {} ({part} of {})",
                format_percent(rate),
                format_count(whole, "pair")
            ));
        }
    }
    if !genuine.is_empty() && !impostor.is_empty() {
        let [genuine, impostor] =
            [genuine, impostor].map(|pairs| Vec::from_iter(pairs.iter().map(|pair| pair.score)));
        let rate = Roc::new(&genuine, &impostor)?.equal_error_rate();
        output.json["eer"] = json!(rate);
        output.summary.push(format!("Equal error rate: {}", format_percent(rate)));
    }
    Ok(())
}
