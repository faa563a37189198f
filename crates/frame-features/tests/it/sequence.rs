use ndarray::{Array2, array};
use subspace_frame_features::{Centre, Stack, TimeIndex};

#[test]
fn centring_ignores_zero_frames() {
    let centred = |frames: Array2<f32>| Centre { share: 0.5 }.apply(frames.view()).unwrap();
    assert_eq!(centred(array![[1.0], [0.0], [7.0]]), array![[-1.0], [0.0], [5.0]]);
    assert_eq!(centred(array![[0.0]]), array![[0.0]]);
}

#[test]
fn the_peak_moves_from_the_first_bin_to_the_last() {
    let frames = array![[3e-20, 4e-20], [0.0, 0.0], [0.0, 2.0], [5.0, 0.0], [1e20, 0.0]];
    let indexed = TimeIndex { bins: 3, width: 1e-3, weight: 0.5 }.apply(frames.view()).unwrap();
    let half = 0.125_f32.sqrt();
    let expected = array![
        [0.6, 0.8, 0.5, 0.0, 0.0],
        [0.0, 0.0, 0.0, 0.0, 0.0],
        [0.0, 1.0, 0.0, 0.5, 0.0],
        [1.0, 0.0, 0.0, half, half],
        [1.0, 0.0, 0.0, 0.0, 0.5]
    ];
    assert!((indexed - expected).iter().all(|x| x.abs() < 1e-6));
}

#[test]
fn time_index_width_is_a_standard_deviation_in_bins() {
    let indexed = TimeIndex { bins: 9, width: 2.0, weight: 1.0 }.apply(array![[1.0]].view()).unwrap();
    assert!((indexed[[0, 1 + 6]] / indexed[[0, 1 + 4]] - (-0.5_f32).exp()).abs() < 1e-6);
}

#[test]
fn stacks_skip_zero_frames_and_stretch_short_sequences() {
    let frames = array![[1.0], [0.0], [2.0], [3.0]];
    assert_eq!(Stack { frames: 2, step: 1 }.apply(frames.view()).unwrap(), array![[1.0, 2.0], [2.0, 3.0]]);
    assert_eq!(
        Stack { frames: 6, step: 1 }.apply(frames.view()).unwrap(),
        array![[1.0, 1.0, 2.0, 2.0, 3.0, 3.0]]
    );
    assert_eq!(Stack { frames: 2, step: 1 }.apply(Array2::zeros((3, 1)).view()).unwrap(), array![[0.0, 0.0]]);
    assert_eq!(Stack { frames: 2, step: 2 }.apply(frames.view()).unwrap(), array![[1.0, 3.0]]);
    assert!(Stack { frames: 0, step: 1 }.apply(frames.view()).is_err());
}
