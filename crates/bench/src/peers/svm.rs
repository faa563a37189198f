//! Benchmarks linear SVM training against scikit-learn's LinearSVC, on features of CIFAR-10 training images.

use std::ops::ControlFlow;
use std::path::Path;

use anyhow::{Result, ensure};
use hsnet::svm::Features;
use hsnet::{ByteFeatures, NetworkParams, Preset};
use ndarray::{Array1, aview1};
use subspace_datasets::published::cifar10;
use subspace_pipeline::{Frames, Image};

use super::{Harness, Row};
use crate::timing::measure_min_time;

/// The number of training rows, and of held-out rows.
const ROWS: usize = 10_000;

pub(super) fn run(harness: &mut Harness, data: &Path) -> Result<()> {
    let samples = match cifar10::load(data) {
        Err(missing @ subspace_datasets::Error::Missing { .. }) => {
            harness.add_note(format!("The SVM benchmark was skipped: {missing}"));
            return Ok(());
        }
        split => split?.train,
    };
    let (mut images, mut labels) = (Vec::new(), Vec::new());
    for sample in &samples[..2 * ROWS] {
        labels.extend(cifar10::CLASSES.iter().position(|&class| Some(class) == sample.label.as_deref()));
        sample.source.read(&mut |frames| {
            if let Frames::Images(found) = frames
                && let [Image::Bytes(pixels)] = &found[..]
            {
                images.push(pixels.to_owned());
            }
            ControlFlow::Continue(())
        })?;
    }
    let network = NetworkParams::new(Preset::HsNetFast.network().branches[..1].to_vec());
    let ByteFeatures { bytes, scales } = network.fit(&images[..ROWS], &[])?.extract_bytes(&images)?;
    let features = Features::bytes(bytes.view(), aview1(&scales))?;
    let [train, test] = [0, ROWS].map(|start| features.select(&Vec::from_iter(start..start + ROWS)));
    let (train, test, params) = (train?, test?, Preset::HsNetFast.svm());

    let fit =
        || measure_min_time(|| params.train(&train, &labels[..ROWS], &mut |_| ControlFlow::Continue(())));
    let (model, all_threads) = fit()?;
    let (_, one_thread) = rayon::ThreadPoolBuilder::new().num_threads(1).build()?.install(fit)?;
    harness.write_array("bytes", &bytes)?;
    harness.write_array("scales", &aview1(&scales))?;
    harness.write_array("labels", &Array1::from_iter(labels[..ROWS].iter().map(|&label| label as u8)))?;
    let peer_seconds = harness.run_peer("svm.py", &[&params.c.to_string()])?;

    let accuracy = |predictions: Array1<usize>| {
        100.0 * predictions.iter().zip(&labels[ROWS..]).filter(|(a, b)| a == b).count() as f64 / ROWS as f64
    };
    let our_accuracy = accuracy(model.classify(&test)?);
    let peer_accuracy = accuracy(harness.read_array::<Array1<u8>>("predictions")?.mapv(usize::from));
    ensure!(
        our_accuracy > peer_accuracy - 0.3,
        "the accuracy is {our_accuracy}%, expected at most 0.3 below LinearSVC's {peer_accuracy}%"
    );
    for (threads, seconds) in [("", all_threads), (", one thread", one_thread)] {
        harness.add_row(Row {
            job: format!("train on {ROWS} × {}{threads}", bytes.ncols()),
            peer: "LinearSVC",
            unit: "fit",
            seconds,
            peer_seconds,
            note: format!("{our_accuracy:.2}% against {peer_accuracy:.2}%; the peer is single-threaded"),
        });
    }
    Ok(())
}
