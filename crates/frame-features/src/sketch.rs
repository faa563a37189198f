//! Data-independent dimensionality reduction.

use ndarray::{Array2, ArrayView2, Axis};
use rand::{Rng, RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{Result, error, rows};

/// A count sketch: each feature is added, with a random sign, to one of `dimension` columns.
///
/// The inner product of two unit-norm frames is preserved to within about `dimension`^-½, in every direction.
/// Unlike PCA, it is therefore as accurate for unseen classes as for training classes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Sketch {
    /// The output dimension. Frames with at most this many features are returned unchanged.
    pub dimension: usize,
    /// Seeds the signs and the columns.
    pub seed: u64,
}

impl Default for Sketch {
    fn default() -> Self {
        Self { dimension: 4096, seed: 0 }
    }
}

impl Sketch {
    /// Checks the ranges of the parameters.
    pub fn validate(&self) -> Result<()> {
        error::check_parameter(self.dimension > 0, "the sketch dimension", self.dimension, "at least 1")
    }

    /// The sketches of frames of floats or bytes.
    pub fn apply<T: Copy + Into<f32> + Sync>(&self, frames: ArrayView2<T>) -> Result<Array2<f32>> {
        self.validate()?;
        let sketches =
            if frames.ncols() <= self.dimension { frames.mapv(T::into) } else { self.hash_features(frames) };
        rows::check_finite(sketches.view())?;
        Ok(sketches)
    }

    /// The adjoint of [`Sketch::apply`] for frames of `feature_count` values: the inner product of a frame with a
    /// result equals that of the frame's sketch with the row of `sketches`.
    pub fn apply_transpose(&self, sketches: ArrayView2<f32>, feature_count: usize) -> Array2<f32> {
        if feature_count <= self.dimension {
            return sketches.to_owned();
        }
        let (signs, offsets) = self.draw_hashes(feature_count);
        Array2::from_shape_fn((sketches.nrows(), feature_count), |(row, feature)| {
            let value = sketches[[row, (feature + offsets[feature / self.dimension]) % self.dimension]];
            if signs[feature] % 2 == 0 { value } else { -value }
        })
    }

    /// A byte per feature, whose lowest bit is its sign, and an offset per chunk of features.
    fn draw_hashes(&self, feature_count: usize) -> (Vec<u8>, Vec<usize>) {
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        let mut signs = vec![0; feature_count];
        rng.fill_bytes(&mut signs);
        let offsets = signs.chunks(self.dimension).map(|_| rng.random_range(0..self.dimension)).collect();
        (signs, offsets)
    }

    /// Sums chunks of `dimension` features, each cyclically shifted by a random offset. Collisions are no more
    /// likely than with independent hashing, and the additions are contiguous.
    fn hash_features<T: Copy + Into<f32> + Sync>(&self, frames: ArrayView2<T>) -> Array2<f32> {
        let (signs, offsets) = self.draw_hashes(frames.ncols());
        let mut sketches = Array2::zeros((frames.nrows(), self.dimension));
        sketches.axis_iter_mut(Axis(0)).into_par_iter().zip(frames.axis_iter(Axis(0))).for_each(
            |(sketch, frame)| {
                let frame = frame.as_standard_layout();
                let values = frame.as_slice().expect("the layout is standard");
                let sums = sketch.into_slice().expect("the rows of a new array are contiguous");
                // A fresh page that is read before it is written faults twice, and stalls the other threads.
                sums.fill(0.0);
                for ((chunk, signs), &offset) in
                    values.chunks(self.dimension).zip(signs.chunks(self.dimension)).zip(&offsets)
                {
                    let wrap = chunk.len().min(self.dimension - offset);
                    add_signed(&mut sums[offset..], chunk, signs);
                    add_signed(sums, &chunk[wrap..], &signs[wrap..]);
                }
            },
        );
        sketches
    }
}

fn add_signed<T: Copy + Into<f32>>(sums: &mut [f32], values: &[T], signs: &[u8]) {
    rows::vectorized(
        #[inline(always)]
        || {
            for ((sum, &value), &sign) in sums.iter_mut().zip(values).zip(signs) {
                *sum += f32::from_bits(value.into().to_bits() ^ (u32::from(sign) << 31));
            }
        },
    );
}
