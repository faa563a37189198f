//! Tables 1 and 2 of the MPWMSM paper: identification of 30 similar objects, trained on half of their views.

use std::path::Path;

use anyhow::Result;
use subspace_datasets::published::{
    Split,
    eth80::{self, Object, VIEWS},
};
use subspace_ensemble::{Angles, Band, Ensemble, Members};
use subspace_frame_features::Pixels;
use subspace_pipeline::{Histograms, ImageFeatures, SetRecipe};
use subspace_report::{LineChart, Table};

use super::{
    ablation,
    sets::{Evaluation, auto_recipe, extract_features, method_recipe},
    spectrum,
};
use crate::run::{Experiment, Method, Run};

pub(super) const EXPERIMENT: Experiment = Experiment {
    name: "eth-80",
    description: "30 cows, dogs and horses. Training uses the 21 odd views, and testing 300 sets of 10 even views. The paper's \
            methods use 16 × 16 grey pixels, and their accuracy is that of S[1].",
    methods: &[
        Method::new("MSM").paper(72.7, None),
        Method::new("CMSM-215").paper(75.7, None),
        Method::new("CMSM-200").paper(73.3, None),
        Method::new("CMSM-190").paper(71.0, None),
        Method::new("WMSM").paper(54.6, None),
        Method::new("PWMSM(1,118)").paper(76.0, None),
        Method::new("PWMSM(3,118)").paper(81.4, None),
        Method::new("PWMSM(3,100)").paper(83.3, None),
        Method::new("MWMSM").paper(11.0, None),
        Method::new("MPWMSM(3,104)").paper(84.0, None),
        Method::new("auto-pixels"),
        Method::new("auto"),
    ],
    run,
};

/// Table 1, at S[1] to S[4]. Its WMSM row comes from an earlier study, and differs from table 2's.
const TABLE_1: [(&str, [f64; 4]); 5] = [
    ("MSM", [72.7, 73.7, 76.3, 74.3]),
    ("CMSM-215", [75.7, 81.3, 76.3, 73.7]),
    ("CMSM-200", [73.3, 81.0, 79.3, 77.7]),
    ("CMSM-190", [71.0, 73.0, 73.0, 75.7]),
    ("WMSM", [51.3, 54.0, 56.0, 54.0]),
];

/// The central 180 of 256 pixels.
const CROP: f64 = 180.0 / 256.0;
const FEATURE_COUNT: usize = 16 * 16;

pub(super) fn pixel_features() -> ImageFeatures {
    ImageFeatures::Pixels(Pixels { crop: CROP, ..Pixels::default() })
}

pub(super) fn histogram_features() -> ImageFeatures {
    ImageFeatures::Histograms(Histograms { crop: CROP, ..Histograms::default() })
}

pub(super) fn load_objects(data: &Path, categories: &[&str]) -> Result<Vec<Object>> {
    let objects = categories.iter().map(|category| eth80::category(data, category));
    Ok(objects.collect::<Result<Vec<_>, _>>()?.concat())
}

pub(super) const ANIMALS: [&str; 3] = ["cow", "dog", "horse"];

/// The paper's protocol. Each category is one member's group.
pub(super) fn split_views(objects: &[Object]) -> Split {
    let train = objects.iter().map(|object| object.views((0..VIEWS).step_by(2)).grouped(object.category));
    let windows = |object: &Object| {
        (0..10).map(|i| object.views((i..i + 10).map(|view| 2 * view + 1))).collect::<Vec<_>>()
    };
    Split { train: train.collect(), test: objects.iter().flat_map(windows).collect() }
}

fn with_paper_dimensions(method: Ensemble) -> Ensemble {
    method.dimensions(20, 7)
}

fn paper_methods() -> Result<[Ensemble; 10]> {
    let methods = [
        Ensemble::msm(),
        Ensemble::cmsm(FEATURE_COUNT - 215),
        Ensemble::cmsm(FEATURE_COUNT - 200),
        Ensemble::cmsm(FEATURE_COUNT - 190),
        Ensemble::wmsm(),
        Ensemble::pwmsm(Band::new(1, 118)?),
        Ensemble::pwmsm(Band::new(3, 118)?),
        Ensemble::pwmsm(Band::new(3, 100)?),
        Ensemble::mwmsm().members(Members::Groups),
        Ensemble::mpwmsm(Band::new(3, 104)?).members(Members::Groups),
    ];
    Ok(methods.map(with_paper_dimensions))
}

/// The recipe and the data of the paper's main method, for the backend comparison.
pub(crate) fn load_mpwmsm_job(data: &Path) -> Result<(SetRecipe, Split)> {
    let [.., method] = paper_methods()?;
    Ok((
        SetRecipe { pictures: pixel_features(), ..method_recipe(method) },
        split_views(&load_objects(data, &ANIMALS)?),
    ))
}

fn run(run: &mut Run) -> Result<()> {
    let images = split_views(&load_objects(run.data, &ANIMALS)?);
    let msm = SetRecipe { pictures: pixel_features(), ..method_recipe(Ensemble::msm()) };
    let msm = subspace_pipeline::Recipe::Sets(msm).fit(&images.train, &Default::default())?;
    let vectors =
        Split { train: extract_features(&msm, &images.train)?, test: extract_features(&msm, &images.test)? };

    let mut roc =
        LineChart::new("ROC of each test set against each class", "false accepts", "true accepts").log_x();
    for (row, method) in EXPERIMENT.methods.iter().zip(paper_methods()?) {
        run.measure(row.name, |_| {
            let evaluation = Evaluation::new(method_recipe(method.clone()), &vectors)?;
            let mut measure = evaluation.to_measurement()?;
            for count in 2..=4 {
                let with_more_angles = Evaluation::new(
                    method_recipe(method.clone().similarity(Angles::First(count))),
                    &vectors,
                )?;
                measure = measure.with(&format!("S[{count}]"), 100.0 * with_more_angles.accuracy()?);
            }
            if ["MSM", "WMSM", "MPWMSM(3,104)"].contains(&row.name) {
                let curve = evaluation.compute_roc()?;
                let points = curve.points().iter().filter(|point| point.false_accept_rate > 0.0);
                roc = roc
                    .clone()
                    .line(row.name, points.map(|point| (point.false_accept_rate, point.true_accept_rate)));
            }
            Ok(match TABLE_1.iter().find(|(name, _)| *name == row.name) {
                Some((_, accuracies)) => measure.with("paper S[1] to S[4]", accuracies.to_vec()),
                None => measure,
            })
        })?;
    }
    for (name, features) in [("auto-pixels", pixel_features()), ("auto", histogram_features())] {
        ablation::measure_with_ablation(
            run,
            name,
            &SetRecipe { pictures: features, ..auto_recipe() },
            &images,
        )?;
    }
    if run.runs_all_methods() {
        let cells = |accuracies: [f64; 4]| accuracies.map(|accuracy| format!("{accuracy:.1}"));
        let rows = TABLE_1.map(|(name, accuracies)| [name.to_owned()].into_iter().chain(cells(accuracies)));
        run.add_figure(
            Table::new("The paper's table 1", ["method", "S[1]", "S[2]", "S[3]", "S[4]"]).rows(rows),
        );
        spectrum::add_charts(run, &vectors.train)?;
        sweep_bands(run, &vectors, "Figure 11: PWMSM(1, k)", "k", (40..=FEATURE_COUNT).step_by(6), |k| {
            (1, k)
        })?;
        sweep_bands(run, &vectors, "Figure 12: PWMSM(j, 118)", "j", 1..=20, |j| (j, 118))?;
        run.add_figure(roc);
    }
    Ok(())
}

/// Accuracy and equal error rate over a range of bands, as a chart and as a field of the row PWMSM(1,118).
fn sweep_bands(
    run: &mut Run,
    vectors: &Split,
    caption: &str,
    variable: &str,
    values: impl Iterator<Item = usize>,
    band_bounds: fn(usize) -> (usize, usize),
) -> Result<()> {
    let (mut accuracies, mut error_rates, mut points) = (Vec::new(), Vec::new(), Vec::new());
    for value in values {
        let (first, last) = band_bounds(value);
        let evaluation = Evaluation::new(
            method_recipe(with_paper_dimensions(Ensemble::pwmsm(Band::new(first, last)?))),
            vectors,
        )?;
        let (accuracy, eer) =
            (100.0 * evaluation.accuracy()?, 100.0 * evaluation.compute_roc()?.equal_error_rate());
        accuracies.push((value as f64, accuracy));
        error_rates.push((value as f64, eer));
        points.push(serde_json::json!({ variable: value, "accuracy": accuracy, "eer": eer }));
    }
    run.annotate("PWMSM(1,118)", &format!("sweep of {variable}"), points.into());
    run.add_figure(
        LineChart::new(caption, variable, "%")
            .line("accuracy", accuracies)
            .dashed("equal error rate", error_rates),
    );
    Ok(())
}
