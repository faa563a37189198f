//! These tests need ffmpeg with libx264 on `PATH`. `.ci/run` runs them with the oldest supported version and
//! a current one.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use subspace_datasets::{Kind, Reader, Result, VideoOptions};

use super::support::{TestDirectory, assert_refused, read_frames};

fn run_ffmpeg(directory: &TestDirectory, arguments: &str, output: &str) -> PathBuf {
    let mut command = Command::new("ffmpeg");
    command.current_dir(directory.path()).args(["-v", "error", "-y"]).args(arguments.split(' ')).arg(output);
    assert!(command.status().unwrap().success(), "{arguments}");
    directory.path().join(output)
}

fn make_clip(directory: &TestDirectory, source: &str, options: &str, output: &str) -> PathBuf {
    run_ffmpeg(
        directory,
        &format!("-f lavfi -i testsrc={source} -pix_fmt yuv420p -threads 1 {options}"),
        output,
    )
}

fn count_frames(path: &Path, frame_rate: Option<f64>, max_frames: Option<usize>) -> Result<usize> {
    let reader = Reader { video: VideoOptions { frame_rate, max_frames }, ..Reader::new(Kind::Sets) };
    Ok(read_frames(&reader.unlabelled(path)?.samples[0])?.len())
}

#[test]
#[ignore = "needs ffmpeg"]
fn frame_counts_are_exact() {
    let directory = TestDirectory::new();
    for (rate, name) in [1, 10, 60].into_iter().flat_map(|rate| [(rate, "a.mp4"), (rate, "a.mkv")]) {
        let path = make_clip(&directory, &format!("s=32x32:r={rate}:d=3"), "-c:v libx264", name);
        assert_eq!(count_frames(&path, None, None).unwrap(), 3 * rate, "{name} at {rate} fps");
        assert_eq!(count_frames(&path, None, Some(2)).unwrap(), 2, "{name} at {rate} fps");
        for resampled in [1, 10, 60] {
            let count = count_frames(&path, Some(resampled as f64), None).unwrap();
            assert_eq!(count, 3 * resampled, "{name} from {rate} to {resampled} fps");
        }
        assert_eq!(count_frames(&path, Some(0.01), None).unwrap(), 1);
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn no_frame_is_lost_when_the_resolution_changes() {
    let directory = TestDirectory::new();
    for rate in [1, 10, 60] {
        make_clip(&directory, &format!("s=32x32:r={rate}:d=2"), "-c:v libx264 -bf 0", "1.ts");
        make_clip(&directory, &format!("s=64x48:r={rate}:d=2"), "-c:v libx264 -bf 0", "2.ts");
        directory.write("list.txt", "file 1.ts\nduration 2\nfile 2.ts\nduration 2\n");
        let path = run_ffmpeg(&directory, "-f concat -i list.txt -c copy", "joined.ts");
        assert_eq!(count_frames(&path, None, None).unwrap(), 4 * rate, "at {rate} fps");
        for resampled in [1, 10, 60] {
            let count = count_frames(&path, Some(resampled as f64), None).unwrap();
            assert_eq!(count, 4 * resampled, "from {rate} to {resampled} fps");
        }
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn a_clip_that_starts_inside_a_gop_is_read() {
    let directory = TestDirectory::new();
    let options = "-c:v libx264 -x264-params open-gop=1:keyint=20:scenecut=0:b-adapt=0";
    make_clip(&directory, "s=64x48:r=10:d=8", options, "whole.mp4");
    let trimmed = run_ffmpeg(&directory, "-ss 3 -i whole.mp4 -c copy", "trimmed.mp4");
    assert_eq!(count_frames(&trimmed, None, None).unwrap(), 50);

    let stream = fs::read(make_clip(
        &directory,
        "s=64x48:r=10:d=8",
        "-c:v libx264 -g 40 -bf 0 -sc_threshold 0",
        "whole.ts",
    ))
    .unwrap();
    let joined_late = directory.write("late.ts", &stream[stream.len() / 4 / 188 * 188..]);
    assert_eq!(count_frames(&joined_late, None, None).unwrap(), 40);
}

#[test]
#[ignore = "needs ffmpeg"]
fn a_truncated_clip_is_reported() {
    let directory = TestDirectory::new();
    for (name, options) in [
        ("a.mp4", "-movflags +faststart"),
        ("b.mp4", "-an"),
        ("a.mkv", "-an"),
        ("a.avi", "-c:v mjpeg -strict -1"),
        ("a.gif", "-pix_fmt rgb8"),
    ] {
        let path = make_clip(&directory, "s=96x64:r=25:d=4", options, name);
        assert_eq!(count_frames(&path, None, None).unwrap(), 100, "{name}");
        let bytes = fs::read(&path).unwrap();
        directory.write(name, &bytes[..2 * bytes.len() / 3]);
        assert_refused(count_frames(&path, None, None), name);
    }
}
