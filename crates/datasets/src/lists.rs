//! Files that list pairs to verify, and the groups that samples belong to.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

use crate::columns::{find_reserved_role, normalize_header};
use crate::table::{Row, Table};
use crate::{Error, Result, Role, Sample, normalize_name};

/// One row of a pair file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListedPair {
    /// The two samples.
    pub paths: [PathBuf; 2],
    /// Whether they are of one class, if the file says.
    pub same: Option<bool>,
}

/// Reads rows of two paths and, optionally, `same` or `different` (or 1 or 0). The header is optional.
pub fn read_pairs(path: &Path) -> Result<Vec<ListedPair>> {
    let table = Table::read(path)?.split_at_spaces();
    let names_file = |row: &Row, column| table.read_path(row, column).is_ok_and(|path| path.exists());
    let is_pair = |row: &Row| {
        let has_path_syntax = |column: &usize| row.cell(*column).contains(['.', '/', '\\']);
        let has_paths = (0..row.width()).filter(has_path_syntax).count() > 1
            || (0..row.width()).any(|column| names_file(row, column));
        row.count_nonempty() > 1 && has_paths
    };
    let Some(start) = table.rows.iter().position(is_pair) else {
        let reason = "no row names two files or directories; paths are relative to this file's directory";
        return Err(Error::malformed(path, reason));
    };
    let (preamble, rows) = table.rows.split_at(start);
    let header =
        preamble.iter().rfind(|row| !row.is_separator()).filter(|header| header.count_nonempty() > 1);
    let is_used = |&column: &usize| match header.map(|header| header.cell(column)) {
        Some(name) => {
            !name.is_empty() && !matches!(find_reserved_role(name), Some(Role::Clock | Role::Ignored))
        }
        None => !rows[0].cell(column).is_empty(),
    };
    let mut columns: Vec<_> =
        (0..rows[0].width().max(header.map_or(0, Row::width))).filter(is_used).collect();

    let is_truth_column = |&column: &usize| match header.map(|header| normalize_header(header.cell(column))) {
        Some(name) => ["same", "issame", "match", "label", "target", "genuine"].contains(&name.as_str()),
        None => parse_truth(rows[0].cell(column)).is_some() && !names_file(&rows[0], column),
    };
    let named_truth = columns.iter().position(is_truth_column).map(|index| columns.remove(index));
    let third_column = columns.get(2).copied();
    let truth_column = named_truth
        .or(third_column.filter(|&column| header.is_none() || parse_truth(rows[0].cell(column)).is_some()));
    let [first, second, ..] = columns[..] else {
        return Err(table.make_row_error(&rows[0], "does not have two paths"));
    };
    let mut pairs = Vec::new();
    for row in rows {
        let mut same = None;
        if let Some(cell) = truth_column.map(|column| row.cell(column)) {
            let reason = || format!("has {cell:?}, expected same or different (1 or 0)");
            same = Some(parse_truth(cell).ok_or_else(|| table.make_row_error(row, reason()))?);
        }
        pairs.push(ListedPair { paths: [table.read_path(row, first)?, table.read_path(row, second)?], same });
    }
    Ok(pairs)
}

fn parse_truth(cell: &str) -> Option<bool> {
    match (cell.parse::<f64>(), cell.to_lowercase().as_str()) {
        (Ok(1.0), _) | (_, "true" | "yes" | "same") => Some(true),
        (Ok(0.0 | -1.0), _) | (_, "false" | "no" | "different") => Some(false),
        _ => None,
    }
}

/// Maps names that differ only in letter case, character width, spacing or a final period to the first spelling seen.
#[derive(Default)]
pub(crate) struct SpellingMap(HashMap<String, String>);

impl SpellingMap {
    pub(crate) fn unify(&mut self, name: &str) -> &str {
        let name = normalize_name(name);
        let folded = String::from_iter(name.nfkc()).to_lowercase();
        let key = Vec::from_iter(folded.trim_end_matches('.').split_whitespace()).join(" ");
        self.0.entry(key).or_insert(name)
    }
}

/// Gives each sample its group from rows of `name,group`. The letter case of a group is ignored.
///
/// A name is the end of a sample's path, with or without its extension, or of a directory above it: `take1`,
/// `wave/take1.csv` or `wave`. The nearest and longest name has priority.
pub fn assign_groups(samples: &mut [Sample<'_>], path: &Path) -> Result<()> {
    let groups = read_groups(path)?;
    for sample in samples {
        let absolute = std::path::absolute(&sample.name).unwrap_or_else(|_| sample.name.clone().into());
        let without_extension = absolute.with_extension("");
        let mut candidates = [&*absolute, &without_extension].into_iter().chain(absolute.ancestors().skip(1));
        let group = candidates.find_map(|candidate| {
            let components = split_path(candidate);
            (0..components.len()).find_map(|start| groups.get(&components[start..]))
        });
        let reason = || format!("no row gives the group of {}; expected rows of name,group", sample.name);
        sample.group = Some(group.ok_or_else(|| Error::malformed(path, reason()))?.clone());
    }
    Ok(())
}

/// The group of each name, which is split into its path components.
fn read_groups(path: &Path) -> Result<HashMap<Vec<String>, String>> {
    let table = Table::read(path)?.split_at_spaces();
    let is_known =
        |name: &str| matches!(find_reserved_role(name), Some(Role::Group | Role::Path | Role::Sample));
    let (name_columns, group_column, rows) = match table.find_header(&is_known) {
        Some((header, rows)) if header.count_nonempty() > 1 => {
            let (name_columns, group_column) = find_group_columns(&table, header)?;
            (name_columns, group_column, rows)
        }
        _ => (vec![0], 1, &table.rows[..]),
    };
    let (mut groups, mut spellings) = (HashMap::new(), SpellingMap::default());
    for row in rows.iter().skip_while(|row| row.count_nonempty() < 2) {
        let names = name_columns.iter().map(|&column| table.read_name(row, column, "name"));
        let name = names.collect::<Result<Vec<_>>>()?.join("/");
        let group = spellings.unify(table.read_name(row, group_column, "group")?);
        let earlier = groups.insert(split_path(Path::new(&name.replace('\\', "/"))), group.to_owned());
        if let Some(earlier) = earlier.filter(|earlier| earlier != group) {
            let reason = format!("puts {name} in the group {group}, but an earlier row put it in {earlier}");
            return Err(table.make_row_error(row, reason));
        }
    }
    Ok(groups)
}

/// The columns that make a sample's name, and the column of its group.
fn find_group_columns(table: &Table<'_>, header: &Row) -> Result<(Vec<usize>, usize)> {
    let mut name_columns: Vec<_> = match header.find_column(Role::Path) {
        Some(column) => vec![column],
        None => [Role::Label, Role::Sample].into_iter().filter_map(|role| header.find_column(role)).collect(),
    };
    let is_other = |column: &usize| !header.cell(*column).is_empty() && !name_columns.contains(column);
    let mut others: Vec<_> = (0..header.width()).filter(is_other).collect();
    others.retain(|&column| header.find_column(Role::Label) != Some(column));
    let group_column = match (header.find_column(Role::Group), &others[..]) {
        (Some(column), _) | (None, &[column]) => column,
        _ => {
            return Err(
                table.make_row_error(header, "has no column named group, and not exactly one other column")
            );
        }
    };
    if name_columns.is_empty() {
        name_columns.extend(others.into_iter().find(|&column| column != group_column));
    }
    Ok((name_columns, group_column))
}

fn split_path(path: &Path) -> Vec<String> {
    let names = path.components().filter(|component| matches!(component, Component::Normal(_)));
    names.map(|name| normalize_name(&name.as_os_str().to_string_lossy())).collect()
}
