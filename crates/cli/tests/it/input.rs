use serde_json::json;

use crate::support::Shell;

#[test]
fn the_schema_is_printed_and_used_by_later_commands() {
    let shell = Shell::new();
    for (class, name) in [(0, "0/1"), (0, "0/2"), (1, "1/1"), (1, "1/2")] {
        let make_row = |frame: usize| {
            let (signal, gap) = (1 + frame * frame % 5, if frame == 3 { "" } else { "0" });
            format!("{},{},{},{gap},{class}\n", 20 * frame, signal * class, signal * (1 - class))
        };
        shell.write(
            &format!("data/{name}.csv"),
            "ms,x,y,z,target\n".to_owned() + &String::from_iter((0..10).map(make_row)),
        );
    }
    let summary = shell.run_text("fit sets data -o m --method msm --dimension 1");
    assert!(summary.contains("Columns: clock (ms), 3 features (x, y, z), label-copy (target)"), "{summary}");
    assert!(summary.contains("values interpolated: 4"), "{summary}");
    assert_eq!(shell.run_json("inspect m")["columns"][4], json!({ "name": "target", "role": "label-copy" }));

    shell.write("query.csv", "z,y,x\n0,0,2\n,0,3\n");
    let result = shell.run_json("predict m query.csv");
    assert_eq!(result["predictions"][0]["label"], "1");
    assert!(result["notices"].to_string().contains("values interpolated: 1"), "{result}");
    shell.write("query.csv", "z,y,x_\n0,0,2\n");
    shell.assert_fails("predict m query.csv", "found column \"x_\", expected column \"x\"");
}

/// The stub records its arguments, and prints the file `frames` of the working directory.
#[cfg(unix)]
#[test]
fn ffmpeg_gets_the_stored_frame_rate_and_its_output_is_checked() {
    use std::os::unix::fs::PermissionsExt;

    let shell = Shell::new();
    shell.write("stub", "#!/bin/sh\necho \"$@\" >arguments\nexec /bin/cat frames\n");
    // A child process makes the copy, since a file that this process has had open for writing may be busy.
    std::fs::set_permissions(shell.path("stub"), PermissionsExt::from_mode(0o755)).unwrap();
    assert!(
        std::process::Command::new("cp")
            .args([shell.path("stub"), shell.path("ffmpeg")])
            .status()
            .unwrap()
            .success()
    );
    shell.write("data/a/1.mp4", "");
    shell.write("data/b/1.mp4", "");
    let run = |line: &str, frames: &[u8]| {
        shell.write("frames", frames);
        let output = shell.command(&format!("{line} --json")).env("PATH", shell.path("")).output().unwrap();
        serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap()
    };
    let frame = b"P6\n2 1\n255\n\n\n\nabc";
    assert_eq!(
        run("fit sets data -o m --method msm --features pixels --fps 5 --max-frames 200", frame)["classes"],
        2
    );
    assert_eq!(run("extract m data/a/1.mp4 -o out.npy", &frame.repeat(130))["shape"][0], 130);
    assert!(shell.read_text("arguments").contains("-vf fps=5 -frames:v 200"));
    for malformed in [&frame[..14], b"P6\n99999 99999\n255\n", b"P6\n0 1\n255\n", b"text"] {
        assert!(run("predict m data/a/1.mp4", malformed)["error"].to_string().contains("ffmpeg cannot read"));
    }
}

#[cfg(feature = "onnx")]
#[test]
fn a_model_holds_no_absolute_path_and_still_finds_its_network() {
    let shell = Shell::new();
    shell.copy("fashion/bag.png", "data/bag/1.png");
    shell.copy("fashion/sneaker.png", "data/sneaker/1.png");
    shell.copy("models/network.onnx", "networks/local.onnx");
    for network in [
        shell.path("networks/local.onnx"),
        crate::support::get_fixtures_directory().join("models/network.onnx"),
    ] {
        let mut fit = shell.command("fit sets -o data/m --method msm");
        assert!(fit.arg(shell.path("data")).arg("--onnx").arg(&network).output().unwrap().status.success());
        let model = String::from_utf8_lossy(&shell.read("data/m")).into_owned();
        for directory in [shell.path("data"), network.parent().unwrap().canonicalize().unwrap()] {
            assert!(!model.contains(directory.to_str().unwrap()), "{}", directory.display());
        }
        assert_eq!(shell.run_json("predict data/m fashion/bag.png")["predictions"][0]["label"], "bag");
    }
}
