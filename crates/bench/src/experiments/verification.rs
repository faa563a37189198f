//! Cross-validated verification accuracy. Each fold is tested at a threshold selected on the other folds.

use anyhow::{Result, ensure};
use ndarray::Axis;
use rayon::prelude::*;
use subspace_core::metrics::Roc;
use subspace_datasets::published::Pair;
use subspace_ensemble::{Ensemble, Members};
use subspace_frame_features::normalize_rows;
use subspace_pipeline::{Context, Sample};
use subspace_report::LineChart;

use super::{features::read_frames, sets::method_recipe};
use crate::run::Measurement;

/// A pair's score, and whether it is a genuine pair.
type Trial = (f32, bool);

/// A method's accuracy on each fold, and its trials.
#[derive(Default)]
pub(super) struct VerificationResult {
    accuracies: Vec<f64>,
    trials: Vec<Trial>,
}

impl VerificationResult {
    /// Tests each fold at the threshold that is best for the others. `score(fold, pair, tested)` must come from
    /// a model that has seen neither that fold's people nor the tested fold's.
    fn add_folds(&mut self, folds: &[Vec<Pair>], score: impl Fn(usize, usize, usize) -> f32) -> Result<()> {
        for tested in 0..folds.len() {
            let trials = |fold: usize| -> Vec<Trial> {
                folds[fold]
                    .iter()
                    .enumerate()
                    .map(|(index, pair)| (score(fold, index, tested), pair.same))
                    .collect()
            };
            let others: Vec<_> = (0..folds.len()).filter(|&fold| fold != tested).flat_map(trials).collect();
            let threshold = compute_roc(&others)?.most_accurate_threshold();
            let test = trials(tested);
            let correct = test.iter().filter(|&&(score, same)| (score >= threshold) == same).count();
            self.accuracies.push(correct as f64 / test.len() as f64);
            self.trials.extend(test);
        }
        Ok(())
    }

    /// `score(training, pairs)` fits on the people of the `training` folds and scores `pairs`. It runs once per
    /// half of the folds, a fifth of the cost of one run per fold. The threshold is selected on the other folds of
    /// the scored half, which are also held out.
    pub(super) fn evaluate_by_halves(
        folds: &[Vec<Pair>],
        mut score: impl FnMut(&[Vec<Pair>], &[(usize, usize)]) -> Result<Vec<f32>>,
    ) -> Result<Self> {
        ensure!(folds.len() >= 4, "found {} folds of pairs, expected at least 4", folds.len());
        let (first, second) = folds.split_at(folds.len() / 2);
        let mut result = Self::default();
        for (tested, training) in [(first, second), (second, first)] {
            let (scores, offsets) = (score(training, &pair_indices(tested))?, fold_offsets(tested));
            result.add_folds(tested, |fold, pair, _| scores[offsets[fold] + pair])?;
        }
        Ok(result)
    }

    /// The cosine between the mean frames of two sets.
    pub(super) fn evaluate_mean_frames(sets: &[Sample], folds: &[Vec<Pair>]) -> Result<Self> {
        let mean = |set| {
            Ok(normalize_rows(read_frames(set)?.sum_axis(Axis(0)).insert_axis(Axis(0)).view())?.into_flat())
        };
        let means: Vec<_> = sets.par_iter().map(mean).collect::<Result<_>>()?;
        ensure!(
            means.iter().all(|mean| mean.len() == means[0].len()),
            "the sets' frames differ in feature count"
        );
        let mut result = Self::default();
        result.add_folds(folds, |fold, pair, _| {
            means[folds[fold][pair].first].dot(&means[folds[fold][pair].second])
        })?;
        Ok(result)
    }

    /// A set method whose transforms, if it has any, are learned from one fold each. A pair is scored by all the
    /// members but its own fold's and the tested fold's, so one fit serves every fold.
    pub(super) fn evaluate_fold_members(
        method: Ensemble,
        sets: &[Sample],
        folds: &[Vec<Pair>],
    ) -> Result<Self> {
        ensure!(folds.len() >= 3, "found {} folds of pairs, expected at least 3", folds.len());
        let context = Context::default();
        let fits_transforms = !method.weightings.is_empty();
        let mut training = Vec::new();
        for (index, fold) in folds.chunks(1).enumerate() {
            training.extend(
                select_people_in(fold, sets).into_iter().map(|set| set.grouped(format!("{index:06}"))),
            );
        }
        let method =
            method_recipe(method.members(if fits_transforms { Members::Groups } else { Members::All }));
        let terms =
            method.fit(&training, &context)?.score_pair_terms(sets, &pair_indices(folds), &context)?;
        ensure!(
            terms.ncols() == if fits_transforms { folds.len() } else { 1 },
            "a fold has only zero frames"
        );
        let offsets = fold_offsets(folds);
        let mut result = Self::default();
        result.add_folds(folds, |fold, pair, tested| {
            let unseen =
                (0..terms.ncols()).filter(|&member| !fits_transforms || (member != fold && member != tested));
            unseen.clone().map(|member| terms[[offsets[fold] + pair, member]]).sum::<f32>()
                / unseen.count() as f32
        })?;
        Ok(result)
    }

    pub(super) fn to_measurement(&self) -> Result<Measurement> {
        let folds: Vec<_> = self.accuracies.iter().map(|accuracy| 100.0 * accuracy).collect();
        let error_rate = 100.0 * compute_roc(&self.trials)?.equal_error_rate();
        Ok(Measurement::from_folds(&self.accuracies)?.with("EER %", error_rate).with("folds", folds))
    }
}

/// The ROC curves of an experiment's rows.
#[derive(Default)]
pub(super) struct RocCurves(Vec<(&'static str, Roc<f32>)>);

impl RocCurves {
    /// Stores a row's ROC curve, and returns its measurement.
    pub(super) fn record(
        &mut self,
        method: &'static str,
        result: &VerificationResult,
    ) -> Result<Measurement> {
        self.0.push((method, compute_roc(&result.trials)?));
        result.to_measurement()
    }

    pub(super) fn chart(&self) -> LineChart {
        let chart = LineChart::new("ROC curves over all folds", "false accepts %", "true accepts %").log_x();
        self.0.iter().fold(chart, |chart, (method, roc)| {
            let rates = (0..=60).map(|step| 10_f64.powf(f64::from(step) / 20.0 - 3.0));
            chart.line(*method, rates.map(|rate| (100.0 * rate, 100.0 * roc.true_accept_rate_at(rate))))
        })
    }
}

/// Every sample of the people who appear in these folds.
pub(super) fn select_people_in<'a>(folds: &[Vec<Pair>], samples: &[Sample<'a>]) -> Vec<Sample<'a>> {
    let people = pair_indices(folds).into_iter().flat_map(|(a, b)| [&samples[a].label, &samples[b].label]);
    let people: std::collections::HashSet<_> = people.collect();
    samples.iter().filter(|sample| people.contains(&sample.label)).cloned().collect()
}

/// Checks that no person is in two folds, which all the protocols here assume.
pub(super) fn check_disjoint(folds: &[Vec<Pair>], samples: &[Sample]) -> Result<()> {
    let mut person_folds = std::collections::HashMap::new();
    for (fold, pairs) in folds.iter().enumerate() {
        for sample in pairs.iter().flat_map(|pair| [&samples[pair.first], &samples[pair.second]]) {
            let first_fold = *person_folds.entry(&sample.label).or_insert(fold);
            ensure!(
                first_fold == fold,
                "the person of {} is in folds {} and {}",
                sample.name,
                first_fold + 1,
                fold + 1
            );
        }
    }
    Ok(())
}

fn pair_indices(folds: &[Vec<Pair>]) -> Vec<(usize, usize)> {
    folds.iter().flatten().map(|pair| (pair.first, pair.second)).collect()
}

/// The offset of each fold in the concatenated pairs.
fn fold_offsets(folds: &[Vec<Pair>]) -> Vec<usize> {
    folds.iter().scan(0, |next, fold| Some(std::mem::replace(next, *next + fold.len()))).collect()
}

fn compute_roc(trials: &[Trial]) -> Result<Roc<f32>> {
    let select_scores =
        |same| Vec::from_iter(trials.iter().filter(|trial| trial.1 == same).map(|trial| trial.0));
    Ok(Roc::new(&select_scores(true), &select_scores(false))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_fold_is_trained_on_or_sets_its_own_threshold() {
        let fold =
            |first| vec![Pair { first, second: 0, same: true }, Pair { first, second: 1, same: false }];
        let folds: Vec<_> = (0..10).map(fold).collect();
        let result = VerificationResult::evaluate_by_halves(&folds, |training, pairs| {
            assert!(training.iter().flatten().all(|seen| pairs.iter().all(|pair| pair.0 != seen.first)));
            // Fold 7 is perfectly separable too, but only at a threshold of its own.
            Ok(pairs
                .iter()
                .map(|&(fold, second)| if fold == 7 { 10.0 } else { 0.0 } - second as f32)
                .collect())
        });
        assert_eq!(result.unwrap().accuracies, [1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 0.5, 1.0, 1.0]);
    }
}
