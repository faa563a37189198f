//! The roles of a manifest's columns.

use std::collections::HashSet;

use crate::columns::{find_reserved_role, find_role, make_positional_name, normalize_header};
use crate::schema::quote_names;
use crate::table::{Row, Table, is_missing, is_timestamp, parse_any_number};
use crate::{Column, Error, InputSchema, Result, Role};

/// The roles with which a header describes samples.
const KEY_ROLES: [Role; 7] =
    [Role::Path, Role::Label, Role::Sample, Role::Group, Role::Row, Role::Time, Role::Split];

/// A column's type is inferred from this many cells, so that a wide table is parsed only once.
const MAX_INSPECTED_CELLS: usize = 256;

pub(super) struct Manifest<'a> {
    pub(super) table: &'a Table<'a>,
    pub(super) header: Option<&'a Row>,
    pub(super) rows: &'a [Row],
    pub(super) columns: Vec<ManifestColumn>,
}

pub(super) struct ManifestColumn {
    /// The index in a row.
    pub(super) index: usize,
    pub(super) name: String,
    /// `None` until it is decided.
    pub(super) role: Option<Role>,
}

impl<'a> Manifest<'a> {
    /// Finds the header, and assigns the roles that are declared, stored in `schema`, or reserved.
    pub(super) fn new(table: &'a Table<'a>, declared: &[Column], schema: &InputSchema) -> Result<Self> {
        let find_stated_role = |name: &str| {
            let stored_feature = find_role(&schema.table_columns, name).filter(|&role| role == Role::Feature);
            find_role(declared, name).or(find_role(&schema.manifest_columns, name)).or(stored_feature)
        };
        let (header, rows) =
            split_header(table, &|name| find_stated_role(name).or(find_reserved_role(name)).is_some())?;
        let width = header.unwrap_or(&rows[0]).width();
        if let Some(row) = rows.iter().find(|row| row.width() > width) {
            let reason = format!(
                "has {} cells, expected {width}; quote a name that contains the delimiter",
                row.width()
            );
            return Err(table.make_row_error(row, reason));
        }
        let mut columns = Vec::new();
        for index in 0..width {
            // An unnamed first column is the row index of a data frame.
            let is_unnamed = header.is_some_and(|header| header.cell(index).is_empty());
            if is_unnamed && (index == 0 || rows.iter().all(|row| row.cell(index).is_empty())) {
                continue;
            }
            let name = header.map_or(make_positional_name(index), |header| header.column_name(index));
            let role = find_stated_role(&name)
                .filter(|&role| role != Role::Feature || find_role(declared, &name).is_some());
            columns.push(ManifestColumn { index, name, role });
        }
        let mut manifest = Self { table, header, rows, columns };
        for role in KEY_ROLES {
            manifest.assign_reserved_role(role, &|name| find_stated_role(name).is_none())?;
        }
        Ok(manifest)
    }

    fn assign_reserved_role(&mut self, role: Role, is_free: &dyn Fn(&str) -> bool) -> Result<()> {
        if self.has_role(role) {
            return Ok(());
        }
        // Fractions show that a column named like "row" or "set" is a measurement.
        let is_match = |column: &&ManifestColumn| {
            find_reserved_role(&column.name) == Some(role)
                && is_free(&column.name)
                && (role == Role::Label || !self.has_fractions(column.index))
        };
        match Vec::from_iter(self.columns.iter().filter(is_match))[..] {
            [] => Ok(()),
            [only] => {
                self.set_role(only.index, role);
                Ok(())
            }
            [first, second, ..] => Err(self.make_error(format!(
                "both {:?} and {:?} could be the {} column; rename one, or exclude it with --ignore-columns",
                first.name,
                second.name,
                role.name()
            ))),
        }
    }

    /// The indices of the columns `start` and `end`, if both exist, hold integers and have no other role.
    pub(super) fn find_segment_columns(&self) -> Option<[usize; 2]> {
        let find_column = |role: Role| {
            let is_match = |column: &&ManifestColumn| {
                column.role.is_none_or(|assigned| assigned == role)
                    && normalize_header(&column.name) == role.name()
                    && self.is_numeric(column.index)
                    && !self.has_fractions(column.index)
            };
            self.columns.iter().find(is_match).map(|column| column.index)
        };
        Some([find_column(Role::Start)?, find_column(Role::End)?]).filter(|_| !self.has_role(Role::Row))
    }

    pub(super) fn set_role(&mut self, index: usize, role: Role) {
        self.columns
            .iter_mut()
            .filter(|column| column.index == index)
            .for_each(|column| column.role = Some(role));
    }

    /// The columns with this role, or with `None` those that are undecided.
    pub(super) fn list_columns(&self, role: Option<Role>) -> Vec<&ManifestColumn> {
        self.columns.iter().filter(|column| column.role == role).collect()
    }

    pub(super) fn has_role(&self, role: Role) -> bool {
        self.columns.iter().any(|column| column.role == Some(role))
    }

    fn iter_cells(&self, index: usize) -> impl Iterator<Item = &'a str> + Clone + use<'a> {
        self.rows.iter().map(move |row| row.cell(index)).filter(|cell| !is_missing(cell))
    }

    /// Whether most cells are numbers. The others are reported if the column becomes a feature.
    pub(super) fn is_numeric(&self, index: usize) -> bool {
        let cells = self.iter_cells(index).take(MAX_INSPECTED_CELLS);
        let starts_with_number =
            |cell: &&str| cell.split_whitespace().next().and_then(parse_any_number).is_some();
        2 * cells.clone().filter(starts_with_number).count() >= cells.count()
    }

    pub(super) fn has_fractions(&self, index: usize) -> bool {
        self.iter_cells(index)
            .take(MAX_INSPECTED_CELLS)
            .filter_map(parse_any_number)
            .any(|value| value.fract() != 0.0)
    }

    fn count_distinct(&self, index: usize) -> usize {
        self.iter_cells(index).map(str::to_lowercase).collect::<HashSet<_>>().len()
    }

    pub(super) fn has_repeats(&self, index: usize) -> bool {
        self.count_distinct(index) < self.iter_cells(index).count()
    }

    /// The undecided columns of zeros and ones, if there are several and no row has more than one 1.
    pub(super) fn find_one_hot_columns(&self) -> Vec<usize> {
        let is_binary = |&index: &usize| self.rows.iter().all(|row| parse_bit(row.cell(index)).is_some());
        let indices: Vec<_> =
            self.list_columns(None).iter().map(|column| column.index).filter(is_binary).collect();
        let count_ones =
            |row: &Row| indices.iter().filter(|&&index| parse_bit(row.cell(index)) == Some(true)).count();
        // Rows with no class or several are reported when their label is read.
        let one_hot_count = self.rows.iter().filter(|row| count_ones(row) == 1).count();
        if indices.len() > 1 && 2 * one_hot_count > self.rows.len() { indices } else { Vec::new() }
    }

    /// Gives a role to these undecided columns, which are not features, and returns the names of those that
    /// it ignores. With `is_strict`, a column that could divide the rows into groups is an error.
    pub(super) fn resolve_unknown_columns(
        &mut self,
        indices: &[usize],
        is_strict: bool,
    ) -> Result<Vec<String>> {
        let (mut ignored, mut ambiguous) = (Vec::new(), Vec::new());
        for &index in indices {
            let column =
                self.columns.iter().find(|column| column.index == index).expect("the index is a column's");
            let name = column.name.clone();
            let role = if self.is_label_copy(index) {
                Role::LabelCopy
            } else if is_strict
                && self.may_be_grouping(index)
                && find_reserved_role(&name) != Some(Role::Clock)
            {
                ambiguous.push(name);
                continue;
            } else {
                ignored.push(name);
                Role::Ignored
            };
            self.set_role(index, role);
        }
        if ambiguous.is_empty() { Ok(ignored) } else { Err(self.make_grouping_error(&ambiguous)) }
    }

    fn is_label_copy(&self, index: usize) -> bool {
        let [label] = self.list_columns(Some(Role::Label))[..] else { return false };
        let pairs: HashSet<_> =
            self.rows.iter().map(|row| (row.cell(label.index), row.cell(index))).collect();
        self.has_repeats(index)
            && pairs.len() == self.count_distinct(index)
            && pairs.len() == self.count_distinct(label.index)
    }

    fn may_be_grouping(&self, index: usize) -> bool {
        let is_mostly_filled = 2 * self.iter_cells(index).count() > self.rows.len();
        let changes = self.rows.windows(2).filter(|pair| pair[0].cell(index) != pair[1].cell(index)).count();
        let is_clock = 2 * changes > self.rows.len()
            && self.iter_cells(index).all(|cell| cell.contains(':') && is_timestamp(cell));
        is_mostly_filled && changes > 0 && self.has_repeats(index) && !self.has_fractions(index) && !is_clock
    }

    pub(super) fn make_grouping_error(&self, names: &[String]) -> Error {
        let names = quote_names(&Vec::from_iter(names.iter().map(String::as_str)));
        self.make_error(format!(
            "cannot infer the role of {names}: values repeat across rows, as those of a subject, recording or split \
             do; pass --group-column, --sample-column, --split-column, --feature-columns or --ignore-columns"
        ))
    }

    pub(super) fn make_no_label_error(&self) -> Error {
        let names: Vec<_> = self.columns.iter().map(|column| column.name.as_str()).collect();
        self.make_error(format!(
            "there is no column named label; name one of the {} with --label-column",
            quote_names(&names)
        ))
    }

    pub(super) fn make_error(&self, reason: impl ToString) -> Error {
        Error::malformed(self.table.path, reason)
    }
}

/// The header and the rows below it. A table whose first row has numbers has no header.
fn split_header<'a>(
    table: &'a Table<'a>,
    is_known: &dyn Fn(&str) -> bool,
) -> Result<(Option<&'a Row>, &'a [Row])> {
    let (header, rows) = match (table.find_header(is_known), table.split_first_full_row()) {
        (Some(found), _) => found,
        (None, (first, rest)) if first.cells().any(|cell| parse_any_number(cell).is_some()) => {
            return Ok((None, &table.rows[table.rows.len() - rest.len() - 1..]));
        }
        (None, found) => found,
    };
    let rows = if rows.first().is_some_and(Row::is_separator) { &rows[1..] } else { rows };
    if rows.is_empty() {
        return Err(table.make_row_error(header, "is a header with no rows below it"));
    }
    Ok((Some(header), rows))
}

pub(super) fn parse_bit(cell: &str) -> Option<bool> {
    match (parse_any_number(cell), cell.to_lowercase().as_str()) {
        (Some(1.0), _) | (_, "true") => Some(true),
        (Some(0.0), _) | (_, "false") => Some(false),
        _ => None,
    }
}
