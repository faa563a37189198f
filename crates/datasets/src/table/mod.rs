//! CSV and TSV files as spreadsheets and scripts save them.

mod cells;
mod numeric;
mod plain;

use std::io;
use std::path::{Path, PathBuf};

use csv::{ReaderBuilder, StringRecord};
use unicode_normalization::UnicodeNormalization;

use crate::columns::{find_reserved_role, make_positional_name};
use crate::text::{read_prefix, read_text};
use crate::{Error, Result, Role, normalize_name};
pub(crate) use cells::{is_missing, is_timestamp, parse_any_number};
pub(crate) use numeric::read_numeric_table;

const MAX_BYTES: u64 = 2 << 30;
/// The maximum number of title and comment rows above a header.
const MAX_PREAMBLE_ROWS: usize = 32;

/// A row that is not blank.
pub(crate) struct Row {
    pub(crate) line: u64,
    cells: StringRecord,
}

impl Row {
    /// The trimmed cell; empty past the end of the row.
    pub(crate) fn cell(&self, column: usize) -> &str {
        self.cells.get(column).unwrap_or_default().trim()
    }

    /// The cells up to the last non-empty one.
    pub(crate) fn cells(&self) -> impl Iterator<Item = &str> {
        (0..self.width()).map(|column| self.cell(column))
    }

    /// The number of cells up to the last non-empty one.
    pub(crate) fn width(&self) -> usize {
        (0..self.cells.len()).rfind(|&column| !self.cell(column).is_empty()).map_or(0, |last| last + 1)
    }

    pub(crate) fn count_nonempty(&self) -> usize {
        self.cells().filter(|cell| !cell.is_empty()).count()
    }

    /// Whether the row has only dashes, as under a header or in a row of units.
    pub(crate) fn is_separator(&self) -> bool {
        self.cells().all(|cell| cell.chars().all(|character| matches!(character, '-' | '–' | '—' | '=')))
    }

    /// The index of the first cell that is a reserved header for `role`.
    pub(crate) fn find_column(&self, role: Role) -> Option<usize> {
        self.cells().position(|name| find_reserved_role(name) == Some(role))
    }

    /// The name of a column, if this row is the header.
    pub(crate) fn column_name(&self, column: usize) -> String {
        match self.cell(column).trim_start_matches(['#', ' ']) {
            "" => make_positional_name(column),
            name => normalize_name(name),
        }
    }
}

pub(crate) struct Table<'a> {
    pub(crate) path: &'a Path,
    pub(crate) rows: Vec<Row>,
}

impl<'a> Table<'a> {
    pub(crate) fn read(path: &'a Path) -> Result<Self> {
        Self::parse(path, &read_table_text(path)?)
    }

    /// Reads enough rows to find the header.
    pub(crate) fn read_head(path: &'a Path) -> Result<Self> {
        Self::parse(path, take_lines(&read_prefix(path, 1 << 20)?, 8 * MAX_PREAMBLE_ROWS))
    }

    fn parse(path: &'a Path, text: &str) -> Result<Self> {
        let rows = parse_rows(text, detect_delimiter(text));
        let mut rows = rows.collect::<io::Result<Vec<_>>>().map_err(Error::io(path))?;
        // Excel's delimiter hint.
        if rows.first().is_some_and(|row| row.cell(0).starts_with("sep=")) {
            rows.remove(0);
        }
        if rows.is_empty() {
            return Err(Error::malformed(path, "the file is empty"));
        }
        Ok(Self { path, rows })
    }

    /// Uses whitespace as the delimiter if no other was found.
    pub(crate) fn split_at_spaces(mut self) -> Self {
        if self.rows.last().is_some_and(|row| row.cells.len() == 1) {
            for row in self.rows.iter_mut().filter(|row| row.width() == 1) {
                row.cells = row.cell(0).replacen("# ", "#", 1).split_whitespace().collect();
            }
        }
        self
    }

    /// The first row with the most cells that `is_known` accepts, and the rows below it. A title can be a
    /// known name too, but the header has more of them.
    pub(crate) fn find_header(&self, is_known: &dyn Fn(&str) -> bool) -> Option<(&Row, &[Row])> {
        let count_known =
            |row: &Row| row.cells().filter(|name| name.parse::<f64>().is_err() && is_known(name)).count();
        let candidates = self.rows.iter().enumerate().take(MAX_PREAMBLE_ROWS);
        let (index, header) = candidates.rev().max_by_key(|(_, row)| (count_known(row), row.width() > 1))?;
        (count_known(header) > 0).then(|| (header, &self.rows[index + 1..]))
    }

    /// The first row that is wider than half of the table, so not a title, and the rows below it.
    pub(crate) fn split_first_full_row(&self) -> (&Row, &[Row]) {
        let head = || self.rows.iter().take(MAX_PREAMBLE_ROWS).map(Row::count_nonempty);
        let max_count = head().max().unwrap_or(0);
        let index = head().position(|count| 2 * count > max_count).unwrap_or(0);
        (&self.rows[index], &self.rows[index + 1..])
    }

    /// A cell that must hold a name. `description` says what it names.
    pub(crate) fn read_name<'r>(&self, row: &'r Row, column: usize, description: &str) -> Result<&'r str> {
        let reason = match row.cell(column) {
            "" => format!("has no {description} in column {}", column + 1),
            cell if cell.contains(char::REPLACEMENT_CHARACTER) => {
                format!("has the {description} {cell:?}, which is not UTF-8; save the file as CSV UTF-8")
            }
            cell if cell.contains('\n') => {
                format!("has a {description} that spans several lines; check for an unclosed quote")
            }
            cell => return Ok(cell),
        };
        Err(self.make_row_error(row, reason))
    }

    /// A cell as a path relative to the table's directory.
    pub(crate) fn read_path(&self, row: &Row, column: usize) -> Result<PathBuf> {
        Ok(join_portable_path(self.directory(), self.read_name(row, column, "path")?))
    }

    pub(crate) fn directory(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    pub(crate) fn make_row_error(&self, row: &Row, reason: impl std::fmt::Display) -> Error {
        Error::malformed(self.path, format!("row {} {reason}", row.line))
    }
}

/// Joins a relative path that may have the separators and Unicode normalization of another system.
pub(crate) fn join_portable_path(directory: &Path, relative: &str) -> PathBuf {
    let portable = relative.replace('\\', "/");
    let spellings = [relative.to_owned(), normalize_name(&portable), portable.nfd().collect()];
    let existing = spellings.iter().map(|spelling| directory.join(spelling)).find(|path| path.exists());
    existing.unwrap_or_else(|| directory.join(portable))
}

pub(crate) fn read_table_text(path: &Path) -> Result<String> {
    read_text(path, MAX_BYTES, "2 GiB for a table; save it as .npy")
}

fn take_lines(text: &str, count: usize) -> &str {
    &text[..text.split_inclusive('\n').take(count).map(str::len).sum()]
}

fn parse_rows(text: &str, delimiter: u8) -> impl Iterator<Item = io::Result<Row>> {
    let mut builder = ReaderBuilder::new();
    let reader = builder.has_headers(false).flexible(true).delimiter(delimiter).from_reader(text.as_bytes());
    let rows = reader.into_records().map(move |cells| {
        let cells = cells?;
        // A record's position is that of the blank lines before it.
        let line = cells.position().map_or(0, |start| {
            start.line()
                + text.bytes().skip(start.byte() as usize).take_while(|&byte| byte == b'\n').count() as u64
        });
        Ok(Row { line, cells })
    });
    rows.filter(|row| !row.as_ref().is_ok_and(|row| row.width() == 0))
}

/// The delimiter that splits the most rows. A comma has the lowest priority, since it may be a decimal mark.
fn detect_delimiter(text: &str) -> u8 {
    let head = take_lines(text, 8 * MAX_PREAMBLE_ROWS).as_bytes();
    let mut candidates = vec![b'\t', b';', b'|', b','];
    candidates.retain(|delimiter| head.contains(delimiter));
    if let [only] = candidates[..] {
        return only;
    }
    let count_split_rows = |delimiter| {
        let rows = parse_rows(text, delimiter).take(2 * MAX_PREAMBLE_ROWS).flatten();
        rows.filter(|row| row.cells.len() > 1).count()
    };
    let counts: Vec<_> = candidates.into_iter().map(|byte| (byte, count_split_rows(byte))).collect();
    let max_count = counts.iter().map(|&(_, count)| count).max().unwrap_or(0).max(1);
    counts.iter().find(|&&(_, count)| 3 * count >= 2 * max_count).map_or(b',', |&(delimiter, _)| delimiter)
}
