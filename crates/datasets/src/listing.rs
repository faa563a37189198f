//! The entries of a directory, filtered and in natural order.

use std::cmp::Ordering;
use std::fs;
use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

use crate::{Error, Result};

/// Natural sort order: `frame2` before `frame10`, whatever the case or the padding.
pub fn natural_order(left: &str, right: &str) -> Ordering {
    split_sort_keys(left).cmp(split_sort_keys(right)).then_with(|| left.cmp(right))
}

/// One key for each letter or run of digits. A run sorts where `0` does, and then by its value.
fn split_sort_keys(mut name: &str) -> impl Iterator<Item = (char, usize, &str)> {
    std::iter::from_fn(move || {
        let first = name.chars().next()?;
        let digit_count = name.bytes().take_while(u8::is_ascii_digit).count();
        let (token, rest) = name.split_at(digit_count.max(first.len_utf8()));
        name = rest;
        let number = token.trim_start_matches('0');
        Some(if digit_count > 0 { ('0', number.len(), number) } else { (first.to_ascii_lowercase(), 0, "") })
    })
}

/// A name in Unicode's composed form. macOS spells `é` as two characters, and other systems as one.
pub fn normalize_name(name: &str) -> String {
    if name.is_ascii() { name.to_owned() } else { name.nfc().collect() }
}

/// The entries of a directory in natural order, without hidden files and operating-system metadata.
pub fn list_directory(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(directory).map_err(Error::io(directory))? {
        let entry = entry.map_err(Error::io(directory))?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if !is_metadata(&name) {
            entries.push((name, entry.path()));
        }
    }
    entries.sort_by(|a, b| natural_order(&a.0, &b.0).then_with(|| a.1.cmp(&b.1)));
    Ok(entries.into_iter().map(|(_, path)| path).collect())
}

fn is_metadata(name: &str) -> bool {
    const METADATA_NAMES: [&str; 9] = [
        "Thumbs.db",
        "ehthumbs.db",
        "desktop.ini",
        "Icon\r",
        "__MACOSX",
        "__pycache__",
        "@eaDir",
        "$RECYCLE.BIN",
        "System Volume Information",
    ];
    name.starts_with('.')
        || name.starts_with("~$")
        || name.ends_with("Zone.Identifier")
        || METADATA_NAMES.iter().any(|known| name.eq_ignore_ascii_case(known))
}
