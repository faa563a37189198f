use std::io;
use std::path::{Path, PathBuf};

/// The result of reading data.
pub type Result<T> = std::result::Result<T, Error>;

/// Why data could not be read. Every message starts with the file's path.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An I/O error.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file or directory.
        path: PathBuf,
        /// The system's reason.
        cause: io::Error,
    },
    /// The file is damaged, or does not hold what is needed.
    #[error("{}: {reason}", path.display())]
    Malformed {
        /// The file or directory.
        path: PathBuf,
        /// What was found, where, and what would work.
        reason: String,
    },
    /// The file would take more memory than any real input of its kind.
    #[error("{}: {found} exceeds the limit of {limit}", path.display())]
    TooLarge {
        /// The file.
        path: PathBuf,
        /// What its header declares.
        found: String,
        /// The limit, with its unit.
        limit: &'static str,
    },
    /// A published data set, or a part of it, is not in the data directory.
    #[error("{}: not found, so {set} cannot be read; {remedy}", path.display())]
    Missing {
        /// The set's name.
        set: &'static str,
        /// The first file or directory that is absent.
        path: PathBuf,
        /// How to get the set.
        remedy: &'static str,
    },
    /// A video was given, but ffmpeg could not be started.
    #[error("{}: reading a video needs ffmpeg on PATH, and it did not start: {cause}", path.display())]
    NoFfmpeg {
        /// The video.
        path: PathBuf,
        /// The system's reason.
        cause: io::Error,
    },
}

impl Error {
    /// For `map_err`: adds the path to an I/O error.
    pub fn io(path: &Path) -> impl Fn(io::Error) -> Self + '_ {
        move |cause| Self::Io { path: path.to_owned(), cause }
    }

    /// A file that does not hold what is needed.
    pub fn malformed(path: &Path, reason: impl ToString) -> Self {
        Self::Malformed { path: path.to_owned(), reason: reason.to_string() }
    }
}

/// Runs a third-party decoder, and turns its panic on a malformed file into an error.
#[cfg(feature = "readers")]
pub(crate) fn catch_panic<T>(path: &Path, decode: &mut dyn FnMut() -> Result<T>) -> Result<T> {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(decode));
    outcome.unwrap_or_else(|_| Err(Error::malformed(path, "the file is malformed: its decoder panicked")))
}
