//! File formats, and paths that name a variable.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::images::gif;
use crate::text::read_prefix;
use crate::{Error, Result};

/// What a file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Image,
    Video,
    Array,
    Table,
    /// A table, or a note among the data.
    Text,
    /// `.ts` or `.arff`.
    Series,
    /// Data in a format that is not read.
    Unsupported,
    Other,
}

impl Format {
    /// By the extension. The content decides where one extension stands for two formats.
    pub(super) fn detect(path: &Path) -> Self {
        match get_extension(path).as_str() {
            "gif" if gif::is_animated(path) => Self::Video,
            "png" | "jpg" | "jpeg" | "jpe" | "jfif" | "pgm" | "ppm" | "pbm" | "pnm" | "bmp" | "tif"
            | "tiff" | "webp" | "gif" => Self::Image,
            // The image decoder names these formats in its error.
            "heic" | "heif" | "avif" => Self::Image,
            // An MPEG transport stream has null bytes, so it is not text.
            "ts" if read_prefix(path, 4096).is_ok() => Self::Series,
            "mp4" | "m4v" | "mov" | "avi" | "mkv" | "webm" | "mpg" | "mpeg" | "wmv" | "flv" | "ogv"
            | "3gp" | "ts" | "mts" | "m2ts" | "y4m" | "mxf" | "dv" => Self::Video,
            "npy" | "npz" | "mat" => Self::Array,
            "csv" | "tsv" | "tab" => Self::Table,
            "txt" | "dat" => Self::Text,
            "arff" => Self::Series,
            extension if find_conversion(extension).is_some() => Self::Unsupported,
            _ => Self::Other,
        }
    }

    pub(super) fn is_table(self) -> bool {
        matches!(self, Self::Table | Self::Text)
    }

    pub(super) fn is_numeric(self) -> bool {
        self == Self::Array || self.is_table()
    }
}

pub(super) fn get_extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn find_conversion(extension: &str) -> Option<&'static str> {
    Some(match extension {
        "jxl" | "jp2" | "dng" | "cr2" | "nef" | "dcm" => "convert it to PNG, as with `magick FILE out.png`",
        "xlsx" | "xls" | "ods" => "save the sheet as CSV",
        "parquet" => "convert it to CSV, as with `pandas.read_parquet(FILE).to_csv`",
        "h5" | "hdf5" | "pt" | "pkl" => "load it in Python and write it with `numpy.save`",
        _ => return None,
    })
}

pub(super) fn make_unsupported_error(path: &Path) -> Error {
    let extension = get_extension(path);
    let conversion = find_conversion(&extension).unwrap_or_default();
    Error::malformed(path, format!("the .{extension} format is not supported; {conversion}"))
}

/// A file and, if it was written as `data.mat:trainData`, a variable in it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct DataPath {
    pub(super) path: PathBuf,
    pub(super) variable: Option<String>,
}

impl DataPath {
    pub(super) fn parse(path: &Path) -> Self {
        match path.to_str().and_then(|text| text.rsplit_once(':')) {
            Some((file, variable)) if Format::detect(Path::new(file)) == Format::Array && !path.exists() => {
                Self { path: file.into(), variable: Some(variable.into()) }
            }
            _ => path.to_owned().into(),
        }
    }

    pub(super) fn parse_existing(path: &Path) -> Result<Self> {
        let file = Self::parse(path);
        file.path.metadata().map_err(Error::io(&file.path))?;
        Ok(file)
    }

    pub(super) fn make_error(&self, reason: impl fmt::Display) -> Error {
        match &self.variable {
            Some(name) => Error::malformed(&self.path, format!("variable {name}: {reason}")),
            None => Error::malformed(&self.path, reason),
        }
    }
}

impl From<PathBuf> for DataPath {
    fn from(path: PathBuf) -> Self {
        Self { path, variable: None }
    }
}

impl fmt::Display for DataPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.path.display())?;
        self.variable.iter().try_for_each(|variable| write!(f, ":{variable}"))
    }
}
