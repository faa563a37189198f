use ndarray::{Array1, Array2, Axis};
use subspace_frame_features::{Error, PcaParams};
use subspace_linalg_backend::Real;

use super::{assert_close, random_frames};

#[test]
fn whitened_components_have_unit_covariance_at_any_scale() {
    for (rows, columns, scale) in [(40, 6, 1.0), (9, 30, 1e-25), (9, 30, 1e25)] {
        let frames = random_frames(rows, columns) * scale;
        let pca =
            PcaParams { dimension: 5, centre: true, whiten: true }.fit(frames.view(), f32::faer()).unwrap();
        let components = pca.transform(frames.view(), f32::faer()).unwrap();
        assert_close(&(components.t().dot(&components) / rows as f32), &Array2::eye(5), 1e-4);
        assert!(components.sum_axis(Axis(0)).iter().all(|sum| sum.abs() < 1e-3));
    }
}

#[test]
fn uncentred_pca_preserves_inner_products_at_full_rank() {
    let frames = random_frames(4, 10);
    let pca = PcaParams::default().fit(frames.view(), f32::faer()).unwrap();
    let components = pca.transform(frames.view(), f32::faer()).unwrap();
    assert_eq!(pca.output_dimension(), 4);
    assert_close(&components.dot(&components.t()), &frames.dot(&frames.t()), 1e-3);
}

#[test]
fn parallel_fit_is_bit_identical_and_reports_the_first_invalid_row() {
    let mut frames = random_frames(40, 30_000);
    let params = PcaParams { dimension: 5, centre: true, whiten: true };
    let run_with_threads = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| params.fit(frames.view(), f32::faer())?.transform(frames.view(), f32::faer()))
    };
    assert_eq!(run_with_threads(1).unwrap(), run_with_threads(3).unwrap());
    (frames[[19, 29_999]], frames[[20, 0]]) = (f32::NAN, f32::NAN);
    assert!(matches!(params.fit(frames.view(), f32::faer()), Err(Error::NotFinite { row: 19 })));
}

#[test]
fn zero_frames_are_ignored_in_fit_and_stay_zero() {
    let params = PcaParams { centre: true, ..PcaParams::default() };
    let mut frames = random_frames(8, 3);
    let expected = params.fit(frames.view(), f32::faer()).unwrap();
    frames.push_row(Array1::zeros(3).view()).unwrap();
    assert_eq!(params.fit(frames.view(), f32::faer()).unwrap(), expected);
    assert!(expected.transform(frames.view(), f32::faer()).unwrap().row(8).iter().all(|&x| x == 0.0));
    for constant in [Array2::ones((4, 3)), Array2::zeros((4, 3)), Array2::zeros((0, 3))] {
        assert!(matches!(params.fit(constant.view(), f32::faer()), Err(Error::NoVariation(_))));
    }
    let mismatched = expected.transform(Array2::ones((1, 2)).view(), f32::faer());
    assert!(matches!(mismatched, Err(Error::Dimension { found: 2, expected: 3 })));
}
