use ndarray::{Array2, Axis, array};
use subspace_frame_features::{KernelMap, KernelParams};
use subspace_linalg_backend::Real;

use super::exp::exp_clamped;
use super::{assert_close, random_frames};

fn naive_kernel(a: &Array2<f32>, training: &Array2<f32>, width: f32) -> Array2<f32> {
    let squared_sigma = 2.0 * training.var_axis(Axis(0), 0.0).sum() * width * width;
    Array2::from_shape_fn((a.nrows(), training.nrows()), |(i, j)| {
        (-(&a.row(i) - &training.row(j)).pow2().sum() / (2.0 * squared_sigma)).exp()
    })
}

fn fit_transform(params: KernelParams, training: &Array2<f32>, frames: &Array2<f32>) -> Array2<f32> {
    params.fit(training.view(), f32::faer()).unwrap().transform(frames.view(), f32::faer()).unwrap()
}

#[test]
fn exp_clamped_matches_exp_within_its_range() {
    for x in (0..=40_000).map(|step| step as f32 / -1000.0) {
        assert!((f64::from(exp_clamped(x)) / f64::from(x).exp() - 1.0).abs() < 2e-7, "{x}");
    }
    assert_eq!([exp_clamped(0.1), exp_clamped(-1e30)], [1.0, exp_clamped(-40.0)]);
    assert!(exp_clamped(f32::NAN).is_nan());
}

#[test]
fn kernel_is_exact_when_every_frame_is_a_landmark() {
    let (training, others) = (random_frames(30, 5), random_frames(200, 5));
    for (scale, residual) in [(1.0, 0), (1e-20, 128), (1e20, 128)] {
        let params = KernelParams { residual, ..KernelParams::default() };
        let [a, b] =
            [&others, &training].map(|frames| fit_transform(params, &(&training * scale), &(frames * scale)));
        assert_close(&a.dot(&b.t()), &naive_kernel(&others, &training, 0.5), 2e-3);
    }
}

#[test]
fn landmarks_approximate_the_kernel_of_many_frames() {
    let frames = random_frames(400, 3);
    let rows = fit_transform(KernelParams { landmarks: 100, ..KernelParams::default() }, &frames, &frames);
    assert_close(&rows.dot(&rows.t()), &naive_kernel(&frames, &frames, 0.5), 0.08);
}

#[test]
fn residual_features_separate_outliers_and_zero_frames_stay_zero() {
    let frames = array![[50.0, 50.0], [50.0, 50.01], [-70.0, 9.0], [0.0, 0.0]];
    let rows = fit_transform(KernelParams::default(), &random_frames(20, 2), &frames);
    let products = rows.dot(&rows.t());
    assert!((products[[0, 0]] - 1.0).abs() < 1e-5 && products[[0, 1]] > 0.99 && products[[0, 2]].abs() < 0.3);
    assert_eq!(products[[3, 3]], 0.0);
}

#[test]
fn deserialization_validates_the_shapes() {
    let map = KernelParams::default().fit(random_frames(5, 2).view(), f32::faer()).unwrap();
    let mut saved = serde_json::to_value(&map).unwrap();
    assert_eq!(serde_json::from_value::<KernelMap>(saved.clone()).unwrap(), map);
    saved["axes"] = saved["landmarks"].clone();
    assert!(serde_json::from_value::<KernelMap>(saved).is_err());
}
