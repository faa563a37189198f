//! Samples from tables of frames and from time-series files.

use std::path::Path;

use rayon::prelude::*;

use super::format::{DataPath, Format, get_extension};
use super::parts::{Matrix, Part};
use super::{FrameArray, Kind, Scan};
use crate::columns::{find_reserved_role, find_role};
use crate::lists::SpellingMap;
use crate::series::{Series, is_ucr_table, read_series, split_ucr_table};
use crate::table::{Table, parse_any_number, read_numeric_table};
use crate::{ColumnInference, Error, NumericTable, Result, Role};

/// Roles are inferred from at most this many rows of each table file.
const MAX_INFERENCE_ROWS: usize = 2000;

impl Scan<'_> {
    /// A table that the user named: a manifest, a file of the UCR archive, or the frames of one sample.
    pub(super) fn add_top_level_table(&mut self, file: &DataPath) -> Result<()> {
        let head = Table::read_head(&file.path)?;
        if self.may_be_ucr_file(&head) {
            let table = read_numeric_table(&file.path)?;
            if is_ucr_table(&table, self.reader.schema.is_none()) {
                let all_series = split_ucr_table(&table).map_err(|reason| file.make_error(reason))?;
                return self.add_series(&file.path, all_series, None);
            }
        }
        if self.needs_labels || self.reader.matrix.is_some() || self.is_manifest(&head) {
            self.add_manifest(&Table::read(&file.path)?)
        } else {
            self.add_file(file, None)
        }
    }

    /// Only training data, or the input of a model of one channel, can be in the UCR layout.
    fn may_be_ucr_file(&self, head: &Table<'_>) -> bool {
        let schema = &self.loader.schema;
        let is_expected = schema.feature_count.map_or(self.needs_labels, |count| count == 1);
        let first_word = head.split_first_full_row().0.cell(0).split_whitespace().next();
        is_expected
            && schema.table_columns.is_empty()
            && get_extension(head.path) != "csv"
            && first_word.and_then(parse_any_number).is_some()
    }

    fn is_manifest(&self, head: &Table<'_>) -> bool {
        let schema = &self.loader.schema;
        let is_key = |name: &str| {
            let stated = find_role(&self.reader.columns, name).or(find_role(&schema.manifest_columns, name));
            // A column of the training tables has the same role here.
            let role =
                find_role(&schema.table_columns, name).map_or(stated.or(find_reserved_role(name)), |_| None);
            let names_images =
                self.reader.kind == Kind::Images && find_reserved_role(name) == Some(Role::Ignored);
            matches!(role, Some(Role::Path | Role::Label | Role::Sample)) || names_images
        };
        head.find_header(&is_key).is_some()
    }

    pub(super) fn add_series_file(&mut self, path: &Path, label: Option<&str>) -> Result<()> {
        let all_series = read_series(path, get_extension(path) == "arff", &self.reader.columns)?;
        self.loader.schema.manifest_columns.extend_from_slice(&self.reader.columns);
        self.add_series(path, all_series, label)
    }

    /// `label` overrides the labels in the file.
    fn add_series(&mut self, path: &Path, all_series: Vec<Series>, label: Option<&str>) -> Result<()> {
        if self.reader.kind == Kind::Images {
            return Err(Error::malformed(
                path,
                "the file holds time series, which are sets; expected images",
            ));
        }
        self.dataset.files.push(path.to_owned());
        for (index, series) in all_series.into_iter().enumerate() {
            let matrix =
                Matrix { frames: FrameArray::Vectors(series.frames.into()), column_names: Vec::new() };
            self.add_matrix(matrix, format!("{}/{index}", path.display()), label.or(series.label.as_deref()));
        }
        Ok(())
    }

    /// The index of each entry that has a table file, and its first one.
    fn list_table_files(&self) -> Vec<(usize, &DataPath)> {
        let mut files = Vec::new();
        for (index, entry) in self.entries.iter().enumerate() {
            let first = entry.parts.first().and_then(Part::file);
            files
                .extend(first.filter(|file| Format::detect(&file.path).is_table()).map(|file| (index, file)));
        }
        files
    }

    /// Decides the roles of the columns of the samples' table files, unless a model has done so.
    pub(super) fn infer_table_columns(&mut self) -> Result<()> {
        if self.reader.schema.is_some() || !self.loader.are_columns_features() {
            return Ok(());
        }
        let files = self.list_table_files();
        let labels: Vec<_> = files.iter().map(|&(entry, _)| self.entries[entry].label.as_deref()).collect();
        // An unreadable file is reported when its sample is read.
        let read_head = |index: usize| {
            let mut table = read_numeric_table(&files[index].1.path).ok()?;
            let row_count = table.values.nrows().min(MAX_INFERENCE_ROWS);
            table.values = table.values.slice(ndarray::s![..row_count, ..]).to_owned();
            Some((index, table))
        };
        let tables: Vec<(usize, NumericTable)> =
            ColumnInference::choose_samples(&labels).into_par_iter().filter_map(read_head).collect();
        let Some(reference) = tables.iter().find(|(_, table)| table.has_header()).or(tables.first()) else {
            return Ok(());
        };
        let labelled_tables: Vec<_> = tables.iter().map(|(index, table)| (table, labels[*index])).collect();
        let inference =
            ColumnInference { declared: &self.reader.columns, feature_count: None, are_pixels: false };
        let columns = inference.infer_from_tables(&labelled_tables);
        let columns = columns.map_err(|reason| files[reference.0].1.make_error(reason))?;
        if reference.1.has_header() || columns.iter().any(|column| column.role != Role::Feature) {
            self.loader.schema.table_columns = columns;
        }
        Ok(())
    }

    /// A misspelled name in a flag would otherwise leave the column as a feature.
    pub(super) fn check_declared_columns(&self, path: &Path) -> Result<()> {
        let schema = &self.loader.schema;
        let is_found =
            |name| find_role(&schema.manifest_columns, name).or(find_role(&schema.table_columns, name));
        let Some(absent) = self.reader.columns.iter().find(|column| is_found(&column.name).is_none()) else {
            return Ok(());
        };
        if absent.role == Role::Feature && schema.table_columns.is_empty()
            || !self.loader.are_columns_features() && schema.manifest_columns.is_empty()
        {
            return Ok(());
        }
        let columns = schema.manifest_columns.iter().chain(&schema.table_columns);
        let names: Vec<_> = columns.map(|column| column.name.as_str()).collect();
        let found = if names.is_empty() { "none".into() } else { crate::schema::quote_names(&names) };
        Err(Error::malformed(path, format!("there is no column {:?}; found {found}", absent.name)))
    }

    /// Takes each training sample's group from the group columns of its table.
    pub(super) fn read_table_groups(&mut self) -> Result<()> {
        let columns = &self.loader.schema.table_columns;
        if self.reader.schema.is_some() || !columns.iter().any(|column| column.role == Role::Group) {
            return Ok(());
        }
        let read_group = |file: &DataPath| -> Option<String> {
            let table = Table::read_head(&file.path).ok()?.split_at_spaces();
            let (header, rows) = table.split_header().ok()?;
            let mut found = table.list_columns(header, &rows[..1]).ok()?;
            found.retain(|(_, name)| find_role(columns, name) == Some(Role::Group));
            let cells: Vec<_> = found.iter().map(|&(column, _)| rows[0].cell(column)).collect();
            Some(cells.join("/")).filter(|group| !group.is_empty())
        };
        let groups: Vec<_> =
            self.list_table_files().into_iter().map(|(entry, file)| (entry, read_group(file))).collect();
        let mut spellings = SpellingMap::default();
        for (entry, group) in groups {
            let group = group.map(|group| spellings.unify(&group).to_owned());
            self.entries[entry].group = self.entries[entry].group.take().or(group);
        }
        Ok(())
    }
}
