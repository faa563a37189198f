use ndarray::Array2;
use subspace_frame_features::{Sketch, normalize_rows};

use super::{assert_close, random_frames};

#[test]
fn inner_products_are_approximately_preserved() {
    let frames = normalize_rows((random_frames(12, 30_001) - 1.3).view()).unwrap();
    let sketches = Sketch::default().apply(frames.view()).unwrap();
    assert_eq!(sketches.ncols(), 4096);
    assert_close(&sketches.dot(&sketches.t()), &frames.dot(&frames.t()), 0.07);
}

#[test]
fn every_feature_maps_to_exactly_one_column() {
    let sketches = Sketch { dimension: 7, seed: 3 }.apply(Array2::<u8>::eye(40).view()).unwrap();
    assert!(sketches.outer_iter().all(|row| row.abs().sum() == 1.0));
    assert_eq!(Sketch::default().apply(Array2::<u8>::eye(40).view()).unwrap(), Array2::<f32>::eye(40));
}
