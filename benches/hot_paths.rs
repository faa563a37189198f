//! Criterion benches of the hot paths: `cargo bench -p subspace-bench [FILTER]`.

#![allow(missing_docs, reason = "criterion's macros define undocumented functions")]

#[path = "../crates/bench/src/generated.rs"]
#[allow(dead_code, reason = "the comparisons use the rest")]
mod generated;

use std::time::Duration;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use generated::{random_bases, random_frames, random_matrix};
use hsnet::{ClassifierParams, Preset};
use ndarray::Array3;
use subspace_core::{Angles, Gallery, Scorer, Size, Subspace, SubspaceParams, principal_axes};
use subspace_ensemble::{Band, Ensemble};
use subspace_linalg_backend::linked;
use subspace_pipeline::{Context, Frames, Model, Sample, SetRecipe};

fn random_gallery(seed: u64, shape: [usize; 3]) -> Gallery<f32> {
    Gallery::from_bases(random_bases(seed, shape).view()).unwrap()
}

fn bench_scoring(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("score");
    for (dimension, rank, angles) in [(100, 7, 1), (256, 7, 1), (256, 7, 7), (384, 10, 5), (512, 20, 4)] {
        let (queries, references) =
            (random_gallery(1, [100, rank, dimension]), random_gallery(2, [500, rank, dimension]));
        let scorer = Scorer::new(Angles::First(angles)).backend(linked());
        group.throughput(Throughput::Elements(100 * 500));
        group.bench_function(format!("d{dimension}-m{rank}-t{angles}"), |bencher| {
            bencher.iter(|| scorer.all_pairs(&queries, &references).unwrap());
        });
    }
}

fn bench_search(criterion: &mut Criterion) {
    let references = random_gallery(2, [50_000, 5, 128]);
    let mut group = criterion.benchmark_group("top-5");
    for count in [1, 64] {
        let (queries, scorer) =
            (random_gallery(1, [count, 5, 128]), Scorer::new(Angles::First(1)).backend(linked()));
        group.throughput(Throughput::Elements((count * references.len()) as u64));
        group.bench_function(format!("{count}-queries"), |bencher| {
            bencher.iter(|| scorer.top_k(&queries, &references, 5).unwrap());
        });
    }
}

fn bench_fitting(criterion: &mut Criterion) {
    let (set, rows, basis) = (
        random_frames::<f32>(1, 181, 512),
        random_frames::<f32>(2, 600, 8000),
        random_matrix::<f32>(3, 7, 100),
    );
    let params = SubspaceParams::new(Size::Dimension(20)).backend(linked());
    criterion.bench_function("fit/181x512", |bencher| bencher.iter(|| params.fit(set.view()).unwrap()));
    criterion.bench_function("principal-axes/600x8000", |bencher| {
        bencher.iter(|| principal_axes(rows.view(), 100, linked()).unwrap());
    });
    criterion.bench_function("span/7x100", |bencher| {
        bencher.iter(|| Subspace::span(basis.view(), 0.0, linked()).unwrap())
    });
}

fn bench_ensemble(criterion: &mut Criterion) {
    let sets: Vec<_> = (0..100).map(|seed| random_frames::<f32>(seed, 40, 256)).collect();
    let labels: Vec<_> = (0..sets.len()).collect();
    let method = Ensemble::mpwmsm(Band::new(3, 100).unwrap());
    let model = method.fit(&sets, &labels).unwrap();
    criterion.bench_function("mpwmsm/fit", |bencher| bencher.iter(|| method.fit(&sets, &labels).unwrap()));
    criterion.bench_function("mpwmsm/predict", |bencher| bencher.iter(|| model.predict(&sets).unwrap()));
}

fn bench_images(criterion: &mut Criterion) {
    let image = |seed| -> Array3<u8> {
        random_matrix::<f32>(seed, 32, 96)
            .mapv(|x| (128.0 + 70.0 * x) as u8)
            .into_shape_with_order((32, 32, 3))
            .unwrap()
    };
    let images: Vec<_> = (0..500).map(image).collect();
    let labels: Vec<_> = (0..images.len()).map(|i| i % 10).collect();
    let params = ClassifierParams::from(Preset::HsNet);
    let classifier = params.fit(&images, &labels).unwrap();
    let mut group = criterion.benchmark_group("hsnet");
    group.throughput(Throughput::Elements(images.len() as u64));
    group.bench_function("extract", |bencher| {
        bencher.iter(|| classifier.network().extract_bytes(&images).unwrap())
    });
    group.bench_function("train", |bencher| bencher.iter(|| params.fit(&images, &labels).unwrap()));
}

fn bench_model_file(criterion: &mut Criterion) {
    let create_sample = |class: u64| {
        Sample::new("", Frames::Vectors(random_matrix::<f32>(class, 5, 5000).into()))
            .labelled(class.to_string())
    };
    let recipe = SetRecipe { calibrate: false, ..SetRecipe::preset("msm").unwrap() };
    let model = recipe.fit(&Vec::from_iter((0..200).map(create_sample)), &Context::default()).unwrap();
    let bytes = model.to_bytes().unwrap();
    let mut group = criterion.benchmark_group("file");
    group.throughput(Throughput::Bytes(bytes.len() as u64));
    group.bench_function("encode", |bencher| bencher.iter(|| model.to_bytes().unwrap()));
    group.bench_function("decode", |bencher| bencher.iter(|| Model::from_bytes(&bytes).unwrap()));
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(10).warm_up_time(Duration::from_millis(300)).measurement_time(Duration::from_secs(1));
    targets = bench_scoring, bench_search, bench_fitting, bench_ensemble, bench_images, bench_model_file
}
criterion_main!(benches);
