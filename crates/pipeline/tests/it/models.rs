//! Small models to save and to damage.

use ndarray::{Array2, Array3};
use subspace_pipeline::{Context, Frames, Image, Model, Recipe, Sample, SetRecipe};

pub(super) fn generate_waves(frequencies: &[f32]) -> Vec<Sample<'static>> {
    let wave = |frequency: f32, start: f32| {
        let frames = Array2::from_shape_fn((6, 16), |(t, x)| (frequency * x as f32 + start + t as f32).sin());
        Sample::new("wave", Frames::Vectors(frames.into())).labelled(frequency.to_string())
    };
    frequencies.iter().flat_map(|&frequency| [wave(frequency, 0.0), wave(frequency, 0.5)]).collect()
}

fn generate_stripes() -> Vec<Sample<'static>> {
    let sample = |i: usize| {
        let pixel = |(y, x, _)| ((y * (i % 4) + x * (3 - i % 4) + i) * 37 % 256) as u8;
        let image = Image::Bytes(Array3::from_shape_fn((12, 12, 1), pixel).into());
        Sample::new("stripes", image).labelled((i % 4).to_string())
    };
    (0..12).map(sample).collect()
}

pub(super) fn fit_small_model() -> Model {
    let method = Some(subspace_ensemble::Ensemble::mwmsm().dimensions(2, 2));
    let recipe = Recipe::Sets(SetRecipe { method, ..SetRecipe::default() });
    recipe.fit(&generate_waves(&[0.2, 0.5, 0.8, 1.1]), &Context::default()).unwrap()
}

fn fit_temporal_model() -> Model {
    let recipe = "kind = 'sets'
    steps.discriminant.residual-dimension = 2
    [[temporal.network.branches]]
    shrink = 1
    channels = [0, 5]
    patch = { size = [3, 1, 1], dilation = 2, stride = [1, 1], remove-mean = true }
    coding.dictionary = { dimensions = 3, atoms = 4, threshold = 0.5, epsilon = 0.3 }
    levels = [[2, 1, 1]]
    weight = 1";
    Recipe::from_toml(recipe).unwrap().fit(&generate_waves(&[0.2, 0.5, 0.8]), &Context::default()).unwrap()
}

fn fit_image_model() -> (Model, Vec<Sample<'static>>) {
    let recipe = "kind = 'images'
    [[network.branches]]
    stages = [{ filters = 2, size = [3, 3] }, { filters = 3, size = [3, 3] }]
    [[network.dictionaries]]
    shrink = 1
    weight = 1
    steps = [
        { whiten = { size = [3, 3], dimensions = 4, ridge = 1 } },
        { match = { atoms = 3, threshold = 1, blocks.grid.count = [2, 2] } },
    ]";
    let sample = |period: usize| {
        let pixels = Array3::from_shape_fn((16, 16, 1), |(y, x, _)| ((x + y * y) % period * 30) as u8);
        Sample::new("stripes", Image::Bytes(pixels.into())).labelled(period.to_string())
    };
    let samples = vec![sample(3), sample(5)];
    (Recipe::from_toml(recipe).unwrap().fit(&samples, &Context::default()).unwrap(), samples)
}

/// A model of each kind, with samples that it can score.
pub(super) fn fit_models() -> Vec<(Model, Vec<Sample<'static>>)> {
    let fitted =
        |recipe| Recipe::from_toml(recipe).unwrap().fit(&generate_stripes(), &Context::default()).unwrap();
    vec![
        (fit_small_model(), generate_waves(&[0.3])),
        (fit_temporal_model(), generate_waves(&[0.3])),
        (fitted("kind = 'sets'"), generate_stripes()[..1].to_vec()),
        fit_image_model(),
    ]
}
