//! Benchmarks PCANet feature extraction against the same network in PyTorch.

use anyhow::{Result, ensure};
use hsnet::{Bank, Branch, NetworkParams, Stage};
use ndarray::{Array2, Array4};

use super::{Harness, Row};
use crate::generated::random_matrix;
use crate::timing::measure_min_time;

/// Height, width, channels and filter size.
pub(super) const TYPICAL_SHAPES: [[usize; 4]; 3] = [[32, 32, 3, 5], [150, 80, 1, 5], [224, 224, 3, 5]];
pub(super) const ATYPICAL_SHAPES: [[usize; 4]; 4] =
    [[17, 17, 1, 5], [64, 64, 3, 7], [64, 64, 3, 11], [1000, 1000, 3, 5]];

/// The approximate number of pixels per job.
const PIXELS_PER_JOB: usize = 1 << 20;

pub(super) fn run(harness: &mut Harness, shapes: &[[usize; 4]]) -> Result<()> {
    for &[height, width, channels, filter_size] in shapes {
        let count =
            (PIXELS_PER_JOB / (height * width)).clamp(1, 1024).next_multiple_of(rayon::current_num_threads());
        let pixels =
            random_matrix::<f32>(0, count, height * width * channels).mapv(|x| (128.0 + 60.0 * x) as u8);
        let pixels: Array4<u8> = pixels.into_shape_with_order((count, height, width, channels))?;
        let images: Vec<_> = pixels.outer_iter().collect();
        let branch = Branch::new(vec![Stage::new(Bank::Pca, 8, filter_size); 2]);
        let network = NetworkParams::new(vec![branch]).fit(&images[..1], &[])?;

        let (mut bytes, mut scales) = (vec![0; count * network.feature_count()], vec![0.0; count]);
        let ((), seconds) =
            measure_min_time(|| network.extract_bytes_into(&images, &mut bytes, &mut scales))?;
        harness.write_array("images", &pixels)?;
        harness.write_array("first", &network.filters()[0][0])?;
        harness.write_array("second", &network.filters()[0][1])?;
        let peer_seconds = harness.run_peer("extraction.py", &[])?;
        let peer_features: Array2<f32> = harness.read_array("features")?;
        let row = ndarray::aview1(&bytes[..network.feature_count()]).mapv(|byte| f32::from(byte) * scales[0]);
        let cosine: f32 = peer_features.row(0).dot(&row) / row.pow2().sum().sqrt();
        ensure!(
            cosine > 0.999,
            "the cosine similarity to PyTorch's features is {cosine}, expected above 0.999"
        );
        harness.add_row(Row {
            job: format!("extract {height}×{width}×{channels}, {filter_size}×{filter_size} filters"),
            peer: "PyTorch",
            unit: "image",
            seconds: seconds / count as f64,
            peer_seconds,
            note: format!("cosine {cosine:.4} with the peer's features"),
        });
    }
    Ok(())
}
