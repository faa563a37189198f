//! Both papers' methods on the two small data sets in `fixtures/`, which need no download.

use std::path::Path;

use anyhow::Result;
use subspace_datasets::published::bundled;
use subspace_ensemble::{Angles, Band, Ensemble};
use subspace_frame_features::Stack;
use subspace_pipeline::{ImageRecipe, SetRecipe, Steps};

use super::images::{ImageEvaluation, measure_presets};
use super::sets::{Evaluation, auto_recipe, method_recipe};
use crate::run::{Experiment, Method, Run};

pub(super) const EXPERIMENT: Experiment = Experiment {
    name: "bundled",
    description: "Set methods identify the speaker of 370 Japanese Vowels utterances, from three stacked frames. Networks \
            classify 1,000 Fashion-MNIST images after training on 1,500.",
    methods: &[
        Method::new("MSM"),
        Method::new("CMSM"),
        Method::new("MCMSM"),
        Method::new("WMSM"),
        Method::new("PWMSM"),
        Method::new("MWMSM"),
        Method::new("MPWMSM"),
        Method::new("auto"),
        Method::new("PCANet"),
        Method::new("LDANet"),
        Method::new("DCTNet"),
        Method::new("HS-Net"),
        Method::new("HS-Net-fast"),
        Method::new("HS-Net-best").slow(),
        Method::new("auto-images").slow(),
    ],
    run,
};

fn run(run: &mut Run) -> Result<()> {
    let fixtures = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures"));
    let vowels = bundled::japanese_vowels(fixtures)?;
    let band = Band::new(2, 24)?;
    let methods = [
        Ensemble::msm(),
        Ensemble::cmsm(1),
        Ensemble::mcmsm(1),
        Ensemble::wmsm(),
        Ensemble::pwmsm(band),
        Ensemble::mwmsm(),
        Ensemble::mpwmsm(band),
    ];
    let steps = Steps { stack: Some(Stack { frames: 3, step: 1 }), ..Steps::default() };
    for (row, method) in EXPERIMENT.methods.iter().zip(methods) {
        let recipe =
            SetRecipe { steps, ..method_recipe(method.dimensions(5, 3).similarity(Angles::First(2))) };
        run.measure(row.name, |_| Evaluation::new(recipe, &vowels)?.to_measurement())?;
    }
    run.measure("auto", |_| Evaluation::new(auto_recipe(), &vowels)?.to_measurement())?;

    let fashion_mnist = bundled::fashion_mnist(fixtures)?;
    // The `auto` row is already measured, so this measures only the network presets.
    measure_presets(run, &fashion_mnist)?;
    run.measure("auto-images", |_| {
        Ok(ImageEvaluation::new(&ImageRecipe::default(), &fashion_mnist.train, &fashion_mnist.test)?
            .to_measurement())
    })
}
