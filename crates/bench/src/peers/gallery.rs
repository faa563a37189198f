//! Benchmarks top-5 search over a million references against batched NumPy.

use std::fs;
use std::time::Instant;

use anyhow::{Result, ensure};
use ndarray::{Array2, Array3, s};
use subspace_core::{Angles, Gallery, Match, Scorer};
use subspace_ensemble::{Class, Ensemble};
use subspace_pipeline::{ClassSummary, Context, Frames, Model, Sample, SetRecipe, Trainer};

use super::{Harness, Row};
use crate::generated::{max_abs_difference, orthonormal_bases, random_bases, random_matrix};
use crate::timing::{format_duration, measure_min_time};

const REFERENCES: usize = 1_000_000;
const QUERIES: usize = 64;
const CLUSTERS: u64 = 10_000;
const RANK: usize = 5;
const DIMENSION: usize = 128;
const TOP: usize = 5;

/// NumPy is timed on a subset: its time is linear in the references, and a million would take a minute at S[1].
const PEER_REFERENCES: usize = 40_000;

pub(super) fn run(harness: &mut Harness) -> Result<()> {
    measure_search_memory(harness)?;
    let (query_bases, reference_bases) = (clustered_bases(1, QUERIES), clustered_bases(2, REFERENCES));
    let subset_bases = reference_bases.slice(s![..PEER_REFERENCES, .., ..]);
    harness.write_array("queries", &query_bases)?;
    harness.write_array("references", &subset_bases)?;
    let (queries, subset) = (Gallery::from_bases(query_bases.view())?, Gallery::from_bases(subset_bases)?);
    let references = Gallery::from_bases(reference_bases.view())?;
    drop(reference_bases);
    let single_query = Gallery::from_subspaces(DIMENSION, [queries.subspace(0)?])?;

    for angles in [1, RANK] {
        let scorer = Scorer::new(Angles::First(angles));
        let (found, seconds) = measure_min_time(|| scorer.top_k(&queries, &references, TOP))?;
        let single_query_seconds = measure_min_time(|| scorer.top_k(&single_query, &references, TOP))?.1;
        check_against_exhaustive_search(&found, scorer.all_pairs(&queries, &references)?)?;

        let peer_seconds = harness.run_peer("scoring.py", &[&angles.to_string(), &TOP.to_string()])?;
        let found = scorer.top_k(&queries, &subset, TOP)?;
        let scores = found.iter().flatten().map(|found| &found.score);
        let difference = max_abs_difference(scores, &harness.read_array::<Array2<f32>>("scores")?);
        ensure!(difference < 1e-4, "the best scores differ from NumPy's by {difference}");
        harness.add_row(Row {
            job: format!("top {TOP} of {REFERENCES} for {QUERIES}, d {DIMENSION}, m {RANK}, t {angles}"),
            peer: "NumPy",
            unit: "pair",
            seconds: seconds / (QUERIES * REFERENCES) as f64,
            peer_seconds: peer_seconds / (QUERIES * PEER_REFERENCES) as f64,
            note: format!(
                "same as exhaustive; one query {}; peer timed on {PEER_REFERENCES}",
                format_duration(single_query_seconds)
            ),
        });
    }
    measure_model_file(harness, references, &queries)
}

/// Measures the increase in peak memory during a search. Only Linux supports resetting the peak.
fn measure_search_memory(harness: &mut Harness) -> Result<()> {
    let queries = Gallery::from_bases(random_bases::<f32>(1, [100, 7, 256]).view())?;
    let references = Gallery::from_bases(random_bases::<f32>(2, [100_000, 7, 256]).view())?;
    let peak = || -> Option<f64> {
        let status = fs::read_to_string("/proc/self/status").ok()?;
        status.split("VmHWM:").nth(1)?.split_whitespace().next()?.parse().ok()
    };
    let before = fs::write("/proc/self/clear_refs", "5").ok().and_then(|()| peak());
    let seconds = measure_min_time(|| Scorer::new(Angles::First(1)).top_k(&queries, &references, TOP))?.1;
    if let Some((before, after)) = before.zip(peak()) {
        let (time, megabytes) = (format_duration(seconds), (after - before) / 1024.0);
        harness.add_note(format!(
            "Top {TOP} of 100000 for 100, d 256, m 7, t 1: {time}, and {megabytes:.1} MB of memory."
        ));
    }
    Ok(())
}

/// Saves the references as a model with one class each, then loads and searches the file.
fn measure_model_file(harness: &mut Harness, references: Gallery<f32>, queries: &Gallery<f32>) -> Result<()> {
    let sample = |i: usize| {
        anyhow::Ok(
            Sample::new("query", Frames::Vectors(queries.basis(i)?.to_owned().into()))
                .labelled(i.to_string()),
        )
    };
    let samples = (0..QUERIES).map(sample).collect::<Result<Vec<_>>>()?;
    let method = Ensemble::msm().dimensions(RANK, RANK).similarity(Angles::First(1));
    let recipe = SetRecipe { method: Some(method), calibrate: false, ..SetRecipe::default() };
    let class = |i| {
        let reference = references.subspace(i)?;
        anyhow::Ok((
            format!("{i:07}"),
            ClassSummary::Subspaces(Class::new(reference.truncated(0), vec![reference])),
        ))
    };
    let classes = (0..REFERENCES).map(class).collect::<Result<_>>()?;
    drop(references);
    let context = Context::default();
    let model = Trainer::new(&recipe.into(), &samples, &context)?.finish(classes, &context)?;
    let expected = model.predict(&samples, TOP, &context)?;

    let path = harness.directory().join("gallery.model");
    let save_time = measure_min_time(|| model.save(&path))?.1;
    drop(model);
    let (model, load_time) = measure_min_time(|| Model::load(&path))?;
    let start = Instant::now();
    ensure!(
        model.predict(&samples, TOP, &context)? == expected,
        "the mapped model gives different predictions"
    );
    let first_query_time = start.elapsed().as_secs_f64();
    let warm_query_time = measure_min_time(|| model.predict(&samples, TOP, &context))?.1;
    let [save_time, load_time, first_query_time, warm_query_time] =
        [save_time, load_time, first_query_time, warm_query_time].map(format_duration);
    harness.add_note(format!(
        "A model of {REFERENCES} classes saves in {save_time} and loads in {load_time}. {QUERIES} queries take {first_query_time} \
         while its checksums are verified, and {warm_query_time} after that."
    ));
    Ok(())
}

/// Bases in many clusters. All centres share a common component, as features of one object category do, so
/// impostors are far from orthogonal and pruning is not trivial.
fn clustered_bases(seed: u64, count: usize) -> Array3<f32> {
    let shared = random_matrix::<f32>(0, RANK, DIMENSION) * 0.8;
    let centres: Vec<_> =
        (1..=CLUSTERS).map(|cluster| random_matrix::<f32>(cluster, RANK, DIMENSION) + &shared).collect();
    orthonormal_bases([count, RANK, DIMENSION], |set| {
        random_matrix::<f32>(seed << 32 | set, RANK, DIMENSION) * 0.5 + &centres[(set % CLUSTERS) as usize]
    })
}

fn check_against_exhaustive_search(found: &[Vec<Match<f32>>], scores: Array2<f32>) -> Result<()> {
    for (query, (found, scores)) in found.iter().zip(scores.rows()).enumerate() {
        let mut all = scores.to_vec();
        let best = all.select_nth_unstable_by(TOP, |a, b| b.total_cmp(a)).0;
        best.sort_by(|a, b| b.total_cmp(a));
        // Compared by score, since rounding may order two nearly equal references either way.
        let difference = max_abs_difference(found.iter().map(|found| &scores[found.index]), &*best);
        ensure!(found.len() == TOP && difference < 1e-6, "the search missed a reference for query {query}");
    }
    Ok(())
}
