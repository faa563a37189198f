//! Finding identical and near-identical samples, such as copies and augmented exports of one photo.

use std::{
    collections::{BTreeMap, HashMap},
    hash::{DefaultHasher, Hasher},
};

use ndarray::{Array2, Array3, Axis, s};
use subspace_datasets::{Frames, Image, Sample};
use subspace_frame_features::{Colour, Pixels, Sketch, normalize_rows};
use subspace_linalg_backend::Backend;

use crate::{error::Result, frames::concatenate_rows, parallel::try_map};

const THUMBNAIL_SIDE: usize = 8;
/// Longer frames are reduced to this many values.
const MAX_FRAME_DIMENSION: usize = 3 * THUMBNAIL_SIDE * THUMBNAIL_SIDE;
/// A sample of several frames is compared by the mean frames of this many equal intervals.
const INTERVAL_COUNT: usize = 4;
/// In fewer dimensions unrelated samples are often close, so only identical ones count as copies.
const MIN_DIMENSION: usize = 16;
/// A sample has at most this many near-identical copies.
const MAX_COPY_COUNT: usize = 15;
/// Copies are within this cosine distance of the sample,
const MAX_DISTANCE: f32 = 0.3;
/// and the next sample of its class is at least this many times as far: for single images, and for other samples.
const MIN_IMAGE_GAP: f32 = 3.0;
const MIN_SEQUENCE_GAP: f32 = 10.0;
/// Samples whose distances to their class are held at a time.
const BATCH_SIZE: usize = 256;
/// A larger class is searched in windows of this many samples, in linear time. Copies usually have adjacent names.
const MAX_COMPARED_COUNT: usize = 2048;

/// A small summary of a sample's raw content.
#[derive(Clone, Debug)]
pub(crate) struct Signature {
    /// Equal for identical samples.
    hash: u64,
    /// The name of the source image, in a data set that was exported with augmentations.
    source_name: Option<String>,
    /// One row of unit length.
    values: Array2<f32>,
    is_single_image: bool,
}

/// Computes a [`Signature`] from a sample's runs of frames.
#[derive(Default)]
pub(crate) struct SignatureBuilder {
    runs: Vec<Array2<f32>>,
    has_images: bool,
}

impl SignatureBuilder {
    pub(crate) fn push(&mut self, frames: &Frames) -> Result<()> {
        match frames {
            Frames::Vectors(rows) => {
                self.runs.push(Sketch { dimension: MAX_FRAME_DIMENSION, seed: 0 }.apply(rows.view())?)
            }
            Frames::Images(images) => {
                self.has_images = true;
                self.runs.extend(try_map(images, compute_thumbnail)?);
            }
        }
        Ok(())
    }

    pub(crate) fn finish(self, sample: &Sample) -> Result<Signature> {
        let frames = concatenate_rows(&self.runs)?;
        let mut hasher = DefaultHasher::new();
        frames.iter().for_each(|value| hasher.write_u32(value.to_bits()));

        let frame_count = frames.nrows();
        let interval_count = if frame_count > 1 { INTERVAL_COUNT } else { frame_count };
        let mut means = Array2::zeros((interval_count, frames.ncols()));
        for (interval, mut mean) in means.outer_iter_mut().enumerate() {
            let start = interval * frame_count / interval_count;
            let end = ((interval + 1) * frame_count).div_ceil(interval_count);
            for frame in frames.slice(s![start..end, ..]).outer_iter() {
                mean.scaled_add(((end - start) as f32).recip(), &frame);
            }
        }
        if self.has_images {
            // With the normalization below, this ignores changes of brightness and contrast.
            means -= means.mean().unwrap_or(0.0);
        }
        let values = normalize_rows(means.into_flat().insert_axis(Axis(0)).view())?;
        // Roboflow names each augmented copy `<source>.rf.<hash>.<extension>`.
        let source_name = sample.name.split_once(".rf.").map(|(source, _)| source.to_owned());
        Ok(Signature {
            hash: hasher.finish(),
            source_name,
            values,
            is_single_image: self.has_images && frame_count == 1,
        })
    }
}

/// One row of RGB pixels. An image with other channels contributes its first.
fn compute_thumbnail(image: &Image) -> Result<Array2<f32>> {
    let pixels = Pixels { colour: Colour::Rgb, crop: 1.0, size: [THUMBNAIL_SIDE; 2] };
    let channel_count = if image.dim().2 == 3 { 3 } else { image.dim().2.min(1) };
    let row = match image {
        Image::Bytes(image) => pixels.row(image.slice(s![.., .., ..channel_count]))?,
        Image::Floats(image) => pixels.row(image.slice(s![.., .., ..channel_count]))?,
    };
    Ok(row.insert_axis(Axis(0)))
}

impl Signature {
    pub(crate) fn from_image(image: &Image, sample: &Sample) -> Result<Self> {
        let mut builder = SignatureBuilder::default();
        builder.push(&Frames::Images(vec![image.view()]))?;
        builder.finish(sample)
    }

    /// The values, and for a single image also those of its flips and quarter turns, one per row.
    fn list_orientations(&self) -> Array2<f32> {
        if !self.is_single_image {
            return self.values.clone();
        }
        let mut image =
            Array3::from_shape_vec((THUMBNAIL_SIDE, THUMBNAIL_SIDE, 3), self.values.row(0).to_vec())
                .expect("a thumbnail has this shape");
        let mut orientations = Array2::zeros((8, image.len()));
        for (step, mut row) in orientations.outer_iter_mut().enumerate() {
            row.iter_mut().zip(&image).for_each(|(value, &pixel)| *value = pixel);
            if step % 2 == 0 { image.invert_axis(Axis(0)) } else { image.swap_axes(0, 1) }
        }
        orientations
    }
}

/// The pairs of samples that are copies of each other. `classes` lists the samples of each class.
pub(super) fn find_duplicates(
    signatures: &[&Signature],
    classes: &[Vec<usize>],
    backend: Backend<f32>,
) -> Result<Vec<(usize, usize)>> {
    let mut pairs = Vec::new();
    let (mut by_hash, mut by_source) = (HashMap::new(), HashMap::new());
    for (index, signature) in signatures.iter().enumerate() {
        pairs.push((index, *by_hash.entry(signature.hash).or_insert(index)));
        if let Some(name) = &signature.source_name {
            pairs.push((index, *by_source.entry(name).or_insert(index)));
        }
    }
    for members in classes {
        // Only distinct samples of one shape are compared.
        let mut by_dimension = BTreeMap::<_, Vec<_>>::new();
        for &index in members.iter().filter(|&&index| by_hash[&signatures[index].hash] == index) {
            by_dimension.entry(signatures[index].values.len()).or_default().push(index);
        }
        for (_, members) in by_dimension.range(MIN_DIMENSION..).filter(|(_, members)| members.len() > 2) {
            for window in members.chunks(MAX_COMPARED_COUNT) {
                pairs.extend(find_near_duplicates(signatures, window, backend)?);
            }
        }
    }
    Ok(pairs)
}

fn find_near_duplicates(
    signatures: &[&Signature],
    members: &[usize],
    backend: Backend<f32>,
) -> Result<Vec<(usize, usize)>> {
    let references = concatenate_rows(members.iter().map(|&index| &signatures[index].values))?;
    let batches: Vec<_> = members.chunks(BATCH_SIZE).collect();
    let pairs = try_map(&batches, |batch| {
        let orientations: Vec<_> = batch.iter().map(|&index| signatures[index].list_orientations()).collect();
        let cosines = backend.product(concatenate_rows(&orientations)?.view(), references.t());
        let (mut pairs, mut end) = (Vec::new(), 0);
        for (&index, orientations) in batch.iter().zip(&orientations) {
            end += orientations.nrows();
            let own = cosines.slice(s![end - orientations.nrows()..end, ..]);
            let distances = own.fold_axis(Axis(0), f32::MAX, |nearest, cosine| nearest.min(1.0 - cosine));
            let neighbours =
                distances.into_iter().zip(members.iter().copied()).filter(|&(_, other)| other != index);
            let min_gap = if signatures[index].is_single_image { MIN_IMAGE_GAP } else { MIN_SEQUENCE_GAP };
            pairs
                .extend(select_copies(neighbours.collect(), min_gap).into_iter().map(|other| (index, other)));
        }
        Ok(pairs)
    })?;
    Ok(pairs.concat())
}

/// The nearest neighbours up to the last large gap in their distances. A whole class is never one set of copies,
/// however alike its samples are, because a gap needs a sample beyond it.
fn select_copies(mut neighbours: Vec<(f32, usize)>, min_gap: f32) -> Vec<usize> {
    // Cosines in single precision do not resolve smaller distances.
    const MIN_DISTANCE: f32 = 1e-6;
    let by_distance = |a: &(f32, usize), b: &(f32, usize)| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1));
    if neighbours.len() > MAX_COPY_COUNT + 1 {
        neighbours.select_nth_unstable_by(MAX_COPY_COUNT, by_distance);
        neighbours.truncate(MAX_COPY_COUNT + 1);
    }
    neighbours.sort_unstable_by(by_distance);
    let is_gap = |pair: &[(f32, usize)]| {
        pair[0].0 <= MAX_DISTANCE && pair[1].0 >= min_gap * pair[0].0.max(MIN_DISTANCE)
    };
    let copy_count = neighbours.windows(2).rposition(is_gap).map_or(0, |last| last + 1);
    neighbours[..copy_count].iter().map(|&(_, index)| index).collect()
}
