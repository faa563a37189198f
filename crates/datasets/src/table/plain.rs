//! The fast path for the usual table: a few lines of text, and then only plain numbers.

use std::path::Path;

use ndarray::{Array2, Axis, s};
use rayon::prelude::*;

use super::{MAX_PREAMBLE_ROWS, Table, take_lines};
use crate::columns::make_positional_name;
use crate::{CellType, NumericTable};

/// The general parser gets this many data rows, from which it finds the header and the columns.
const PREVIEW_ROWS: usize = 3;
/// The approximate number of bytes in one parallel task.
const TASK_BYTES: usize = 1 << 17;
/// Up to this many digits, an integer and every power of ten that scales it are exact in `f64`.
const EXACT_DIGITS: usize = 15;
const POWERS: [f64; EXACT_DIGITS + 1] =
    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];

/// The same result as the general parser, or `None` for any table that is less regular.
pub(super) fn parse(path: &Path, text: &str) -> Option<NumericTable> {
    let text = text.trim_end_matches('\n');
    let mut head = text.lines().take(MAX_PREAMBLE_ROWS).enumerate();
    let (preamble_length, (delimiter, width)) =
        head.find_map(|(index, line)| Some((index, detect_layout(line)?)))?;
    let ends = memchr::memchr_iter(b'\n', text.as_bytes()).chain([text.len()]);
    let lines = ends.scan(0, |start, end| Some(&text[std::mem::replace(start, end + 1)..end]));
    let lines: Vec<_> = lines.skip(preamble_length).collect();
    // Each value takes two bytes, so this bounds the memory that a wide first row can request.
    let count = lines.len().checked_mul(width).filter(|&count| count <= text.len())?;
    let mut values = vec![0.0; count];
    let fill_row = |(row, line): (&mut [f64], &&str)| parse_line(line, delimiter, row);
    let task_rows = (TASK_BYTES / lines[0].len()).max(1);
    values.par_chunks_mut(width).zip(&lines).with_min_len(task_rows).try_for_each(fill_row)?;
    let values = Array2::from_shape_vec((lines.len(), width), values).ok()?;
    let build_table = |names: Vec<String>, values| {
        Some(NumericTable { cell_types: vec![CellType::Numbers; names.len()], names, values })
    };
    if preamble_length == 0 && values[[0, 0]] != 0.0 {
        // There is no header, not even 0, 1, 2, …
        return build_table((0..width).map(make_positional_name).collect(), values);
    }

    let preview =
        Table::parse(path, take_lines(text, preamble_length + PREVIEW_ROWS)).ok()?.split_at_spaces();
    let (header, rows) = preview.split_header().ok()?;
    let skipped_rows = (rows[0].line as usize).checked_sub(preamble_length + 1)?;
    // Only all rows can show whether an unnamed first column holds row names.
    let is_regular = rows[0].width() == width && header.is_none_or(|header| header.width() == width);
    let columns = preview.list_columns(header, rows).ok().filter(|_| is_regular)?;
    let (indices, names): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
    if skipped_rows == 0 && indices.len() == width {
        return build_table(names, values);
    }
    build_table(names, values.slice(s![skipped_rows.., ..]).select(Axis(1), &indices))
}

/// The delimiter and the number of values, if the line has several plain numbers and nothing else.
fn detect_layout(line: &str) -> Option<(u8, usize)> {
    let delimiter = line.bytes().find(|byte| matches!(byte, b',' | b';' | b'\t' | b' '))?;
    let width = line.bytes().filter(|&byte| byte == delimiter).count() + 1;
    parse_line(line, delimiter, &mut vec![0.0; width]).map(|()| (delimiter, width))
}

fn parse_line(line: &str, delimiter: u8, row: &mut [f64]) -> Option<()> {
    let mut start = 0;
    for value in row {
        let length;
        (*value, length) = parse_number(line.get(start..)?, delimiter)?;
        start += length + 1;
    }
    (start == line.len() + 1).then_some(())
}

/// The finite number before the next delimiter, and its length.
#[inline]
fn parse_number(text: &str, delimiter: u8) -> Option<(f64, usize)> {
    let bytes = text.as_bytes();
    let sign = usize::from(bytes.first() == Some(&b'-'));
    let (mut end, mut mantissa) = (sign, 0_u64);
    let mut take_digits = |end: &mut usize| {
        let start = *end;
        while let Some(digit @ b'0'..=b'9') = bytes.get(*end) {
            mantissa = mantissa.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
            *end += 1;
        }
        *end - start
    };
    let (before, mut after) = (take_digits(&mut end), 0);
    if bytes.get(end) == Some(&b'.') {
        end += 1;
        after = take_digits(&mut end);
    }
    if (1..=EXACT_DIGITS).contains(&(before + after)) && bytes.get(end).is_none_or(|&byte| byte == delimiter)
    {
        // One correctly rounded division of exact numbers gives the bits that `parse` would.
        let magnitude = mantissa as i64 as f64 / POWERS[after];
        return Some((f64::from_bits(magnitude.to_bits() | (sign as u64) << 63), end));
    }
    end += bytes[end..].iter().take_while(|&&byte| byte != delimiter).count();
    let value = text[..end].parse::<f64>().ok()?;
    (value as f32).is_finite().then_some((value, end))
}
