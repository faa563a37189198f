//! Installs verified downloads in the data directory.

use std::fs::{self, File};
use std::io;
use std::path::{Component, Path};

use anyhow::{Context, Result, bail, ensure};
use flate2::read::GzDecoder;
use tar::{Archive, EntryType};

/// Installs `directory` of a .tar.gz in the data directory, after extracting all of it to a staging directory.
pub(super) fn install_archive(file: &Path, directory: &str, marker_file: &str, data: &Path) -> Result<()> {
    // A fixed name, so that the next run removes the staging directory of a killed run.
    let staging = file.with_added_extension("unpacked");
    if staging.exists() {
        fs::remove_dir_all(&staging)?;
    }
    fs::create_dir(&staging)?;
    let result = extract_archive(file, &staging).and_then(|()| {
        let (unpacked, target) = (staging.join(directory), data.join(directory));
        ensure!(
            unpacked.join(marker_file).is_file(),
            "the archive does not contain {directory}/{marker_file}"
        );
        if !target.exists() {
            return move_atomically(&unpacked, &target);
        }
        // The directory may contain the user's files, so merge into it instead of replacing it.
        merge_directories(&unpacked, &target, &unpacked.join(marker_file))?;
        move_atomically(&unpacked.join(marker_file), &target.join(marker_file))
    });
    fs::remove_dir_all(&staging)?;
    result
}

/// Renames a file or directory, creating the parent of `to` if necessary.
pub(super) fn move_atomically(from: &Path, to: &Path) -> Result<()> {
    let moved = to.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::rename(from, to));
    moved.with_context(|| format!("cannot write {}", to.display()))
}

fn extract_archive(file: &Path, output_directory: &Path) -> Result<()> {
    for entry in Archive::new(GzDecoder::new(File::open(file)?)).entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        let is_relative =
            path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        ensure!(is_relative, "the entry {path:?} is outside the data directory");
        match entry.header().entry_type() {
            EntryType::Regular => {
                let path = output_directory.join(path);
                fs::create_dir_all(path.parent().unwrap_or(output_directory))?;
                io::copy(&mut entry, &mut File::create(path)?)?;
            }
            EntryType::Directory | EntryType::XGlobalHeader => {}
            // A link would let a later entry be written outside `output_directory`.
            _ => bail!("the entry {path:?} is neither a file nor a directory"),
        }
    }
    Ok(())
}

fn merge_directories(from: &Path, to: &Path, except: &Path) -> Result<()> {
    for entry in fs::read_dir(from)?.collect::<io::Result<Vec<_>>>()? {
        let (source, target) = (entry.path(), to.join(entry.file_name()));
        if source.is_dir() {
            merge_directories(&source, &target, except)?;
        } else if source != except {
            move_atomically(&source, &target)?;
        }
    }
    Ok(())
}
