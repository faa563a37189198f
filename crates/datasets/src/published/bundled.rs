//! The two small sets in the repository's `fixtures` directory, which each reader here takes.

use std::path::Path;

use super::Split;
use crate::{Kind, Reader, Result};

/// A slice of Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017): 1,500 + 1,000 grey images of ten garments.
pub fn fashion_mnist(fixtures: &Path) -> Result<Split> {
    load(&fixtures.join("fashion-mnist"), Kind::Images)
}

/// Japanese Vowels (Kudo, Toyama and Shimbo, 1999): 270 + 370 utterances of nine speakers, 12 values a frame.
pub fn japanese_vowels(fixtures: &Path) -> Result<Split> {
    load(&fixtures.join("japanese-vowels"), Kind::Sets)
}

fn load(directory: &Path, kind: Kind) -> Result<Split> {
    let read_split = |name| Reader::new(kind).labelled(&directory.join(name)).map(|dataset| dataset.samples);
    Ok(Split { train: read_split("train.csv")?, test: read_split("test.csv")? })
}
