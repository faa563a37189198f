//! The queries of the trials: whole samples, shorter excerpts, and merged samples.

use ndarray::{Array2, Axis};

use crate::{
    error::Result,
    frames::{concatenate_rows, find_non_zero_rows},
    labels::group_indices,
};

const EXCERPT_SIZES: [usize; 6] = [1, 2, 4, 10, 25, 64];
/// Samples of one class are merged this many at a time, for queries that are longer than the training samples.
const MERGED_SAMPLE_COUNT: usize = 3;

/// A part of a sample, after an encoder that pools its frames.
#[derive(Clone)]
pub(crate) struct Excerpt {
    pub frame_count: usize,
    pub features: Array2<f32>,
}

/// A sample that probes are drawn from.
pub(super) struct Source<'a> {
    pub class: usize,
    /// Copies of one sample share this number.
    pub unit: usize,
    /// The input of the transforms.
    pub frames: Array2<f32>,
    /// The size of query that the whole of it stands for.
    pub frame_count: usize,
    /// If the frames are pooled.
    pub excerpts: &'a [Excerpt],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ProbeKind {
    Excerpt(usize),
    Whole,
    Merged,
}

#[derive(Clone)]
pub(super) struct Probe {
    pub class: usize,
    pub unit: usize,
    pub kind: ProbeKind,
    pub frame_count: usize,
    pub frames: Array2<f32>,
}

/// How the frames of a sample may be recombined.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FrameLayout {
    /// Not at all: a sample is one image.
    Single,
    /// In consecutive runs.
    Sequence,
    /// In any way.
    Unordered,
}

/// A low-discrepancy sequence of indices under `length`.
pub(crate) fn select_position(step: usize, length: usize) -> usize {
    ((step as f64 * 0.618_033_988_749_895).fract() * length as f64) as usize
}

/// At most `count` probes of each kind and size for each class.
pub(super) fn list_probes(sources: &[Source], count: usize, layout: FrameLayout) -> Vec<Probe> {
    let mut probes = Vec::new();
    for members in group_indices(sources.iter().map(|source| source.class)) {
        let members: Vec<_> = members.iter().take(count).map(|&index| &sources[index]).collect();
        for &&Source { class, unit, ref frames, frame_count, excerpts } in &members {
            let mut add =
                |kind, frame_count, frames| probes.push(Probe { class, unit, kind, frame_count, frames });
            let rows = find_non_zero_rows(frames);
            add(ProbeKind::Whole, frame_count, frames.clone());
            for (index, excerpt) in excerpts.iter().enumerate() {
                add(ProbeKind::Excerpt(index), excerpt.frame_count, excerpt.features.clone());
            }
            for size in EXCERPT_SIZES.into_iter().filter(|size| 3 * size <= 2 * rows.len()) {
                for variant in 0..count.div_ceil(members.len()).min(rows.len() / size) {
                    let step = unit + variant;
                    // Frames of a video are consecutive, and views of an object may be far apart.
                    let stride =
                        if layout == FrameLayout::Unordered && step % 2 == 1 { rows.len() / size } else { 1 };
                    let start = select_position(step, rows.len() - (size - 1) * stride);
                    let selected: Vec<_> = rows[start..].iter().step_by(stride).take(size).copied().collect();
                    add(ProbeKind::Excerpt(size), size, frames.select(Axis(0), &selected));
                }
            }
        }
    }
    probes
}

/// Concatenations of samples of one class. A class of two samples gives one.
pub(super) fn merge_probes(probes: &[Probe]) -> Result<Vec<Probe>> {
    let whole: Vec<_> = probes.iter().filter(|probe| probe.kind == ProbeKind::Whole).collect();
    let mut merged = Vec::new();
    for members in whole.chunk_by(|a, b| a.class == b.class) {
        for parts in members.chunks(MERGED_SAMPLE_COUNT).filter(|parts| parts.len() > 1) {
            merged.push(Probe {
                kind: ProbeKind::Merged,
                frame_count: parts.iter().map(|part| part.frame_count).sum(),
                frames: concatenate_rows(parts.iter().map(|part| &part.frames))?,
                ..*parts[0]
            });
        }
    }
    Ok(merged)
}
