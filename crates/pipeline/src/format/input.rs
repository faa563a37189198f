//! The record of how a model's training data was read.

use serde::{Deserialize, Serialize};
use subspace_datasets::{Column, FramesIn, InputSchema, Role, VideoOptions};

use crate::{
    error::{Error, Result},
    preprocess::PixelRange,
};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct InputRecord {
    /// Each column's name and role.
    manifest_columns: Vec<(String, String)>,
    table_columns: Vec<(String, String)>,
    frame_rate: Option<f64>,
    max_frames: Option<usize>,
    frames_in: Option<AxisRecord>,
    matlab_frames_in: Option<AxisRecord>,
    variable: Option<String>,
    channel_count: Option<usize>,
    pixel_range: Option<PixelRangeRecord>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum AxisRecord {
    Rows,
    Columns,
}

#[derive(Serialize, Deserialize)]
struct PixelRangeRecord {
    low: f32,
    high: f32,
    min_peak: f32,
}

impl InputRecord {
    pub(super) fn new(schema: &InputSchema, pixel_range: Option<PixelRange>) -> Self {
        let save_columns = |columns: &[Column]| {
            columns.iter().map(|column| (column.name.clone(), column.role.name().to_owned())).collect()
        };
        let save_axis = |frames_in| match frames_in {
            FramesIn::Rows => AxisRecord::Rows,
            FramesIn::Columns => AxisRecord::Columns,
        };
        Self {
            manifest_columns: save_columns(&schema.manifest_columns),
            table_columns: save_columns(&schema.table_columns),
            frame_rate: schema.video.frame_rate,
            max_frames: schema.video.max_frames,
            frames_in: schema.frames_in.map(save_axis),
            matlab_frames_in: schema.matlab_frames_in.map(save_axis),
            variable: schema.variable.clone(),
            channel_count: schema.channel_count,
            pixel_range: pixel_range.map(|PixelRange { low, high, min_peak }| PixelRangeRecord {
                low,
                high,
                min_peak,
            }),
        }
    }

    /// Format 1 stored only the names of the features. It misaligned those of R's tables, leaving one empty.
    pub(super) fn from_feature_names(mut names: Vec<String>) -> Self {
        if names.iter().any(String::is_empty) {
            names.clear();
        }
        let table_columns = names.into_iter().map(|name| (name, Role::Feature.name().to_owned())).collect();
        Self { table_columns, ..Self::default() }
    }

    pub(super) fn load(self) -> Result<(InputSchema, Option<PixelRange>)> {
        if let Some(rate) = self.frame_rate.filter(|&rate| rate <= 0.0) {
            return Err(Error::InvalidModel(format!("`frame_rate` is {rate}, expected a positive number")));
        }
        let load_axis = |axis| match axis {
            AxisRecord::Rows => FramesIn::Rows,
            AxisRecord::Columns => FramesIn::Columns,
        };
        let schema = InputSchema {
            manifest_columns: load_columns(self.manifest_columns)?,
            table_columns: load_columns(self.table_columns)?,
            video: VideoOptions { frame_rate: self.frame_rate, max_frames: self.max_frames },
            frames_in: self.frames_in.map(load_axis),
            matlab_frames_in: self.matlab_frames_in.map(load_axis),
            variable: self.variable,
            feature_count: None,
            channel_count: self.channel_count,
        };
        Ok((
            schema,
            self.pixel_range.map(|PixelRangeRecord { low, high, min_peak }| PixelRange {
                low,
                high,
                min_peak,
            }),
        ))
    }
}

fn load_columns(records: Vec<(String, String)>) -> Result<Vec<Column>> {
    let mut columns = Vec::new();
    for (name, role) in records {
        let unknown = || Error::InvalidModel(format!("column {name:?} has the unknown role {role:?}"));
        let role = Role::from_name(&role).ok_or_else(unknown)?;
        columns.push(Column { name, role });
    }
    Ok(columns)
}
