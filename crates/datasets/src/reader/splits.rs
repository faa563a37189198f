//! Recognises a directory whose subdirectories are splits instead of classes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::format::Format;
use super::{Kind, Scan};
use crate::{Error, Result, list_directory};

/// Training, validation and test.
const MAX_SPLITS: usize = 3;
const MAX_FOLDS: usize = 10;

pub(super) fn get_file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

impl Scan<'_> {
    /// Fails if `directories`, the subdirectories of `root`, are or may be splits.
    pub(super) fn check_not_splits(&self, root: &Path, directories: &[PathBuf]) -> Result<()> {
        let has_name = |names: &[&str]| {
            directories
                .iter()
                .any(|directory| names.contains(&get_file_name(directory).to_lowercase().as_str()))
        };
        let has_train = has_name(&["train", "training"]);
        let has_test = has_name(&["test", "testing", "val", "valid", "validation"]);
        let evidence = if has_train && has_test {
            "they have the names of splits".into()
        } else if let Some(shared) = self.find_shared_classes(directories, has_train || has_test) {
            format!("each has subdirectories with the same names, such as {shared}")
        } else {
            return Ok(());
        };
        let example = directories
            .iter()
            .find(|path| get_file_name(path).starts_with("train"))
            .unwrap_or(&directories[0]);
        let reason = format!(
            "its directories look like splits, not classes: {evidence}; give one of them, such as {}, or pass \
             --top-level-classes",
            example.display()
        );
        Err(Error::malformed(root, reason))
    }

    /// A subdirectory name that all `directories` share, if the shared ones look like classes.
    fn find_shared_classes(&self, directories: &[PathBuf], has_split_name: bool) -> Option<String> {
        // With a model, the labels show whether the directories are its classes.
        if self.reader.schema.is_some() || !(2..=MAX_FOLDS).contains(&directories.len()) {
            return None;
        }
        let listings: Vec<_> = directories.iter().map(|directory| list_subdirectories(directory)).collect();
        // A test split may be a flat directory of unlabelled files.
        let nested: Vec<_> = listings.iter().filter(|names| !names.is_empty()).collect();
        let (first, others) = nested.split_first()?;
        let shared: Vec<_> =
            first.iter().filter(|name| others.iter().all(|other| other.contains(*name))).collect();
        let min_count = nested.iter().map(|names| names.len()).min()?;
        if others.is_empty() || shared.len() < 2 || 2 * shared.len() < min_count {
            return None;
        }
        // take1, take2, … are the usual names of the sets of every class.
        let stems: BTreeSet<_> =
            shared.iter().map(|name| name.replace(|c: char| c.is_ascii_digit(), "")).collect();
        let (are_numbered, are_few) = (stems.len() == 1, directories.len() <= MAX_SPLITS);
        let holds_samples = self.reader.kind == Kind::Images
            || directories.iter().any(|directory| self.holds_several_sets(&directory.join(shared[0])));
        let are_classes = if holds_samples { are_few || !are_numbered } else { are_few && !are_numbered };
        (are_classes || has_split_name).then(|| shared[0].clone())
    }

    /// Whether a directory's entries are sets themselves, as opposed to the frames of one set.
    fn holds_several_sets(&self, directory: &Path) -> bool {
        let is_set = |path: &PathBuf| match Format::detect(path) {
            Format::Video => true,
            Format::Array | Format::Table => {
                self.loader.load_sample(&path.clone().into()).is_ok_and(|matrix| matrix.frames.len() > 1)
            }
            _ => path.is_dir(),
        };
        list_directory(directory).is_ok_and(|entries| entries.len() > 1 && entries.iter().take(2).all(is_set))
    }
}

fn list_subdirectories(directory: &Path) -> BTreeSet<String> {
    let entries = list_directory(directory).unwrap_or_default();
    entries.iter().filter(|entry| entry.is_dir()).map(|entry| get_file_name(entry)).collect()
}
