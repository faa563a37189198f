//! Benchmarks fitting plus predicting on the UEA time series against aeon's MiniRocket.

use std::path::Path;

use anyhow::{Context as _, Result};
use ndarray::{Array1, Array2, Axis, stack};
use subspace_datasets::published::temporal::{UEA_SETS, load_uea};
use subspace_pipeline::{Context, Sample, SetRecipe};

use super::{Harness, Row};
use crate::experiments::read_series;
use crate::timing::measure_min_time;

const PRESETS: [&str; 2] = ["temporal", "auto"];

pub(super) fn run(harness: &mut Harness, data: &Path) -> Result<()> {
    let mut log_speed_ups = [0.0; PRESETS.len()];
    for name in UEA_SETS {
        let (split, context) = (load_uea(data, name)?, Context::default());
        let mut labels: Vec<_> = split.train.iter().filter_map(|sample| sample.label.as_ref()).collect();
        labels.sort();
        labels.dedup();
        let find_class = |sample: &Sample| {
            let class = labels.iter().position(|&label| Some(label) == sample.label.as_ref());
            class.map(|class| class as i64).context("a label is not among the training classes")
        };
        let expected: Array1<_> = split.test.iter().map(find_class).collect::<Result<_>>()?;
        let compute_accuracy = |predicted: Array1<i64>| {
            let correct_count = predicted.iter().zip(&expected).filter(|(a, b)| a == b).count();
            100.0 * correct_count as f64 / expected.len() as f64
        };

        for (array_name, samples) in [("train", &split.train), ("test", &split.test)] {
            let series: Vec<_> = samples.iter().map(read_series).collect::<Result<_>>()?;
            harness.write_array(
                array_name,
                &stack(Axis(0), &Vec::from_iter(series.iter().map(Array2::view)))?,
            )?;
        }
        harness
            .write_array("classes", &split.train.iter().map(find_class).collect::<Result<Array1<_>>>()?)?;
        let peer_seconds = harness.run_peer("minirocket.py", &[])?;
        let peer_accuracy = compute_accuracy(harness.read_array("predictions")?);

        for (preset, log_speed_up) in PRESETS.iter().zip(&mut log_speed_ups) {
            let recipe = SetRecipe::preset(preset)?;
            let (predictions, seconds) =
                measure_min_time(|| recipe.fit(&split.train, &context)?.predict(&split.test, 1, &context))?;
            let classes = predictions.iter().map(|best| best.first().map_or(-1, |best| best.class as i64));
            let accuracy = compute_accuracy(classes.collect());
            *log_speed_up += (peer_seconds / seconds).ln();
            harness.add_row(Row {
                job: format!("{name}, {preset}"),
                peer: "MiniRocket",
                unit: "fit and predict",
                seconds,
                peer_seconds,
                note: format!("accuracy {accuracy:.1}%; the peer's {peer_accuracy:.1}%"),
            });
        }
    }
    for (preset, sum) in PRESETS.iter().zip(log_speed_ups) {
        let speed_up = (sum / UEA_SETS.len() as f64).exp();
        harness.add_note(format!("{preset}: the geometric mean speed-up over MiniRocket is {speed_up:.2}×"));
    }
    Ok(())
}
