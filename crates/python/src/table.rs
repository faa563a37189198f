//! Data frames, whose columns get their roles from the code that table files use.

use std::collections::BTreeMap;

use numpy::{
    PyUntypedArray,
    ndarray::{Array2, ArrayView2, Axis},
};
use pyo3::{exceptions::PyTypeError, prelude::*};
use subspace_datasets::{
    CellType, Column, ColumnInference, InputSchema, Kind, NumericTable, Reader, Role, Segment, normalize_name,
};

use crate::input::borrow_array;

pub(crate) struct Header {
    names: Vec<String>,
    cell_types: Vec<CellType>,
}

impl Header {
    /// From each column's name and its type, as `_tables.convert_table` gives them.
    pub(crate) fn new(columns: Vec<(String, String)>) -> Self {
        let parse_type = |(_, cell_type): &(String, String)| match cell_type.as_str() {
            "numbers" => CellType::Numbers,
            "timestamps" => CellType::Timestamps,
            "text" => CellType::Text,
            message => CellType::Invalid(message.to_owned()),
        };
        let names = columns.iter().map(|(name, _)| normalize_name(name.trim())).collect();
        Self { names, cell_types: columns.iter().map(parse_type).collect() }
    }
}

pub(crate) struct Table<'a> {
    values: ArrayView2<'a, f64>,
    header: &'a Header,
}

impl<'a> Table<'a> {
    pub(crate) fn new(array: &'a Bound<'_, PyUntypedArray>, header: &'a Header) -> PyResult<Self> {
        let values = borrow_array(array)
            .map(|values| if values.ndim() == 1 { values.insert_axis(Axis(0)) } else { values });
        let values: Option<ArrayView2<f64>> = values.and_then(|values| values.into_dimensionality().ok());
        let values = values.filter(|values| values.ncols() == header.names.len());
        Ok(Self {
            values: values.ok_or_else(|| PyTypeError::new_err("expected a table of float64"))?,
            header,
        })
    }

    pub(crate) fn to_numeric(&self) -> NumericTable {
        let Header { names, cell_types } = self.header;
        NumericTable { names: names.clone(), cell_types: cell_types.clone(), values: self.values.to_owned() }
    }
}

fn build_inference(reader: &Reader) -> ColumnInference<'_> {
    let feature_count = reader.schema.as_ref().and_then(|schema| schema.feature_count);
    ColumnInference { declared: &reader.columns, feature_count, are_pixels: reader.kind == Kind::Images }
}

/// Infers the columns of `schema` from one table per sample, unless a model has fixed them.
pub(crate) fn infer_columns(
    tables: &[(&Table, Option<&str>)],
    reader: &Reader,
    schema: &mut InputSchema,
) -> Result<(), String> {
    if !schema.table_columns.is_empty() {
        return Ok(());
    }
    let labels: Vec<_> = tables.iter().map(|&(_, label)| label).collect();
    let chosen = ColumnInference::choose_samples(&labels);
    let numeric: Vec<_> = chosen.iter().map(|&index| tables[index].0.to_numeric()).collect();
    let labelled: Vec<_> = numeric.iter().zip(chosen).map(|(table, index)| (table, labels[index])).collect();
    store_columns(build_inference(reader).infer_from_tables(&labelled)?, reader, schema)
}

/// The features of a table that has one sample per row.
pub(crate) fn convert_rows<'a>(
    table: &Table,
    get_label: &dyn Fn(usize) -> Option<&'a str>,
    reader: &Reader,
    schema: &mut InputSchema,
) -> Result<Array2<f32>, String> {
    let table = &table.to_numeric();
    if schema.table_columns.is_empty() {
        let mut classes = BTreeMap::<_, Vec<_>>::new();
        (0..table.values.nrows()).for_each(|row| classes.entry(get_label(row)).or_default().push(row));
        let segments: Vec<_> =
            classes.into_iter().map(|(label, rows)| Segment { table, rows, label }).collect();
        store_columns(build_inference(reader).infer(&segments)?, reader, schema)?;
    }
    table.select_features(schema, &reader.columns)
}

/// The columns that describe samples are stored as a manifest's, so that the command reads the same table
/// from a file in the same way.
fn store_columns(columns: Vec<Column>, reader: &Reader, schema: &mut InputSchema) -> Result<(), String> {
    let is_found =
        |declared: &Column| columns.iter().any(|column| column.name.eq_ignore_ascii_case(&declared.name));
    if let Some(absent) =
        reader.columns.iter().find(|&declared| reader.schema.is_none() && !is_found(declared))
    {
        return Err(format!("there is no column {:?}, which the parameter `columns` names", absent.name));
    }
    let has_samples = columns.iter().any(|column| column.role == Role::Sample);
    let is_key = |column: &Column| {
        has_samples && matches!(column.role, Role::Label | Role::Sample | Role::Group | Role::Split)
    };
    (schema.manifest_columns, schema.table_columns) = columns.into_iter().partition(is_key);
    Ok(())
}
