use hsnet::ndarray::{Array1, Array3, Array4, s};
use hsnet::*;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{generate_waves, naive};

fn assert_close(actual: Array1<f32>, naive: &Array1<f64>) {
    assert_eq!(actual.len(), naive.len());
    for (index, (&actual, &naive)) in actual.iter().zip(naive).enumerate() {
        assert!(
            (f64::from(actual) - naive).abs() <= 1e-5 * naive,
            "feature {index}: {actual} against {naive}"
        );
    }
}

/// Filters of small integers, on which `f32` is exact: no response is merely near zero.
fn generate_integer_branch(channels: usize, rng: &mut ChaCha8Rng) -> Branch {
    let depth = rng.random_range(1..=3);
    let stages = (0..depth).map(|index| {
        let filters = rng.random_range(1..=if depth == 3 && index < 2 { 3 } else { 10 });
        let (height, width) = (rng.random_range(1..=5), rng.random_range(1..=5));
        let shape = (filters, height, width, if index == 0 { channels } else { 1 });
        Stage::given(Array4::from_shape_simple_fn(shape, || rng.random_range(-1..=1) as f32))
    });
    let stages = stages.collect();
    let (size, overlap) = ([rng.random_range(2..=3), rng.random_range(2..=3)], [0.0, 0.3, 0.5]);
    let overlap = overlap[rng.random_range(0..3)];
    let blocks = [Blocks::Grid { count: size, overlap }, Blocks::Pixels { size, overlap }];
    let pyramids = [None, Some(Pyramid::Sum(vec![2, 1])), Some(Pyramid::Max(vec![2, 1]))];
    let normalizations = [Normalization::Counts, Normalization::SquareRoot, Normalization::TiedRank];
    Branch {
        stages,
        absolute: rng.random(),
        shrink: rng.random_range(1..=2),
        pooling: Pooling {
            blocks: blocks[rng.random_range(0..2)],
            pyramid: pyramids[rng.random_range(0..3)].clone(),
        },
        normalization: normalizations[rng.random_range(0..3)],
        weight: rng.random_range(0.5..2.0),
    }
}

#[test]
fn histograms_match_the_naive_implementation() {
    for seed in 0..96 {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let shape = (rng.random_range(12..26), rng.random_range(12..39), rng.random_range(1..5));
        let mirror = rng.random();
        let branches =
            (0..rng.random_range(1..=2)).map(|_| generate_integer_branch(shape.2, &mut rng)).collect();
        let images = [(); 2].map(|()| Array3::from_shape_simple_fn(shape, || rng.random_range(0..8) as f32));
        let network = NetworkParams { mirror, ..NetworkParams::new(branches) }.fit(&images, &[]).unwrap();
        for (actual, image) in network.extract(&images).unwrap().outer_iter().zip(&images) {
            assert_close(actual.to_owned(), &naive::compute_features(&network, &image.mapv(f64::from)));
        }
    }
}

#[test]
fn cell_counts_may_exceed_u16() {
    let image = Array3::from_shape_fn((300, 301, 1), |(y, x, _)| f32::from(y * x % 97 > 0));
    let branch = Branch::new(vec![Stage::given(Array4::ones((1, 1, 1, 1)))]);
    let params =
        NetworkParams::new(vec![branch]).with_pooling(Blocks::Grid { count: [1, 1], overlap: 0.0 }.into());
    let network = params.fit(&[image.view()], &[]).unwrap();
    let actual = network.extract(&[image.view()]).unwrap();
    assert_close(actual.row(0).to_owned(), &naive::compute_features(&network, &image.mapv(f64::from)));
}

#[test]
fn float_and_byte_features_match_the_naive_implementation() {
    let (images, labels) = generate_waves(12, (19, 23, 3), 1);
    for preset in [Preset::HsNet, Preset::LdaNet, Preset::PcaNet40] {
        let network = preset.network().fit(&images, &labels).unwrap();
        let floats = network.extract(&images[..3]).unwrap();
        let naive = naive::compute_features(&network, &images[2].mapv(|byte| f64::from(byte) / 255.0));
        assert!(floats.row(2).mapv(f64::from).dot(&naive) > 0.999, "{preset}");
        let ByteFeatures { bytes, scales } = network.extract_bytes(&images[..3]).unwrap();
        for ((row, column), &byte) in bytes.indexed_iter() {
            assert!((f32::from(byte) - floats[[row, column]] / scales[row]).abs() <= 0.501);
        }
        assert_eq!(bytes.row(2).iter().max(), Some(&255));
    }
}

#[test]
fn flat_regions_get_the_code_zero_at_any_brightness() {
    let (images, _) = generate_waves(6, (27, 27, 3), 2);
    let params = Preset::PcaNet.network().with_pooling(Blocks::Pixels { size: [9, 9], overlap: 0.0 }.into());
    let network = params.fit(&images, &[]).unwrap();
    for level in [0u8, 1, 77, 201, 255] {
        let features = network.extract(&[Array3::from_elem((27, 27, 3), level)]).unwrap();
        let features = features.into_shape_with_order((8, 9, 256)).unwrap();
        assert!(features.slice(s![.., 4, 0]).iter().all(|&feature| feature > 0.0));
        assert_eq!(features.slice(s![.., 4, 1..]).sum(), 0.0);
    }
}

#[test]
fn mirrored_network_is_invariant_to_horizontal_flips() {
    let (images, labels) = generate_waves(6, (16, 21, 3), 3);
    let network = Preset::HsNetFast.network().fit(&images, &labels).unwrap();
    let views = [images[2].view(), images[2].slice(s![.., ..;-1, ..]), images[2].slice(s![..;-1, .., ..])];
    let features = network.extract(&views).unwrap();
    assert_eq!(features.row(0), features.row(1));
    assert_ne!(features.row(0), features.row(2));
}

#[test]
fn every_preset_classifies_and_round_trips_bit_identically() {
    let ((train, labels), (test, expected_labels)) =
        (generate_waves(18, (20, 20, 3), 4), generate_waves(9, (20, 20, 3), 5));
    for preset in Preset::ALL {
        let classifier = ClassifierParams::from(preset).fit_partly_labelled(&train, &labels).unwrap();
        assert_eq!(classifier.predict(&test).unwrap().mapv(Some).to_vec(), expected_labels, "{preset}");
        let reloaded: Classifier =
            serde_json::from_str(&serde_json::to_string(&classifier).unwrap()).unwrap();
        assert_eq!(reloaded.scores(&test).unwrap(), classifier.scores(&test).unwrap());
        assert_eq!(preset.name().to_lowercase().parse::<Preset>().unwrap(), preset);
    }
}

#[test]
fn results_are_bit_identical_at_any_thread_count() {
    let (images, labels) = generate_waves(40, (14, 15, 1), 6);
    let run = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let network = pool.install(|| Preset::HsNetFast.network().fit(&images, &labels)).unwrap();
        (network.filters().to_vec(), pool.install(|| network.extract_bytes(&images)).unwrap())
    };
    assert_eq!(run(1), run(3));
}
