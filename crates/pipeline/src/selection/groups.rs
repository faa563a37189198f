//! Which samples must stay on one side of every split.

use subspace_core::splits::assign_folds;
use subspace_linalg_backend::Backend;

use super::duplicates::{Signature, find_duplicates};
use crate::{
    error::Result,
    labels::{count_distinct, group_indices, renumber},
};

/// Two partitions of some samples, each numbered from 0 in order of first appearance.
pub(crate) struct Grouping {
    /// Identical and near-identical samples share a number.
    pub duplicates: Vec<usize>,
    /// So do those, and the samples of one named group.
    pub groups: Vec<usize>,
}

impl Grouping {
    pub(crate) fn new(
        classes: &[usize],
        named_groups: &[Option<usize>],
        signatures: &[&Signature],
        backend: Backend<f32>,
    ) -> Result<Self> {
        let mut links = find_duplicates(signatures, &group_indices(classes.iter().copied()), backend)?;
        let duplicates = label_components(classes.len(), &links);
        for members in group_indices(named_groups.iter().copied()) {
            links.extend(members.iter().map(|&index| (index, members[0])));
        }
        Ok(Self { duplicates, groups: label_components(classes.len(), &links) })
    }

    /// For the first `classes.len()` samples: the unit that each is held out with, and that unit's fold.
    ///
    /// The units are the groups, but a class that lies within one group is split into its distinct samples, since it
    /// could not be validated otherwise.
    pub(crate) fn assign_units(
        &self,
        classes: &[usize],
        max_folds: usize,
        seed: u64,
    ) -> Result<(Vec<usize>, Vec<usize>)> {
        let mut units = self.groups[..classes.len()].to_vec();
        for members in group_indices(classes.iter().copied()) {
            if members.iter().all(|&index| self.groups[index] == self.groups[members[0]]) {
                members.iter().for_each(|&index| units[index] = self.groups.len() + self.duplicates[index]);
            }
        }
        let units = renumber(units.into_iter().map(Some));
        let folds = match count_distinct(&units) {
            0 | 1 => units.clone(),
            unit_count => assign_folds(classes, Some(&units), unit_count.min(max_folds), seed)?,
        };
        Ok((units, folds))
    }
}

/// The connected component of each of `count` nodes.
fn label_components(count: usize, links: &[(usize, usize)]) -> Vec<usize> {
    fn find_root(parents: &mut [usize], mut node: usize) -> usize {
        while parents[node] != node {
            parents[node] = parents[parents[node]];
            node = parents[node];
        }
        node
    }
    let mut parents: Vec<_> = (0..count).collect();
    for &(first, second) in links {
        let roots = [first, second].map(|node| find_root(&mut parents, node));
        parents[roots[0]] = roots[1];
    }
    renumber((0..count).map(|node| Some(find_root(&mut parents, node))))
}
