//! Files that a command writes. Without `--force`, one replaces only an earlier output of the same kind.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use subspace_datasets::AtomicFile;
use subspace_pipeline::Recipe;
use subspace_pipeline::is_model;

/// The start of every `.npy` file that `extract` writes. It declares a header of 192 bytes, where NumPy and
/// other writers use at most 128 for a matrix, and that distinguishes our output from the user's arrays.
pub(crate) const NPY_SIGNATURE: &[u8] = b"\x93NUMPY\x01\x00\xB6\x00{'descr': '<f4', 'fortran_order': False, ";

#[derive(Args)]
pub(crate) struct Overwrite {
    /// Replace the output file even if it is an input or is not an earlier output of this kind
    #[arg(long)]
    force: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OutputKind {
    Model,
    Report,
    Recipe,
    Scores,
    Features,
}

impl OutputKind {
    fn description(self) -> &'static str {
        match self {
            Self::Model => "a model",
            Self::Report => "a report from --report",
            Self::Recipe => "a recipe",
            Self::Scores => "a table from --scores",
            Self::Features => "a matrix from extract",
        }
    }

    fn matches_file(self, path: &Path) -> bool {
        const REPORT_SIGNATURE: &str = "default-src 'none'; img-src data:; style-src 'unsafe-inline'";
        match self {
            Self::Model => is_model(path),
            Self::Recipe => Recipe::read(path).is_ok(),
            Self::Scores => is_score_table(path).unwrap_or(false),
            Self::Features => read_head(path).is_ok_and(|head| head.starts_with(NPY_SIGNATURE)),
            Self::Report => {
                read_head(path).is_ok_and(|head| String::from_utf8_lossy(&head).contains(REPORT_SIGNATURE))
            }
        }
    }
}

fn read_head(path: &Path) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    File::open(path)?.take(512).read_to_end(&mut head)?;
    Ok(head)
}

/// Whether the header starts with `input`, and the first row is a sample's name and then scores.
fn is_score_table(path: &Path) -> Result<bool> {
    if !read_head(path)?.starts_with(b"input,") {
        return Ok(false);
    }
    let row = csv::Reader::from_path(path)?.records().next().context("there is no row")??;
    let is_number = |cell: &str| cell.parse::<f64>().is_ok();
    Ok((!is_number(&row[0]) || Path::new(&row[0]).is_dir()) && row.iter().skip(1).all(is_number))
}

/// An output path that was writable when the command started.
pub(crate) struct Destination {
    pub(crate) path: PathBuf,
    kind: OutputKind,
    force: bool,
}

impl Overwrite {
    /// Checks that `path` is writable before any work is done.
    pub(crate) fn prepare(&self, path: &Path, kind: OutputKind) -> Result<Destination> {
        let destination = Destination { path: path.to_owned(), kind, force: self.force };
        let directory = get_directory(path);
        ensure!(
            directory.is_dir(),
            "{}: there is no directory {} to write it in",
            path.display(),
            directory.display()
        );
        if !destination.is_stream() {
            destination.create()?;
        }
        Ok(destination)
    }

    /// As [`prepare`](Self::prepare), for an optional output.
    pub(crate) fn prepare_optional(
        &self,
        path: Option<&Path>,
        kind: OutputKind,
    ) -> Result<Option<Destination>> {
        path.map(|path| self.prepare(path, kind)).transpose()
    }
}

impl Destination {
    /// The canonical path, if it is an earlier output, which a directory listing must exclude.
    pub(crate) fn find_earlier_output(&self) -> Option<PathBuf> {
        let path = self.path.canonicalize().ok()?;
        (path.is_file() && self.kind.matches_file(&path)).then_some(path)
    }

    /// Fails if writing would destroy data. `inputs` has the files and directories that the command reads.
    pub(crate) fn check_replaceable(&self, inputs: &[PathBuf]) -> Result<()> {
        let has_content = self.path.metadata().is_ok_and(|file| file.len() > 0);
        if self.force || self.is_stream() || !has_content {
            return Ok(());
        }
        let existing = self.path.canonicalize()?;
        let inputs: Vec<_> = inputs.iter().filter_map(|input| input.canonicalize().ok()).collect();
        let reason = if inputs.contains(&existing) {
            "this is also an input".into()
        } else if self.kind != OutputKind::Model && is_model(&existing) {
            "this is a model".into()
        } else if !self.kind.matches_file(&existing) {
            format!("this file is not {}", self.kind.description())
        } else if self.is_among_inputs(&existing, &inputs) {
            "this file is one of a series of inputs".into()
        } else {
            return Ok(());
        };
        bail!("{}: {reason}; choose another output path, or pass --force to replace it", self.path.display())
    }

    /// Earlier outputs can be the data of a later command. Then the file has inputs of its kind beside it,
    /// and either is in an input directory or sorts before them, as the first match of a shell glob does.
    fn is_among_inputs(&self, existing: &Path, inputs: &[PathBuf]) -> bool {
        let is_in_input_directory = inputs.iter().any(|input| existing.starts_with(input));
        let mut siblings =
            inputs.iter().filter(|input| input.parent() == existing.parent() && input.is_file());
        siblings.next().is_some_and(|sibling| {
            self.kind.matches_file(sibling) && (is_in_input_directory || existing < sibling.as_path())
        })
    }

    /// Whether text goes to a pipe or device, such as `/dev/stdout`, which cannot be replaced.
    fn is_stream(&self) -> bool {
        let is_special = self.path.metadata().is_ok_and(|file| !file.is_file() && !file.is_dir());
        let is_descriptor =
            ["/dev/stdout", "/dev/stderr", "/dev/fd"].iter().any(|name| self.path.starts_with(name));
        !matches!(self.kind, OutputKind::Model | OutputKind::Features) && (is_special || is_descriptor)
    }

    pub(crate) fn create(&self) -> Result<AtomicFile> {
        AtomicFile::create(&self.path)
            .with_context(|| format!("{}: cannot write the file", self.path.display()))
    }

    pub(crate) fn write(&self, bytes: &[u8]) -> Result<()> {
        let result = if self.is_stream() {
            fs::write(&self.path, bytes)
        } else {
            let output = self.create()?;
            output.file().write_all(bytes).and_then(|()| output.commit())
        };
        result.with_context(|| self.path.display().to_string())
    }
}

fn get_directory(path: &Path) -> &Path {
    path.parent().filter(|directory| !directory.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
