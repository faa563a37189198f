//! A gallery's bases that are read from the file when they are first used.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use safetensors::Dtype;
use subspace_core::storage::{Storage, check_values};
use subspace_core::{Error, Result};

use super::blocks::{BlockCache, ByteSource};
use super::container::{BLOCK_SIZE, Entry, check_block, find_blocks};

/// Smaller galleries are copied: that takes milliseconds, checks them at once, and releases the file.
const MIN_LAZY_BYTES: usize = 32 << 20;

pub(super) struct LazyMatrix {
    file: Arc<BlockCache>,
    /// The offset of the checksums.
    table: usize,
    range: Range<usize>,
    dim: (usize, usize),
    /// One flag for each block of the file.
    checked: Vec<AtomicBool>,
}

impl LazyMatrix {
    /// `None` unless the tensor is a large matrix of aligned `f32`.
    pub(super) fn new(file: &Arc<BlockCache>, table: usize, entry: &Entry) -> Option<Self> {
        let (Dtype::F32, &[row_count, column_count]) = (entry.dtype, &entry.shape[..]) else { return None };
        (entry.range.len() >= MIN_LAZY_BYTES && entry.range.start.is_multiple_of(size_of::<f32>())).then(
            || Self {
                file: Arc::clone(file),
                table,
                range: entry.range.clone(),
                dim: (row_count, column_count),
                checked: (0..table.div_ceil(BLOCK_SIZE)).map(|_| AtomicBool::new(false)).collect(),
            },
        )
    }

    fn read_bytes(&self, range: Range<usize>) -> Result<&[u8]> {
        self.file.read(range).map_err(|error| Error::Damaged(error.to_string()))
    }
}

impl Storage<f32> for LazyMatrix {
    fn dim(&self) -> (usize, usize) {
        self.dim
    }

    fn read_values(&self, range: Range<usize>) -> Result<&[f32]> {
        let to_offset = |index: usize| self.range.start + index * size_of::<f32>();
        let range = to_offset(range.start)..to_offset(range.end);
        // Two threads may check one block at once, which is cheaper than making one wait.
        for block in find_blocks(&range).filter(|&block| !self.checked[block].load(Ordering::Relaxed)) {
            check_block(&*self.file, self.table, block).map_err(Error::Damaged)?;
            let overlap =
                self.range.start.max(block * BLOCK_SIZE)..self.range.end.min((block + 1) * BLOCK_SIZE);
            check_values::<f32>(bytemuck::cast_slice(self.read_bytes(overlap)?))?;
            self.checked[block].store(true, Ordering::Relaxed);
        }
        Ok(bytemuck::cast_slice(self.read_bytes(range)?))
    }
}
