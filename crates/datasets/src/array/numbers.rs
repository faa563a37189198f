//! Stored numbers into arrays.

use std::io::Read;

use half::f16;
use ndarray::{ArrayD, IxDyn};

use super::{Array, Parsed};

/// Eight GiB as `f32`.
const MAX_VALUES: usize = 1 << 31;
const MAX_AXES: usize = 32;
/// The maximum ratio of Deflate. A header that implies a higher one is invalid.
pub(super) const MAX_COMPRESSION_RATIO: u64 = 1032;

/// How one number is stored.
#[derive(Clone, Copy)]
pub(super) struct Encoding {
    /// NumPy's letter: `f`, `i`, `u` or `b`.
    pub(super) kind: u8,
    pub(super) bytes: usize,
    pub(super) big_endian: bool,
}

/// The number of values in an array of this shape, if that is within the limit.
pub(super) fn count_values(shape: &[usize]) -> Result<usize, String> {
    let bound = shape.iter().try_fold(1_usize, |count, &length| count.checked_mul(length.max(1)));
    match bound {
        Some(..=MAX_VALUES) if shape.len() <= MAX_AXES => Ok(shape.iter().product()),
        _ => Err(format!(
            "the header declares the shape {shape:?}, which exceeds the limit of {MAX_VALUES} values"
        )),
    }
}

/// Reads a row-major array. Memory grows only as values arrive, whatever the shape claims.
pub(super) fn read(input: &mut dyn Read, shape: &[usize], encoding: Encoding) -> Parsed {
    let count = count_values(shape)?;
    let mut stream = Stream { input, count, big_endian: encoding.big_endian };
    let values = match (encoding.kind, encoding.bytes) {
        (b'u' | b'b', 1) => return into_array(shape, stream.decode(u8::from_le_bytes)?).map(Array::Bytes),
        (b'u', 2) => stream.decode(|bytes| f32::from(u16::from_le_bytes(bytes))),
        (b'u', 4) => stream.decode(|bytes| u32::from_le_bytes(bytes) as f32),
        (b'u', 8) => stream.decode(|bytes| u64::from_le_bytes(bytes) as f32),
        (b'i', 1) => stream.decode(|bytes| f32::from(i8::from_le_bytes(bytes))),
        (b'i', 2) => stream.decode(|bytes| f32::from(i16::from_le_bytes(bytes))),
        (b'i', 4) => stream.decode(|bytes| i32::from_le_bytes(bytes) as f32),
        (b'i', 8) => stream.decode(|bytes| i64::from_le_bytes(bytes) as f32),
        (b'f', 2) => stream.decode(|bytes| f16::from_le_bytes(bytes).to_f32()),
        (b'f', 4) => stream.decode(f32::from_le_bytes),
        (b'f', 8) => stream.decode(|bytes| f64::from_le_bytes(bytes) as f32),
        (b'f', 16) => stream.decode(decode_extended_precision),
        (kind, bytes) => Err(super::describe_unsupported(&format!("the type {}{bytes}", char::from(kind)))),
    };
    into_array(shape, values?).map(Array::Floats)
}

pub(super) fn into_array<T>(shape: &[usize], values: Vec<T>) -> Result<ArrayD<T>, String> {
    let found = values.len();
    ArrayD::from_shape_vec(IxDyn(shape), values)
        .map_err(|_| format!("the header declares the shape {shape:?}, but there are {found} values"))
}

/// NumPy's `longdouble` on x86: 80 bits, padded. Other machines store other formats under the same name;
/// those lack the explicit leading bit, and come out as infinity, which is refused.
fn decode_extended_precision(bytes: [u8; 16]) -> f32 {
    let bits = u128::from_le_bytes(bytes);
    let (mantissa, exponent) = (bits as u64, (bits >> 64) as i32 & 0x7FFF);
    if exponent != 0 && mantissa >> 63 == 0 {
        return f32::INFINITY;
    }
    let sign = if bits >> 79 & 1 == 1 { -1.0 } else { 1.0 };
    (sign * mantissa as f64 * 2_f64.powi(exponent - 16383 - 63)) as f32
}

struct Stream<'a> {
    input: &'a mut dyn Read,
    count: usize,
    big_endian: bool,
}

impl Stream<'_> {
    fn decode<const N: usize, T>(&mut self, convert: impl Fn([u8; N]) -> T) -> Result<Vec<T>, String> {
        let mut block = vec![[0; N]; self.count.min(1 << 14)];
        let mut values = Vec::new();
        while values.len() < self.count {
            block.truncate(self.count - values.len());
            self.input.read_exact(block.as_flattened_mut()).map_err(|cause| {
                format!("the header declares {} values, but they cannot all be read: {cause}", self.count)
            })?;
            if self.big_endian {
                block.iter_mut().for_each(|bytes| bytes.reverse());
            }
            values.extend(block.iter().map(|&bytes| convert(bytes)));
        }
        Ok(values)
    }
}
