//! The folds of samples that heads are compared and calibrated on.

use ndarray::{Array2, Axis};

use crate::{
    error::Result,
    frames::{LabelledFrames, is_all_zero},
    labels::group_indices,
    selection::Grouping,
};

const FOLD_COUNT: usize = 3;
/// The only set of a class is split into this many runs, and a fold holds out every third. Neighbouring frames are
/// near-duplicates, so single frames would leak; one long run would hold out a whole pose.
const RUN_COUNT: usize = 3 * FOLD_COUNT;

/// When a set is a query.
#[derive(Clone, Copy, PartialEq)]
enum HoldOut {
    /// As a whole, in this fold.
    InFold(usize),
    /// In runs of frames, because its class has no other distinct set.
    InRuns,
    /// Never, because its class has no set in another fold.
    Never,
}

pub(crate) struct Folds<'a> {
    sets: &'a [LabelledFrames<'a>],
    hold_outs: Vec<HoldOut>,
}

/// Frames that one fold trains on or holds out.
pub(crate) struct Part {
    /// The index of their set.
    pub index: usize,
    pub class: usize,
    group: Option<usize>,
    pub frames: Array2<f32>,
}

impl Part {
    pub(crate) fn view(&self) -> LabelledFrames<'_> {
        LabelledFrames { class: self.class, group: self.group, frames: &self.frames }
    }
}

pub(crate) struct Split {
    pub training: Vec<Part>,
    pub queries: Vec<Part>,
}

impl<'a> Folds<'a> {
    /// Holds out whole groups where a class has several, or else whole sets, or else runs of frames.
    pub(crate) fn new(sets: &'a [LabelledFrames<'a>], grouping: &Grouping, seed: u64) -> Result<Self> {
        let classes: Vec<_> = sets.iter().map(|set| set.class).collect();
        let (units, folds) = grouping.assign_units(&classes, FOLD_COUNT, seed)?;
        let members = group_indices(classes);
        let mut hold_outs: Vec<_> = folds.iter().map(|&fold| HoldOut::InFold(fold)).collect();
        for members in &members {
            let is_constant = |keys: &[usize]| members.iter().all(|&index| keys[index] == keys[members[0]]);
            if is_constant(&folds) {
                let hold_out = if is_constant(&units) { HoldOut::InRuns } else { HoldOut::Never };
                members.iter().for_each(|&index| hold_outs[index] = hold_out);
            }
        }
        Ok(Self { sets, hold_outs })
    }

    /// Whether most queries are whole sets, so that frame order and per-set references can be evaluated.
    pub(crate) fn has_whole_sets(&self) -> bool {
        self.hold_outs.iter().filter(|hold_out| matches!(hold_out, HoldOut::InFold(_))).count()
            > self.sets.len() / 2
    }

    pub(crate) fn compute_median_length(&self) -> usize {
        let mut lengths: Vec<_> = self.sets.iter().map(|set| set.frames.nrows()).collect();
        lengths.sort_unstable();
        lengths.get(lengths.len() / 2).copied().unwrap_or(0)
    }

    /// The training frames and the queries of each fold that has a query.
    pub(crate) fn split_all(&self) -> Vec<Split> {
        let splits = (0..FOLD_COUNT).map(|fold| self.split(fold));
        splits.filter(|split| !split.queries.is_empty()).collect()
    }

    fn split(&self, fold: usize) -> Split {
        let mut split = Split { training: Vec::new(), queries: Vec::new() };
        for (index, (set, &hold_out)) in self.sets.iter().zip(&self.hold_outs).enumerate() {
            let length = set.frames.nrows();
            let is_held_out = |&frame: &usize| match hold_out {
                HoldOut::InRuns => frame * RUN_COUNT.min(length) / length % FOLD_COUNT == fold,
                hold_out => hold_out == HoldOut::InFold(fold),
            };
            let (held_out, kept): (Vec<_>, Vec<_>) = (0..length).partition(is_held_out);
            let [held_out, kept] = [held_out, kept].map(|rows| {
                let frames = set.frames.select(Axis(0), &rows);
                (!is_all_zero(frames.view())).then_some(Part {
                    index,
                    class: set.class,
                    group: set.group,
                    frames,
                })
            });
            if hold_out == HoldOut::InRuns && kept.is_none() {
                split.training.extend(held_out);
            } else {
                split.training.extend(kept);
                split.queries.extend(held_out);
            }
        }
        split
    }
}
