//! MSR Action3D (Li, Zhang and Liu, 2010): 567 skeleton sequences of twenty actions by ten subjects.

use std::path::Path;

use ndarray::Array2;

use super::{Origin, Split, lines};
use crate::{Error, Frames, Result, Sample, list_directory};

const ORIGIN: Origin = Origin {
    set: "MSR Action3D",
    remedy: "download it manually; `cargo xtask fetch msr-action3d` gives the steps",
};
const JOINTS: usize = 20;
const HIP_CENTRE: usize = 6;

/// Reads the sequences. A frame is x, y and z of the 20 joints, less those of the hip centre. The label is
/// the action (`a01`) and the group the subject (`s01`); odd subjects train.
///
/// Frames in which the tracker found nobody are dropped, and so is a sequence that has no others.
pub fn load(data: &Path) -> Result<Split> {
    let root = ORIGIN.require(data.join("msr-action3d"))?;
    let mut split = Split { train: Vec::new(), test: Vec::new() };
    for path in list_directory(&root)? {
        let Some(name) = path.file_name().and_then(|name| name.to_str()?.strip_suffix("_skeleton3D.txt"))
        else {
            continue;
        };
        let (action, subject) = parse_action_and_subject(name)
            .ok_or_else(|| Error::malformed(&path, "the name should look like a01_s01_e01_skeleton3D.txt"))?;
        let frames = read_frames(&path)?;
        if !frames.is_empty() {
            let sample = Sample::new(name, Frames::Vectors(frames.into()));
            let samples = if subject % 2 == 1 { &mut split.train } else { &mut split.test };
            samples.push(sample.labelled(action).grouped(format!("s{subject:02}")));
        }
    }
    if split.train.is_empty() || split.test.is_empty() {
        let subject = if split.train.is_empty() { 1 } else { 2 };
        return Err(ORIGIN.make_missing_error(root.join(format!("a01_s0{subject}_e01_skeleton3D.txt"))));
    }
    Ok(split)
}

fn parse_action_and_subject(name: &str) -> Option<(&str, u8)> {
    let (action, rest) = name.split_once("_s")?;
    Some((action, rest.split_once("_e")?.0.parse().ok()?))
}

fn read_frames(path: &Path) -> Result<Array2<f32>> {
    let joints = lines::parse(path, "x, y, z and a confidence", |fields| {
        lines::parse_numbers(fields).map(|[x, y, z, _]| [x, y, z])
    })?;
    let (skeletons, []) = joints.as_chunks::<JOINTS>() else {
        return Err(Error::malformed(
            path,
            format!("it has {} lines, but a frame takes {JOINTS}", joints.len()),
        ));
    };
    let tracked: Vec<_> = skeletons.iter().filter(|joints| **joints != [[0.0; 3]; JOINTS]).collect();
    Ok(Array2::from_shape_fn((tracked.len(), 3 * JOINTS), |(frame, column)| {
        tracked[frame][column / 3][column % 3] - tracked[frame][HIP_CENTRE][column % 3]
    }))
}
