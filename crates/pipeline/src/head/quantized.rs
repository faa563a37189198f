//! The linear head's input at one byte per feature, in memory or in a temporary file.

use std::io::{self, BufWriter, Read, Write};

use hsnet::svm::Features;
use memmap2::MmapMut;
use ndarray::{Array2, ArrayView1, ArrayView2, Axis};
use subspace_linalg_backend::{Backend, parallel};

use crate::error::{Error, Result};

/// Bytes are converted to floats this many columns at a time.
const COLUMN_BLOCK: usize = 1 << 13;

/// Rows of byte features, each with its scale.
pub(crate) struct QuantizedFeatures {
    bytes: MmapMut,
    scales: Vec<f32>,
    feature_count: usize,
}

impl QuantizedFeatures {
    /// Zeroed rows. Above `max_memory` bytes they are in an unnamed file, which ends with the process.
    pub(crate) fn allocate(row_count: usize, feature_count: usize, max_memory: usize) -> Result<Self> {
        let length = row_count.saturating_mul(feature_count);
        let bytes = if length <= max_memory { map_memory(length) } else { map_temporary_file(length) };
        let bytes = bytes.map_err(|cause| Error::FeatureSpace { bytes: length, cause })?;
        Ok(Self { bytes, scales: vec![0.0; row_count], feature_count })
    }

    pub(crate) fn row_count(&self) -> usize {
        self.scales.len()
    }

    /// The bytes and scales of each run of `batch_size` rows.
    pub(crate) fn batches_mut(&mut self, batch_size: usize) -> impl Iterator<Item = (&mut [u8], &mut [f32])> {
        self.bytes.chunks_mut(batch_size * self.feature_count).zip(self.scales.chunks_mut(batch_size))
    }

    pub(crate) fn view(&self) -> Result<Features<'_>> {
        Ok(Features::bytes(self.view_bytes(), ArrayView1::from(&self.scales))?)
    }

    pub(crate) fn select_floats(&self, rows: &[usize]) -> Array2<f32> {
        let mut floats = Array2::zeros((rows.len(), self.feature_count));
        for (mut target, &row) in floats.outer_iter_mut().zip(rows) {
            target.zip_mut_with(&self.view_bytes().row(row), |value, &byte| {
                *value = f32::from(byte) * self.scales[row]
            });
        }
        floats
    }

    /// The inner products of some rows.
    pub(crate) fn compute_gram(&self, rows: &[usize], backend: Backend<f32>) -> Array2<f32> {
        compute_byte_gram(self.view_bytes(), &self.scales, rows, backend)
    }

    fn view_bytes(&self) -> ArrayView2<'_, u8> {
        let shape = (self.row_count(), self.feature_count);
        ArrayView2::from_shape(shape, &self.bytes).expect("it was allocated with this shape")
    }
}

/// The inner products of some rows of scaled bytes.
pub(crate) fn compute_byte_gram(
    bytes: ArrayView2<u8>,
    scales: &[f32],
    rows: &[usize],
    backend: Backend<f32>,
) -> Array2<f32> {
    let mut gram = Array2::zeros((rows.len(), rows.len()));
    for block in bytes.axis_chunks_iter(Axis(1), COLUMN_BLOCK) {
        let mut floats = Array2::zeros((rows.len(), block.ncols()));
        for (mut target, &row) in floats.outer_iter_mut().zip(rows) {
            target.zip_mut_with(&block.row(row), |value, &byte| *value = f32::from(byte));
        }
        gram += &parallel::gram(backend, floats.view());
    }
    for ((row, column), product) in gram.indexed_iter_mut() {
        *product *= scales[rows[row]] * scales[rows[column]];
    }
    gram
}

fn map_memory(length: usize) -> io::Result<MmapMut> {
    let map = MmapMut::map_anon(length)?;
    // Only a hint. Huge pages avoid a page fault every 4 KB, and the SVM visits rows at random.
    #[cfg(target_os = "linux")]
    let _ = map.advise(memmap2::Advice::HugePage);
    Ok(map)
}

fn map_temporary_file(length: usize) -> io::Result<MmapMut> {
    let file = tempfile::tempfile()?;
    // Allocates the blocks now: a full disk under a sparse mapping would kill the process.
    let mut writer = BufWriter::with_capacity(1 << 20, &file);
    io::copy(&mut io::repeat(0).take(length as u64), &mut writer)?;
    writer.flush()?;
    // SAFETY: the file has no name, so nothing else can change or truncate it.
    unsafe { MmapMut::map_mut(&file) }
}
