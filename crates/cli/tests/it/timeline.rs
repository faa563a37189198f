use crate::support::Shell;

#[test]
fn segments_of_a_recording_train_a_model_that_labels_its_timeline() {
    let shell = Shell::new();
    // 300 slow frames, then 300 fast ones.
    let format_row = |frame: usize| {
        let angle = frame as f32 * if frame < 300 { 0.3 } else { 0.9 };
        format!("{:.3},{:.3}\n", angle.sin(), angle.cos())
    };
    shell.write("recording.csv", "x,y\n".to_owned() + &String::from_iter((0..600).map(format_row)));
    let format_segment = |index: usize| {
        format!("recording.csv,{},{},{}\n", ["slow", "fast"][index / 6], 50 * index, 50 * index + 40)
    };
    shell.write(
        "segments.csv",
        "path,label,start,end\n".to_owned() + &String::from_iter((0..12).map(format_segment)),
    );
    shell.run_json("fit sets segments.csv -o m --method temporal");

    let output = shell.run_json("predict m recording.csv --timeline --report timeline.html");
    let [slow, fast] = &output["predictions"][0]["segments"].as_array().unwrap()[..] else {
        panic!("expected 2 segments in {output}")
    };
    assert_eq!([&slow["label"], &fast["label"]], ["slow", "fast"]);
    assert_eq!([&slow["start"], &fast["end"]], [0, 600]);
    assert!(slow["end"] == fast["start"] && slow["end"].as_u64().unwrap().abs_diff(300) <= 10);
    assert!(shell.read_text("timeline.html").contains(&format!("title=\"{} to 600\"", fast["start"])));

    let output = shell.run_json("predict m recording.csv --timeline --window 40 --stride 100");
    assert_eq!(output["predictions"][0]["segments"][0]["end"], 300);
    shell.assert_fails("predict m recording.csv --timeline --window 0", "expected at least 1 frame");
}
