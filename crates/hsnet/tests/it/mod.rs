//! The fast path against a naive implementation, the banks against their definitions, and bad input.

mod banks;
mod dictionaries;
mod features;
mod invalid_input;
mod naive;
mod temporal;

use hsnet::ndarray::Array3;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// Noisy sinusoids whose orientation determines the class, which is the image's index modulo 3.
fn generate_waves(
    count: usize,
    shape: (usize, usize, usize),
    seed: u64,
) -> (Vec<Array3<u8>>, Vec<Option<usize>>) {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut wave = |index: usize| {
        let ((vertical_frequency, horizontal_frequency), phase) =
            ([(0.9, 0.0), (0.0, 0.9), (0.6, 0.6)][index % 3], rng.random_range(0.0..1.5));
        Array3::from_shape_fn(shape, |(y, x, channel)| {
            let angle =
                vertical_frequency * y as f32 + horizontal_frequency * x as f32 + phase + channel as f32;
            (128.0 + 70.0 * angle.sin() + rng.random_range(-40.0..40.0)) as u8
        })
    };
    (0..count).map(|index| (wave(index), Some(index % 3))).unzip()
}
