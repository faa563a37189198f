//! A model file whose blocks are copied into memory when they are first used.
//!
//! A memory map would follow a file that is overwritten in place: its contents would change after they were
//! verified, and truncation would kill the process. A copy keeps what it has read, and a block that is read
//! after such a change fails its checksum.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::OnceLock;

use memmap2::{MmapOptions, MmapRaw};

use super::container::{BLOCK_SIZE, find_blocks};

/// The bytes of a model file.
pub(super) trait ByteSource {
    fn len(&self) -> usize;

    /// The bytes in `range`, which must lie within the length.
    fn read(&self, range: Range<usize>) -> io::Result<&[u8]>;
}

impl ByteSource for &[u8] {
    fn len(&self) -> usize {
        <[u8]>::len(self)
    }

    fn read(&self, range: Range<usize>) -> io::Result<&[u8]> {
        Ok(&self[range])
    }
}

pub(super) struct BlockCache {
    file: File,
    /// Anonymous memory of the file's length. Its pages are allocated when they are first written.
    buffer: MmapRaw,
    length: usize,
    blocks: Vec<OnceLock<io::Result<()>>>,
}

impl BlockCache {
    pub(super) fn new(file: File) -> io::Result<Self> {
        let length = usize::try_from(file.metadata()?.len()).map_err(io::Error::other)?;
        let buffer = MmapRaw::from(MmapOptions::new().len(length).no_reserve_swap().map_anon()?);
        // Huge pages only make page faults fewer, so a refusal does not matter.
        #[cfg(target_os = "linux")]
        let _ = buffer.advise(memmap2::Advice::HugePage);
        let blocks = (0..length.div_ceil(BLOCK_SIZE)).map(|_| OnceLock::new()).collect();
        Ok(Self { file, buffer, length, blocks })
    }
}

impl ByteSource for BlockCache {
    fn len(&self) -> usize {
        self.length
    }

    fn read(&self, range: Range<usize>) -> io::Result<&[u8]> {
        assert!(range.start <= range.end && range.end <= self.length, "{range:?} lies outside the file");
        for block in find_blocks(&range) {
            let outcome = self.blocks[block].get_or_init(|| {
                let start = block * BLOCK_SIZE;
                let length = BLOCK_SIZE.min(self.length - start);
                // SAFETY: the block lies within the buffer. This closure runs once, and no reference to the
                // block is created before it has returned.
                let bytes =
                    unsafe { std::slice::from_raw_parts_mut(self.buffer.as_mut_ptr().add(start), length) };
                read_exact_at(&self.file, bytes, start as u64)
            });
            if let Err(error) = outcome {
                return Err(io::Error::new(error.kind(), error.to_string()));
            }
        }
        // SAFETY: the range lies within the buffer, and its blocks are never written again.
        Ok(unsafe { std::slice::from_raw_parts(self.buffer.as_ptr().add(range.start), range.len()) })
    }
}

#[cfg(unix)]
fn read_exact_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, bytes, offset)
}

#[cfg(windows)]
fn read_exact_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    let count = std::os::windows::fs::FileExt::seek_read(file, bytes, offset)?;
    if count == bytes.len() { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}
