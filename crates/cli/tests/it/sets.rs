use serde_json::json;

use crate::support::{Shell, to_f64};

#[test]
fn the_default_recipe_classifies_japanese_vowels() {
    let shell = Shell::new();
    assert_eq!(shell.run_json("fit sets vowels/train.csv -o m")["samples"], 270);
    let result = shell.run_json("evaluate m vowels/test.csv --report report.html");
    assert!(to_f64(&result["accuracy"]) > 0.9 && to_f64(&result["eer"]) < 0.1, "{result}");
    assert_eq!((&result["samples"], &result["classes"][2]["samples"]), (&json!(370), &json!(88)));
    let report = shell.read_text("report.html");
    assert!(["Confusion matrix", "ROC", "Worst errors"].iter().all(|part| report.contains(part)));
}

#[test]
fn predictions_agree_across_output_formats() {
    let shell = Shell::with_speakers();
    shell.copy("vowels/speaker1-take1.csv", "q.csv");
    let searched = shell.run_json("predict m q.csv --top 99")["predictions"][0].clone();
    let scored = shell.run_json("predict m q.csv --top 99 --scores scores.csv")["predictions"][0].clone();
    assert_eq!((&searched["label"], searched["top"].as_array().unwrap().len()), (&json!("speaker1"), 9));
    assert_eq!(searched["top"][8]["label"], scored["top"][8]["label"]);
    assert_eq!(
        shell.run_text("predict m q.csv --csv"),
        format!("input,label,score\nq.csv,speaker1,{}\n", searched["score"])
    );
    let scores = shell.read_text("scores.csv");
    assert!(
        scores.starts_with("input,speaker1,speaker2,")
            && scores.contains(&format!("\nq.csv,{},", scored["score"]))
    );

    shell.run_json("extract m q.csv -o q.npy");
    let features = subspace_datasets::Array::read(&shell.path("q.npy"), None).unwrap();
    assert_eq!(features.shape(), [shell.read_text("q.csv").lines().count(), 12]);
    assert_eq!(shell.run_json("predict m q.npy")["predictions"][0]["score"], searched["score"]);
}

#[test]
fn an_impostor_is_accepted_only_while_enrolled() {
    let shell = Shell::with_speakers();
    shell.write("noise.csv", "0,0,0,0,0,0,0,0,0,0,0,1\n0,0,0,0,0,0,0,0,0,0,1,0\n");
    let predict_label = || shell.run_json("predict m noise.csv --far 5%")["predictions"][0]["label"].clone();
    assert_eq!(predict_label(), json!(null));
    assert_eq!(shell.run_json("enroll m noise noise.csv")["new_classes"], 1);
    assert_eq!(predict_label(), "noise");
    shell.run_json("remove m noise");
    assert_eq!(predict_label(), json!(null));
    shell.assert_fails("remove m noise", "no class \"noise\"");
}

#[test]
fn pairs_are_verified_and_measured() {
    let shell = Shell::with_speakers();
    shell.copy("vowels/speaker1-take1.csv", "in/a.csv");
    shell.copy("vowels/speaker2-take1.csv", "in/b.csv");
    let different = shell.run_json("verify m in/a.csv in/b.csv");
    assert_eq!(
        (&different["same"], &shell.run_json("verify m in/a.csv in/a.csv")["same"]),
        (&json!(false), &json!(true))
    );
    assert!(
        to_f64(&shell.run_json("verify m in/a.csv in/b.csv --far 0.2")["threshold"])
            < to_f64(&different["threshold"])
    );

    shell.write("in/pairs.csv", "a,b,same\na.csv,b.csv,0\nb.csv,b.csv,1\na.csv,a.csv,0\n");
    let result = shell.run_json("verify m --pairs in/pairs.csv");
    assert_eq!(result["pairs"][0]["score"], different["score"]);
    assert_eq!((to_f64(&result["false_accept_rate"]), to_f64(&result["true_accept_rate"])), (0.5, 1.0));
}

#[test]
fn cross_validation_defaults_to_one_fold_per_group() {
    let shell = Shell::new();
    shell.write("groups.csv", (1..=30).map(|take| format!("{take},day{}\n", take % 3)).collect::<String>());
    let result = shell.run_json(
        "cross-validate sets vowels/train.csv --groups groups.csv --method msm --dimension 3 --angles 2",
    );
    assert_eq!((result["folds"].as_array().unwrap().len(), &result["samples"]), (3, &json!(270)));
    assert!(to_f64(&result["accuracy"]) > 0.7, "{result}");
}

#[test]
fn invalid_inputs_are_named_in_errors_and_notices() {
    let shell = Shell::new();
    shell.copy("vowels/speaker1-take1.csv", "data/a/1.csv");
    shell.copy("vowels/speaker2-take1.csv", "data/b/1.csv");
    shell.write("data/b/zero.csv", "0,0,0,0,0,0,0,0,0,0,0,0\n");
    shell.write("data/b/broken.npy", "broken");
    shell.assert_fails("fit sets data -o m --method msm", "broken.npy: this is not a NumPy file");
    let notices = shell.run_json("fit sets data -o m --method msm --skip-unreadable")["notices"].to_string();
    assert!(notices.contains("broken.npy") && notices.contains("zero.csv: skipped"), "{notices}");

    shell.copy("vowels/speaker1-take2.csv", "test/new/1.csv");
    shell.assert_fails("evaluate m test", "none of its labels (new)");
    shell.copy("vowels/speaker1-take1.csv", "test/a/1.csv");
    let result = shell.run_json("evaluate m test");
    assert_eq!((&result["accuracy"], &result["unseen_labels"]), (&json!(1.0), &json!({ "new": 1 })));
    shell.assert_fails("predict m fashion/bag.png", "bag.png: found images");
    shell.assert_fails("fit sets data -o m --dimension 3", "add a method");
}

#[test]
fn labels_are_escaped_in_csv_html_and_terminal_output() {
    let shell = Shell::new();
    shell.write("list.csv", "label,x,y\n=1+1,1,0\n<script>,0,1\n\u{1B}[2J,1,1\n");
    shell.run_json("fit sets list.csv -o m --method msm");
    assert!(shell.run_text("evaluate m list.csv --csv --report r.html").contains("\n'=1+1,"));
    assert!(
        shell.read_text("r.html").contains("&lt;script&gt;")
            && !shell.read_text("r.html").contains("<script>")
    );
    assert!(!shell.run_text("evaluate m list.csv").contains('\u{1B}'));
}

#[test]
fn columns_are_matched_by_header_name() {
    let shell = Shell::new();
    shell.write("data/a/1.csv", "x,y,z\n1,0,0\n");
    shell.write("data/b/1.csv", "y,z,x\n1,0,0\n");
    shell.write("q.csv", "Z,X,Y\n0,0,1\n");
    shell.run_json("fit sets data -o m --method msm");
    let top = shell.run_json("predict m q.csv --top 2")["predictions"][0]["top"].clone();
    assert_eq!(top, json!([{ "label": "b", "score": 1.0 }, { "label": "a", "score": 0.0 }]));
}
