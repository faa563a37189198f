//! The flags that choose a threshold, and how a threshold is shown.

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::{Value, json};
use subspace_pipeline::{Criterion, Model, Threshold};

use crate::output::{Cell, format_percent, shorten_score};

/// A model of one class has no other answer than "unknown", so it always has a threshold.
const NOVELTY_CRITERION: Criterion = Criterion::FalseRejectRate(0.05);
pub(crate) const THRESHOLD_COLUMNS: [&str; 3] = ["threshold", "est. false accepts", "est. false rejects"];

#[derive(Args)]
#[group(id = "criterion", multiple = false)]
#[command(next_help_heading = "Threshold")]
pub(crate) struct CriterionFlags {
    /// Accept at most this fraction of impostors, such as 0.01 or 1% [default for verify: 1%]
    #[arg(long, alias = "false-accept-rate", value_name = "RATE", value_parser = parse_rate)]
    far: Option<f64>,
    /// Reject at most this fraction of genuine queries [default for a model of one class: 5%]
    #[arg(long, alias = "false-reject-rate", value_name = "RATE", value_parser = parse_rate)]
    frr: Option<f64>,
    /// Accept from this score up
    #[arg(long, value_name = "SCORE", allow_negative_numbers = true)]
    threshold: Option<f32>,
}

impl CriterionFlags {
    pub(crate) fn to_criterion(&self) -> Option<Criterion> {
        let rates = self.far.map(Criterion::FalseAcceptRate).or(self.frr.map(Criterion::FalseRejectRate));
        rates.or(self.threshold.map(Criterion::Score))
    }

    /// The criterion for naming a class with `model`.
    pub(crate) fn resolve(&self, model: &Model) -> Option<Criterion> {
        let is_novelty_detector =
            model.labels().len() == 1 && model.find_threshold(NOVELTY_CRITERION, None).is_ok();
        self.to_criterion().or(is_novelty_detector.then_some(NOVELTY_CRITERION))
    }
}

fn parse_rate(text: &str) -> Result<f64> {
    let rate = match text.strip_suffix('%') {
        Some(percent) => percent.trim().parse::<f64>()? / 100.0,
        None => text.parse()?,
    };
    ensure!(rate > 0.0 && rate < 1.0, "a rate lies between 0 and 1, such as 0.01 or 1%");
    Ok(rate)
}

pub(crate) fn describe_criterion(criterion: Criterion) -> String {
    match criterion {
        Criterion::FalseAcceptRate(rate) => format!("a false-accept rate of {}", format_percent(rate)),
        Criterion::FalseRejectRate(rate) => format!("a false-reject rate of {}", format_percent(rate)),
        Criterion::Score(score) => format!("a score of {score}"),
    }
}

/// Sets `far` and `frr` to the rate that was asked for.
pub(crate) fn add_criterion(record: &mut Value, criterion: Criterion) {
    (record["far"], record["frr"]) = match criterion {
        Criterion::FalseAcceptRate(rate) => (json!(rate), Value::Null),
        Criterion::FalseRejectRate(rate) => (Value::Null, json!(rate)),
        Criterion::Score(_) => (Value::Null, Value::Null),
    };
}

pub(crate) fn add_threshold(record: &mut Value, threshold: Option<Threshold>) {
    record["threshold"] = json!(threshold.map(|threshold| shorten_score(threshold.score)));
    if let Some(threshold) = threshold {
        record["estimated_far"] = json!(threshold.false_accept_rate);
        record["estimated_frr"] = json!(threshold.false_reject_rate);
    }
}

/// For [`THRESHOLD_COLUMNS`].
pub(crate) fn list_threshold_cells(threshold: Threshold) -> [Cell; 3] {
    [
        Cell::Score(Some(threshold.score)),
        Cell::Rate(threshold.false_accept_rate),
        Cell::Rate(threshold.false_reject_rate),
    ]
}

/// The median score, with the mean estimates.
pub(crate) fn summarize_thresholds(mut thresholds: Vec<Threshold>) -> Option<Threshold> {
    thresholds.sort_by(|a, b| a.score.total_cmp(&b.score));
    let average = |get_rate: fn(&Threshold) -> Option<f64>| {
        Some(thresholds.iter().map(get_rate).sum::<Option<f64>>()? / thresholds.len() as f64)
    };
    Some(Threshold {
        score: thresholds.get(thresholds.len() / 2)?.score,
        false_accept_rate: average(|threshold| threshold.false_accept_rate),
        false_reject_rate: average(|threshold| threshold.false_reject_rate),
    })
}

pub(crate) fn format_threshold(threshold: Threshold, criterion: Criterion) -> String {
    let [accepts, rejects] = [threshold.false_accept_rate, threshold.false_reject_rate]
        .map(|rate| rate.map_or("unknown".to_owned(), format_percent));
    format!(
        "Typical threshold for {}: {:.4}. Estimated false accepts: {accepts}; false rejects: {rejects}",
        describe_criterion(criterion),
        threshold.score
    )
}
