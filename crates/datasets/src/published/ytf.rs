//! YouTube Faces (Wolf, Hassner and Maoz, 2011): 3,425 videos, and 5,000 pairs in ten folds.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use ndarray::{Array3, s};

use super::images::{self, MappedFrames};
use super::{Landmarks, Origin, Pair, lines};
use crate::{Error, Result, Sample};

const ORIGIN: Origin = Origin {
    set: "YouTube Faces",
    remedy: "register at http://www.cs.tau.ac.il/~wolf/ytfaces/; `cargo xtask fetch ytf` gives the steps",
};

/// The verification protocol.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Protocol {
    /// The videos that the pairs use, such as `Sadie_Frost/1`, in order of first use.
    pub videos: Vec<String>,
    /// The pairs of each fold. No person is in two folds.
    pub folds: Vec<Vec<Pair>>,
}

/// Whom a video shows: `Sadie_Frost` for `Sadie_Frost/1`.
pub fn person(video: &str) -> &str {
    video.split_once('/').map_or(video, |(person, _)| person)
}

/// Reads `ytf/splits.txt`, which is all that it needs.
pub fn protocol(data: &Path) -> Result<Protocol> {
    let path = ORIGIN.require(data.join("ytf").join("splits.txt"))?;
    let (mut videos, mut indices) = (Vec::new(), HashMap::new());
    let mut index = |video: &str| {
        *indices.entry(video.to_owned()).or_insert_with(|| {
            videos.push(video.to_owned());
            videos.len() - 1
        })
    };
    let mut folds = BTreeMap::<usize, Vec<Pair>>::new();
    lines::parse(&path, "fold, pair number, first video, second video, and 1 or 0", |fields| {
        match *fields {
            ["split", ..] => {}
            [fold, _, first, second, same @ ("0" | "1")] => {
                let pair = Pair { first: index(first), second: index(second), same: same == "1" };
                folds.entry(fold.parse().ok()?).or_default().push(pair);
            }
            _ => return None,
        }
        Some(())
    })?;
    let sizes: Vec<_> = folds.values().map(Vec::len).collect();
    if sizes.len() < 2 || sizes.iter().any(|&size| size != sizes[0]) {
        let reason = format!("its folds have {sizes:?} pairs, but the published file has ten of 500");
        return Err(Error::malformed(&path, reason));
    }
    Ok(Protocol { videos, folds: folds.into_values().collect() })
}

/// Where a face is in its frame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Location {
    /// The publisher's box, as x and y in pixels.
    Box {
        /// Its centre.
        centre: [f32; 2],
        /// Its width and height.
        size: [f32; 2],
    },
    /// The user's landmarks.
    Landmarks(Landmarks),
}

/// One frame of a video.
#[derive(Clone, Debug, PartialEq)]
pub struct Face {
    /// The frame's file.
    pub path: PathBuf,
    /// Where the face is in it.
    pub location: Location,
}

impl Face {
    /// Decodes the frame, as height × width × channels: the part within a box, but all of it for landmarks,
    /// which refer to the whole frame.
    pub fn image(&self) -> Result<Array3<u8>> {
        let frame = images::open(&self.path)?;
        let Location::Box { centre, size } = self.location else { return Ok(frame) };
        let (height, width, _) = frame.dim();
        let [columns, rows] = [(0, width), (1, height)].map(|(axis, length)| {
            let edge = |side: f32| ((centre[axis] + side * size[axis] / 2.0).round() as usize).min(length);
            edge(-1.0)..edge(1.0)
        });
        if rows.is_empty() || columns.is_empty() {
            let reason =
                format!("a box of {size:?} around {centre:?} holds none of its {width} × {height} pixels");
            return Err(Error::malformed(&self.path, reason));
        }
        Ok(frame.slice(s![rows, columns, ..]).to_owned())
    }
}

/// The directory of frames.
#[derive(Clone, Debug)]
pub struct Videos {
    root: PathBuf,
    landmarks: Option<LandmarkFile>,
}

#[derive(Clone, Debug)]
struct LandmarkFile {
    path: PathBuf,
    by_video: HashMap<String, Vec<(String, Location)>>,
}

impl Videos {
    /// Finds `ytf/frame_images_DB`, and reads `ytf/landmarks.txt` if it is there. Each of that file's lines
    /// has a frame's path, such as `Sadie_Frost/1/1.234.jpg`, and the ten numbers of its [`Landmarks`].
    pub fn open(data: &Path) -> Result<Self> {
        let root = ORIGIN.require(data.join("ytf").join("frame_images_DB"))?;
        let path = root.with_file_name("landmarks.txt");
        if !path.exists() {
            return Ok(Self { root, landmarks: None });
        }
        let mut by_video = HashMap::<_, Vec<_>>::new();
        for (file, points) in lines::read_landmarks(&path)? {
            by_video
                .entry(extract_video_name(&file).to_owned())
                .or_default()
                .push((file, Location::Landmarks(points)));
        }
        Ok(Self { root, landmarks: Some(LandmarkFile { path, by_video }) })
    }

    /// A video's faces by frame number: at the given landmarks if there are any, else in the publisher's boxes.
    pub fn faces(&self, video: &str) -> Result<Vec<Face>> {
        match &self.landmarks {
            Some(given) => {
                self.sort_faces(video, &given.path, given.by_video.get(video).cloned().unwrap_or_default())
            }
            None => self.read_boxes(video),
        }
    }

    /// The crops of the publisher's boxes, labelled with the person.
    pub fn sample(&self, video: &str) -> Result<Sample<'static>> {
        Ok(Sample::new(video, MappedFrames(self.read_boxes(video)?, Face::image)).labelled(person(video)))
    }

    fn read_boxes(&self, video: &str) -> Result<Vec<Face>> {
        let path = ORIGIN.require(self.root.join(format!("{}.labeled_faces.txt", person(video))))?;
        let mut rows =
            lines::parse(&path, "a frame's path, a number, centre x and y, width and height", |fields| {
                let [x, y, width, height] = lines::parse_numbers(fields.get(2..6)?)?;
                Some((fields[0].replace('\\', "/"), Location::Box { centre: [x, y], size: [width, height] }))
            })?;
        rows.retain(|(file, _)| extract_video_name(file) == video);
        self.sort_faces(video, &path, rows)
    }

    fn sort_faces(&self, video: &str, list: &Path, mut rows: Vec<(String, Location)>) -> Result<Vec<Face>> {
        ORIGIN.require(self.root.join(video))?;
        if rows.is_empty() {
            return Err(Error::malformed(list, format!("no line starts with a frame of {video}")));
        }
        rows.sort_by(|a, b| crate::natural_order(&a.0, &b.0));
        Ok(rows.into_iter().map(|(file, location)| Face { path: self.root.join(file), location }).collect())
    }
}

fn extract_video_name(frame: &str) -> &str {
    frame.rsplit_once('/').map_or("", |(video, _)| video)
}
