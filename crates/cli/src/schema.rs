//! Describes how data was read.

use serde_json::{Value, json};
use subspace_datasets::{Column, InputSchema, Role};

use crate::output::{format_count, format_list};

fn iter_columns(schema: &InputSchema) -> impl Iterator<Item = &Column> {
    schema.manifest_columns.iter().chain(&schema.table_columns)
}

/// Each column's name and role.
pub(crate) fn list_columns(schema: &InputSchema) -> Value {
    iter_columns(schema).map(|column| json!({ "name": column.name, "role": column.role.name() })).collect()
}

/// Summary lines for the column roles and the video settings.
pub(crate) fn format_schema(schema: &InputSchema) -> Vec<String> {
    let mut roles = Vec::new();
    for column in iter_columns(schema) {
        if !roles.contains(&column.role) {
            roles.push(column.role);
        }
    }
    let format_role = |&role: &Role| {
        let names: Vec<_> =
            iter_columns(schema).filter(|column| column.role == role).map(|column| &column.name).collect();
        let title =
            if role == Role::Feature { format_count(names.len(), "feature") } else { role.name().to_owned() };
        format!("{title} ({})", format_list(names))
    };
    let mut lines = Vec::new();
    if !roles.is_empty() {
        lines.push(format!("Columns: {}", Vec::from_iter(roles.iter().map(format_role)).join(", ")));
    }
    lines.extend(schema.video.frame_rate.map(|rate| format!("Video frame rate: {rate} per second")));
    lines.extend(schema.video.max_frames.map(|count| format!("Video frame limit: {count}")));
    lines
}
