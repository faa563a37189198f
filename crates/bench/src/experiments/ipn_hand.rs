//! Isolated hand gesture recognition: table 3 of the MPWMSM paper.

use anyhow::Result;
use subspace_datasets::published::{
    Split,
    ipn_hand::{self, Background, Gesture, Videos},
};
use subspace_ensemble::{Angles, Bagging, Band, Ensemble, Size};
use subspace_frame_features::{PcaParams, Preprocessing, TimeIndex};
use subspace_pipeline::{SetRecipe, Steps};

use super::{
    features::FeatureStore,
    sets::{Evaluation, method_recipe},
};
use crate::run::{Experiment, Method, Run};

pub(super) const EXPERIMENT: Experiment = Experiment {
    name: "ipn-hand",
    description: "13 hand gestures in masked frames; 3,117 training and 1,101 test samples. The paper's frames are ResNet-101 \
            features, (i) unchanged, or (ii) as 512 principal components with a time index and S[10].",
    methods: &[
        Method::new("i-MSM-S1").paper(38.23, None),
        Method::new("i-MSM").paper(43.96, None),
        Method::new("i-WMSM").paper(50.40, None),
        Method::new("i-PWMSM").paper(55.40, None),
        Method::new("i-MPWMSM").paper(57.00, None),
        Method::new("ii-MSM").paper(35.51, None),
        Method::new("ii-WMSM").paper(47.32, None),
        Method::new("ii-PWMSM").paper(58.94, None),
        Method::new("ii-MWMSM").paper(59.21, None),
        Method::new("ii-MPWMSM").paper(60.13, None),
    ],
    run,
};

fn run(run: &mut Run) -> Result<()> {
    let gestures = ipn_hand::gestures(run.data)?;
    let all = || gestures.train.iter().chain(&gestures.test);
    let store = FeatureStore::open(run, "IPN Hand", Preprocessing::default())?;
    let store = store.ensure_extracted(&Vec::from_iter(all().map(Gesture::name)), || {
        let videos = Videos::open(run.data, Background::Masked)?;
        Ok((all().map(|gesture| videos.sample(gesture)).collect(), Vec::new()))
    })?;
    let samples = |gestures: &[Gesture]| {
        gestures.iter().map(|gesture| store.sample(&gesture.name()).labelled(&gesture.label)).collect()
    };
    let split = Split { train: samples(&gestures.train), test: samples(&gestures.test) };
    for (Method { name, .. }, recipe) in EXPERIMENT.methods.iter().zip(make_recipes()?) {
        run.measure(name, |_| Evaluation::new(recipe, &split)?.to_measurement())?;
    }
    store.record_source(run);
    Ok(())
}

/// The recipes in row order. The paper gives no subspace dimensions. A band up to 400 needs at least that rank in
/// every member, which ten classes of 50 dimensions provide.
fn make_recipes() -> Result<[SetRecipe; 10]> {
    let make_recipe = |steps: Steps, angles: usize, method: Ensemble| {
        let method = method.dimensions(50, 10).similarity(Angles::First(angles));
        SetRecipe { steps, ..method_recipe(Ensemble { reference_size: Size::Dimension(20), ..method }) }
    };
    let bagged = |method: Ensemble| method.members(Bagging { count: 10, classes: Some(10), seed: 0 });
    let no_steps = Steps::default();
    let pca = PcaParams { dimension: 512, centre: false, whiten: false };
    let time_indexed = Steps { pca: Some(pca), time_index: Some(TimeIndex::default()), ..no_steps };
    Ok([
        make_recipe(no_steps, 1, Ensemble::msm()),
        make_recipe(no_steps, 5, Ensemble::msm()),
        make_recipe(no_steps, 5, Ensemble::wmsm()),
        make_recipe(no_steps, 5, Ensemble::pwmsm(Band::new(1, 388)?)),
        make_recipe(no_steps, 5, bagged(Ensemble::mpwmsm(Band::new(5, 388)?))),
        make_recipe(time_indexed, 10, Ensemble::msm()),
        make_recipe(time_indexed, 10, Ensemble::wmsm()),
        make_recipe(time_indexed, 10, Ensemble::pwmsm(Band::new(20, 320)?)),
        make_recipe(time_indexed, 10, bagged(Ensemble::mwmsm())),
        make_recipe(time_indexed, 10, bagged(Ensemble::mpwmsm(Band::new(20, 400)?))),
    ])
}
