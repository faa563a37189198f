//! The roles of a table's columns. Files and data frames share this code.

mod evidence;
mod inference;

use ndarray::Array2;

use crate::{Column, InputSchema, Role};
pub(crate) use evidence::is_identifier;
pub use inference::{ColumnInference, Segment};

/// What the cells of a column hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CellType {
    /// Numbers, of which some may be missing.
    Numbers,
    /// Dates or times of day.
    Timestamps,
    /// Text without any number.
    Text,
    /// Numbers with a malformed cell, or a mix of numbers and text. It holds the error message.
    Invalid(String),
}

/// A table whose columns have no roles yet.
#[derive(Clone, Debug)]
pub struct NumericTable {
    /// The header, with `column1`, `column2`, … for absent names.
    pub names: Vec<String>,
    /// The type of each column.
    pub cell_types: Vec<CellType>,
    /// NaN where a cell is missing or is not a number. Clocks need the precision of `f64`.
    pub values: Array2<f64>,
}

/// The columns of one table that make its frames.
pub(crate) struct Selection {
    pub(crate) features: Vec<usize>,
    /// The column that orders the rows.
    pub(crate) time: Option<usize>,
}

impl NumericTable {
    pub(crate) fn has_header(&self) -> bool {
        !is_positional(self.names.iter().map(String::as_str))
    }

    /// The feature columns of `schema`, with the rows in time order, and their names. `declared` has the
    /// roles that the user named. If the schema has no columns, they are inferred from this table.
    pub fn to_frames(
        &self,
        schema: &InputSchema,
        declared: &[Column],
    ) -> Result<(Array2<f32>, Vec<String>), String> {
        let selection = self.select(schema, declared)?;
        let mut rows: Vec<_> = (0..self.values.nrows()).collect();
        if let Some(time) = selection.time {
            let times = self.values.column(time);
            if times.iter().all(|time| !time.is_nan()) {
                rows.sort_by(|&a, &b| times[a].total_cmp(&times[b]));
            }
        }
        Ok((self.gather(&rows, &selection.features), self.feature_names(&selection, schema)))
    }

    /// As [`to_frames`](Self::to_frames), with the rows in their own order.
    pub fn select_features(&self, schema: &InputSchema, declared: &[Column]) -> Result<Array2<f32>, String> {
        Ok(self.gather(&Vec::from_iter(0..self.values.nrows()), &self.select(schema, declared)?.features))
    }

    /// The numeric columns, for a table whose columns are frames or pixels and so have no other roles.
    pub(crate) fn to_unnamed_matrix(&self, declared: &[Column]) -> Result<Array2<f32>, String> {
        let is_kept = |index: usize| {
            let name = &self.names[index];
            let role = find_role(declared, name).or(find_reserved_role(name));
            role.is_none_or(|role| role == Role::Feature) && self.cell_types[index] != CellType::Text
        };
        let to_column =
            |(index, name)| Column::new(name, if is_kept(index) { Role::Feature } else { Role::Ignored });
        let table_columns = self.names.iter().enumerate().map(to_column).collect();
        self.select_features(&InputSchema { table_columns, ..InputSchema::default() }, &[])
    }

    pub(crate) fn gather(&self, rows: &[usize], columns: &[usize]) -> Array2<f32> {
        let mut values = Vec::with_capacity(rows.len() * columns.len());
        for &row in rows {
            let row = self.values.row(row);
            values.extend(columns.iter().map(|&column| row[column] as f32));
        }
        Array2::from_shape_vec((rows.len(), columns.len()), values).expect("there is one value per cell")
    }

    /// The schema's names where it has them, so that all samples of a data set agree.
    pub(crate) fn feature_names(&self, selection: &Selection, schema: &InputSchema) -> Vec<String> {
        match schema.feature_names() {
            _ if !self.has_header() => Vec::new(),
            names if names.len() == selection.features.len() => {
                names.into_iter().map(str::to_owned).collect()
            }
            _ => selection.features.iter().map(|&index| self.names[index].clone()).collect(),
        }
    }

    pub(crate) fn select(&self, schema: &InputSchema, declared: &[Column]) -> Result<Selection, String> {
        let expected = &schema.table_columns;
        let has_names = !is_positional(expected.iter().map(|column| column.name.as_str()));
        let roles: Vec<Role>;
        let features: Vec<usize>;
        let is_identical = declared.is_empty() && expected.iter().map(|column| &column.name).eq(&self.names);
        if has_names && self.has_header() && !is_identical {
            features = self.match_by_name(schema, declared)?;
            let find = |name| find_role(declared, name).or(find_role(expected, name));
            roles = self.names.iter().map(|name| find(name).unwrap_or(Role::Ignored)).collect();
        } else {
            roles = if expected.len() == self.names.len() {
                expected.iter().map(|column| column.role).collect()
            } else {
                let stored_count = (!expected.is_empty()).then(|| schema.feature_names().len());
                let feature_count = stored_count.or(schema.feature_count);
                let inference = ColumnInference { declared, feature_count, are_pixels: false };
                inference.infer(&[Segment::whole(self, None)])?.iter().map(|column| column.role).collect()
            };
            features = (0..roles.len()).filter(|&index| roles[index] == Role::Feature).collect();
        }
        for (index, cell_type) in self.cell_types.iter().enumerate() {
            match (cell_type, roles[index]) {
                // Text under a clock, such as "Mean", marks a row that is not a frame.
                (CellType::Invalid(message), Role::Feature | Role::Time | Role::Clock) => {
                    return Err(message.clone());
                }
                (CellType::Text | CellType::Timestamps, Role::Feature) => {
                    return Err(format!("column {:?} holds text, expected numbers", self.names[index]));
                }
                _ => {}
            }
        }
        Ok(Selection { features, time: roles.iter().position(|&role| role == Role::Time) })
    }

    fn match_by_name(&self, schema: &InputSchema, declared: &[Column]) -> Result<Vec<usize>, String> {
        let is_excluded = |name: &str| find_role(declared, name).is_some_and(|role| role != Role::Feature);
        let is_ignorable = |index: usize| {
            let (name, whole) = (&self.names[index], [Segment::whole(self, None)]);
            is_excluded(name)
                || matches!(self.cell_types[index], CellType::Text | CellType::Timestamps)
                || find_reserved_role(name).is_some() && !is_identifier(&whole, index)
                || inference::is_clock(&whole, index)
        };
        let features = schema.match_features(&self.names, &is_ignorable)?;
        match features.iter().map(|&index| &self.names[index]).find(|name| is_excluded(name)) {
            Some(name) => Err(format!("column {name:?} is a feature of the model, so it cannot be excluded")),
            None => Ok(features),
        }
    }
}

/// The name of the column at `index` when there is no header.
pub(crate) fn make_positional_name(index: usize) -> String {
    format!("column{}", index + 1)
}

fn is_positional<'a>(mut names: impl Iterator<Item = &'a str>) -> bool {
    names.all(|name| name.strip_prefix("column").is_some_and(|number| number.parse::<usize>().is_ok()))
}

/// The role of the column with this name, preferring a match in the same letter case.
pub(crate) fn find_role(columns: &[Column], name: &str) -> Option<Role> {
    let exact = columns.iter().find(|column| column.name == name);
    let column = exact.or_else(|| columns.iter().find(|column| column.name.eq_ignore_ascii_case(name)));
    column.map(|column| column.role)
}

/// The role that the manual gives to this header. It applies only if the column's values agree.
pub(crate) fn find_reserved_role(name: &str) -> Option<Role> {
    Some(match normalize_header(name).as_str() {
        "path" | "file" | "filename" | "filepath" | "image" | "imagepath" | "picture" | "folder" => {
            Role::Path
        }
        "label" | "labels" | "class" | "classname" | "category" => Role::Label,
        "set" | "setid" | "sequence" | "clip" => Role::Sample,
        "group" | "groupid" | "subject" | "subjectid" => Role::Group,
        "row" => Role::Row,
        "frame" | "frameid" | "framenumber" | "frameindex" => Role::Time,
        "split" => Role::Split,
        "unnamed0" | "index" | "time" | "timestamp" => Role::Clock,
        "id" => Role::Ignored,
        _ => return None,
    })
}

/// A header in lower case, without spaces and punctuation.
pub(crate) fn normalize_header(name: &str) -> String {
    name.chars().filter(|character| character.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
