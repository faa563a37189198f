//! Object recognition: the first row of the HS-Net paper's table.

use anyhow::Result;
use hsnet::{
    Bank, Branch, NetworkParams, Preset, Stage,
    svm::{Solver, SvmParams},
};
use subspace_datasets::published::cifar10;
use subspace_pipeline::ImageRecipe;

use super::images::{ImageEvaluation, measure_presets};
use crate::run::{Experiment, Method, Run};

/// The number of training images in the solver comparison. linfa-svm's time is cubic in it.
const SOLVER_SUBSET_SIZE: usize = 1000;

pub(super) const EXPERIMENT: Experiment = Experiment {
    name: "cifar-10",
    description: "10,000 colour images of ten object classes, after training on 50,000. PCANet-16 has HS-Net's \
            number of features. PCANet-40 and its figure come from the PCANet paper. The rows that end in a solver \
            train on the same features of the first 1,000 images.",
    methods: &[
        Method::new("PCANet").paper(78.67, Some(2.11)),
        Method::new("LDANet").paper(78.33, Some(2.19)),
        Method::new("DCTNet").paper(77.13, Some(2.33)),
        Method::new("HS-Net").paper(80.11, Some(1.93)),
        Method::new("PCANet-16"),
        Method::new("PCANet-40").paper(77.14, None).slow(),
        Method::new("HS-Net-fast"),
        Method::new("HS-Net-best").slow(),
        Method::new("auto").slow(),
        Method::new("HS-Net-linfa-svm"),
        Method::new("HS-Net-descent"),
    ],
    run,
};

fn run(run: &mut Run) -> Result<()> {
    let split = cifar10::load(run.data)?;
    measure_presets(run, &split)?;
    run.measure("PCANet-16", |_| {
        Ok(ImageEvaluation::new(&with_gds_maps(0), &split.train, &split.test)?.to_measurement())
    })?;
    for (name, solver) in
        [("HS-Net-linfa-svm", Solver::LinfaSvm), ("HS-Net-descent", Solver::DualCoordinateDescent)]
    {
        let svm = SvmParams { solver, ..Preset::HsNet.svm() };
        let recipe = ImageRecipe { svm: Some(svm), ..Preset::HsNet.into() };
        run.measure(name, |_| {
            Ok(ImageEvaluation::new(&recipe, &split.train[..SOLVER_SUBSET_SIZE], &split.test)?
                .to_measurement())
        })?;
    }
    Ok(())
}

/// A network of HS-Net's size with `gds` of its 16 feature maps in a GDS branch, and the rest in a PCA branch.
pub(super) fn with_gds_maps(gds: usize) -> ImageRecipe {
    let branch = |(bank, maps): (Bank, usize)| Branch {
        // Weight every feature map equally, regardless of its branch.
        weight: (maps as f32).sqrt(),
        ..Branch::new(vec![Stage::new(bank.clone(), maps, 5), Stage::new(bank, 8, 5)])
    };
    let banks = [(Bank::Pca, 16 - gds), (Bank::GDS, gds)];
    let network = NetworkParams::new(banks.into_iter().filter(|&(_, maps)| maps > 0).map(branch).collect());
    ImageRecipe { network: Some(network), ..Preset::HsNet.into() }
}
