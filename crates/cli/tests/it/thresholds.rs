use crate::support::{Shell, to_f64};

#[test]
fn evaluation_reports_rates_and_probabilities() {
    let shell = Shell::with_speakers();
    let result = shell.run_json("evaluate m vowels/test.csv --frr 10% --report r.html");
    let open_set = &result["open_set"];
    assert!(
        to_f64(&open_set["false_reject_rate"]) < 0.15 && to_f64(&open_set["estimated_frr"]) <= 0.1,
        "{open_set}"
    );
    assert!(to_f64(&result["calibration_error"]) < 0.1 && to_f64(&result["auroc"]) > 0.9, "{result}");
    assert!(
        ["Reliability diagram", "Error rates by threshold"]
            .iter()
            .all(|part| shell.read_text("r.html").contains(part))
    );

    let found = &shell.run_json("predict m vowels/speaker1-take1.csv --threshold 1")["predictions"][0];
    assert!(found["label"].is_null() && found["candidate"] == "speaker1", "{found}");
    assert!(to_f64(&found["estimated_far"]) < 0.01 && to_f64(&found["estimated_frr"]) > 0.9, "{found}");
    assert!(
        shell
            .run_text("predict m vowels/speaker1-take1.csv --csv --details")
            .starts_with("input,label,score,probability\n")
    );
    shell.assert_fails("predict m vowels/speaker1-take1.csv --threshold 2", "from 0.0 to 1.0");
}

#[test]
fn a_directory_is_one_query_unless_each_image_is_asked_for() {
    let shell = Shell::new();
    for (image, path) in
        [("bag", "data/bag/1"), ("sneaker", "data/sneaker/1"), ("bag", "mixed/a"), ("sneaker", "mixed/b")]
    {
        shell.copy(&format!("fashion/{image}.png"), &format!("{path}.png"));
    }
    shell.run_json("fit sets data -o m --method msm");
    let joined = shell.run_json("predict m mixed");
    assert!(joined["queries"] == 1 && joined["notices"].to_string().contains("--each-image"), "{joined}");
    let separate = shell.run_json("predict m mixed --each-image");
    assert_eq!([0, 1].map(|query| &separate["predictions"][query]["label"]), ["bag", "sneaker"]);
    shell.copy("fashion/bag.png", "data/bag/2.png");
    assert_eq!(shell.run_json("evaluate m data --each-image")["queries"], 3);
}
