//! MAT-files of version 7.3, which are HDF5 files.

use std::path::Path;

use hdf5_pure::{AttrValue, DType, Dataset, File, Group, Object};

use super::numbers::{self, MAX_COMPRESSION_RATIO};
use super::{Array, MAX_DEPTH, Parsed, check_cell_shape, decode_matlab_text, describe_unsupported};

fn describe_damage(cause: hdf5_pure::Error) -> String {
    format!("the MAT-file is damaged or truncated: {cause}")
}

pub(super) fn read(
    path: &Path,
    length: u64,
    is_needed: &dyn Fn(&str) -> bool,
) -> Result<Vec<(String, Parsed)>, String> {
    let file = File::open_streaming(path).map_err(describe_damage)?;
    let mut traversal = Traversal {
        is_needed,
        value_budget: length.saturating_mul(MAX_COMPRESSION_RATIO),
        variables: Vec::new(),
    };
    traversal.visit_group(&file.root(), "", 0)?;
    Ok(traversal.variables)
}

struct Traversal<'a> {
    is_needed: &'a dyn Fn(&str) -> bool,
    /// How many more values a file of this size could hold. It also ends cells that contain themselves.
    value_budget: u64,
    variables: Vec<(String, Parsed)>,
}

impl Traversal<'_> {
    fn consume_budget(&mut self, values: usize) -> bool {
        // An object's header alone takes some bytes of the file.
        let remaining = self.value_budget.checked_sub(values as u64 + 8 * MAX_COMPRESSION_RATIO);
        self.value_budget = remaining.unwrap_or(0);
        remaining.is_some()
    }

    fn visit_group(&mut self, group: &Group, prefix: &str, depth: usize) -> Result<(), String> {
        for field in group.datasets().map_err(describe_damage)? {
            let name = format!("{prefix}{field}");
            let array = match (self.is_needed)(&name) {
                true => self.read_array(&group.dataset(&field).map_err(describe_damage)?, 0),
                false => Err("not read".into()),
            };
            self.variables.push((name, array));
        }
        // Groups named #refs# and #subsystem# hold the contents of cells and objects.
        for field in group.groups().map_err(describe_damage)?.iter().filter(|field| !field.starts_with('#')) {
            let (name, inner) = (format!("{prefix}{field}"), group.group(field).map_err(describe_damage)?);
            if inner.attrs().map_err(describe_damage)?.contains_key("MATLAB_sparse") {
                self.variables.push((name, Err(describe_unsupported("a sparse array"))));
            } else if depth < MAX_DEPTH && self.consume_budget(0) {
                self.visit_group(&inner, &format!("{name}."), depth + 1)?;
            }
        }
        Ok(())
    }

    fn read_array(&mut self, dataset: &Dataset, depth: usize) -> Parsed {
        let attributes = dataset.attrs().map_err(describe_damage)?;
        let shape: Vec<_> =
            dataset.shape().map_err(describe_damage)?.iter().map(|&length| length as usize).collect();
        if !self.consume_budget(numbers::count_values(&shape)?) {
            return Err(format!(
                "the header declares the shape {shape:?}, which a file this small cannot hold"
            ));
        }
        if attributes.contains_key("MATLAB_empty") {
            return Ok(Array::Cells(Vec::new()));
        }
        if attributes.contains_key("MATLAB_object_decode") {
            return Err(describe_unsupported("an object, table or string"));
        }
        match dataset.dtype().map_err(describe_damage)? {
            DType::ObjectReference if depth < MAX_DEPTH => {
                check_cell_shape(&shape)?;
                let cells =
                    dataset.dereference().map_err(describe_damage)?.into_iter().map(|cell| match cell {
                        Object::Dataset(cell) => self.read_array(&cell, depth + 1),
                        _ => Err(describe_unsupported("a struct in a cell")),
                    });
                cells.collect::<Result<_, _>>().map(Array::Cells)
            }
            DType::U8 => {
                numbers::into_array(&shape, dataset.read_u8().map_err(describe_damage)?).map(Array::Bytes)
            }
            DType::F32
            | DType::F64
            | DType::I8
            | DType::I16
            | DType::I32
            | DType::I64
            | DType::U16
            | DType::U32
            | DType::U64 => {
                let array =
                    Array::Floats(numbers::into_array(&shape, dataset.read_f32().map_err(describe_damage)?)?);
                match attributes.get("MATLAB_class").and_then(AttrValue::as_str) {
                    Some("char") if !shape.is_empty() => decode_matlab_text(&array),
                    _ => Ok(array),
                }
            }
            DType::Compound(_) => Err(describe_unsupported("complex numbers")),
            other => Err(describe_unsupported(&format!("the type {other}"))),
        }
    }
}
