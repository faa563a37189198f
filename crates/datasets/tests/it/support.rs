use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use ndarray::{ArrayD, IxDyn};
use subspace_datasets::{Dataset, Frames, Image, InputSchema, Kind, Reader, Result, Sample};

pub(crate) struct TestDirectory(tempfile::TempDir);

impl TestDirectory {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }

    pub(crate) fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        path
    }

    /// An image of one pixel.
    pub(crate) fn write_pixel(&self, name: &str, value: u8) -> PathBuf {
        self.write(name, [b"P5 1 1 255\n".as_slice(), &[value]].concat())
    }
}

pub(crate) fn get_fixture_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/formats").join(name)
}

/// 0, 1, 2, … in this shape.
pub(crate) fn make_range(shape: &[usize]) -> ArrayD<f32> {
    let values = (0..shape.iter().product()).map(|value: usize| value as f32).collect();
    ArrayD::from_shape_vec(IxDyn(shape), values).unwrap()
}

pub(crate) fn encode_npy(array: &ArrayD<f32>) -> Vec<u8> {
    let shape: String = array.shape().iter().map(|length| format!("{length}, ")).collect();
    let header = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({shape}), }}");
    let mut bytes = b"\x93NUMPY\x01\x00\x76\x00".to_vec();
    bytes.extend(format!("{header:117}\n").bytes());
    bytes.extend(array.iter().flat_map(|value| value.to_le_bytes()));
    bytes
}

/// Each frame's values, bytes as they are.
pub(crate) fn read_frames(sample: &Sample<'_>) -> Result<Vec<Vec<f32>>> {
    let mut frames = Vec::new();
    sample.source.read(&mut |run| {
        match run {
            Frames::Vectors(rows) => frames.extend(rows.outer_iter().map(|row| row.to_vec())),
            Frames::Images(images) => frames.extend(images.iter().map(|image| match image {
                Image::Bytes(pixels) => pixels.iter().map(|&value| f32::from(value)).collect::<Vec<_>>(),
                Image::Floats(pixels) => pixels.iter().copied().collect(),
            })),
        }
        ControlFlow::Continue(())
    })?;
    Ok(frames)
}

/// The frames of a file that holds one set.
pub(crate) fn read_set(path: &Path) -> Result<Vec<Vec<f32>>> {
    read_frames(&Reader::new(Kind::Sets).read_sets(&[(&[path.to_owned()], None)])?.samples[0])
}

/// Each sample as `label@group: the first value of each frame`.
pub(crate) fn summarize(dataset: &Dataset) -> Vec<String> {
    let line = |sample: &Sample<'_>| {
        let firsts: Vec<_> = read_frames(sample).unwrap().iter().map(|frame| frame[0].to_string()).collect();
        let group = sample.group.as_ref().map(|group| format!("@{group}")).unwrap_or_default();
        format!("{}{group}: {}", sample.label.as_deref().unwrap_or("?"), firsts.join(" "))
    };
    dataset.samples.iter().map(line).collect()
}

#[track_caller]
pub(crate) fn assert_refused<T: std::fmt::Debug>(outcome: Result<T>, cause: &str) {
    let message = outcome.expect_err(cause).to_string();
    assert!(message.contains(cause), "{message:?} does not contain {cause:?}");
}

/// A reader for a model with this many features and no other stored setting.
pub(crate) fn with_feature_count(kind: Kind, count: usize) -> Reader {
    Reader {
        schema: Some(InputSchema { feature_count: Some(count), ..InputSchema::default() }),
        ..Reader::new(kind)
    }
}

/// A reader for a model that was trained on these sets of vectors.
pub(crate) fn with_schema_of(dataset: &Dataset) -> Reader {
    let mut schema = dataset.samples[0].source.input_schema().unwrap().clone();
    schema.feature_count = Some(read_frames(&dataset.samples[0]).unwrap()[0].len());
    Reader { schema: Some(schema), ..Reader::new(Kind::Sets) }
}
