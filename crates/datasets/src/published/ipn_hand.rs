//! IPN Hand (Benitez-Garcia et al., 2020): 3,117 and 1,101 gestures of thirteen classes, in 200 videos.

use std::path::{Path, PathBuf};

use super::images::{self, MappedFrames};
use super::{Origin, Split, lines};
use crate::{Result, Sample};

const ORIGIN: Origin = Origin {
    set: "IPN Hand",
    remedy: "get it from https://gibranbenitez.github.io/IPN_Hand/; `cargo xtask fetch ipn-hand` gives the steps",
};
/// The class of the pauses between gestures.
const NO_GESTURE: &str = "D0X";
/// Frames are numbered with six digits.
const MAX_FRAME_NUMBER: usize = 999_999;

/// One annotated segment of a video.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gesture {
    /// Such as `1CM1_4_R_#229`.
    pub video: String,
    /// Such as `G11`.
    pub label: String,
    /// Its first frame, counted from 1.
    pub first: usize,
    /// Its last frame.
    pub last: usize,
}

impl Gesture {
    /// Such as `1CM1_4_R_#229/18-55`.
    pub fn name(&self) -> String {
        format!("{}/{}-{}", self.video, self.first, self.last)
    }

    /// Who performs it, such as `1CM1_4`: the video's name without the hand and the serial number.
    pub fn subject(&self) -> &str {
        self.video.match_indices('_').nth(1).map_or(&self.video, |(end, _)| &self.video[..end])
    }
}

/// The publisher's split, without the pauses between gestures. It needs only the annotations.
pub fn gestures(data: &Path) -> Result<Split<Gesture>> {
    let root = ORIGIN.require(data.join("ipn-hand"))?;
    let read_split = |name| read_annotations(&ORIGIN.require(root.join(name))?);
    Ok(Split { train: read_split("Annot_TrainList.txt")?, test: read_split("Annot_TestList.txt")? })
}

fn read_annotations(path: &Path) -> Result<Vec<Gesture>> {
    let rows =
        lines::parse(path, "video,label,id,start,end,frames with 1 ≤ start ≤ end", |fields| match *fields
        {
            ["video", "label", ..] | [_, NO_GESTURE, _, _, _, _] => Some(None),
            [video, label, _, first, last, _] => {
                let (first, last) = (first.parse().ok()?, last.parse().ok()?);
                let gesture = Gesture { video: video.to_owned(), label: label.to_owned(), first, last };
                (1 <= first && first <= last && last <= MAX_FRAME_NUMBER).then_some(Some(gesture))
            }
            _ => None,
        })?;
    Ok(rows.into_iter().flatten().collect())
}

/// What becomes of the pixels outside the publisher's segmentation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Background {
    /// They turn black.
    Masked,
    /// They stay, and no segmentation is needed.
    Kept,
}

/// The directories of frames and masks.
#[derive(Clone, Debug)]
pub struct Videos {
    frames: PathBuf,
    masks: Option<PathBuf>,
}

impl Videos {
    /// Finds `ipn-hand/frames`, and for masking `ipn-hand/segment`.
    pub fn open(data: &Path, background: Background) -> Result<Self> {
        let directory = |name| ORIGIN.require(data.join("ipn-hand").join(name));
        let frames = directory("frames")?;
        Ok(Self {
            frames,
            masks: (background == Background::Masked).then(|| directory("segment")).transpose()?,
        })
    }

    /// The gesture's frames, with its label, and its subject as the group.
    pub fn sample(&self, gesture: &Gesture) -> Sample<'static> {
        let (videos, video) = (self.clone(), gesture.video.clone());
        let frames = MappedFrames((gesture.first..=gesture.last).collect(), move |&number: &usize| {
            let image = find_frame_path(&videos.frames, &video, number)?;
            match &videos.masks {
                Some(masks) => images::open_masked(&image, &find_frame_path(masks, &video, number)?),
                None => images::open(&image),
            }
        });
        Sample::new(gesture.name(), frames).labelled(&gesture.label).grouped(gesture.subject())
    }
}

fn find_frame_path(root: &Path, video: &str, number: usize) -> Result<PathBuf> {
    let path = |video: &str| root.join(video).join(format!("{video}_{number:06}.jpg"));
    // Some mirrors have `_` in place of `#`.
    ORIGIN.require(path(video)).or_else(|error| ORIGIN.require(path(&video.replace('#', "_"))).or(Err(error)))
}
