//! The safetensors file, its version and its checksums.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::collections::HashMap;
use std::io::{self, Write};
use std::ops::Range;

use safetensors::tensor::{Metadata, TensorInfo};
use safetensors::{Dtype, SafeTensorError};

use super::blocks::ByteSource;
use crate::error::FileError;

/// The format that is written. All earlier ones are read.
const VERSION: u64 = 2;
/// The one key of the header's metadata. Its value is the format version.
const FORMAT_KEY: &str = "subspace-model";
/// That key lies within this many bytes of the start.
pub(super) const SIGNATURE_LENGTH: usize = 64;
/// The limit of safetensors.
const MAX_HEADER_BYTES: usize = 100_000_000;
/// The tensor of bytes that holds everything but the arrays.
pub(super) const STRUCTURE: &str = "model.json";
/// The last tensor: a CRC-32 for each block of the file before it.
const CHECKSUMS: &str = "checksums";
/// Small enough that a block just checked is still in the cache when it is used.
pub(super) const BLOCK_SIZE: usize = 1 << 18;

const _: () = assert!(cfg!(target_endian = "little"), "tensors are little-endian and used in place");

pub(super) struct Tensor<'a> {
    pub(super) name: String,
    pub(super) dtype: Dtype,
    pub(super) shape: Vec<usize>,
    pub(super) bytes: Cow<'a, [u8]>,
}

pub(super) fn write(mut tensors: Vec<Tensor>, out: &mut dyn Write) -> Result<(), FileError> {
    // Safetensors allows no gaps, so the largest element types go first to keep every tensor aligned.
    tensors.sort_by_key(|tensor| Reverse(tensor.dtype.bitsize()));
    let data: usize = tensors.iter().map(|tensor| tensor.bytes.len()).sum();
    // The header states the number of blocks, and is itself part of them.
    let mut blocks = 0;
    let header = loop {
        let header =
            encode_header(&tensors, blocks).map_err(|error| FileError::Unstorable(error.to_string()))?;
        match (header.len() + data).div_ceil(BLOCK_SIZE) {
            needed if needed == blocks => break header,
            needed => blocks = needed,
        }
    };
    let mut writer = ChecksumWriter { out, position: 0, checksums: vec![crc32fast::Hasher::new(); blocks] };
    writer.write_all(&header)?;
    for tensor in &tensors {
        writer.write_all(&tensor.bytes)?;
    }
    let table: Vec<_> = writer.checksums.into_iter().flat_map(|sum| sum.finalize().to_le_bytes()).collect();
    Ok(out.write_all(&table)?)
}

/// Computes the checksum of each block while writing it.
struct ChecksumWriter<'a> {
    out: &'a mut dyn Write,
    position: usize,
    checksums: Vec<crc32fast::Hasher>,
}

impl Write for ChecksumWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let part = &bytes[..bytes.len().min(BLOCK_SIZE - self.position % BLOCK_SIZE)];
        self.out.write_all(part)?;
        self.checksums[self.position / BLOCK_SIZE].update(part);
        self.position += part.len();
        Ok(part.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

fn encode_header(tensors: &[Tensor], blocks: usize) -> Result<Vec<u8>, SafeTensorError> {
    let entries =
        tensors.iter().map(|tensor| (&*tensor.name, tensor.dtype, tensor.shape.clone(), tensor.bytes.len()));
    let mut end = 0;
    let entries = entries.chain([(CHECKSUMS, Dtype::U8, vec![blocks, 4], blocks * 4)]).map(
        |(name, dtype, shape, size)| {
            end += size;
            (name.to_owned(), TensorInfo { dtype, shape, data_offsets: (end - size, end) })
        },
    );
    let version = HashMap::from([(FORMAT_KEY.to_owned(), VERSION.to_string())]);
    let mut json = serde_json::to_vec(&Metadata::new(Some(version), entries.collect())?)?;
    json.resize((8 + json.len()).next_multiple_of(64) - 8, b' ');
    Ok([&(json.len() as u64).to_le_bytes(), &json[..]].concat())
}

pub(super) fn has_signature(file: &[u8]) -> bool {
    file[..file.len().min(SIGNATURE_LENGTH)]
        .windows(FORMAT_KEY.len())
        .any(|text| text == FORMAT_KEY.as_bytes())
}

/// Where a tensor lies in the file.
pub(super) struct Entry {
    pub(super) dtype: Dtype,
    pub(super) shape: Vec<usize>,
    pub(super) range: Range<usize>,
}

/// The blocks that `range` touches.
pub(super) fn find_blocks(range: &Range<usize>) -> Range<usize> {
    if range.is_empty() { 0..0 } else { range.start / BLOCK_SIZE..range.end.div_ceil(BLOCK_SIZE) }
}

/// Checks one block of a file whose checksums start at `table`.
pub(super) fn check_block(file: &dyn ByteSource, table: usize, block: usize) -> Result<(), String> {
    let Range { start, end } = block * BLOCK_SIZE..table.min((block + 1) * BLOCK_SIZE);
    let checksum = table + 4 * block..table + 4 * (block + 1);
    let reason = match (file.read(start..end), file.read(checksum)) {
        (Ok(bytes), Ok(expected)) if crc32fast::hash(bytes).to_le_bytes() == expected => return Ok(()),
        (Ok(_), Ok(_)) => "do not match their checksum".to_owned(),
        (Err(error), _) | (_, Err(error)) => format!("cannot be read ({error})"),
    };
    Err(format!(
        "bytes {start} to {end} {reason}; if the file was overwritten since it was opened, load it again"
    ))
}

/// The header, and the offset of the tensors' data.
fn read_header(file: &dyn ByteSource) -> Result<(Metadata, usize), FileError> {
    let start = file.read(0..file.len().min(SIGNATURE_LENGTH))?;
    let (Some(&length), true) = (start.first_chunk(), has_signature(start)) else {
        return Err(FileError::NotAModel);
    };
    let end = usize::try_from(u64::from_le_bytes(length)).ok().and_then(|length| length.checked_add(8));
    let end = end.filter(|&end| end <= file.len().min(MAX_HEADER_BYTES)).ok_or(FileError::WrongLength)?;
    let metadata: Metadata = serde_json::from_slice(file.read(8..end)?).map_err(FileError::damaged)?;
    if metadata.data_len() != file.len() - end {
        return Err(FileError::WrongLength);
    }
    Ok((metadata, end))
}

/// An open file. It returns only bytes whose checksums match.
pub(super) struct Reader<'a> {
    file: &'a dyn ByteSource,
    pub(super) version: u64,
    /// The offset of the checksums.
    pub(super) table: usize,
    checked: Vec<Cell<bool>>,
    /// The tensors that have not been taken yet.
    entries: RefCell<HashMap<String, Entry>>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(file: &'a dyn ByteSource) -> Result<Self, FileError> {
        let (metadata, data) = read_header(file)?;
        let version =
            metadata.metadata().as_ref().and_then(|keys| keys.get(FORMAT_KEY)).ok_or(FileError::NotAModel)?;
        let version = match version.parse() {
            Ok(version @ 1..=VERSION) => version,
            Ok(found) if found > VERSION => return Err(FileError::Newer { found, latest: VERSION }),
            _ => return Err(FileError::damaged(format!("its format version is {version:?}"))),
        };
        let entry = |(name, info): (String, &TensorInfo)| {
            let range = data + info.data_offsets.0..data + info.data_offsets.1;
            (name, Entry { dtype: info.dtype, shape: info.shape.clone(), range })
        };
        let mut entries: HashMap<_, _> = metadata.tensors().into_iter().map(entry).collect();
        let covers = |table: &Range<usize>| {
            table.end == file.len() && table.len() == 4 * table.start.div_ceil(BLOCK_SIZE)
        };
        let table = entries.remove(CHECKSUMS).map(|entry| entry.range).filter(covers);
        let table = table.ok_or_else(|| FileError::damaged("its checksums are missing"))?;
        // The checksums are read now, so that those of a later file are never used.
        file.read(table.clone())?;
        let checked = vec![Cell::new(false); table.len() / 4];
        let reader = Self { file, version, table: table.start, checked, entries: RefCell::new(entries) };
        reader.read_bytes(0..data)?;
        Ok(reader)
    }

    /// Each tensor can be taken once, so a model is never larger than its file allows.
    pub(super) fn take(&self, name: &str) -> Result<Entry, FileError> {
        let entry = self.entries.borrow_mut().remove(name);
        entry.ok_or_else(|| FileError::damaged(format!("the tensor {name:?} is missing")))
    }

    pub(super) fn read_bytes(&self, range: Range<usize>) -> Result<&'a [u8], FileError> {
        for block in find_blocks(&range).filter(|&block| !self.checked[block].get()) {
            check_block(self.file, self.table, block).map_err(FileError::Damaged)?;
            self.checked[block].set(true);
        }
        Ok(self.file.read(range)?)
    }

    /// Fails if the model left a tensor unused.
    pub(super) fn finish(&self) -> Result<(), FileError> {
        match self.entries.borrow().keys().min() {
            Some(name) => Err(FileError::damaged(format!("the tensor {name:?} is not used"))),
            None => Ok(()),
        }
    }
}
