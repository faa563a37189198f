//! Converts the rows of a table to numbers.

use std::collections::HashSet;
use std::path::Path;

use ndarray::{Array2, ArrayViewMut1};

use super::cells::{is_missing, is_text, is_timestamp, parse_any_number, parse_number};
use super::{MAX_PREAMBLE_ROWS, Row, Table, plain, read_table_text};
use crate::columns::{find_reserved_role, make_positional_name, normalize_header};
use crate::{CellType, Error, NumericTable, Result};

/// Reads a table of frames, without its titles, comments and unnamed row index.
pub(crate) fn read_numeric_table(path: &Path) -> Result<NumericTable> {
    let text = read_table_text(path)?;
    plain::parse(path, &text).map_or_else(|| parse_general(path, &text), Ok)
}

pub(super) fn parse_general(path: &Path, text: &str) -> Result<NumericTable> {
    let table = Table::parse(path, text)?.split_at_spaces();
    let (header, rows) = table.split_header()?;
    let columns = table.list_columns(header, rows)?;
    table.to_numeric(rows, &columns, header.is_some())
}

impl Table<'_> {
    /// The header of a table of numbers, if it has one, and the data rows.
    pub(crate) fn split_header(&self) -> Result<(Option<&Row>, &[Row])> {
        let count_cells =
            |rows: &[Row]| rows.iter().take(2 * MAX_PREAMBLE_ROWS).map(Row::count_nonempty).max();
        let max_count = count_cells(&self.rows).unwrap_or(0);
        let head = self.rows.iter().take(MAX_PREAMBLE_ROWS);
        let mut start = head.take_while(|row| is_preamble(row, max_count)).count();
        // Below a header with names, the row 0, 1, 2, … is data.
        let has_names = self.rows[..start]
            .last()
            .is_some_and(|row| !is_comment(row) && row.count_nonempty() == max_count);
        if !has_names
            && self.rows.get(start..start + 2).is_some_and(|rows| is_numbered_header(&rows[0], &rows[1]))
        {
            start += 1;
        }
        let (preamble, rows) = self.rows.split_at(start);
        let Some(value_count) = count_cells(rows) else {
            return Err(Error::malformed(self.path, "there is no row of numbers"));
        };
        let spans_data = |row: &&Row| match row.count_nonempty() {
            0 | 1 => false,
            count if is_comment(row) => count == value_count,
            count => count + 1 >= value_count && count <= rows[0].cells.len() + 1,
        };
        // A row of units may follow the header, but it has no reserved names and repeats its cells.
        let rank = |row: &&Row| {
            let has_reserved_name = row.cells().any(|name| find_reserved_role(name).is_some());
            (has_reserved_name, row.cells().collect::<HashSet<_>>().len())
        };
        Ok((preamble.iter().filter(spans_data).max_by_key(rank), rows))
    }

    /// The index and name of each column, except for empty margins and an unnamed row index.
    pub(crate) fn list_columns(&self, header: Option<&Row>, rows: &[Row]) -> Result<Vec<(usize, String)>> {
        let is_empty = |column| header.into_iter().chain(rows).all(|row| row.cell(column).is_empty());
        let header_width = header.map_or(0, Row::width);
        let mut width = rows[0].cells.len().max(header_width);
        while width > 0 && is_empty(width - 1) {
            width -= 1;
        }
        if let Some(row) = rows.iter().find(|row| row.width() > width) {
            let reason = format!("has {} values, expected {width} as in the rows before it", row.width());
            return Err(self.make_row_error(row, reason));
        }
        let first = (0..width).find(|&column| !is_empty(column)).unwrap_or(0);
        self.check_no_total(rows, first)?;

        let Some(header) = header else {
            return Ok((first..width).map(|column| (column, make_positional_name(column - first))).collect());
        };
        // R omits the header cell of its row names, and pandas leaves that of its index empty.
        let is_row_name =
            |(row, number): (&Row, usize)| row.cell(first).parse() == Ok(number) || is_text(row.cell(first));
        let has_row_names = header_width + 1 == width && rows.iter().zip(1..).all(is_row_name);
        let start = first + usize::from(has_row_names || header.cell(first).is_empty());
        let columns = (start..width).filter(|&column| !is_empty(column));
        Ok(columns.map(|column| (column, header.column_name(column - usize::from(has_row_names)))).collect())
    }

    pub(crate) fn check_no_total(&self, rows: &[Row], column: usize) -> Result<()> {
        let is_total =
            |row: &Row| matches!(&*normalize_header(row.cell(column)), "total" | "grandtotal" | "sum");
        match rows {
            [.., previous, last] if is_total(last) && !is_total(previous) => {
                Err(self.make_row_error(last, "is a total of the rows above it, expected a frame; delete it"))
            }
            _ => Ok(()),
        }
    }

    /// Parses these columns. Without a header, text is an error, since nothing marks it as a remark.
    pub(crate) fn to_numeric(
        &self,
        rows: &[Row],
        columns: &[(usize, String)],
        has_header: bool,
    ) -> Result<NumericTable> {
        // Short rows must not make a small file allocate a large matrix.
        let cell_count: usize = rows.iter().map(|row| row.cells.len()).sum();
        if rows.len().saturating_mul(columns.len()) > 16 * cell_count {
            let reason = format!("most rows are shorter than the expected {} values", columns.len());
            return Err(Error::malformed(self.path, reason));
        }
        let marks: Vec<_> = columns.iter().map(|&(column, _)| find_decimal_mark(rows, column)).collect();
        let table_mark = match (marks.contains(&Some('.')), marks.contains(&Some(','))) {
            (true, false) => Some('.'),
            (false, true) => Some(','),
            _ => None,
        };
        let mut values = Array2::from_elem((rows.len(), columns.len()), f64::NAN);
        let mut cell_types = Vec::new();
        for (index, (column, name)) in columns.iter().enumerate() {
            let parser =
                ColumnParser { rows, column: *column, name, decimal_mark: marks[index].or(table_mark) };
            cell_types.push(parser.parse(values.column_mut(index), has_header));
        }
        Ok(NumericTable { names: columns.iter().map(|(_, name)| name.clone()).collect(), cell_types, values })
    }
}

/// The decimal mark of the first cell of the column that is a number with only one of the two marks.
fn find_decimal_mark(rows: &[Row], column: usize) -> Option<char> {
    let mut cells = rows.iter().map(|row| row.cell(column)).filter(|cell| cell.contains(['.', ',']));
    cells.find_map(|cell| match (parse_number(cell, '.'), parse_number(cell, ',')) {
        (Some(_), None) => Some('.'),
        (None, Some(_)) => Some(','),
        _ => None,
    })
}

struct ColumnParser<'a> {
    rows: &'a [Row],
    column: usize,
    name: &'a str,
    decimal_mark: Option<char>,
}

impl ColumnParser<'_> {
    fn parse(&self, mut values: ArrayViewMut1<'_, f64>, allows_text: bool) -> CellType {
        let mut first_error = None;
        for (row, value) in self.rows.iter().zip(&mut values) {
            match self.parse_cell(row) {
                Ok(number) => *value = number,
                Err(expected) => _ = first_error.get_or_insert((row, expected)),
            }
        }
        let Some((row, expected)) = first_error else { return CellType::Numbers };

        let cells = self.rows.iter().map(|row| row.cell(self.column)).filter(|cell| !is_missing(cell));
        let has_cells = cells.clone().next().is_some();
        if has_cells && values.iter().all(|value| value.is_nan()) && cells.clone().all(is_timestamp) {
            return CellType::Timestamps;
        }
        if allows_text && cells.clone().all(is_text) {
            return CellType::Text;
        }
        CellType::Invalid(if row.cells.len() <= self.column {
            format!("row {} has {} values, expected at least {}", row.line, row.cells.len(), self.column + 1)
        } else {
            let cell: String = row.cell(self.column).chars().take(40).collect();
            format!("row {} has {cell:?} in column {:?}, expected {expected}", row.line, self.name)
        })
    }

    /// The value, NaN if it is missing, or a description of what was expected.
    fn parse_cell(&self, row: &Row) -> std::result::Result<f64, &'static str> {
        let cell = row.cells.get(self.column).ok_or("a cell")?.trim();
        if self.decimal_mark.is_none() && cell.contains(',') && parse_any_number(cell).is_some() {
            return Err("a plain number such as 1234.5, since this comma may mark decimals or thousands");
        }
        match parse_number(cell, self.decimal_mark.unwrap_or('.')) {
            Some(value) if (value as f32).is_infinite() => Err("a finite number within ±3.4e38"),
            Some(value) => Ok(value),
            None if is_missing(cell) => Ok(f64::NAN),
            None if parse_any_number(cell).is_some() => Err("one decimal mark throughout the column"),
            None => Err("a number; exclude a column that is not a feature with --ignore-columns"),
        }
    }
}

/// Whether a row above the data is a title, a comment or a header. A first data row with a malformed cell
/// is none of these, so it is reported instead of skipped.
fn is_preamble(row: &Row, max_cell_count: usize) -> bool {
    let is_value = |cell: &str| parse_any_number(cell).is_some() || !cell.is_empty() && is_missing(cell);
    let first = row.cells().find(|cell| !cell.is_empty()).unwrap_or_default();
    let is_title = !is_value(first) && 2 * row.count_nonempty() <= max_cell_count;
    let has_numbers = row.cells().any(|cell| parse_any_number(cell).is_some());
    let is_names = !has_numbers && !row.cells().all(is_missing);
    is_comment(row) || is_title || find_reserved_role(first).is_some() || is_names
}

/// A spreadsheet's error values, such as `#DIV/0!`, are not comments.
fn is_comment(row: &Row) -> bool {
    let first = row.cell(0);
    first.starts_with('#') && first != "#N/A" && !first.ends_with(['!', '?'])
}

/// Whether a row is the header 0, 1, 2, … that pandas gives to unnamed columns.
fn is_numbered_header(row: &Row, next: &Row) -> bool {
    let names = row.cells().filter(|cell| !cell.is_empty());
    let counts_from_zero = names.zip(0_usize..).all(|(cell, index)| cell == index.to_string());
    let differs_from_data = row.count_nonempty() >= 8
        || row.count_nonempty() < next.count_nonempty()
        || next.cells().any(|cell| cell.parse::<i64>().is_err());
    counts_from_zero && differs_from_data
}
