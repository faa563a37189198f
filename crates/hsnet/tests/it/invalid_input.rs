use hsnet::ndarray::{Array3, Array4};
use hsnet::*;

use super::generate_waves;

fn get_error_message(change: impl FnOnce(&mut Branch)) -> String {
    let (images, labels) = generate_waves(6, (12, 12, 1), 1);
    let mut branch = Branch::default();
    change(&mut branch);
    NetworkParams::new(vec![branch]).fit(&images, &labels).unwrap_err().to_string()
}

#[test]
fn invalid_hyperparameters_are_named_in_the_error() {
    let blocks = |size, overlap| Pooling::from(Blocks::Pixels { size, overlap });
    for (message, cause) in [
        (
            get_error_message(|branch| branch.stages[0].size = [13, 3]),
            "a filter of 13×3 does not fit in 12×12",
        ),
        (get_error_message(|branch| branch.stages[0].size = [0, 3]), "a filter's size"),
        (
            get_error_message(|branch| branch.stages[0].filters = 25),
            "needs 25 directions of its patch space, which has only 24",
        ),
        (get_error_message(|branch| branch.stages[0].filters = usize::MAX), "which has only 24"),
        (get_error_message(|branch| branch.stages[1].filters = 17), "at most 16 bits"),
        (
            get_error_message(|branch| branch.stages[0].bank = Bank::Gds { dimension: 1, skip: 8 }),
            "give 3 GDS directions",
        ),
        (
            get_error_message(|branch| branch.stages[0] = Stage::given(Array4::ones((2, 3, 3, 3)))),
            "expected [2, 3, 3, 1]",
        ),
        (
            get_error_message(|branch| {
                branch.stages[0] = Stage::given(Array4::from_elem((1, 1, 1, 1), f32::NAN))
            }),
            "NaN",
        ),
        (get_error_message(|branch| branch.stages.clear()), "number of stages"),
        (get_error_message(|branch| branch.shrink = 4), "does not fit in 3×3"),
        (get_error_message(|branch| branch.weight = f32::NAN), "weight is NaN"),
        (get_error_message(|branch| branch.pooling = blocks([4, 13], 0.0)), "a block of 4×13 does not fit"),
        (get_error_message(|branch| branch.pooling = blocks([4, 4], 1.0)), "overlap"),
        (
            get_error_message(|branch| branch.pooling.pyramid = Some(Pyramid::Max(vec![8]))),
            "leaves a cell without blocks",
        ),
    ] {
        assert!(message.contains(cause), "{message:?} lacks {cause:?}");
    }
}

#[test]
fn invalid_images_and_labels_are_rejected() {
    let (images, labels) = generate_waves(6, (12, 12, 1), 2);
    let params = Preset::HsNet.network();
    assert!(matches!(params.fit(&images[..0], &[]), Err(Error::NoImages)));
    assert!(matches!(params.fit(&images, &labels[..5]), Err(Error::LabelCount { .. })));
    assert!(matches!(params.fit(&images, &[]), Err(Error::TooFewClasses { found: 0, .. })));
    assert!(matches!(params.fit(&images, &[Some(4); 6]), Err(Error::TooFewClasses { found: 1, .. })));
    let one_image_per_class = Preset::LdaNet.network().fit(&images[..3], &labels[..3]);
    assert!(matches!(one_image_per_class, Err(Error::TooFewDirections { found: 0, .. })));
    let flat = [0u8, 77, 201].map(|level| Array3::from_elem((12, 12, 3), level));
    assert!(matches!(params.fit(&flat, &labels[..3]), Err(Error::Flat)));

    let network = params.fit(&images, &labels).unwrap();
    assert!(matches!(network.extract(&flat), Err(Error::ImageShape { index: 0, .. })));
    for value in [f32::NAN, f32::NEG_INFINITY, 1e30] {
        let bad = [0.5, value].map(|value| Array3::from_elem((12, 12, 1), value));
        assert!(matches!(network.extract_bytes(&bad), Err(Error::InImage { index: 1, .. })));
    }
    assert!(matches!(network.extract_bytes_into(&images, &mut [], &mut []), Err(Error::OutputSize { .. })));
    assert_eq!(network.extract(&images[..0]).unwrap().dim(), (0, 86_016));
}

#[test]
fn inconsistent_serialized_network_is_rejected() {
    let (images, labels) = generate_waves(6, (12, 12, 1), 3);
    let saved = serde_json::to_value(Preset::HsNet.network().fit(&images, &labels).unwrap()).unwrap();
    for (pointer, value) in [
        ("/shape/channels", serde_json::json!(3)),
        ("/shape/height", serde_json::json!(u64::MAX)),
        ("/params/branches/0/stages/1/filters", serde_json::json!(7)),
        ("/banks/1", serde_json::json!([])),
        ("/banks", serde_json::json!([[], []])),
    ] {
        let mut corrupted = saved.clone();
        *corrupted.pointer_mut(pointer).unwrap() = value;
        assert!(serde_json::from_value::<Network>(corrupted).is_err(), "{pointer}");
    }
}

#[test]
fn from_parts_restores_a_network_and_validates_its_filters() {
    let (images, labels) = generate_waves(6, (12, 12, 1), 4);
    let network = Preset::HsNet.network().fit(&images, &labels).unwrap();
    let restore = |filters| Learner::from_parts(network.params().clone(), network.shape(), filters);

    let learner = restore(network.filters().to_vec()).unwrap();
    assert_eq!((learner.params(), learner.shape()), (network.params(), network.shape()));
    assert_eq!(learner.filters(), network.filters());
    assert_eq!(learner.finish().unwrap().extract(&images).unwrap(), network.extract(&images).unwrap());

    let first_stages = network.filters().iter().map(|banks| banks[..1].to_vec()).collect();
    assert!(matches!(restore(first_stages).unwrap().finish(), Err(Error::Incomplete { .. })));
    assert!(matches!(restore(network.filters()[..1].to_vec()), Err(Error::Incomplete { .. })));
    let mut filters = network.filters().to_vec();
    filters[1][1] = Array4::zeros((8, 5, 4, 1));
    assert!(matches!(restore(filters), Err(Error::FilterShape { .. })));
}
