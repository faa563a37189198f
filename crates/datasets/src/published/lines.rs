//! The publishers' text files: one record per line.

use std::fs::File;
use std::io::read_to_string;
use std::path::Path;
use std::str::FromStr;

use encoding_rs_io::DecodeReaderBytes;

use super::Landmarks;
use crate::{Error, Result};

/// Parses each line that is not blank, from its fields. Commas and white space both separate fields.
/// `layout` describes a line in the message for one that `parse` refuses.
pub(super) fn parse<T>(
    path: &Path,
    layout: &str,
    mut parse: impl FnMut(&[&str]) -> Option<T>,
) -> Result<Vec<T>> {
    let text =
        File::open(path).map(DecodeReaderBytes::new).and_then(read_to_string).map_err(Error::io(path))?;
    let (mut records, mut fields) = (Vec::new(), Vec::new());
    for (number, line) in (1..).zip(text.lines()) {
        fields.clear();
        fields.extend(line.split([',', ' ', '\t', '\r']).filter(|field| !field.is_empty()));
        if !fields.is_empty() {
            records.push(parse(&fields).ok_or_else(|| {
                let start: String = line.chars().take(100).collect();
                Error::malformed(path, format!("line {number} is {start:?}, expected {layout}"))
            })?);
        }
    }
    if records.is_empty() {
        return Err(Error::malformed(path, format!("the file is empty; its lines should be {layout}")));
    }
    Ok(records)
}

/// Exactly `N` finite numbers.
pub(super) fn parse_numbers<const N: usize>(fields: &[&str]) -> Option<[f32; N]> {
    let mut values = [0.0; N];
    for (value, field) in values.iter_mut().zip(<[&str; N]>::try_from(fields).ok()?) {
        *value = f32::from_str(field).ok().filter(|value| value.is_finite())?;
    }
    Some(values)
}

/// A file of images' relative paths, each with its five points.
pub(super) fn read_landmarks(path: &Path) -> Result<Vec<(String, Landmarks)>> {
    parse(path, "an image's path and five x, y points", |fields| {
        let points = parse_numbers::<10>(&fields[1..])?.as_chunks::<2>().0.try_into().ok()?;
        Some((fields[0].replace('\\', "/"), points))
    })
}
