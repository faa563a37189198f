//! ETH-80 (Leibe and Schiele, 2003): eight categories of ten objects, each seen from 41 directions.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use ndarray::Array3;

use super::{Origin, images};
use crate::{Error, Frames, Image, Result, Sample, Source, list_directory};

/// The categories.
pub const CATEGORIES: [&str; 8] = ["apple", "car", "cow", "cup", "dog", "horse", "pear", "tomato"];
/// How many views an object has.
pub const VIEWS: usize = 41;

const ORIGIN: Origin = Origin { set: "ETH-80", remedy: "download it with `cargo xtask fetch eth-80`" };
const NUMBERS: [u8; 10] = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10];
const CAR_NUMBERS: [u8; 10] = [1, 2, 3, 5, 6, 7, 9, 11, 12, 14];

/// One object. The protocols use a view in many sets, so it is decoded once, and its 200 kB stay in memory
/// until the object and its samples are dropped.
#[derive(Clone, Debug)]
pub struct Object {
    /// Such as `cow7`.
    pub name: String,
    /// Such as `cow`.
    pub category: &'static str,
    views: Vec<Arc<View>>,
}

#[derive(Debug)]
struct View {
    image: PathBuf,
    mask: PathBuf,
    decoded: OnceLock<Array3<u8>>,
}

/// The ten objects of one of the [`CATEGORIES`], by rising number.
pub fn category(data: &Path, category: &str) -> Result<Vec<Object>> {
    let root = ORIGIN.require(data.join("eth80-cropped256"))?;
    let Some(category) = CATEGORIES.into_iter().find(|&known| known == category) else {
        let reason = format!("there is no category {category:?}, only {}", CATEGORIES.join(", "));
        return Err(Error::malformed(&root, reason));
    };
    let numbers = if category == "car" { CAR_NUMBERS } else { NUMBERS };
    numbers.iter().map(|number| Object::open(&root, category, format!("{category}{number}"))).collect()
}

impl Object {
    fn open(root: &Path, category: &'static str, name: String) -> Result<Self> {
        let directory = ORIGIN.require(root.join(&name))?;
        let mut views = Vec::new();
        for image in list_directory(&directory)? {
            if let Some(stem) = image.file_name().and_then(|name| name.to_str()?.strip_suffix(".png")) {
                let mask = ORIGIN.require(directory.join("maps").join(format!("{stem}-map.png")))?;
                views.push(Arc::new(View { image, mask, decoded: OnceLock::new() }));
            }
        }
        if views.len() != VIEWS {
            let reason = format!("it holds {} views, but the published directory has {VIEWS}", views.len());
            return Err(Error::malformed(&directory, reason));
        }
        Ok(Self { name, category, views })
    }

    /// The set of these views, which are counted from 0 in file-name order: 256 × 256 RGB on black. The
    /// object's name is its label.
    ///
    /// # Panics
    /// If an index is not below [`VIEWS`].
    pub fn views(&self, indices: impl IntoIterator<Item = usize>) -> Sample<'static> {
        let views = indices.into_iter().map(|index| self.views[index].clone()).collect();
        Sample::new(&self.name, Views(views)).labelled(&self.name)
    }
}

impl View {
    fn image(&self) -> Result<Image<'_>> {
        let pixels = match self.decoded.get() {
            Some(pixels) => pixels,
            None => {
                let pixels = images::open_masked(&self.image, &self.mask)?;
                self.decoded.get_or_init(|| pixels)
            }
        };
        Ok(Image::Bytes(pixels.view().into()))
    }
}

struct Views(Vec<Arc<View>>);

impl Source for Views {
    fn read(&self, visit: &mut dyn FnMut(Frames<'_>) -> ControlFlow<()>) -> Result<()> {
        images::visit_frames(&self.0, |view| view.image(), visit)
    }
}
