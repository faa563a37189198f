//! A command's result, and its text, JSON and CSV formats.

use std::io::{self, Write};

use comfy_table::{CellAlignment, ColumnConstraint, Width, presets};
use serde_json::Value;

const PROSE_WIDTH: Width = Width::Fixed(50);

/// A command's result.
pub(crate) struct Output {
    pub(crate) json: Value,
    /// The table that `--csv` prints. Text output shows it above the summary.
    pub(crate) table: Option<Table>,
    pub(crate) summary: Vec<String>,
}

impl Output {
    /// Without a table, writes one row with the scalar fields of the JSON.
    pub(crate) fn write_csv(&self, out: &mut dyn Write) -> io::Result<()> {
        if let Some(table) = &self.table {
            return table.write_csv(out);
        }
        let fields = self.json.as_object().into_iter().flatten().filter_map(|(name, value)| match value {
            Value::Array(_) | Value::Object(_) | Value::Null => None,
            Value::String(text) => Some((name.as_str(), Cell::text(text))),
            other => Some((name.as_str(), Cell::Text(other.to_string()))),
        });
        let (columns, row): (Vec<_>, Vec<_>) = fields.unzip();
        Table::new(columns, [row]).write_csv(out)
    }

    pub(crate) fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        if let Some(table) = &self.table {
            let separator = if self.summary.is_empty() { "" } else { "\n" };
            writeln!(out, "{}{separator}", table.format_aligned())?;
        }
        self.summary.iter().try_for_each(|line| writeln!(out, "{}", escape_controls(line)))
    }
}

pub(crate) enum Cell {
    Text(String),
    /// Text that is line-wrapped in text output. Names and paths use `Text`.
    Prose(String),
    Count(usize),
    Score(Option<f32>),
    /// A rate in [0, 1], shown as a percentage in text output.
    Rate(Option<f64>),
}

impl Cell {
    pub(crate) fn text(text: impl Into<String>) -> Self {
        Self::Text(text.into())
    }

    pub(crate) fn format_rounded(&self) -> String {
        match self {
            Self::Text(text) | Self::Prose(text) => escape_controls(text),
            Self::Count(count) => count.to_string(),
            Self::Score(Some(score)) => format!("{score:.4}"),
            Self::Rate(Some(rate)) => format_percent(*rate),
            Self::Score(None) | Self::Rate(None) => "-".into(),
        }
    }

    fn format_exact(&self) -> String {
        match self {
            Self::Text(text) | Self::Prose(text) => escape_formula(text),
            Self::Count(count) => count.to_string(),
            Self::Score(score) => score.map(|score| score.to_string()).unwrap_or_default(),
            Self::Rate(rate) => rate.map(|rate| rate.to_string()).unwrap_or_default(),
        }
    }
}

pub(crate) struct Table {
    pub(crate) columns: Vec<String>,
    pub(crate) rows: Vec<Vec<Cell>>,
    /// If given, CSV output has only this many leading columns.
    pub(crate) csv_column_count: Option<usize>,
}

impl Table {
    pub(crate) fn new<'a>(
        columns: impl IntoIterator<Item = &'a str>,
        rows: impl IntoIterator<Item = Vec<Cell>>,
    ) -> Self {
        Self {
            columns: columns.into_iter().map(str::to_owned).collect(),
            rows: rows.into_iter().collect(),
            csv_column_count: None,
        }
    }

    pub(crate) fn write_csv(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut text = csv::Writer::from_writer(Vec::new());
        let count = self.csv_column_count.unwrap_or(usize::MAX);
        text.write_record(self.columns.iter().take(count).map(|column| escape_formula(column)))?;
        self.rows
            .iter()
            .try_for_each(|row| text.write_record(row.iter().take(count).map(Cell::format_exact)))?;
        out.write_all(&text.into_inner().map_err(csv::IntoInnerError::into_error)?)
    }

    fn format_aligned(&self) -> String {
        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING).set_header(&self.columns);
        table.add_rows(self.rows.iter().map(|row| row.iter().map(Cell::format_rounded)));
        for (column, cell) in table.column_iter_mut().zip(self.rows.first().into_iter().flatten()) {
            column.set_padding((0, 2));
            match cell {
                Cell::Text(_) => {}
                Cell::Prose(_) => _ = column.set_constraint(ColumnConstraint::UpperBoundary(PROSE_WIDTH)),
                _ => column.set_cell_alignment(CellAlignment::Right),
            }
        }
        table.trim_fmt()
    }
}

pub(crate) fn format_percent(rate: f64) -> String {
    format!("{:.2}%", 100.0 * rate)
}

/// `1 set`, `2 sets`, `2 classes`.
pub(crate) fn format_count(count: usize, noun: &str) -> String {
    let suffix = if count == 1 {
        ""
    } else if noun.ends_with('s') {
        "es"
    } else {
        "s"
    };
    format!("{count} {noun}{suffix}")
}

/// Lists the first 10 names, followed by the count of the remaining ones.
pub(crate) fn format_list(names: impl IntoIterator<Item = impl ToString>) -> String {
    let mut names = names.into_iter();
    let first = names.by_ref().take(10).map(|name| name.to_string()).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

/// The nearest `f64` to a score's decimal form, so that JSON shows no more digits than the score has.
pub(crate) fn shorten_score(score: f32) -> f64 {
    score.to_string().parse().unwrap_or(f64::from(score))
}

/// Escapes control characters, so that a name cannot inject terminal escape sequences.
pub(crate) fn escape_controls(text: &str) -> String {
    text.chars()
        .map(
            |character| {
                if character.is_control() { character.escape_default().to_string() } else { character.into() }
            },
        )
        .collect()
}

/// Prevents CSV injection: a spreadsheet must not evaluate a name as a formula.
fn escape_formula(text: &str) -> String {
    let is_formula =
        text.trim_start().starts_with(['=', '+', '-', '@']) && !text.parse().is_ok_and(f64::is_finite);
    if is_formula { format!("'{text}") } else { text.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prose_is_wrapped_in_text_output_but_not_in_csv() {
        let (name, prose) = ("a long name ".repeat(5) + "!", "many words ".repeat(40) + "!");
        let table = Table::new(["name", "why"], [vec![Cell::text(&name), Cell::Prose(prose.clone())]]);
        let text = table.format_aligned();
        assert!(text.contains(&name) && text.lines().all(|line| line.len() < 120), "{text}");
        assert_eq!(text.matches("words").count(), 40);
        let mut csv = Vec::new();
        table.write_csv(&mut csv).unwrap();
        assert_eq!(csv, format!("name,why\n{name},{prose}\n").into_bytes());
    }
}
