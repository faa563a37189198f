//! Benchmarks subspace fitting against NumPy's Gram matrix and `eigh`.

use anyhow::{Result, ensure};
use ndarray::{Array3, Axis};
use subspace_core::{Angles, Gallery, Scorer, Size, SubspaceParams};

use super::{Harness, Row};
use crate::generated::random_frames;
use crate::timing::measure_min_time;

/// Set count, frames per set, feature count and subspace dimension.
const SHAPES: [[usize; 4]; 6] = [
    [200, 181, 512, 20],
    [1000, 41, 400, 7],
    [2000, 40, 30, 3],
    [20, 5000, 256, 13],
    [20, 100, 50_000, 40],
    [1, 2000, 20_000, 100],
];

pub(super) fn run(harness: &mut Harness) -> Result<()> {
    for [count, rows, feature_count, dimension] in SHAPES {
        let mut sets = Array3::<f32>::zeros((count, rows, feature_count));
        for (seed, mut set) in sets.outer_iter_mut().enumerate() {
            set.assign(&random_frames(seed as u64, rows, feature_count));
        }
        let views: Vec<_> = sets.axis_iter(Axis(0)).collect();
        let (fitted, seconds) =
            measure_min_time(|| SubspaceParams::new(Size::Dimension(dimension)).fit_all(&views))?;
        harness.write_array("sets", &sets)?;
        let peer_seconds = harness.run_peer("fit.py", &[&dimension.to_string()])?;
        let peer_bases = Gallery::from_bases(harness.read_array::<Array3<f32>>("bases")?.view())?;
        let similarities =
            Scorer::new(Angles::All).paired(&Gallery::from_subspaces(feature_count, fitted)?, &peer_bases)?;
        let min_similarity = similarities.into_iter().fold(1.0, f32::min);
        ensure!(
            min_similarity > 0.999,
            "a subspace has similarity {min_similarity} to NumPy's, expected above 0.999"
        );
        harness.add_row(Row {
            job: format!("fit {count} of {rows} × {feature_count}, m {dimension}"),
            peer: "NumPy",
            unit: "set",
            seconds: seconds / count as f64,
            peer_seconds: peer_seconds / count as f64,
            note: format!("similarity to the peer's at least {min_similarity:.5}"),
        });
    }
    Ok(())
}
