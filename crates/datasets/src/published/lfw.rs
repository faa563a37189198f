//! Labeled Faces in the Wild (Huang et al., 2007): 13,233 images, and 6,000 pairs in ten folds.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use ndarray::Array3;

use super::{Landmarks, Origin, Pair, images, lines};
use crate::{Error, Result};

const ORIGIN: Origin = Origin { set: "LFW", remedy: "download it with `cargo xtask fetch lfw`" };

/// The images and the verification protocol.
#[derive(Clone, Debug)]
pub struct Lfw {
    /// Every image, by person and then by number.
    pub faces: Vec<Face>,
    /// The pairs of each fold. No person is in two folds.
    pub folds: Vec<Vec<Pair>>,
}

/// One image, not aligned.
#[derive(Clone, Debug)]
pub struct Face {
    /// Such as `Aaron_Guiel_0001`.
    pub name: String,
    /// Such as `Aaron_Guiel`.
    pub person: String,
    /// The image's file.
    pub path: PathBuf,
    /// Where the face is in it.
    pub landmarks: Landmarks,
}

impl Face {
    /// Decodes the image: height × width × channels.
    pub fn image(&self) -> Result<Array3<u8>> {
        images::open(&self.path)
    }
}

/// Reads `lfw/landmarks.txt` and `lfw/pairs.txt`, and checks that the images are there.
pub fn load(data: &Path) -> Result<Lfw> {
    let root = ORIGIN.require(data.join("lfw"))?;
    let list = ORIGIN.require(root.join("landmarks.txt"))?;
    let mut faces = Vec::new();
    for (file, landmarks) in lines::read_landmarks(&list)? {
        let (person, name) =
            file.strip_suffix(".jpg").and_then(|stem| stem.split_once('/')).ok_or_else(|| {
                Error::malformed(&list, format!("{file:?} should look like Name/Name_0001.jpg"))
            })?;
        let path = ORIGIN.require(root.join(&file))?;
        faces.push(Face { name: name.to_owned(), person: person.to_owned(), path, landmarks });
    }
    faces.sort_by(|a, b| (&a.person, &a.name).cmp(&(&b.person, &b.name)));
    let folds = read_folds(&ORIGIN.require(root.join("pairs.txt"))?, &faces)?;
    Ok(Lfw { faces, folds })
}

fn read_folds(path: &Path, faces: &[Face]) -> Result<Vec<Vec<Pair>>> {
    let indices: HashMap<_, _> = faces.iter().map(|face| face.name.as_str()).zip(0..).collect();
    let find = |person: &str, number: &str| indices.get(format!("{person}_{number:0>4}").as_str()).copied();
    let pair = |[a, i, b, j]: [&str; 4]| Some(Pair { first: find(a, i)?, second: find(b, j)?, same: a == b });

    let mut header: Option<(u16, u16)> = None;
    let layout = "`folds pairs` at first, then `name i j` or `name i name j` of images in landmarks.txt";
    let rows = lines::parse(path, layout, |fields| match (header, fields) {
        (None, [folds, half]) => {
            header = Some((folds.parse().ok()?, half.parse().ok()?));
            Some(None)
        }
        (Some(_), &[person, i, j]) => pair([person, i, person, j]).map(Some),
        (Some(_), &[a, i, b, j]) => pair([a, i, b, j]).map(Some),
        _ => None,
    })?;
    let pairs: Vec<_> = rows.into_iter().flatten().collect();
    let (count, size) = header.map_or((0, 0), |(folds, half)| (usize::from(folds), 2 * usize::from(half)));
    if pairs.is_empty() || pairs.len() != count * size {
        let reason = format!("it has {} pairs, but declares {count} folds of {size}", pairs.len());
        return Err(Error::malformed(path, reason));
    }
    Ok(pairs.chunks(size).map(<[Pair]>::to_vec).collect())
}
