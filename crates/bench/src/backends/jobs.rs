//! The backend benchmark jobs. Each returns a few values on which the backends must agree.

use std::path::Path;

use anyhow::Result;
use hsnet::Preset;
use ndarray::{Array2, s};
use subspace_core::{Angles, Gallery, Scorer, Size, SubspaceParams};
use subspace_datasets::published::{Split, bundled};
use subspace_linalg_backend::{Backend, Real, linked, parallel};
use subspace_pipeline::{Context, Recipe};

use crate::experiments::load_mpwmsm_job;
use crate::generated::{random_bases, random_frames, random_matrix};

#[derive(Clone, Copy)]
pub(super) enum Library {
    Faer,
    Linked,
}

impl Library {
    fn backend<F: Real>(self) -> Backend<F> {
        match self {
            Self::Faer => F::faer(),
            Self::Linked => linked(),
        }
    }
}

pub(super) struct Job {
    pub(super) name: String,
    /// Whether the job uses the thread pool. Factorisations are single-threaded.
    pub(super) is_parallel: bool,
    pub(super) tolerance: f64,
    pub(super) run: Box<dyn Fn(Library) -> Result<Vec<f64>> + Sync>,
}

pub(super) fn all_jobs(data: &Path) -> Result<Vec<Job>> {
    let mut jobs = numeric_jobs::<f32>("f32", 1e-4)?;
    jobs.extend(numeric_jobs::<f64>("f64", 1e-10)?);
    let fashion_mnist =
        bundled::fashion_mnist(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures"))?;
    let hsnet = Recipe::Images(Preset::HsNet.into());
    // Rounding differences in a filter can flip a hash bit, so the tolerance is loose.
    jobs.push(end_to_end_job("HS-Net, 1,500 Fashion-MNIST images", hsnet, fashion_mnist, 0.05));
    match load_mpwmsm_job(data) {
        Ok((recipe, split)) => jobs.push(end_to_end_job("MPWMSM, ETH-80", Recipe::Sets(recipe), split, 1e-3)),
        Err(error) => eprintln!("ETH-80 was skipped: {error:#}"),
    }
    Ok(jobs)
}

/// Fits a recipe and scores the test samples.
fn end_to_end_job(name: &str, recipe: Recipe, split: Split, tolerance: f64) -> Job {
    let run = move |library: Library| {
        let context = Context { backend: library.backend(), ..Context::default() };
        Ok(to_f64_vec(&recipe.fit(&split.train, &context)?.scores(&split.test, &context)?))
    };
    Job { name: format!("{name}, f32"), is_parallel: true, tolerance, run: Box::new(run) }
}

fn numeric_jobs<F: Real>(precision: &str, tolerance: f64) -> Result<Vec<Job>> {
    let mut jobs = Vec::new();
    let mut add_job = |name: &str, is_parallel, run: Box<dyn Fn(Backend<F>) -> Result<Vec<f64>> + Sync>| {
        let run = Box::new(move |library: Library| run(library.backend()));
        jobs.push(Job { name: format!("{name}, {precision}"), is_parallel, tolerance, run });
    };
    let subsample = |matrix: Array2<F>| to_f64_vec(matrix.slice(s![..;37, ..;41]));

    let (a, b) = (random_matrix::<F>(1, 1536, 1536), random_matrix::<F>(2, 1536, 1536));
    add_job(
        "product 1536³",
        true,
        Box::new(move |backend| Ok(subsample(parallel::product(backend, a.view(), b.view())))),
    );
    let rows = random_matrix::<F>(3, 1000, 4000);
    add_job(
        "Gram 1000 × 4000",
        true,
        Box::new(move |backend| Ok(subsample(parallel::gram(backend, rows.view())))),
    );
    let symmetric = F::faer().gram(random_matrix::<F>(4, 500, 600).view());
    add_job(
        "eigh 500",
        false,
        Box::new(move |backend| Ok(to_f64_vec(&backend.eigh(symmetric.view())?.values))),
    );
    let matrix = random_matrix::<F>(5, 300, 500);
    add_job(
        "SVD 300 × 500",
        false,
        Box::new(move |backend| Ok(to_f64_vec(&backend.svd(matrix.view())?.values))),
    );
    let rows = random_matrix::<F>(6, 200, 2000);
    add_job(
        "QR 200 × 2000",
        false,
        Box::new(move |backend| Ok(subsample(backend.orthonormalize(rows.view())))),
    );

    let sets: Vec<_> = (0..64).map(|seed| random_frames::<F>(seed, 181, 512)).collect();
    let fit = move |backend| {
        let views: Vec<_> = sets.iter().map(Array2::view).collect();
        let fitted = SubspaceParams::new(Size::Dimension(20)).backend(backend).fit_all(&views)?;
        Ok(to_f64_vec(fitted.iter().flat_map(|subspace| subspace.basis().slice_move(s![0, ..8]))))
    };
    add_job("fit 64 sets of 181 × 512", true, Box::new(fit));
    let queries = Gallery::from_bases(random_bases::<F>(1, [300, 7, 256]).view())?;
    let references = Gallery::from_bases(random_bases::<F>(2, [1000, 7, 256]).view())?;
    let score = move |backend| {
        Ok(subsample(Scorer::new(Angles::First(1)).backend(backend).all_pairs(&queries, &references)?))
    };
    add_job("score 300 × 1000, d 256, m 7", true, Box::new(score));
    Ok(jobs)
}

fn to_f64_vec<'a, F: Real>(values: impl IntoIterator<Item = &'a F>) -> Vec<f64> {
    values.into_iter().map(|value| value.to_double()).collect()
}
