//! Benchmarks the time and memory of the two video experiments on their full protocols.
//!
//! The features are synthetic, so no accuracy is reported.

use std::path::{Path, PathBuf};

use anyhow::Result;
use ndarray::{Array2, Axis};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use subspace_datasets::published::{ipn_hand as gestures, ytf as videos};

use super::{features, ipn_hand, ytf};
use crate::{reproduce::Options, run::Run};

/// The mean length of a video in YouTube Faces. Its protocol file does not give the lengths.
const VIDEO_FRAMES: usize = 181;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Protocol {
    /// Needs 1.2 GB of temporary disk space
    Ytf,
    /// Needs 4.8 GB of temporary disk space
    IpnHand,
}

/// Times a video experiment on its real protocol, with generated features
#[derive(clap::Args)]
pub(crate) struct FullSize {
    protocol: Protocol,
    /// The data directory; only the protocol files are read
    #[arg(long, value_name = "DIR", env = "SUBSPACE_DATA")]
    data: PathBuf,
    /// Time only this method; may be repeated
    #[arg(long = "method", value_name = "NAME")]
    methods: Vec<String>,
}

impl FullSize {
    pub(crate) fn run(self) -> Result<()> {
        let directory = tempfile::tempdir()?;
        let experiment = match self.protocol {
            Protocol::Ytf => {
                let names = videos::protocol(&self.data)?.videos;
                let sets = names.iter().map(|name| (name.clone(), videos::person(name), VIDEO_FRAMES));
                generate_features(directory.path(), sets.collect(), 512)?;
                &ytf::EXPERIMENT
            }
            Protocol::IpnHand => {
                let split = gestures::gestures(&self.data)?;
                let all = split.train.iter().chain(&split.test);
                generate_features(
                    directory.path(),
                    all.map(|gesture| (gesture.name(), &*gesture.label, gesture.last - gesture.first + 1))
                        .collect(),
                    2048,
                )?;
                &ipn_hand::EXPERIMENT
            }
        };
        let features = Some(directory.path().to_owned());
        let options = Options { data: self.data, methods: self.methods, features, ..Options::default() };
        let mut run = Run::new(experiment, &options);
        anyhow::ensure!(
            !run.rows.is_empty(),
            "{} has none of the methods {:?}",
            experiment.name,
            options.methods
        );
        (experiment.run)(&mut run)?;
        for row in &run.rows {
            println!("{:<10} {:6.1} s", row.method, row.seconds);
        }
        Ok(())
    }
}

/// For each (name, label, length), writes an autoregressive noise sequence around a label-specific mean.
fn generate_features(directory: &Path, sets: Vec<(String, &str, usize)>, feature_count: usize) -> Result<()> {
    let noise = |name: &str, rows: usize| {
        let seed = name.bytes().fold(0_u64, |hash, byte| hash.wrapping_mul(131).wrapping_add(byte.into()));
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        Array2::from_shape_simple_fn((rows, feature_count), || rng.random::<f32>() - 0.5)
    };
    sets.into_par_iter().try_for_each(|(name, label, length)| {
        let mut frames = noise(&name, length);
        frames.accumulate_axis_inplace(Axis(0), |previous, value| *value = 0.95 * previous + 0.3 * *value);
        features::write_features(directory, &name, &(frames + noise(label, 1)))
    })
}
