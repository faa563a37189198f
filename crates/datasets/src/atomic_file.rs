//! Replaces a file so that readers, crashes and other writers only ever see a complete one.

use std::fs::{self, File, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

/// A hidden partial file beside a target, which [`commit`](Self::commit) renames into place and dropping
/// removes. It is locked, so the writers of one target take turns, and its name depends only on the target, so
/// the next writer removes what a killed one left.
#[derive(Debug)]
pub struct AtomicFile {
    /// With symbolic links resolved, so that a link stays a link.
    target: PathBuf,
    /// `None` once it is renamed.
    partial_path: Option<PathBuf>,
    file: File,
}

impl AtomicFile {
    /// Starts to replace or create `path`. It waits for any other writer of that path, and fails if the path
    /// is read-only or is not a regular file.
    pub fn create(path: &Path) -> io::Result<Self> {
        let mut target = std::path::absolute(path)?;
        let old_metadata = find_writable(&target)?;
        // A cycle of links was an error above. `canonicalize` would fail on a link to a new file.
        while let Ok(link_target) = fs::read_link(&target) {
            target.pop();
            target.push(link_target);
        }
        let mut hasher = DefaultHasher::new();
        target.file_name().hash(&mut hasher);
        let partial_path = target.with_file_name(format!(".subspace-{:016x}.partial", hasher.finish()));
        let file = create_locked(&partial_path)?;
        let atomic_file = Self { target, partial_path: Some(partial_path), file };
        if let Some(metadata) = old_metadata {
            copy_owner(&atomic_file.file, &metadata);
            atomic_file.file.set_permissions(metadata.permissions())?;
        }
        Ok(atomic_file)
    }

    /// The partial file, to write to.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Makes the partial file durable, and renames it to the target.
    pub fn commit(mut self) -> io::Result<()> {
        self.file.sync_all()?;
        fs::rename(self.partial_path.as_ref().expect("only commit takes the path"), &self.target)?;
        self.partial_path = None;
        // The new file is complete and in place; not every system can sync a directory.
        let _ = self.target.parent().map(|directory| File::open(directory)?.sync_all());
        Ok(())
    }
}

impl Drop for AtomicFile {
    fn drop(&mut self) {
        // If this fails, the next writer removes the file.
        let _ = self.partial_path.as_ref().map(fs::remove_file);
    }
}

/// The metadata of the file at `path`, if there is one. It must be regular and writable.
fn find_writable(path: &Path) -> io::Result<Option<Metadata>> {
    match fs::metadata(path) {
        Ok(metadata) if metadata.is_file() => File::options().write(true).open(path).map(|_| Some(metadata)),
        Ok(metadata) if metadata.is_dir() => {
            Err(io::Error::new(ErrorKind::IsADirectory, "it is a directory, not a file"))
        }
        Ok(_) => Err(io::Error::new(ErrorKind::InvalidInput, "it is not a regular file")),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

fn create_locked(path: &Path) -> io::Result<File> {
    loop {
        let (file, is_new) = match File::create_new(path) {
            Ok(file) => (file, true),
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
            Err(error) if path.is_symlink() => return Err(error),
            Err(_) => match File::options().write(true).open(path) {
                Ok(file) => (file, false),
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                Err(error) => return Err(error),
            },
        };
        file.lock()?;
        // The previous holder of the lock may have renamed or removed the file.
        match (is_at_path(&file, path)?, is_new) {
            (true, true) => return Ok(file),
            (true, false) => fs::remove_file(path)?,
            (false, _) => {}
        }
    }
}

fn is_at_path(file: &File, path: &Path) -> io::Result<bool> {
    match fs::metadata(path) {
        Ok(metadata) => Ok(get_identity(&metadata) == get_identity(&file.metadata()?)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        Err(error) => Err(error),
    }
}

#[cfg(unix)]
fn get_identity(metadata: &Metadata) -> impl PartialEq + use<> {
    use std::os::unix::fs::MetadataExt;
    (metadata.dev(), metadata.ino())
}

#[cfg(not(unix))]
fn get_identity(metadata: &Metadata) -> impl PartialEq + use<> {
    (metadata.modified().ok(), metadata.len())
}

/// Keeps the old file's group and owner, as far as this user may.
#[cfg(unix)]
fn copy_owner(file: &File, old: &Metadata) {
    use std::os::unix::fs::{MetadataExt, fchown};
    let _ = fchown(file, None, Some(old.gid()));
    let _ = fchown(file, Some(old.uid()), None);
}

#[cfg(not(unix))]
fn copy_owner(_: &File, _: &Metadata) {}
