//! Per-channel standardization, which removes units and keeps amplitude.

use ndarray::{Array1, Array2};

/// A channel whose standard deviation is below this fraction of its mean is constant up to rounding.
const MIN_RELATIVE_DEVIATION: f64 = 1e-6;
/// Standardized values are clamped to this magnitude, so that their squares stay finite.
const MAX_MAGNITUDE: f32 = 1e6;

/// The training mean and inverse standard deviation of each channel. A frame's channels are interleaved.
#[derive(Clone, Debug)]
pub(crate) struct Standardization {
    pub means: Array1<f32>,
    /// 0 for a constant channel.
    pub scales: Array1<f32>,
}

impl Standardization {
    /// `clips` are in standard layout. With `shares_scale`, all channels are divided by their pooled deviation.
    pub(crate) fn fit(clips: &[Array2<f32>], channel_count: usize, shares_scale: bool) -> Self {
        let pixel_count = clips.iter().map(Array2::len).sum::<usize>() / channel_count;
        let compute_means = |map: &dyn Fn(usize, f64) -> f64| {
            let mut sums = vec![0.0; channel_count];
            for clip in clips {
                for pixel in clip.as_slice().expect("standard layout").chunks_exact(channel_count) {
                    for (channel, (sum, &value)) in sums.iter_mut().zip(pixel).enumerate() {
                        *sum += map(channel, f64::from(value));
                    }
                }
            }
            Array1::from(sums) / pixel_count.max(1) as f64
        };
        let means = compute_means(&|_, value| value);
        let mut variances = compute_means(&|channel, value| (value - means[channel]).powi(2));
        if shares_scale {
            variances.fill(variances.sum() / channel_count as f64);
        }
        let deviations = variances.sqrt();
        let compute_scale = |(&deviation, mean): (&f64, &f64)| {
            let is_constant = deviation <= MIN_RELATIVE_DEVIATION * mean.abs();
            if is_constant { 0.0 } else { (deviation.recip() as f32).min(f32::MAX) }
        };
        let scales = deviations.iter().zip(&means).map(compute_scale).collect();
        Self { means: means.mapv(|mean| mean as f32), scales }
    }

    /// `clip` is in standard layout.
    pub(crate) fn apply(&self, clip: &mut Array2<f32>) {
        let (means, scales) = (self.means.to_vec(), self.scales.to_vec());
        for pixel in clip.as_slice_mut().expect("standard layout").chunks_exact_mut(means.len()) {
            for ((value, mean), scale) in pixel.iter_mut().zip(&means).zip(&scales) {
                *value = ((*value - mean) * scale).clamp(-MAX_MAGNITUDE, MAX_MAGNITUDE);
            }
        }
    }
}
