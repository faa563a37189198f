//! Assigns a role to each column from the user's declarations and from the values.

use ndarray::Axis;

use super::evidence::{ColumnValues, LabelDependence, is_fluctuating};
use super::{CellType, NumericTable, find_reserved_role, find_role, normalize_header};
use crate::schema::quote_names;
use crate::{Column, InputSchema, Role};

/// The rows of one sample in a table.
pub struct Segment<'a> {
    /// The table. The tables of all segments must have the same columns, in the same order.
    pub table: &'a NumericTable,
    /// The sample's row indices, in the order of the table.
    pub rows: Vec<usize>,
    /// The sample's class, if known.
    pub label: Option<&'a str>,
}

impl<'a> Segment<'a> {
    /// All rows of `table`.
    pub fn whole(table: &'a NumericTable, label: Option<&'a str>) -> Self {
        Self { table, rows: (0..table.values.nrows()).collect(), label }
    }

    pub(super) fn iter_column(&self, column: usize) -> impl Iterator<Item = f64> {
        self.rows.iter().map(move |&row| self.table.values[[row, column]]).filter(|value| !value.is_nan())
    }
}

/// The inputs of role inference, other than the data.
pub struct ColumnInference<'a> {
    /// The roles that the user named.
    pub declared: &'a [Column],
    /// The number of features, if a model has fixed it.
    pub feature_count: Option<usize>,
    /// Whether each row is a square image.
    pub are_pixels: bool,
}

/// What the values of a column without a reserved header show.
#[derive(Clone, Copy, PartialEq)]
enum Finding {
    Signal,
    Constant,
    Certain(Role),
    /// The evidence, and the flags that resolve it.
    Ambiguous(&'static str),
}

impl ColumnInference<'_> {
    /// The indices of a bounded subset of samples to infer roles from, with several samples of each class.
    pub fn choose_samples(labels: &[Option<&str>]) -> Vec<usize> {
        const MAX_SAMPLES: usize = 96;
        let mut indices: Vec<_> = (0..labels.len()).collect();
        indices.sort_by_key(|&index| labels[index]);
        let classes: Vec<_> = indices.chunk_by(|&a, &b| labels[a] == labels[b]).collect();
        let per_class = (MAX_SAMPLES / classes.len().max(1)).max(2);
        let mut chosen = Vec::new();
        for class in classes.iter().step_by(classes.len().div_ceil(MAX_SAMPLES / 2).max(1)) {
            chosen.extend(class.iter().step_by(class.len().div_ceil(per_class)));
        }
        chosen.sort_unstable();
        chosen
    }

    /// As [`infer`](Self::infer), for one table per sample, each with its label. The columns are those of
    /// the first table with a header; a table that lacks one of them gives no evidence.
    pub fn infer_from_tables(&self, tables: &[(&NumericTable, Option<&str>)]) -> Result<Vec<Column>, String> {
        let Some((reference, _)) = tables.iter().find(|(table, _)| table.has_header()).or(tables.first())
        else {
            return Ok(Vec::new());
        };
        let table_columns = reference.names.iter().map(|name| Column::new(name, Role::Feature)).collect();
        let schema = InputSchema { table_columns, ..InputSchema::default() };
        let mut aligned = Vec::new();
        for &(table, label) in tables {
            let Ok(order) = schema.match_features(&table.names, &|_| true) else { continue };
            let cell_types = order.iter().map(|&index| table.cell_types[index].clone()).collect();
            let values = table.values.select(Axis(1), &order);
            aligned.push((NumericTable { names: reference.names.clone(), cell_types, values }, label));
        }
        self.infer(&Vec::from_iter(aligned.iter().map(|(table, label)| Segment::whole(table, *label))))
    }

    /// The role of each column. If the values leave a role open, the error names the column and the flags.
    pub fn infer(&self, segments: &[Segment<'_>]) -> Result<Vec<Column>, String> {
        let Some(first) = segments.first() else { return Ok(Vec::new()) };
        let names = &first.table.names;
        let mut roles: Vec<_> =
            (0..names.len()).map(|index| self.find_stated_role(segments, index)).collect();

        let open: Vec<_> = (0..names.len()).filter(|&index| roles[index].is_none()).collect();
        let count = open.len() + roles.iter().filter(|&&role| role == Some(Role::Feature)).count();
        if count == 0 {
            return Err("there is no column of numbers to use as a feature".into());
        }
        let is_complete =
            self.feature_count == Some(count) || self.are_pixels && count.isqrt().pow(2) == count;
        if !is_complete {
            let findings: Vec<_> = open.iter().map(|&index| examine(segments, index)).collect();
            // In noise-free data every column can look like a counter or a label. Then all are features.
            if findings.contains(&Finding::Signal) || count > open.len() {
                check_unambiguous(names, &open, &findings)?;
                for (&index, finding) in open.iter().zip(findings) {
                    if let Finding::Certain(role) = finding {
                        roles[index] = Some(role);
                    }
                }
            }
        }
        let to_column =
            |(name, role): (&String, Option<Role>)| Column::new(name, role.unwrap_or(Role::Feature));
        Ok(names.iter().zip(roles).map(to_column).collect())
    }

    /// The role that follows from a declaration, from the cell type, or from a reserved header.
    fn find_stated_role(&self, segments: &[Segment<'_>], index: usize) -> Option<Role> {
        let name = &segments[0].table.names[index];
        if let Some(role) = find_role(self.declared, name) {
            return Some(role);
        }
        let reserved = find_reserved_role(name);
        let cell_types = || segments.iter().map(|segment| &segment.table.cell_types[index]);
        let has_numbers = segments.iter().any(|segment| segment.iter_column(index).next().is_some());
        if !has_numbers && cell_types().any(|cell_type| *cell_type == CellType::Timestamps) {
            return Some(Role::Clock);
        }
        let is_text = !has_numbers && cell_types().any(|cell_type| *cell_type == CellType::Text);
        let is_invalid = cell_types().any(|cell_type| matches!(cell_type, CellType::Invalid(_)));
        match reserved {
            Some(Role::Group) if is_text || is_invalid => Some(Role::Group),
            Some(Role::Time | Role::Clock) if is_invalid && has_numbers => Some(Role::Clock),
            Some(_) if is_invalid => Some(Role::Ignored),
            _ if is_text => Some(Role::Ignored),
            Some(role) => confirm_reserved_role(name, role, &ColumnValues::new(segments, index)),
            None => None,
        }
    }
}

/// The role of a numeric column with a reserved header, or `None` if its values are those of a feature.
fn confirm_reserved_role(name: &str, reserved: Role, values: &ColumnValues<'_>) -> Option<Role> {
    let [rising, unchanged, falling] = values.count_steps();
    let changes = rising + falling;
    let is_monotonic = 10 * rising.min(falling) <= changes;
    let sorted = values.to_sorted();
    let are_distinct_integers = values.are_integers() && sorted.count_steps()[1] == 0;
    let is_shuffled_clock = sorted.has_constant_rate() && sorted.count_steps()[1] == 0;
    match reserved {
        Role::Time if are_distinct_integers => Some(Role::Time),
        Role::Time | Role::Clock if mentions_time(name) && is_monotonic => Some(Role::Clock),
        Role::Time | Role::Clock if mentions_time(name) && is_shuffled_clock => Some(Role::Time),
        _ if changes > unchanged && is_monotonic || are_distinct_integers && changes > 0 => Some(Role::Clock),
        Role::Time | Role::Clock if !are_distinct_integers => None,
        Role::Group if changes == 0 && values.are_integers() => Some(Role::Group),
        Role::Label if values.are_integers() => Some(Role::Ignored),
        _ if changes <= unchanged && (values.are_integers() || unchanged > 0) => Some(Role::Ignored),
        _ => None,
    }
}

fn mentions_time(name: &str) -> bool {
    let name = normalize_header(name);
    name.contains("time") || name.contains("frame")
}

/// Whether the column is a clock or a counter, whatever its header.
pub(super) fn is_clock(segments: &[Segment<'_>], index: usize) -> bool {
    examine(segments, index) == Finding::Certain(Role::Clock)
}

fn examine(segments: &[Segment<'_>], index: usize) -> Finding {
    if is_fluctuating(segments, index) {
        return Finding::Signal;
    }
    let table = segments[0].table;
    let values = ColumnValues::new(segments, index);
    if values.is_constant() {
        return Finding::Constant;
    }
    // A row counter of a table with many samples has irregular steps within each of them.
    let counts_rows = segments.iter().all(|segment| std::ptr::eq(segment.table, table))
        && ColumnValues::new(&[Segment::whole(table, None)], index).has_constant_rate();
    let [rising, _, falling] = values.count_steps();
    let is_named_clock = mentions_time(&table.names[index]) && rising > 0 && 20 * falling <= rising;
    if counts_rows || is_named_clock || values.has_constant_rate() {
        return Finding::Certain(Role::Clock);
    }
    match values.find_label_dependence() {
        LabelDependence::Bijection => Finding::Certain(Role::LabelCopy),
        LabelDependence::Function => Finding::Ambiguous(
            "the label determines the value, as in a one-hot encoding; pass --ignore-columns or --feature-columns",
        ),
        LabelDependence::None if values.is_rising() => Finding::Ambiguous(
            "the values only increase, like a clock, but not at one rate; pass --time-column or --feature-columns",
        ),
        LabelDependence::None if values.is_constant_per_sample() && values.are_integers() => {
            Finding::Ambiguous(
                "each sample has one integer value, like an identifier; pass --group-column, --ignore-columns or --feature-columns",
            )
        }
        LabelDependence::None => Finding::Signal,
    }
}

fn check_unambiguous(names: &[String], indices: &[usize], findings: &[Finding]) -> Result<(), String> {
    let Some(&first @ Finding::Ambiguous(reason)) =
        findings.iter().find(|finding| matches!(finding, Finding::Ambiguous(_)))
    else {
        return Ok(());
    };
    let affected = indices.iter().zip(findings).filter(|(_, finding)| **finding == first);
    let affected: Vec<_> = affected.map(|(&index, _)| names[index].as_str()).collect();
    Err(format!("cannot infer the role of {}: {reason}", quote_names(&affected)))
}
