//! Arrays as named tensors.

use std::{borrow::Cow, io::Write, sync::Arc};

use bytemuck::Pod;
use ndarray::{Array, ArrayView, Dimension, IxDyn};
use safetensors::Dtype;
use serde::{Deserialize, Serialize};
use subspace_core::Gallery;

use super::{
    blocks::BlockCache,
    container::{self, Entry, Reader, STRUCTURE, Tensor},
    lazy_matrix::LazyMatrix,
};
use crate::error::{FileError, Result};

/// Stands for an array in the JSON.
#[derive(Serialize, Deserialize)]
pub(super) struct TensorRef {
    tensor: String,
}

/// The element types of tensors.
pub(super) trait Element: Pod {
    const DTYPE: Dtype;

    fn are_finite(values: &[Self]) -> bool;
}

impl Element for f32 {
    const DTYPE: Dtype = Dtype::F32;

    fn are_finite(values: &[Self]) -> bool {
        // No early exit, so that the loop vectorizes.
        values.iter().fold(true, |are_finite, value| are_finite & value.is_finite())
    }
}

impl Element for u32 {
    const DTYPE: Dtype = Dtype::U32;

    fn are_finite(_: &[Self]) -> bool {
        true
    }
}

/// Collects a model's arrays. Those in row-major order are borrowed, not copied.
#[derive(Default)]
pub(super) struct TensorWriter<'a> {
    tensors: Vec<Tensor<'a>>,
}

impl<'a> TensorWriter<'a> {
    pub(super) fn add<T: Element, D: Dimension>(
        &mut self,
        name: impl Into<String>,
        array: ArrayView<'a, T, D>,
    ) -> Result<TensorRef> {
        let values = array.to_slice().map_or_else(|| array.iter().copied().collect(), Cow::Borrowed);
        self.add_values(name.into(), array.shape(), values)
    }

    pub(super) fn add_values<T: Element>(
        &mut self,
        name: String,
        shape: &[usize],
        values: Cow<'a, [T]>,
    ) -> Result<TensorRef> {
        if !T::are_finite(&values) {
            return Err(FileError::Unstorable(format!("{name} has a value that is not finite")).into());
        }
        let bytes = match values {
            Cow::Borrowed(values) => Cow::Borrowed(bytemuck::cast_slice(values)),
            Cow::Owned(values) => Cow::Owned(bytemuck::cast_slice(&values).to_vec()),
        };
        self.tensors.push(Tensor { name: name.clone(), dtype: T::DTYPE, shape: shape.to_vec(), bytes });
        Ok(TensorRef { tensor: name })
    }

    pub(super) fn write(mut self, json: Vec<u8>, out: &mut dyn Write) -> Result<(), FileError> {
        self.tensors.push(Tensor {
            name: STRUCTURE.to_owned(),
            dtype: Dtype::U8,
            shape: vec![json.len()],
            bytes: json.into(),
        });
        container::write(self.tensors, out)
    }
}

pub(super) struct TensorReader<'a> {
    pub reader: &'a Reader<'a>,
    pub cache: Option<&'a Arc<BlockCache>>,
}

impl TensorReader<'_> {
    pub(super) fn read<T: Element, D: Dimension>(&self, reference: &TensorRef) -> Result<Array<T, D>> {
        self.copy_entry(&reference.tensor, self.reader.take(&reference.tensor)?)
    }

    pub(super) fn read_vec<T: Element>(&self, reference: &TensorRef) -> Result<Vec<T>> {
        Ok(self.read::<T, ndarray::Ix1>(reference)?.into_raw_vec_and_offset().0)
    }

    /// Large bases are read when they are first used.
    pub(super) fn read_gallery(&self, ranks: &TensorRef, bases: &TensorRef) -> Result<Gallery<f32>> {
        let (ranks, entry) = (self.read_vec(ranks)?, self.reader.take(&bases.tensor)?);
        Ok(match self.cache.and_then(|cache| LazyMatrix::new(cache, self.reader.table, &entry)) {
            Some(matrix) => Gallery::from_storage(&ranks, Arc::new(matrix))?,
            None => Gallery::from_parts(&ranks, self.copy_entry(&bases.tensor, entry)?)?,
        })
    }

    fn copy_entry<T: Element, D: Dimension>(&self, name: &str, entry: Entry) -> Result<Array<T, D>> {
        let damaged = |reason: String| FileError::damaged(format!("the tensor {name:?} {reason}"));
        // Format 1 gives every empty tensor the type F32.
        if entry.dtype != T::DTYPE && !entry.range.is_empty() {
            return Err(damaged(format!("has the type {}, expected {}", entry.dtype, T::DTYPE)).into());
        }
        let bytes = self.reader.read_bytes(entry.range)?;
        let mut values = vec![T::zeroed(); bytes.len() / size_of::<T>()];
        bytemuck::cast_slice_mut(&mut values).copy_from_slice(bytes);
        if !T::are_finite(&values) {
            return Err(damaged("has a value that is not finite".to_owned()).into());
        }
        let array = D::from_dimension(&IxDyn(&entry.shape))
            .and_then(|shape| Array::from_shape_vec(shape, values).ok());
        Ok(array.ok_or_else(|| {
            damaged(format!("has the shape {:?}, expected {} axes", entry.shape, D::NDIM.unwrap_or(0)))
        })?)
    }
}
