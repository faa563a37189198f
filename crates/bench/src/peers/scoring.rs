//! Benchmarks all-pairs scoring against batched NumPy.

use anyhow::{Result, ensure};
use ndarray::{Array2, Array3, Axis, s};
use ndarray_npy::{ReadableElement, WritableElement};
use rayon::prelude::*;
use subspace_core::{Angles, Gallery, Real, Scorer};
use subspace_linalg_backend::Output;

use super::{Harness, Row};
use crate::generated::{max_abs_difference, random_bases};
use crate::timing::measure_min_time;

pub(super) struct Shape {
    dimension: usize,
    rank: usize,
    angles: usize,
    queries: usize,
    references: usize,
    is_f64: bool,
}

const fn f32_shape([dimension, rank, angles]: [usize; 3], queries: usize, references: usize) -> Shape {
    Shape { dimension, rank, angles, queries, references, is_f64: false }
}

pub(super) const TYPICAL_SHAPES: [Shape; 4] = [
    f32_shape([100, 7, 1], 300, 1500),
    f32_shape([256, 7, 1], 300, 1200),
    f32_shape([384, 10, 5], 200, 1000),
    f32_shape([512, 20, 4], 120, 500),
];

pub(super) const ATYPICAL_SHAPES: [Shape; 8] = [
    f32_shape([2048, 1, 1], 1000, 5000),
    f32_shape([30, 3, 1], 200, 5000),
    f32_shape([30, 13, 3], 100, 1000),
    f32_shape([2048, 40, 5], 50, 200),
    f32_shape([50_000, 3, 1], 60, 200),
    f32_shape([256, 7, 1], 1, 5000),
    f32_shape([100, 7, 1], 1, 30),
    Shape { is_f64: true, ..f32_shape([256, 7, 1], 200, 1000) },
];

pub(super) fn run(harness: &mut Harness, shapes: &[Shape]) -> Result<()> {
    shapes.iter().try_for_each(|shape| {
        if shape.is_f64 {
            compare_scores::<f64>(harness, shape)
        } else {
            compare_scores::<f32>(harness, shape)
        }
    })
}

fn compare_scores<F: Real + ReadableElement + WritableElement>(
    harness: &mut Harness,
    shape: &Shape,
) -> Result<()> {
    let &Shape { dimension, rank, angles, queries, references, is_f64 } = shape;
    let bases =
        [random_bases::<F>(1, [queries, rank, dimension]), random_bases(2, [references, rank, dimension])];
    harness.write_array("queries", &bases[0])?;
    harness.write_array("references", &bases[1])?;
    let galleries = [Gallery::from_bases(bases[0].view())?, Gallery::from_bases(bases[1].view())?];
    let pairs = (queries * references) as f64;
    let gemm_seconds = measure_gemm(&bases[0], &bases[1])?;
    for angles in (angles < rank).then_some(angles).into_iter().chain([rank]) {
        let (scores, seconds) =
            measure_min_time(|| Scorer::new(Angles::First(angles)).all_pairs(&galleries[0], &galleries[1]))?;
        let peer_seconds = harness.run_peer("scoring.py", &[&angles.to_string()])?;
        let difference = max_abs_difference(&scores, &harness.read_array::<Array2<F>>("scores")?);
        ensure!(
            difference < if is_f64 { 1e-10 } else { 1e-4 },
            "the scores differ from NumPy's by {difference}"
        );
        let precision = if is_f64 { ", f64" } else { "" };
        harness.add_row(Row {
            job: format!("score {queries} × {references}, d {dimension}, m {rank}, t {angles}{precision}"),
            peer: "NumPy",
            unit: "pair",
            seconds: seconds / pairs,
            peer_seconds: peer_seconds / pairs,
            note: format!(
                "{:.2}× the matrix product alone; differs by {difference:.0e}",
                seconds / gemm_seconds
            ),
        });
    }
    Ok(())
}

/// The time in seconds of only the product of the stacked bases, in cache-sized tiles that are discarded.
fn measure_gemm<F: Real>(queries: &Array3<F>, references: &Array3<F>) -> Result<f64> {
    let [queries, references] = [queries, references].map(|bases| {
        let (sets, rank, dimension) = bases.dim();
        bases.to_shape((sets * rank, dimension))
    });
    let (queries, references) = (queries?, references?);
    let tiles: Vec<_> = (queries.axis_chunks_iter(Axis(0), 384))
        .flat_map(|a| references.axis_chunks_iter(Axis(0), 512).map(move |b| (a, b)))
        .collect();
    let multiply = || {
        let tiles_per_thread = tiles.len().div_ceil(rayon::current_num_threads());
        tiles.par_chunks(tiles_per_thread).for_each(|tiles| {
            let mut out = Array2::zeros((tiles[0].0.nrows(), references.nrows().min(512)));
            for (a, b) in tiles {
                F::faer().gemm(out.slice_mut(s![..a.nrows(), ..b.nrows()]), Output::Replace, *a, b.t());
            }
        });
        anyhow::Ok(())
    };
    Ok(measure_min_time(multiply)?.1)
}
