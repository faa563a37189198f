//! Skeleton-based action recognition, where the order of the frames matters.

use anyhow::Result;
use subspace_datasets::published::msr_action3d;
use subspace_ensemble::{Angles, Band, Ensemble, References};
use subspace_frame_features::TimeIndex;
use subspace_pipeline::{HeadKind, SetRecipe, Steps};

use super::{
    ablation,
    sets::{Evaluation, auto_recipe, method_recipe},
};
use crate::run::{Experiment, Method, Run};

pub(super) const EXPERIMENT: Experiment = Experiment {
    name: "msr-action3d",
    description: "20 actions as sequences of hip-centred skeletons; trained on the odd subjects. The baselines compare \
            5-dimensional subspaces, one per training sequence, by all five angles.",
    methods: &[
        Method::new("MSM"),
        Method::new("MPWMSM"),
        Method::new("MSM+time"),
        Method::new("MPWMSM+time"),
        Method::new("auto-subspace"),
        Method::new("auto"),
    ],
    run,
};

fn run(run: &mut Run) -> Result<()> {
    let split = msr_action3d::load(run.data)?;
    let time_indexed = Steps { time_index: Some(TimeIndex::default()), ..Steps::default() };
    for (suffix, steps) in [("", Steps::default()), ("+time", time_indexed)] {
        for (name, method) in [("MSM", Ensemble::msm()), ("MPWMSM", Ensemble::mpwmsm(Band::new(3, 100)?))] {
            let method = Ensemble { references: References::PerSet, ..method.similarity(Angles::All) };
            let recipe = SetRecipe { steps, ..method_recipe(method) };
            run.measure(&format!("{name}{suffix}"), |_| Evaluation::new(recipe, &split)?.to_measurement())?;
        }
    }
    let subspace_search = SetRecipe { head: Some(HeadKind::Subspace), ..auto_recipe() };
    ablation::measure_with_ablation(run, "auto-subspace", &subspace_search, &split)?;
    run.measure("auto", |_| Evaluation::new(auto_recipe(), &split)?.to_measurement())
}
