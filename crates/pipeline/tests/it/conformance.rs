//! Every encoder works with every head.

use ndarray::{Array2, Array3};
use subspace_pipeline::{Context, Frames, HeadKind, Image, Model, Recipe, Sample, Settings};

use super::{compute_accuracy, create_sample, generate_noise, get_fixture, run_with_threads};

const CLASS_COUNT: usize = 4;
const NETWORK: &str =
    "{ branches = [{ stages = [{ filters = 3, size = [3, 3] }, { filters = 3, size = [3, 3] }] }] }";

/// Stripes on a tinted background. Both depend on the class.
fn generate_image(class: usize, seed: u64) -> Image<'static> {
    let noise = generate_noise(16, 16, seed);
    let pixel = |(y, x, channel): (usize, usize, usize)| {
        let stripe = [y, x, x + y, x + 16 - y][class] / 2 % 2;
        (40.0 + 90.0 * f32::from(channel == class) + 80.0 * stripe as f32 + 20.0 * noise[[y, x]]) as u8
    };
    Image::Bytes(Array3::from_shape_fn((16, 16, 3), pixel).into())
}

fn generate_vectors(class: usize, seed: u64) -> Frames<'static> {
    Frames::Vectors((generate_noise(5, 20, seed + 100) * 0.3 + generate_noise(1, 20, class as u64)).into())
}

fn generate_image_set(class: usize, seed: u64) -> Frames<'static> {
    Frames::Images((0..3).map(|frame| generate_image(class, 3 * seed + frame)).collect())
}

fn generate_single_image(class: usize, seed: u64) -> Frames<'static> {
    Frames::Images(vec![generate_image(class, seed)])
}

fn check_heads(recipe: &str, generate: fn(usize, u64) -> Frames<'static>) {
    let create = |index: usize| {
        let class = index % CLASS_COUNT;
        let label = create_sample(class, Array2::default((0, 0))).label;
        Sample { label, ..Sample::new(index.to_string(), generate(class, index as u64)) }
    };
    let (training, queries) = (Vec::from_iter((0..24).map(create)), Vec::from_iter((24..32).map(create)));
    for head in [HeadKind::Subspace, HeadKind::Linear, HeadKind::Cosine] {
        let case = format!("{recipe} with the {} head", head.name());
        let settings = Settings { head: Some(head), ..Settings::default() };
        let recipe = settings.apply(Recipe::from_toml(recipe).unwrap()).unwrap();
        let fit =
            || recipe.fit(&training, &Context::default()).unwrap_or_else(|error| panic!("{case}: {error}"));
        let model = run_with_threads(1, &fit);
        assert_eq!(model.head_kind(), Some(head), "{case}");
        assert_eq!(compute_accuracy(&model, &queries), 1.0, "{case}");

        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("model");
        model.save(&path).unwrap();
        let score = |model: &Model| model.scores(&queries, &Context::default()).unwrap();
        let expected = score(&model);
        assert_eq!(run_with_threads(3, &|| score(&Model::load(&path).unwrap())), expected, "{case}");
        assert!(run_with_threads(3, &fit).to_bytes().unwrap() == model.to_bytes().unwrap(), "{case}");

        let best = model.predict(&queries, 1, &Context::default()).unwrap();
        for (best, scores) in best.iter().zip(expected.outer_iter()) {
            assert!(scores.iter().all(|&score| score <= best[0].score + 1e-5), "{case}");
        }
    }
}

#[test]
fn vectors() {
    check_heads("kind = 'sets'", generate_vectors);
}

#[test]
fn pixels() {
    let features = "{ pixels = { size = [8, 8], colour = 'rgb' } }";
    check_heads(&format!("kind = 'sets'\npictures = {features}"), generate_image_set);
    check_heads(&format!("kind = 'images'\nfeatures = {features}"), generate_single_image);
}

#[test]
fn hsnet() {
    let features =
        format!("{{ histograms = {{ size = [16, 16], sketch.dimension = 128, network = {NETWORK} }} }}");
    check_heads(&format!("kind = 'sets'\npictures = {features}"), generate_image_set);
    check_heads(&format!("kind = 'images'\nfeatures = {features}"), generate_single_image);
    check_heads(&format!("kind = 'images'\nnetwork = {NETWORK}"), generate_single_image);
}

#[test]
fn onnx() {
    let features = format!("{{ onnx.model = '{}' }}", get_fixture("models/network.onnx").display());
    check_heads(&format!("kind = 'sets'\npictures = {features}"), generate_image_set);
    check_heads(&format!("kind = 'images'\nfeatures = {features}"), generate_single_image);
}

#[test]
fn temporal() {
    check_heads("kind = 'sets'\ntemporal = {}", generate_vectors);
    check_heads("kind = 'sets'\ntemporal = {}\npictures.pixels.size = [8, 8]", generate_image_set);
}
