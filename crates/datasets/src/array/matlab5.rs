//! MAT-files of versions 5 to 7. They are parsed here, since matfile silently drops cells and structs.

use std::io::Read;

use flate2::read::ZlibDecoder;

use super::numbers::{self, Encoding, MAX_COMPRESSION_RATIO};
use super::{Array, MAX_DEPTH, Parsed, check_cell_shape, decode_matlab_text, describe_unsupported};

// Types of data element.
const MATRIX: u32 = 14;
const COMPRESSED: u32 = 15;
const UTF8: u32 = 16;
// Classes of array.
const CELL: u32 = 1;
const STRUCT: u32 = 2;
const CHAR: u32 = 4;
const SPARSE: u32 = 5;
const UINT8: u32 = 9;
const OPAQUE: u32 = 17;
const COMPLEX_FLAG: u32 = 1 << 11;

const DAMAGED: &str = "the MAT-file is damaged or truncated";

pub(super) fn read(mut file: impl Read) -> Result<Vec<(String, Parsed)>, String> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).map_err(|cause| cause.to_string())?;
    let (header, rest) = bytes.split_at_checked(128).ok_or(DAMAGED)?;
    let mut elements = Elements { rest, big_endian: header.ends_with(b"MI") };
    let mut variables = Vec::new();
    while !elements.rest.is_empty() {
        let (kind, mut body) = elements.next()?;
        let inflated;
        if kind == COMPRESSED {
            inflated = body.inflate()?;
            body = Elements { rest: &inflated, ..body }.next()?.1;
        } else if kind != MATRIX {
            return Err(DAMAGED.into());
        }
        let matrix = Matrix::parse(body)?;
        // The nameless variable is MATLAB's private store of objects.
        if !matrix.name.is_empty() {
            matrix.collect(matrix.name.clone(), 0, &mut variables)?;
        }
    }
    Ok(variables)
}

/// A sequence of tagged data elements, or the body of one.
#[derive(Clone, Copy)]
struct Elements<'a> {
    rest: &'a [u8],
    big_endian: bool,
}

impl Elements<'_> {
    fn read_u32(&mut self) -> Result<u32, String> {
        let (&word, rest) = self.rest.split_first_chunk().ok_or(DAMAGED)?;
        self.rest = rest;
        Ok(if self.big_endian { u32::from_be_bytes(word) } else { u32::from_le_bytes(word) })
    }

    /// The type and the body of the next element.
    fn next(&mut self) -> Result<(u32, Self), String> {
        let tag = self.read_u32()?;
        // Up to four bytes of data share eight with their tag.
        let (kind, length, alignment) = match tag >> 16 {
            0 => (tag, self.read_u32()? as usize, if tag == COMPRESSED { 1 } else { 8 }),
            length => (tag & 0xFFFF, length as usize, 4),
        };
        let body = self.rest.get(..length).ok_or(DAMAGED)?;
        self.rest = self.rest.get(length.next_multiple_of(alignment)..).unwrap_or_default();
        Ok((kind, Self { rest: body, ..*self }))
    }

    fn inflate(self) -> Result<Vec<u8>, String> {
        let mut stream = ZlibDecoder::new(self.rest);
        let mut bytes = vec![0; 8];
        stream.read_exact(&mut bytes).map_err(|_| DAMAGED)?;
        let length = u64::from(Elements { rest: &bytes[4..], ..self }.read_u32()?);
        if length > self.rest.len() as u64 * MAX_COMPRESSION_RATIO {
            return Err(DAMAGED.into());
        }
        // Asking for more than is there makes the decoder reach its checksum.
        stream.take(length + 8).read_to_end(&mut bytes).map_err(|_| DAMAGED)?;
        Ok(bytes)
    }
}

struct Matrix<'a> {
    flags: u32,
    /// Reversed, so that the stored order is row-major.
    shape: Vec<usize>,
    name: String,
    contents: Elements<'a>,
}

impl<'a> Matrix<'a> {
    fn parse(mut body: Elements<'a>) -> Result<Self, String> {
        if body.rest.is_empty() {
            return Ok(Self { flags: CELL, shape: vec![0, 0], name: String::new(), contents: body });
        }
        let flags = body.next()?.1.read_u32()?;
        let mut shape = Vec::new();
        if flags & 0xFF != OPAQUE {
            let (_, mut lengths) = body.next()?;
            while !lengths.rest.is_empty() {
                shape.push(lengths.read_u32()? as usize);
            }
            shape.reverse();
            if shape.len() < 2 {
                return Err(DAMAGED.into());
            }
        }
        let name = String::from_utf8_lossy(body.next()?.1.rest).into_owned();
        Ok(Self { flags, shape, name, contents: body })
    }

    /// Adds this variable or, for a struct, each of its fields.
    fn collect(
        &self,
        name: String,
        depth: usize,
        variables: &mut Vec<(String, Parsed)>,
    ) -> Result<(), String> {
        if self.flags & 0xFF != STRUCT || self.shape != [1, 1] || depth == MAX_DEPTH {
            variables.push((name, self.read_array(depth)));
            return Ok(());
        }
        let mut contents = self.contents;
        let name_length = contents.next()?.1.read_u32()? as usize;
        for field in contents.next()?.1.rest.chunks(name_length.max(1)) {
            let field = String::from_utf8_lossy(field);
            let name = format!("{name}.{}", field.trim_end_matches('\0'));
            Self::parse(contents.next()?.1)?.collect(name, depth + 1, variables)?;
        }
        Ok(())
    }

    fn read_array(&self, depth: usize) -> Parsed {
        let mut contents = self.contents;
        match self.flags & 0xFF {
            _ if self.flags & COMPLEX_FLAG != 0 => Err(describe_unsupported("complex numbers")),
            CELL if depth < MAX_DEPTH => {
                check_cell_shape(&self.shape)?;
                let cells = (0..numbers::count_values(&self.shape)?)
                    .map(|_| Self::parse(contents.next()?.1)?.read_array(depth + 1));
                cells.collect::<Result<_, _>>().map(Array::Cells)
            }
            CHAR => decode_matlab_text(&convert_to_floats(self.read_numbers()?)),
            UINT8 => self.read_numbers(),
            // MATLAB stores whole numbers of any class in the smallest type that holds them.
            6..=15 => self.read_numbers().map(convert_to_floats),
            SPARSE => Err(describe_unsupported("a sparse array")),
            _ => Err(describe_unsupported("an object, table, string or array of structs")),
        }
    }

    fn read_numbers(&self) -> Parsed {
        let (kind, Elements { mut rest, big_endian }) = { self.contents }.next()?;
        let (kind, bytes) = match kind {
            1 => (b'i', 1),
            2 => (b'u', 1),
            3 => (b'i', 2),
            4 | 17 => (b'u', 2),
            5 => (b'i', 4),
            6 | 18 => (b'u', 4),
            7 => (b'f', 4),
            9 => (b'f', 8),
            12 => (b'i', 8),
            13 => (b'u', 8),
            UTF8 => {
                let units = String::from_utf8_lossy(rest).encode_utf16().map(f32::from).collect();
                numbers::count_values(&self.shape)?;
                return numbers::into_array(&self.shape, units).map(Array::Floats);
            }
            _ => return Err(DAMAGED.into()),
        };
        if numbers::count_values(&self.shape)?.checked_mul(bytes) != Some(rest.len()) {
            let (shape, found): (Vec<_>, _) = (self.shape.iter().rev().collect(), rest.len() / bytes);
            return Err(format!("the header declares the shape {shape:?}, but there are {found} values"));
        }
        numbers::read(&mut rest, &self.shape, Encoding { kind, bytes, big_endian })
    }
}

fn convert_to_floats(array: Array) -> Array {
    match array {
        Array::Bytes(values) => Array::Floats(values.mapv(f32::from)),
        other => other,
    }
}
