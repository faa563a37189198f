//! Model format 1 is frozen: the files in `fixtures/models` must keep giving the scores stored beside them. A
//! change that breaks this test breaks users' models too: fix the migration, and do not regenerate the files.

use std::collections::BTreeMap;
use std::fs;

use serde_json::Value;

use crate::support::{Shell, get_fixtures_directory, to_f64};

/// Rounding differs between processors and backends.
const TOLERANCE: f64 = 1e-4;
/// In a histogram, a rounding difference can move a near-zero response to another bin.
const HISTOGRAM_TOLERANCE: f64 = 1e-2;

/// Each class's score by name, since nearly tied classes may swap ranks.
fn collect_scores(prediction: &Value) -> BTreeMap<&str, f64> {
    let top = prediction["top"].as_array().unwrap().iter();
    top.map(|class| (class["label"].as_str().unwrap(), to_f64(&class["score"]))).collect()
}

fn assert_predictions_match(name: &str, inputs: &str, tolerance: f64) {
    let expected = fs::read(get_fixtures_directory().join(format!("models/{name}.json"))).unwrap();
    let expected: Value = serde_json::from_slice(&expected).unwrap();
    let found = Shell::new().run_json(&format!("predict models/{name}.model {inputs} --top 10"));
    let [expected, found] = [&expected, &found].map(|document| document["predictions"].as_array().unwrap());
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(expected) {
        assert_eq!(found["label"], expected["label"], "{name}");
        let (found, expected) = (collect_scores(found), collect_scores(expected));
        assert!(found.keys().eq(expected.keys()), "{name}: {found:?}");
        for ((key, found), expected) in found.iter().zip(expected.values()) {
            assert!(
                (found - expected).abs() < tolerance,
                "{name}, {key}: found {found}, expected {expected}"
            );
        }
    }
}

const IMAGES: &str = "fashion/bag.png fashion/sneaker.png";

#[test]
fn sets_of_vectors() {
    assert_predictions_match(
        "vectors",
        "vowels/speaker1-take1.csv vowels/speaker2-take1.csv --far 0.5",
        TOLERANCE,
    );
}

#[test]
fn sets_of_pixels() {
    assert_predictions_match("pixels", IMAGES, TOLERANCE);
}

#[test]
fn sets_of_histograms() {
    assert_predictions_match("histograms", IMAGES, HISTOGRAM_TOLERANCE);
}

#[cfg(feature = "onnx")]
#[test]
fn sets_of_onnx_features() {
    assert_predictions_match("onnx", &format!("{IMAGES} --onnx models/network.onnx"), TOLERANCE);
}

#[test]
fn single_images() {
    assert_predictions_match("images", IMAGES, HISTOGRAM_TOLERANCE);
    assert_predictions_match("total-cost", IMAGES, HISTOGRAM_TOLERANCE);
}

#[test]
fn an_enrolled_class_and_a_pair_dimension() {
    assert_predictions_match(
        "enrolled",
        "vowels/speaker1-take1.csv vowels/speaker2-take1.csv --far 0.5",
        TOLERANCE,
    );
    let expected: Value = serde_json::from_slice(
        &fs::read(get_fixtures_directory().join("models/enrolled-pair.json")).unwrap(),
    )
    .unwrap();
    let found = Shell::new()
        .run_json("verify models/enrolled.model vowels/speaker1-take1.csv vowels/speaker1-take2.csv");
    assert!((to_f64(&found["score"]) - to_f64(&expected["score"])).abs() < TOLERANCE, "{found}");
}

#[test]
fn a_format_1_model_verifies_and_enrolls() {
    let shell = Shell::new();
    let expected: Value =
        serde_json::from_slice(&fs::read(get_fixtures_directory().join("models/pair.json")).unwrap())
            .unwrap();
    shell.copy("models/vectors.model", "m");
    let found = shell.run_json("verify m vowels/speaker1-take1.csv vowels/speaker1-take2.csv");
    assert!((to_f64(&found["score"]) - to_f64(&expected["score"])).abs() < TOLERANCE, "{found}");
    shell.run_json("enroll m new vowels/speaker2-take1.csv");
    assert_eq!(shell.run_json("predict m vowels/speaker2-take1.csv")["predictions"][0]["label"], "new");
}

#[test]
fn old_thresholds_are_refused_for_single_frames() {
    let shell = Shell::new();
    shell.copy("models/vectors.model", "m");
    shell.write("frame.csv", "1,0,0,0,0,0,0,0,0,0,0,1\n");
    assert!(
        shell.run_json("predict m vowels/speaker1-take1.csv --far 0.1")["predictions"][0]["probability"]
            .is_null()
    );
    shell.assert_fails("predict m frame.csv --far 0.1", "subspace calibrate");
    shell.run_json("calibrate m vowels/test.csv");
    let found = &shell.run_json("predict m frame.csv --frr 0.1")["predictions"][0];
    assert!(to_f64(&found["estimated_frr"]) <= 0.1 && to_f64(&found["probability"]) < 1.0, "{found}");
    shell.run_json("predict m vowels/speaker1-take1.csv --far 0.1");
}
