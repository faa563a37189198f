//! The five indoor classes of Scene-15 (Lazebnik, Schmid and Ponce, 2006): grey images of varying size.

use std::path::Path;

use super::{Origin, Split};
use crate::{ImageFiles, Result, Sample, list_directory};

/// The labels.
pub const CLASSES: [&str; 5] = ["Bedroom", "Kitchen", "LivingRoom", "Office", "Store"];

const ORIGIN: Origin = Origin {
    set: "Scene-15 (indoor)",
    remedy: "download it manually; `cargo xtask fetch indoor-scenes` gives the steps",
};

/// Lists the images in `indoor-scenes/train/<class>` and `indoor-scenes/test/<class>`.
pub fn load(data: &Path) -> Result<Split> {
    let root = ORIGIN.require(data.join("indoor-scenes"))?;
    Ok(Split { train: list_split(&root.join("train"))?, test: list_split(&root.join("test"))? })
}

fn list_split(directory: &Path) -> Result<Vec<Sample<'static>>> {
    let mut samples = Vec::new();
    for class in CLASSES {
        let images = list_directory(&ORIGIN.require(directory.join(class))?)?;
        if images.is_empty() {
            return Err(ORIGIN.make_missing_error(directory.join(class).join("*.jpg")));
        }
        for path in images {
            samples.push(Sample::new(path.display().to_string(), ImageFiles(vec![path])).labelled(class));
        }
    }
    Ok(samples)
}
