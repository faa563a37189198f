use maud::html;

use crate::Figure;

const MAX_NUMERIC_CELL_LENGTH: usize = 20;

/// A table of strings. Numeric columns are right-aligned.
#[derive(Clone, Debug)]
pub struct Table {
    caption: String,
    columns: Vec<String>,
    rows: Vec<Vec<String>>,
}

impl Table {
    /// A table with no rows yet. The caption may be empty.
    pub fn new(caption: impl Into<String>, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            caption: caption.into(),
            columns: columns.into_iter().map(Into::into).collect(),
            rows: Vec::new(),
        }
    }

    /// Adds a row.
    pub fn row(mut self, cells: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.rows.push(cells.into_iter().map(Into::into).collect());
        self
    }

    /// Adds several rows.
    pub fn rows(self, rows: impl IntoIterator<Item = impl IntoIterator<Item = impl Into<String>>>) -> Self {
        rows.into_iter().fold(self, Self::row)
    }

    /// Whether numeric cells such as `84.0 ± 1.2` outnumber text cells in `column`, and all its cells are short.
    fn is_numeric(&self, column: usize) -> bool {
        let is_number =
            |cell: &String| cell.split([' ', '%']).next().is_some_and(|word| word.parse::<f64>().is_ok());
        let mut cells = self.rows.iter().filter_map(|row| row.get(column));
        let number_count = cells.clone().filter(|cell| is_number(cell)).count();
        let text_count = cells.clone().filter(|cell| cell.starts_with(char::is_alphabetic)).count();
        number_count > text_count && cells.all(|cell| cell.len() <= MAX_NUMERIC_CELL_LENGTH)
    }
}

impl From<Table> for Figure {
    fn from(table: Table) -> Self {
        let numeric: Vec<_> = (0..table.columns.len()).map(|column| table.is_numeric(column)).collect();
        let class = |column: usize| (numeric.get(column) == Some(&true)).then_some("number");
        let content = html! {
            table {
                thead {
                    tr { @for (column, name) in table.columns.iter().enumerate() { th class=[class(column)] { (name) } } }
                }
                tbody {
                    @for row in &table.rows {
                        tr { @for (column, cell) in row.iter().enumerate() { td class=[class(column)] { (cell) } } }
                    }
                }
            }
        };
        Self::new("table", &table.caption, content)
    }
}
