//! The model file: safetensors, with a model's arrays as tensors and the rest as JSON.
//!
//! Each format version has explicit structs, apart from the runtime types. `docs/model-format.md` describes the bytes.

mod blocks;
mod calibration;
mod container;
mod input;
mod lazy_matrix;
mod load;
mod network_path;
mod save;
mod tensors;
mod v1;
mod v2;

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::path::Path;
use std::sync::Arc;

use subspace_datasets::AtomicFile;

use self::{
    blocks::{BlockCache, ByteSource},
    container::Reader,
    tensors::{TensorReader, TensorWriter},
};
use crate::{
    error::{Error, FileError, Result},
    model::Model,
};

impl Model {
    /// Writes the model. If that fails or the program is killed, a model already at `path` stays intact.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let output = AtomicFile::create(path).map_err(|cause| add_path(path)(cause.into()))?;
        write_file(self, output, path).map_err(add_path(path))
    }

    /// Reads a model. The blocks of a large gallery are read and checked when they are first used.
    ///
    /// The file may be replaced meanwhile, as `save` does. If it is overwritten in place, the blocks that are
    /// already in memory stay valid, and using another is an error.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        read_file(path.as_ref()).map_err(add_path(path.as_ref()))
    }

    /// Loads, changes and saves a model under a lock, so that concurrent updates lose nothing.
    ///
    /// If `change` fails, the file is unchanged.
    pub fn update<T, E: From<Error>>(
        path: impl AsRef<Path>,
        change: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<T, E> {
        let path = path.as_ref();
        let output = AtomicFile::create(path).map_err(|cause| add_path(path)(cause.into()))?;
        let mut model = Self::load(path)?;
        let result = change(&mut model)?;
        write_file(&model, output, path).map_err(add_path(path))?;
        Ok(result)
    }

    /// The bytes that [`save`](Self::save) writes, except that the path of an ONNX network stays absolute.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        write_model(self, &mut bytes, None)?;
        Ok(bytes)
    }

    /// Reads the bytes of a model file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Ok(read_model(&bytes, None)?)
    }
}

/// Whether a file starts as a model does, even if it is damaged further on or of another version.
pub fn is_model(path: &Path) -> bool {
    let mut start = Vec::new();
    let read_start = |file: File| file.take(container::SIGNATURE_LENGTH as u64).read_to_end(&mut start);
    open_regular_file(path).and_then(read_start).is_ok() && container::has_signature(&start)
}

/// Anything but a regular file is refused unopened, since a pipe would block.
fn open_regular_file(path: &Path) -> io::Result<File> {
    match path.metadata()? {
        metadata if metadata.is_file() => File::open(path),
        metadata if metadata.is_dir() => {
            Err(io::Error::new(ErrorKind::IsADirectory, "it is a directory, not a file"))
        }
        _ => Err(io::Error::new(ErrorKind::InvalidInput, "it is not a regular file")),
    }
}

fn add_path(path: &Path) -> impl Fn(FileError) -> Error {
    move |cause| Error::File { path: path.to_owned(), cause }
}

/// A [`FileError`] stays as it is, and any other error becomes the text of one.
fn to_file_error(error: Error, wrap: fn(String) -> FileError) -> FileError {
    match error {
        Error::Bytes(cause) => cause,
        error => wrap(error.to_string()),
    }
}

fn write_file(model: &Model, output: AtomicFile, path: &Path) -> Result<(), FileError> {
    let mut out = BufWriter::new(output.file());
    write_model(model, &mut out, Some(path))?;
    out.into_inner().map_err(io::IntoInnerError::into_error)?;
    Ok(output.commit()?)
}

fn write_model(model: &Model, out: &mut dyn Write, path: Option<&Path>) -> Result<(), FileError> {
    let mut tensors = TensorWriter::default();
    let mut record =
        save::to_record(model, &mut tensors).map_err(|error| to_file_error(error, FileError::Unstorable))?;
    if let Some(path) = path {
        network_path::make_relative(&mut record, path);
    }
    let json = serde_json::to_value(record).map_err(|error| FileError::Unstorable(error.to_string()))?;
    // JSON writes an infinite or NaN hyperparameter as null, which could not be read again.
    serde_json::from_value::<v2::RecipeRecord>(json["recipe"].clone())
        .map_err(|_| FileError::Unstorable("a hyperparameter of its recipe is not finite".to_owned()))?;
    tensors.write(json.to_string().into_bytes(), out)
}

fn read_file(path: &Path) -> Result<Model, FileError> {
    let cache = Arc::new(BlockCache::new(open_regular_file(path)?)?);
    read_model(&*cache, Some((&cache, path)))
}

/// Given the `file` that the bytes come from, large galleries borrow from its cache.
fn read_model(bytes: &dyn ByteSource, file: Option<(&Arc<BlockCache>, &Path)>) -> Result<Model, FileError> {
    let reader = Reader::new(bytes)?;
    let json = reader.read_bytes(reader.take(container::STRUCTURE)?.range)?;
    let json = serde_json::from_slice(json).map_err(FileError::damaged)?;
    let record = match reader.version {
        1 => v1::migrate(json),
        _ => serde_json::from_value(json),
    };
    let mut record = record.map_err(FileError::damaged)?;
    if let Some((_, path)) = file {
        network_path::resolve(&mut record, path);
    }
    let tensors = TensorReader { reader: &reader, cache: file.map(|(cache, _)| cache) };
    let model = load::from_record(record, &tensors);
    let model = model.map_err(|error| to_file_error(error, FileError::Damaged))?;
    reader.finish()?;
    Ok(model)
}
