//! Stratified subsamples, and stratified, grouped k-fold splits.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use crate::error::check_count;
use crate::{Error, Result};

/// How [`order_stratified`] trades the number of classes against the samples per class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Strata {
    /// All samples of this many classes precede those of the other classes.
    pub max_classes: usize,
    /// A class contributes this many samples at once, before the next class contributes any.
    pub min_per_class: usize,
}

/// A seeded permutation of the samples whose every prefix is a stratified subsample.
///
/// After the first `min_per_class` of each class, the classes contribute one sample each in turn. A sample that is
/// unlabelled or alone in its class shows no within-class variation, so it comes after the eighth of the others.
pub fn order_stratified(labels: &[Option<usize>], strata: Strata, seed: u64) -> Vec<usize> {
    const SINGLETON_ROUND: usize = 8;
    let mut classes = BTreeMap::<_, Vec<_>>::new();
    for (sample, label) in labels.iter().enumerate() {
        classes.entry(label.ok_or(sample)).or_default().push(sample);
    }
    let mut classes: Vec<_> = classes.into_values().collect();
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    classes.shuffle(&mut rng);
    classes.sort_by_key(|members| members.len() == 1);

    let mut order = Vec::with_capacity(labels.len());
    for (rank, members) in classes.iter_mut().enumerate() {
        members.shuffle(&mut rng);
        let first_round =
            if members.len() == 1 { SINGLETON_ROUND } else { strata.min_per_class.saturating_sub(1) };
        for (round, &sample) in members.iter().enumerate() {
            order.push(((rank >= strata.max_classes, round.max(first_round), rank), sample));
        }
    }
    order.sort_by_key(|&(key, _)| key);
    order.into_iter().map(|(_, sample)| sample).collect()
}

/// Assigns each sample a fold in `0..fold_count`, stratified by `labels`.
///
/// Samples of the same group, such as one person's recordings, are in the same fold. No fold is empty.
pub fn assign_folds(
    labels: &[usize],
    groups: Option<&[usize]>,
    fold_count: usize,
    seed: u64,
) -> Result<Vec<usize>> {
    if fold_count < 2 {
        return Err(Error::Parameter {
            name: "the number of folds",
            found: fold_count as f64,
            allowed: "at least 2",
        });
    }
    check_count("groups", labels.len(), groups.map_or(labels.len(), <[usize]>::len))?;
    let mut units = BTreeMap::<usize, Vec<usize>>::new();
    for sample in 0..labels.len() {
        units.entry(groups.map_or(sample, |groups| groups[sample])).or_default().push(sample);
    }
    let mut units: Vec<_> = units.into_values().collect();
    if units.len() < fold_count {
        let what = if groups.is_some() { "groups" } else { "samples" };
        return Err(Error::TooFewForFolds { folds: fold_count, what, found: units.len() });
    }
    units.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
    // Greedy assignment: largest units first, so that smaller ones can balance the folds; then by class.
    units.sort_by_key(|unit| (Reverse(unit.len()), labels[unit[0]]));

    let mut class_counts = BTreeMap::<(usize, usize), usize>::new();
    let mut fold_sizes = vec![0; fold_count];
    let mut folds = vec![0; labels.len()];
    for unit in units {
        let same_class_count = |fold: usize| -> usize {
            unit.iter().filter_map(|&sample| class_counts.get(&(labels[sample], fold))).sum()
        };
        let fold =
            (0..fold_count).min_by_key(|&fold| (same_class_count(fold), fold_sizes[fold])).unwrap_or(0);
        fold_sizes[fold] += unit.len();
        for sample in unit {
            folds[sample] = fold;
            *class_counts.entry((labels[sample], fold)).or_default() += 1;
        }
    }
    Ok(folds)
}
