//! `.npy` and `.npz`. The header is parsed here, since ndarray-npy needs the type in advance and
//! allocates whatever a header claims.

use std::io::{self, Read, Seek};

use super::numbers::{self, Encoding, MAX_COMPRESSION_RATIO};
use super::{Array, Parsed, describe_unsupported};

const MAX_HEADER_BYTES: u32 = 1 << 16;

/// Reads one array from a stream of `length` bytes.
pub(super) fn read_array(input: &mut dyn Read, length: u64) -> Parsed {
    let text = read_header(input).map_err(|cause| format!("the NumPy header is damaged: {cause}"))?;
    let Some(Header { descriptor, fortran_order, mut shape }) = Header::parse(&text) else {
        return Err(match find_value(&text, "descr") {
            Some(fields) if fields.starts_with('[') => describe_unsupported("a structured array"),
            _ => "the NumPy header is damaged".into(),
        });
    };
    let encoding = parse_encoding(descriptor)?;
    let count = numbers::count_values(&shape)?;
    let needed = (count as u64).saturating_mul(encoding.bytes as u64);
    if needed > length {
        return Err(format!(
            "the header declares the shape {shape:?}, which takes {needed} bytes, but the file has {length}"
        ));
    }
    if fortran_order {
        shape.reverse();
    }
    let array = match encoding.kind {
        b'U' | b'S' => read_strings(input, count, encoding).map_err(|cause| cause.to_string())?,
        _ => numbers::read(input, &shape, encoding)?,
    };
    // Reaching the end is also what makes an archive compare its checksum.
    match input.read(&mut [0]).map_err(|cause| cause.to_string())? {
        0 if fortran_order => Ok(array.reversed_axes()),
        0 => Ok(array),
        _ => Err(format!("the header declares {count} values, but more data follows them")),
    }
}

pub(super) fn read_archive(
    file: impl Read + Seek,
    is_needed: &dyn Fn(&str) -> bool,
) -> Result<Vec<(String, Parsed)>, String> {
    let describe_damage = |cause| format!("the archive is damaged: {cause}");
    let mut archive = zip::ZipArchive::new(file).map_err(describe_damage)?;
    let mut variables = Vec::new();
    for index in 0..archive.len() {
        let mut member = archive.by_index(index).map_err(describe_damage)?;
        let Some(name) = member.name().strip_suffix(".npy").map(str::to_owned) else { continue };
        let length = member.size().min(member.compressed_size().saturating_mul(MAX_COMPRESSION_RATIO));
        let array = if is_needed(&name) { read_array(&mut member, length) } else { Err("not read".into()) };
        variables.push((name, array));
    }
    Ok(variables)
}

fn read_header(input: &mut dyn Read) -> io::Result<String> {
    let (mut start, mut length) = ([0; 8], [0; 4]);
    input.read_exact(&mut start)?;
    match &start[..7] {
        b"\x93NUMPY\x01" => input.read_exact(&mut length[..2])?,
        b"\x93NUMPY\x02" | b"\x93NUMPY\x03" => input.read_exact(&mut length)?,
        _ => return Err(io::Error::other("it is not of version 1, 2 or 3")),
    }
    let length = u32::from_le_bytes(length);
    if length > MAX_HEADER_BYTES {
        return Err(io::Error::other(format!("it claims to be {length} bytes long")));
    }
    io::read_to_string(input.take(length.into()))
}

struct Header<'a> {
    descriptor: &'a str,
    fortran_order: bool,
    shape: Vec<usize>,
}

impl<'a> Header<'a> {
    /// From `{'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }`.
    fn parse(text: &'a str) -> Option<Self> {
        let (descriptor, _) = find_value(text, "descr")?.strip_prefix(QUOTES)?.split_once(QUOTES)?;
        let fortran_order = match find_value(text, "fortran_order")?.get(..4)? {
            "True" => true,
            "Fals" => false,
            _ => return None,
        };
        let (lengths, _) = find_value(text, "shape")?.strip_prefix('(')?.split_once(')')?;
        // Python 2 wrote long integers with an L.
        let lengths = lengths.split(',').map(|length| length.trim().trim_end_matches('L'));
        let shape = lengths.filter(|length| !length.is_empty()).map(|length| length.parse().ok());
        Some(Self { descriptor, fortran_order, shape: shape.collect::<Option<_>>()? })
    }
}

const QUOTES: [char; 2] = ['\'', '"'];

fn find_value<'a>(header: &'a str, key: &str) -> Option<&'a str> {
    Some(header.split_once(key)?.1.split_once(':')?.1.trim_start())
}

fn parse_encoding(descriptor: &str) -> Result<Encoding, String> {
    let rest = descriptor.trim_start_matches(['<', '>', '|', '=']);
    let size = rest.get(1..).and_then(|size| size.parse::<u16>().ok()).map(usize::from);
    let (kind, bytes) = match (rest.bytes().next(), size) {
        (Some(b'O'), _) => return Err(describe_unsupported("pickled Python objects")),
        (Some(b'c'), _) => return Err(describe_unsupported("complex numbers")),
        (Some(b'U'), Some(size @ 1..)) => (b'U', 4 * size),
        (Some(kind), Some(size @ 1..)) => (kind, size),
        _ => return Err(describe_unsupported(&format!("the type {descriptor}"))),
    };
    Ok(Encoding { kind, bytes, big_endian: descriptor.starts_with('>') })
}

fn read_strings(input: &mut dyn Read, count: usize, encoding: Encoding) -> io::Result<Array> {
    let code = if encoding.big_endian { u32::from_be_bytes } else { u32::from_le_bytes };
    let mut bytes = vec![0; encoding.bytes];
    let mut strings = Vec::new();
    for _ in 0..count {
        input.read_exact(&mut bytes)?;
        let string = match encoding.kind {
            b'U' => bytes.as_chunks().0.iter().map(|&unit| char::from_u32(code(unit))).collect(),
            _ => String::from_utf8(bytes.clone()).ok(),
        };
        let string: String = string.ok_or_else(|| io::Error::other("a string is not valid Unicode"))?;
        strings.push(string.trim_end_matches('\0').to_owned());
    }
    Ok(Array::Text(strings))
}
