//! Text files as editors and spreadsheets save them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytes;
use memchr::memchr;

use crate::{Error, Result};

/// A file in UTF-8, or in UTF-16 with its byte-order mark, with every line ending as `\n`. Other bytes become
/// U+FFFD. A file of more than `max_bytes` is refused, with `limit` in the message.
pub fn read_text(path: &Path, max_bytes: u64, limit: &'static str) -> Result<String> {
    let length = path.metadata().map_err(Error::io(path))?.len();
    if length > max_bytes {
        return Err(Error::TooLarge {
            path: path.to_owned(),
            found: format!("a file of {length} bytes"),
            limit,
        });
    }
    read_prefix(path, max_bytes)
}

/// As [`read_text`], for the first `byte_count` bytes.
pub(crate) fn read_prefix(path: &Path, byte_count: u64) -> Result<String> {
    let file = File::open(path).map_err(Error::io(path))?;
    let mut text =
        Vec::with_capacity(byte_count.min(file.metadata().map_err(Error::io(path))?.len()) as usize);
    DecodeReaderBytes::new(file.take(byte_count)).read_to_end(&mut text).map_err(Error::io(path))?;
    if memchr(0, &text).is_some() {
        return Err(Error::malformed(path, "this is not a text file; save it as plain text in UTF-8"));
    }
    let text =
        String::from_utf8(text).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into());
    let is_clean = !text.starts_with('\u{FEFF}') && memchr(b'\r', text.as_bytes()).is_none();
    Ok(if is_clean {
        text
    } else {
        text.trim_start_matches('\u{FEFF}').replace("\r\n", "\n").replace('\r', "\n")
    })
}
