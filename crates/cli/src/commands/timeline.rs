//! `predict --timeline`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::json;
use subspace_datasets::Sample;
use subspace_pipeline::{Context, Model, TimelineOptions};
use subspace_report::Timeline;

use crate::destination::Destination;
use crate::output::{Cell, Output, Table, shorten_score};
use crate::report;

const UNKNOWN_LABEL: &str = "(unknown)";

#[derive(Args)]
pub(super) struct TimelineArgs {
    /// Label each input, a long recording or video, as consecutive segments
    #[arg(long, conflicts_with_all = ["top", "scores", "criterion"])]
    pub timeline: bool,
    /// The frames in a sliding window [default: the length of each class's training samples]
    #[arg(long, value_name = "N", requires = "timeline")]
    window: Option<usize>,
    /// The frames between windows [default: an eighth of the shortest window]
    #[arg(long, value_name = "N", requires = "timeline")]
    stride: Option<usize>,
    /// Write a page that draws the timeline
    #[arg(long, value_name = "FILE.html", requires = "timeline")]
    pub report: Option<PathBuf>,
}

impl TimelineArgs {
    pub(super) fn run(
        &self,
        model: &Model,
        samples: &[Sample],
        report_file: Option<&Destination>,
        context: &Context,
    ) -> Result<Output> {
        let options = TimelineOptions { window: self.window, stride: self.stride };
        let (mut rows, mut predictions, mut figures) = (Vec::new(), Vec::new(), Vec::new());
        for sample in samples {
            let frame_rate = sample.source.input_schema().and_then(|schema| schema.video.frame_rate);
            let (mut records, mut intervals) = (Vec::new(), Vec::new());
            for segment in model.predict_timeline(sample, options, context)? {
                let label = segment.best.map(|best| model.labels()[best.class].as_str());
                let score = segment.best.map(|best| best.score);
                let (start, end) = (segment.frames.start, segment.frames.end);
                let mut record = json!({ "start": start, "end": end, "label": label, "score": score.map(shorten_score), "probability": segment.probability.map(shorten_score) });
                if let Some(rate) = frame_rate.filter(|_| model.vector_dimension().is_none()) {
                    record["start_seconds"] = json!(start as f64 / rate);
                    record["end_seconds"] = json!(end as f64 / rate);
                }
                records.push(record);
                let label = label.unwrap_or(UNKNOWN_LABEL);
                rows.push(vec![
                    Cell::text(&sample.name),
                    Cell::Count(start),
                    Cell::Count(end),
                    Cell::text(label),
                    Cell::Score(score),
                    Cell::Rate(segment.probability.map(f64::from)),
                ]);
                intervals.push((label, segment.frames));
            }
            predictions.push(json!({ "input": sample.name, "segments": records }));
            figures.push(Timeline::new(&sample.name, intervals));
        }
        let table = Table::new(["input", "start", "end", "label", "score", "probability"], rows);
        let output =
            Output { json: json!({ "predictions": predictions }), table: Some(table), summary: Vec::new() };
        if let Some(file) = report_file {
            file.write(report::draw_timelines(figures).html().as_bytes())?;
        }
        Ok(output)
    }
}
