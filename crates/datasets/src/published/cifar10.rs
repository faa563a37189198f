//! CIFAR-10 (Krizhevsky, 2009): 50,000 and 10,000 colour images of 32 × 32, in ten classes.

use std::fs;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use ndarray::ArrayView3;

use super::{Origin, Split};
use crate::{Error, Frames, Image, Result, Sample, Source};

/// The labels, in the order of the publisher's numbers.
pub const CLASSES: [&str; 10] =
    ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"];

const ORIGIN: Origin = Origin { set: "CIFAR-10", remedy: "download it with `cargo xtask fetch cifar-10`" };
const PLANES: (usize, usize, usize) = (3, 32, 32);
/// A label, then the planes.
const RECORD_BYTES: usize = 1 + PLANES.0 * PLANES.1 * PLANES.2;
const BATCH_RECORDS: usize = 10_000;

/// Reads the six batches into memory (184 MB), in the publisher's order.
pub fn load(data: &Path) -> Result<Split> {
    let root = ORIGIN.require(data.join("cifar-10-batches-bin"))?;
    let mut train = Vec::new();
    for number in 1..=5 {
        train.extend(read_batch(&root, &format!("data_batch_{number}"))?);
    }
    Ok(Split { train, test: read_batch(&root, "test_batch")? })
}

fn read_batch(root: &Path, name: &str) -> Result<Vec<Sample<'static>>> {
    let path = ORIGIN.require(root.join(format!("{name}.bin")))?;
    let (found, expected) =
        (fs::metadata(&path).map_err(Error::io(&path))?.len(), BATCH_RECORDS * RECORD_BYTES);
    if found != expected as u64 {
        let reason = format!(
            "it has {found} bytes, but a whole batch has {expected}; delete its directory and {}",
            ORIGIN.remedy
        );
        return Err(Error::malformed(&path, reason));
    }
    let bytes = Arc::new(fs::read(&path).map_err(Error::io(&path))?);
    let sample = |(index, record): (usize, &[u8])| {
        let class = CLASSES.get(usize::from(record[0])).ok_or_else(|| {
            Error::malformed(&path, format!("record {index} has label {}, but labels run 0 to 9", record[0]))
        })?;
        Ok(Sample::new(format!("{name}/{index}"), Record { batch: bytes.clone(), index }).labelled(*class))
    };
    bytes.chunks_exact(RECORD_BYTES).enumerate().map(sample).collect()
}

struct Record {
    batch: Arc<Vec<u8>>,
    index: usize,
}

impl Source for Record {
    fn read(&self, visit: &mut dyn FnMut(Frames<'_>) -> ControlFlow<()>) -> Result<()> {
        let planes = &self.batch[self.index * RECORD_BYTES..][1..RECORD_BYTES];
        let planes = ArrayView3::from_shape(PLANES, planes).expect("a record holds three planes");
        Image::Bytes(planes.permuted_axes([1, 2, 0]).into()).read(visit)
    }
}
