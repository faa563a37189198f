//! The label, group, sample, time and split of each row of a manifest.

use std::collections::BTreeSet;
use std::ops::Range;

use super::manifest_roles::{Manifest, ManifestColumn, parse_bit};
use crate::lists::SpellingMap;
use crate::table::{Row, is_timestamp, parse_any_number};
use crate::{Result, Role, normalize_name};

pub(super) struct Record {
    /// The index among the manifest's rows.
    pub(super) position: usize,
    /// The row of the matrix that it describes.
    pub(super) matrix_row: usize,
    pub(super) label: Option<String>,
    pub(super) group: Option<String>,
    pub(super) sample: Option<String>,
    pub(super) time: Option<f64>,
    /// The frames of its file, if it names only a segment.
    pub(super) segment: Option<Range<usize>>,
}

/// The rows that are in one of `splits`. Without `needs_labels`, a row may have no label.
pub(super) fn read_records(
    manifest: &Manifest<'_>,
    splits: &[String],
    needs_labels: bool,
) -> Result<Vec<Record>> {
    let [labels, groups, samples, times, indices] =
        [Role::Label, Role::Group, Role::Sample, Role::Time, Role::Row]
            .map(|role| manifest.list_columns(Some(role)));
    let mut spellings: [SpellingMap; 3] = Default::default();
    let mut records = Vec::new();
    for position in select_splits(manifest, splits)? {
        let row = &manifest.rows[position];
        let label = match read_label(manifest, row, &labels) {
            Err(_) if !needs_labels => None,
            outcome => outcome?,
        };
        let sample = join_cells(manifest, row, &samples, "sample")?;
        let group =
            join_cells(manifest, row, &groups, "group")?.map(|group| spellings[0].unify(&group).to_owned());
        check_spelling(manifest, row, label.as_deref(), "label", &mut spellings[1])?;
        check_spelling(manifest, row, sample.as_deref(), "sample", &mut spellings[2])?;
        let time = times.first().map(|column| read_time(manifest, row, column)).transpose()?.flatten();
        let matrix_row =
            indices.first().map_or(Ok(position), |column| read_index(manifest, row, column, "row index"))?;
        let segment = read_segment(manifest, row)?;
        records.push(Record { position, matrix_row, label, group, sample, time, segment });
    }
    Ok(records)
}

fn join_cells(
    manifest: &Manifest<'_>,
    row: &Row,
    columns: &[&ManifestColumn],
    description: &str,
) -> Result<Option<String>> {
    let cells = columns.iter().map(|column| manifest.table.read_name(row, column.index, description));
    let cells: Vec<_> = cells.collect::<Result<_>>()?;
    Ok((!cells.is_empty()).then(|| normalize_name(&cells.join("/"))))
}

fn read_label(manifest: &Manifest<'_>, row: &Row, columns: &[&ManifestColumn]) -> Result<Option<String>> {
    if columns.len() < 2 {
        return join_cells(manifest, row, columns, "label");
    }
    let active: Vec<_> =
        columns.iter().filter(|column| parse_bit(row.cell(column.index)) != Some(false)).collect();
    match active[..] {
        [only] => Ok(Some(only.name.clone())),
        _ => {
            let reason = format!(
                "has {} non-zero label columns, expected exactly 1 in a one-hot encoding",
                active.len()
            );
            Err(manifest.table.make_row_error(row, reason))
        }
    }
}

/// Words that differ only in letter case may be one name or two. Single letters are always distinct.
fn check_spelling(
    manifest: &Manifest<'_>,
    row: &Row,
    name: Option<&str>,
    description: &str,
    spellings: &mut SpellingMap,
) -> Result<()> {
    let Some(name) = name.filter(|name| name.chars().nth(1).is_some()) else { return Ok(()) };
    match spellings.unify(name) {
        first if first == name => Ok(()),
        first => {
            let reason = format!(
                "has the {description} {name:?}, and an earlier row has {first:?}; use one spelling, or names that \
                 differ more"
            );
            Err(manifest.table.make_row_error(row, reason))
        }
    }
}

/// `None` for a date or time of day, whose rows keep the order of the file.
fn read_time(manifest: &Manifest<'_>, row: &Row, column: &ManifestColumn) -> Result<Option<f64>> {
    let cell = manifest.table.read_name(row, column.index, "time")?;
    match parse_any_number(cell) {
        Some(time) if time.is_finite() => Ok(Some(time)),
        _ if is_timestamp(cell) => Ok(None),
        _ => {
            let reason = format!("has {cell:?} in column {:?}, expected a number", column.name);
            Err(manifest.table.make_row_error(row, reason))
        }
    }
}

fn read_segment(manifest: &Manifest<'_>, row: &Row) -> Result<Option<Range<usize>>> {
    let [starts, ends] = [Role::Start, Role::End].map(|role| manifest.list_columns(Some(role)));
    let Some((start, end)) = starts.first().zip(ends.first()) else { return Ok(None) };
    let (start, end) = (read_index(manifest, row, start, "start")?, read_index(manifest, row, end, "end")?);
    if start >= end {
        let reason = format!("has start {start} and end {end}, expected start < end; the end is exclusive");
        return Err(manifest.table.make_row_error(row, reason));
    }
    Ok(Some(start..end))
}

/// Data frames write integers as `3.0` once a column has had a missing value.
fn read_index(
    manifest: &Manifest<'_>,
    row: &Row,
    column: &ManifestColumn,
    description: &str,
) -> Result<usize> {
    let cell = manifest.table.read_name(row, column.index, description)?;
    let to_error = |_| {
        manifest
            .table
            .make_row_error(row, format!("has the {description} {cell:?}, expected an integer from 0"))
    };
    cell.strip_suffix(".0").unwrap_or(cell).parse().map_err(to_error)
}

/// The positions of the rows in the requested splits. Letter case is ignored.
fn select_splits(manifest: &Manifest<'_>, requested: &[String]) -> Result<Vec<usize>> {
    let columns = manifest.list_columns(Some(Role::Split));
    let mut row_splits = Vec::new();
    for row in manifest.rows {
        row_splits.push(join_cells(manifest, row, &columns, "split")?.map(|split| split.to_lowercase()));
    }
    let names: BTreeSet<_> = row_splits.iter().flatten().map(String::as_str).collect();
    let name_list = Vec::from_iter(names.iter().copied()).join(", ");
    let requested: Vec<_> = requested.iter().map(|split| split.to_lowercase()).collect();
    let reason = match requested.iter().find(|split| !names.contains(split.as_str())) {
        Some(_) if names.is_empty() => "--split needs a split column; name it with --split-column".into(),
        Some(split) => format!("no row is in the split {split}; found {name_list}"),
        None if requested.is_empty() && names.len() > 1 => {
            format!("its rows are in the splits {name_list}; choose with --split")
        }
        None => {
            let is_selected = |split: &String| requested.is_empty() || requested.contains(split);
            return Ok((0..row_splits.len())
                .filter(|&row| row_splits[row].as_ref().is_none_or(is_selected))
                .collect());
        }
    };
    Err(manifest.make_error(reason))
}
