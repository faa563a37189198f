//! The formats of the time-series archives, in which one line is one labelled series.

mod arff;
mod ts;

use std::collections::HashSet;
use std::path::Path;

use ndarray::{Array2, Axis, s};

use crate::table::{is_missing, read_table_text};
use crate::{CellType, Column, Error, NumericTable, Result};

type LineParser = Box<dyn Fn(&str) -> std::result::Result<Series, String>>;

/// One sample of a time-series file.
pub(crate) struct Series {
    /// Time steps × channels, with NaN for missing values.
    pub(crate) frames: Array2<f32>,
    pub(crate) label: Option<String>,
}

/// Reads a `.ts` or `.arff` file. `declared` may name the label and the ignored attributes of an ARFF file.
pub(crate) fn read_series(path: &Path, is_arff: bool, declared: &[Column]) -> Result<Vec<Series>> {
    let text = read_table_text(path)?;
    let mut lines = (1_usize..).zip(text.lines().map(str::trim));
    let is_content = |&(_, line): &(usize, &str)| !line.is_empty() && !line.starts_with(['#', '%']);
    let is_header = |&(_, line): &(usize, &str)| !line.eq_ignore_ascii_case("@data");
    let header: Vec<_> =
        lines.by_ref().filter(is_content).take_while(is_header).map(|(_, line)| line).collect();

    let malformed = |reason| Error::malformed(path, reason);
    let parse_line: LineParser = if is_arff {
        let header = arff::Header::parse(&header, declared).map_err(malformed)?;
        Box::new(move |line| header.parse_line(line))
    } else {
        let header = ts::Header::parse(&header).map_err(malformed)?;
        Box::new(move |line| header.parse_line(line))
    };
    let mut all_series: Vec<Series> = Vec::new();
    for (number, line) in lines.filter(is_content) {
        let series = parse_line(line).map_err(|reason| malformed(format!("line {number}: {reason}")))?;
        let found = series.frames.ncols();
        let expected = all_series.first().map_or(found, |first| first.frames.ncols());
        if found != expected {
            return Err(malformed(format!("line {number} has {found} channels, expected {expected}")));
        }
        all_series.push(series);
    }
    if all_series.is_empty() {
        return Err(malformed("found no series, expected one per line after a line with @data".into()));
    }
    Ok(all_series)
}

/// The rows of a table in the layout of the UCR archive: no header, an integer label, and then the values.
pub(crate) fn split_ucr_table(table: &NumericTable) -> std::result::Result<Vec<Series>, String> {
    for cell_type in &table.cell_types {
        if let CellType::Invalid(message) = cell_type {
            return Err(message.clone());
        }
    }
    let mut all_series = Vec::new();
    for row in table.values.rows() {
        let frames = row.slice(s![1..]).mapv(|value| value as f32).insert_axis(Axis(1));
        all_series.push(Series { frames, label: Some(row[0].to_string()) });
    }
    Ok(all_series)
}

/// Whether a table has the layout of the UCR archive. `needs_classes` also requires that the first column
/// has repeated values, and fewer distinct ones than the last, which could otherwise be the label.
pub(crate) fn is_ucr_table(table: &NumericTable, needs_classes: bool) -> bool {
    let column_count = table.values.ncols();
    if table.has_header() || column_count < 3 {
        return false;
    }
    let is_categorical = |column| {
        let values = table.values.column(column);
        let distinct_count = values.iter().map(|value| value.to_bits()).collect::<HashSet<_>>().len();
        values.iter().all(|value| value.fract() == 0.0).then_some(distinct_count)
    };
    let Some(class_count) = is_categorical(0) else { return false };
    let is_last_a_label =
        is_categorical(column_count - 1).is_some_and(|count| (2..=class_count).contains(&count));
    !needs_classes || class_count < table.values.nrows() && !is_last_a_label
}

fn parse_value(text: &str) -> std::result::Result<f32, String> {
    match text.trim().parse::<f64>().map(|value| value as f32) {
        Ok(value) if !value.is_infinite() => Ok(value),
        Err(_) if !text.trim().is_empty() && is_missing(text.trim()) => Ok(f32::NAN),
        _ => Err(format!(
            "found {:?}, expected a finite number or ?",
            text.chars().take(40).collect::<String>()
        )),
    }
}

/// Time steps × channels, from the values of each channel.
fn stack_channels(channels: &[Vec<f32>]) -> std::result::Result<Array2<f32>, String> {
    let length = channels.first().map_or(0, Vec::len);
    if length == 0 {
        return Err("found no values".into());
    }
    if let Some(index) = channels.iter().position(|channel| channel.len() != length) {
        let found = channels[index].len();
        return Err(format!("channel {} has {found} values, expected {length} as in channel 1", index + 1));
    }
    Ok(Array2::from_shape_fn((length, channels.len()), |(step, channel)| channels[channel][step]))
}
