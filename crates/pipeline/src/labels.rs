//! The label encoder, for classes and for groups.

use std::collections::HashMap;

use subspace_datasets::Sample;

use crate::error::{Error, Result};

/// The distinct names of some samples, and each sample's index among them.
pub(crate) struct Labels<'a> {
    /// Sorted.
    pub names: Vec<&'a str>,
    /// `None` for a sample without a name.
    pub indices: Vec<Option<usize>>,
}

impl<'a> Labels<'a> {
    pub(crate) fn encode_classes(samples: &'a [Sample]) -> Self {
        Self::encode(samples.iter().map(|sample| sample.label.as_deref()).collect())
    }

    pub(crate) fn encode_groups(samples: &'a [Sample]) -> Self {
        Self::encode(samples.iter().map(|sample| sample.group.as_deref()).collect())
    }

    fn encode(values: Vec<Option<&'a str>>) -> Self {
        let mut names: Vec<_> = values.iter().flatten().copied().collect();
        names.sort_unstable();
        names.dedup();
        let indices = values.iter().map(|&value| names.binary_search(&value?).ok()).collect();
        Self { names, indices }
    }

    /// The indices of the samples of each name.
    pub(crate) fn members(&self) -> Vec<Vec<usize>> {
        group_indices(self.indices.iter().copied())
    }

    pub(crate) fn to_strings(&self) -> Vec<String> {
        self.names.iter().map(|&name| name.to_owned()).collect()
    }

    pub(crate) fn check_class_count(&self) -> Result<()> {
        if self.names.len() < 2 { Err(Error::TooFewClasses(self.to_strings())) } else { Ok(()) }
    }
}

pub(crate) fn check_labelled(samples: &[Sample]) -> Result<()> {
    samples
        .iter()
        .find(|sample| sample.label.is_none())
        .map_or(Ok(()), |sample| Err(Error::Unlabelled.in_sample(sample)))
}

/// For each key from 0 to the largest, the positions at which it occurs.
pub(crate) fn group_indices(keys: impl IntoIterator<Item = impl Into<Option<usize>>>) -> Vec<Vec<usize>> {
    let mut members: Vec<Vec<usize>> = Vec::new();
    for (index, key) in keys.into_iter().enumerate() {
        let Some(key) = key.into() else { continue };
        if members.len() <= key {
            members.resize_with(key + 1, Vec::new);
        }
        members[key].push(index);
    }
    members
}

/// Numbers keys from 0 in order of first appearance. Each `None` gets a number of its own.
pub(crate) fn renumber(keys: impl IntoIterator<Item = Option<usize>>) -> Vec<usize> {
    let (mut numbers, mut renumbered) = (HashMap::new(), Vec::new());
    for (index, key) in keys.into_iter().enumerate() {
        let next = numbers.len();
        renumbered.push(*numbers.entry(key.ok_or(index)).or_insert(next));
    }
    renumbered
}

/// The number of distinct values among indices that run from 0 without a gap.
pub(crate) fn count_distinct(indices: &[usize]) -> usize {
    indices.iter().max().map_or(0, |last| last + 1)
}
