//! NumPy and MATLAB files.

mod matlab5;
mod matlab73;
mod numbers;
mod numpy;

use std::fs::File;
use std::io::{BufRead, BufReader, Seek};
use std::path::{Path, PathBuf};

use ndarray::{ArrayD, Axis};

use crate::error::catch_panic;
use crate::{Error, Result};

/// Cells and structs nest no deeper than this.
const MAX_DEPTH: usize = 8;

/// One variable of a NumPy or MATLAB file.
///
/// MATLAB's axes are reversed, so that its columns are rows here: dimension × samples × classes reads as
/// classes × samples × dimension.
#[derive(Clone, Debug, PartialEq)]
pub enum Array {
    /// Unsigned bytes.
    Bytes(ArrayD<u8>),
    /// Any other real type, rounded to `f32`.
    Floats(ArrayD<f32>),
    /// NumPy strings, or the rows of a MATLAB character array.
    Text(Vec<String>),
    /// One row or column of MATLAB cells.
    Cells(Vec<Array>),
}

/// An array, or the reason why it cannot be read, which matters only if it is the one requested.
type Parsed = std::result::Result<Array, String>;

impl Array {
    /// Reads a `.npy`, `.npz` or `.mat` (v5 to v7.3) file. The variable needs naming only if there are
    /// several; a struct's field is `name.field`.
    pub fn read(path: &Path, variable: Option<&str>) -> Result<Self> {
        Variables::read(path, &|name| variable.is_none_or(|requested| requested == name))?.take(variable)
    }

    /// The lengths of the axes.
    pub fn shape(&self) -> Vec<usize> {
        match self {
            Self::Bytes(values) => values.shape().to_vec(),
            Self::Floats(values) => values.shape().to_vec(),
            Self::Text(strings) => vec![strings.len()],
            Self::Cells(cells) => vec![cells.len()],
        }
    }

    /// The arrays along the first axis.
    pub(crate) fn split(self) -> Vec<Self> {
        match self {
            _ if self.shape().is_empty() || self.shape().contains(&0) => Vec::new(),
            Self::Bytes(values) => values.outer_iter().map(|part| Self::Bytes(part.to_owned())).collect(),
            Self::Floats(values) => values.outer_iter().map(|part| Self::Floats(part.to_owned())).collect(),
            Self::Text(strings) => strings.into_iter().map(|string| Self::Text(vec![string])).collect(),
            Self::Cells(cells) => cells,
        }
    }

    pub(crate) fn reversed_axes(self) -> Self {
        match self {
            Self::Bytes(values) => Self::Bytes(values.reversed_axes()),
            Self::Floats(values) => Self::Floats(values.reversed_axes()),
            other => other,
        }
    }

    /// The shape of each matrix in this array: its last two axes, or those of its cells.
    pub(crate) fn list_matrix_shapes(&self) -> Vec<Vec<usize>> {
        match (self, self.shape()) {
            (Self::Cells(cells), _) => cells.iter().flat_map(Self::list_matrix_shapes).collect(),
            (_, shape) => vec![shape[shape.len().saturating_sub(2)..].to_vec()],
        }
    }

    /// The index of the 1 in each row of a one-hot matrix, or else in each column.
    fn decode_one_hot(&self) -> Option<Vec<usize>> {
        let values = match self {
            Self::Bytes(values) => values.mapv(f32::from),
            Self::Floats(values) => values.clone(),
            _ => return None,
        };
        let is_binary_matrix = values.ndim() == 2 && values.iter().all(|&value| value == 0.0 || value == 1.0);
        let is_class_axis =
            |&axis: &Axis| is_binary_matrix && values.sum_axis(axis).iter().all(|&sum| sum == 1.0);
        let axis = [Axis(1), Axis(0)].into_iter().find(is_class_axis)?;
        values.lanes(axis).into_iter().map(|lane| lane.iter().position(|&value| value == 1.0)).collect()
    }

    /// The values as class names. One-hot classes are numbered from `first_class`.
    pub(crate) fn into_labels(self, first_class: usize) -> std::result::Result<Vec<String>, String> {
        let shape = self.shape();
        if shape.iter().filter(|&&length| length > 1).count() > 1 {
            let reason = || {
                format!("the labels have the shape {shape:?}, expected one per sample or a one-hot matrix")
            };
            let classes = self.decode_one_hot().ok_or_else(reason)?;
            return Ok(classes.iter().map(|class| (first_class + class).to_string()).collect());
        }
        let is_exact = |value: &f32| value.abs() < (1 << f32::MANTISSA_DIGITS) as f32;
        match self {
            Self::Bytes(values) => Ok(values.iter().map(u8::to_string).collect()),
            Self::Floats(values) if values.iter().all(is_exact) => {
                Ok(values.iter().map(f32::to_string).collect())
            }
            Self::Floats(_) => Err("a label is NaN or above 16,777,215; save the labels as text".into()),
            Self::Text(strings) => Ok(strings),
            Self::Cells(cells) => {
                let labels: std::result::Result<Vec<_>, _> =
                    cells.into_iter().map(|cell| cell.into_labels(first_class)).collect();
                Ok(labels?.concat())
            }
        }
    }

    /// Whether this could be frames, as opposed to a comment or a parameter saved beside them.
    fn is_data(&self) -> bool {
        match self {
            Self::Text(_) => false,
            Self::Cells(cells) => cells.iter().any(Self::is_data),
            numbers => numbers.shape().iter().any(|&length| length > 1),
        }
    }
}

/// What a file holds, by name.
pub(crate) struct Variables {
    path: PathBuf,
    found: Vec<(String, Parsed)>,
    pub(crate) is_matlab: bool,
}

impl Variables {
    /// Lists every variable. Those that `is_needed` rejects may be left undecoded.
    pub(crate) fn read(path: &Path, is_needed: &dyn Fn(&str) -> bool) -> Result<Self> {
        catch_panic(path, &mut || Self::parse(path, is_needed))
    }

    fn parse(path: &Path, is_needed: &dyn Fn(&str) -> bool) -> Result<Self> {
        let file = File::open(path).map_err(Error::io(path))?;
        let length = file.metadata().map_err(Error::io(path))?.len();
        let mut file = BufReader::with_capacity(1 << 16, file);
        let start: Vec<u8> = file.fill_buf().map_err(Error::io(path))?.iter().take(128).copied().collect();
        file.rewind().map_err(Error::io(path))?;
        let (found, is_matlab) = match (start.as_slice(), start.get(124..)) {
            ([0x93, b'N', ..], _) => {
                (numpy::read_array(&mut file, length).map(|a| vec![(String::new(), Ok(a))]), false)
            }
            ([b'P', b'K', ..], _) => (numpy::read_archive(file, is_needed), false),
            (_, Some(b"\x00\x01IM" | b"\x01\x00MI")) => (matlab5::read(file), true),
            (_, Some(b"\x00\x02IM" | b"\x02\x00MI")) => (matlab73::read(path, length, is_needed), true),
            ([], _) => (Err("the file is empty".into()), false),
            _ => (
                Err("this is not a NumPy file, nor a MATLAB file of version 5 to 7.3 (save -v7)".into()),
                false,
            ),
        };
        let found = found.map_err(|reason| Error::malformed(path, reason))?;
        Ok(Self { path: path.to_owned(), found, is_matlab })
    }

    pub(crate) fn contains(&self, name: &str) -> bool {
        self.found.iter().any(|(found, _)| found == name)
    }

    /// Removes the variable of that name or, with no name, the only one that could be frames.
    pub(crate) fn take(&mut self, name: Option<&str>) -> Result<Array> {
        let index = self.find_index(name)?;
        let (name, array) = self.found.remove(index);
        array.map_err(|reason| Error::malformed(&self.path, format!("variable {name}: {reason}")))
    }

    /// Removes the labels that go with a variable: `y` or `labels`, or `y_train` for `x_train`.
    pub(crate) fn take_labels(&mut self, data: Option<&str>) -> Result<Option<Vec<String>>> {
        let data = self.found[self.find_index(data)?].0.clone();
        let find_split =
            |name: &str| ["train", "test", "val"].map(|split| name.to_lowercase().contains(split));
        let mut names =
            self.found.iter().map(|(name, _)| name).filter(|&name| *name != data && is_label_variable(name));
        let Some(name) = names.find(|name| find_split(name) == find_split(&data)).cloned() else {
            return Ok(None);
        };
        let labels = self.take(Some(&name))?.into_labels(self.is_matlab.into());
        labels.map(Some).map_err(|reason| Error::malformed(&self.path, format!("variable {name}: {reason}")))
    }

    fn find_index(&self, name: Option<&str>) -> Result<usize> {
        let is_match = |(found, array): &(String, Parsed)| match name {
            Some(name) => found == name || found.is_empty(),
            None => {
                self.found.len() == 1 || !is_label_variable(found) && array.as_ref().is_ok_and(Array::is_data)
            }
        };
        let matches: Vec<_> = (0..self.found.len()).filter(|&index| is_match(&self.found[index])).collect();
        let names = self.found.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ");
        let failed = self.found.iter().position(|(_, array)| array.is_err());
        let reason = match (matches.as_slice(), name, failed) {
            (&[only], ..) | ([], None, Some(only)) => return Ok(only),
            ([], Some(name), _) => format!("there is no variable {name}; the file holds {names}"),
            ([], None, None) => "the file holds no array of numbers".into(),
            _ => format!("the file holds {names}; name the one to read, as in FILE:NAME"),
        };
        Err(Error::malformed(&self.path, reason))
    }
}

/// Whether a variable's name is one that class labels go by.
pub(crate) fn is_label_variable(name: &str) -> bool {
    let name = name.rsplit('.').next().unwrap_or(name).to_lowercase();
    let rest = ["train", "test", "val", "_"].iter().fold(name, |name, word| name.replace(word, ""));
    matches!(rest.as_str(), "y" | "label" | "labels" | "gnd" | "target" | "targets")
}

/// MATLAB keeps characters as UTF-16, column by column, and pads rows with spaces.
fn decode_matlab_text(characters: &Array) -> Parsed {
    let Array::Floats(characters) = characters else { return Err("the text is damaged".into()) };
    if characters.is_empty() {
        return Ok(Array::Text(vec![String::new()]));
    }
    let rows = characters.lanes(Axis(0)).into_iter();
    let units = rows.map(|row| row.iter().map(|&unit| unit as u16).collect::<Vec<_>>());
    Ok(Array::Text(units.map(|units| String::from_utf16_lossy(&units).trim_end().to_owned()).collect()))
}

fn check_cell_shape(shape: &[usize]) -> std::result::Result<(), String> {
    match shape.iter().filter(|&&length| length > 1).count() {
        0 | 1 => Ok(()),
        _ => Err("a matrix of cells is ambiguous; save one cell per class, each holding its sets".into()),
    }
}

fn describe_unsupported(kind: &str) -> String {
    format!("{kind} cannot be read; save a full, real, numeric array")
}
