//! Finds the files that a manifest column names, with or without their directory and extension.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::format::{DataPath, Format};
use super::splits::get_file_name;
use crate::table::{Row, Table, join_portable_path};
use crate::{Error, Result, list_directory, normalize_name};

/// A directory is tested with at most this many rows.
const MAX_PROBES: usize = 16;
const MAX_CANDIDATE_DIRECTORIES: usize = 200;

pub(super) struct FileLocator {
    pub(super) directory: PathBuf,
    /// For each directory that was listed, its data files by their names without the extension.
    files_by_stem: HashMap<PathBuf, HashMap<String, Vec<PathBuf>>>,
}

impl FileLocator {
    pub(super) fn new(directory: &Path) -> Self {
        Self { directory: directory.to_owned(), files_by_stem: HashMap::new() }
    }

    /// The directory in which most names of `column` exist: `given`, the table's own, or one at most two
    /// levels below it. Among several, one whose name matches the table's is preferred.
    pub(super) fn search(
        table: &Table<'_>,
        rows: &[Row],
        column: usize,
        given: Option<&Path>,
    ) -> Result<Option<Self>> {
        let probes = rows.iter().step_by(rows.len().div_ceil(MAX_PROBES)).map(|row| row.cell(column));
        let probes: Vec<_> = probes.filter(|name| !name.is_empty()).collect();
        let try_directory = |directory: &Path| {
            let mut locator = Self::new(directory);
            let found_count = probes.iter().filter(|name| locator.locate(name).is_ok()).count();
            (2 * found_count > probes.len()).then_some(locator)
        };
        let locator = try_directory(given.unwrap_or(table.directory()));
        if locator.is_some() || given.is_some() {
            return Ok(locator);
        }
        let mut directories = list_subdirectories(table.directory());
        directories.extend(directories.clone().iter().flat_map(|directory| list_subdirectories(directory)));
        directories.truncate(MAX_CANDIDATE_DIRECTORIES);
        let mut candidates: Vec<_> =
            directories.iter().filter_map(|directory| try_directory(directory)).collect();

        let stem = table.path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
        let matches_stem = |locator: &Self| {
            let relative = locator.directory.strip_prefix(table.directory()).unwrap_or(&locator.directory);
            let mut names = relative.iter().map(|name| name.to_string_lossy().to_lowercase());
            names.any(|name| name.contains(&stem) || stem.contains(&name))
        };
        if candidates.iter().any(matches_stem) {
            candidates.retain(matches_stem);
        }
        if let [first, second, ..] = &candidates[..] {
            let (first, second) = (first.directory.display(), second.directory.display());
            let reason =
                format!("the files that it names are in both {first} and {second}; choose with --files-in");
            return Err(Error::malformed(table.path, reason));
        }
        Ok(candidates.pop())
    }

    /// The file or directory with this name, or why there is none.
    pub(super) fn locate(&mut self, name: &str) -> std::result::Result<DataPath, String> {
        let file = DataPath::parse(&join_portable_path(&self.directory, name));
        if file.path.exists() {
            return Ok(file);
        }
        let parent = file.path.parent().unwrap_or(Path::new(""));
        let files_by_stem =
            self.files_by_stem.entry(parent.to_owned()).or_insert_with(|| index_by_stem(parent));
        match files_by_stem.get(&normalize_name(&get_file_name(&file.path))).map_or(&[][..], Vec::as_slice) {
            [only] => Ok(only.clone().into()),
            [first, second, ..] => Err(format!(
                "names {name}, which could be {} or {}; add the extension",
                first.display(),
                second.display()
            )),
            [] => Err(format!(
                "names {file}, which does not exist; paths are relative to the manifest, or to --files-in"
            )),
        }
    }
}

fn list_entries(directory: &Path) -> Vec<PathBuf> {
    let is_current = directory.as_os_str().is_empty();
    let entries = list_directory(if is_current { Path::new(".") } else { directory }).unwrap_or_default();
    entries.iter().map(|entry| directory.join(entry.file_name().unwrap_or_default())).collect()
}

fn list_subdirectories(directory: &Path) -> Vec<PathBuf> {
    list_entries(directory).into_iter().filter(|entry| entry.is_dir()).collect()
}

fn index_by_stem(directory: &Path) -> HashMap<String, Vec<PathBuf>> {
    let mut files_by_stem = HashMap::<_, Vec<_>>::new();
    for file in list_entries(directory) {
        if !matches!(Format::detect(&file), Format::Other | Format::Text) {
            let stem = normalize_name(&file.file_stem().unwrap_or_default().to_string_lossy());
            files_by_stem.entry(stem).or_default().push(file);
        }
    }
    files_by_stem
}
