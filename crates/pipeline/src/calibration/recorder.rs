//! Scoring probes with a head, and recording the trials.

use std::collections::BTreeMap;

use ndarray::{Array2, ArrayView1};
use subspace_linalg_backend::Backend;

use super::{
    Calibration, HeldOutScores, Population, Trial, are_unequal,
    probes::{Probe, ProbeKind, select_position},
};
use crate::{
    error::Result,
    head::{Head, LabelledSummary, Query},
    parallel::try_map,
    transform::Transforms,
};

/// Each probe is paired with this many probes of other classes, and one of its own, at each size of the other side.
const IMPOSTOR_PARTNER_COUNT: usize = 2;

/// How the probes of a class act as impostors of a head.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Ignored,
    Unknown,
    /// The class has this column, which is skipped.
    Enrolled(usize),
}

/// Probes with their queries.
pub(super) struct Recorder<'a> {
    probes: Vec<Probe>,
    queries: Vec<Query>,
    /// For each class of the probes.
    clusters: &'a [u32],
    backend: Backend<f32>,
    pub calibration: Calibration,
}

impl<'a> Recorder<'a> {
    /// The queries suit any head with the hyperparameters of `head`.
    pub(super) fn new(
        probes: Vec<Probe>,
        clusters: &'a [u32],
        transforms: &Transforms,
        head: &Head,
        backend: Backend<f32>,
    ) -> Result<Self> {
        let features =
            transforms.apply_all(&Vec::from_iter(probes.iter().map(|probe| &probe.frames)), backend)?;
        let queries = try_map(&features, |frames| head.fit_query(frames.view(), backend))?;
        Ok(Self { probes, queries, clusters, backend, calibration: Calibration::default() })
    }

    /// The scores of the probes whose classes have a column in `head`.
    pub(super) fn score_known(
        &self,
        head: &Head,
        find_column: &dyn Fn(usize) -> Option<usize>,
    ) -> Result<Vec<HeldOutScores>> {
        let (indices, scores) = self.score(head, &|class| find_column(class).is_some())?;
        let create = |(&index, scores): (&usize, ArrayView1<f32>)| {
            let Probe { class, frame_count, .. } = self.probes[index];
            let (cluster, frame_count) = (self.clusters[class], frame_count as u32);
            Some(HeldOutScores {
                scores: scores.to_owned(),
                class: find_column(class)?,
                cluster,
                frame_count,
            })
        };
        Ok(indices.iter().zip(scores.outer_iter()).filter_map(create).collect())
    }

    /// Records the best scores of the probes whose classes `head` does not have, or has in a column to skip.
    pub(super) fn record_impostors(
        &mut self,
        head: &Head,
        trained_class_count: usize,
        populations: &[Population],
        get_role: &dyn Fn(usize) -> Role,
    ) -> Result<()> {
        let (indices, scores) = self.score(head, &|class| get_role(class) != Role::Ignored)?;
        let trained_class_count = trained_class_count.min(scores.ncols());
        for &population in populations {
            let is_trained = population == Population::ImpostorOfTrained;
            let columns =
                if is_trained { 0..trained_class_count } else { trained_class_count..scores.ncols() };
            for (scores, &index) in scores.outer_iter().zip(&indices) {
                let role = get_role(self.probes[index].class);
                let others = columns.clone().filter(|&column| role != Role::Enrolled(column));
                let reference_count = head.reference_count() * others.clone().count() / scores.len();
                if let Some(best) = others.map(|column| scores[column]).reduce(f32::max) {
                    self.add(population, best, index, self.probes[index].frame_count, reference_count);
                }
            }
        }
        Ok(())
    }

    /// Records the probes as impostors of `head`, and of each other once their `classes` are enrolled in it.
    pub(super) fn record_unseen_classes(
        &mut self,
        head: &Head,
        trained_class_count: usize,
        classes: &[(usize, LabelledSummary)],
    ) -> Result<()> {
        let backend = self.backend;
        let enroll = |classes: &[(usize, LabelledSummary)]| -> Result<_> {
            let mut head = head.clone();
            head.enroll(classes.iter().map(|class| class.1.clone()).collect(), backend)?;
            Ok(head)
        };
        let find = |classes: &[(usize, _)], class: usize| classes.iter().position(|other| other.0 == class);
        let populations = [Population::ImpostorOfTrained, Population::ImpostorOfEnrolled];
        if !matches!(head, Head::Linear(_)) {
            let get_role = |class| {
                find(classes, class)
                    .map_or(Role::Ignored, |index| Role::Enrolled(head.labels().len() + index))
            };
            return self.record_impostors(&enroll(classes)?, trained_class_count, &populations, &get_role);
        }
        // This head learns to reject a class's samples in all other columns, so half of the classes stay out at a time.
        self.record_impostors(head, trained_class_count, &populations[..1], &|_| Role::Unknown)?;
        let halves = classes.split_at(classes.len() / 2);
        for (impostors, enrolled) in
            [halves, (halves.1, halves.0)].into_iter().filter(|half| !half.0.is_empty())
        {
            let get_role = |class| find(impostors, class).map_or(Role::Ignored, |_| Role::Unknown);
            self.record_impostors(&enroll(enrolled)?, trained_class_count, &populations[1..], &get_role)?;
        }
        Ok(())
    }

    /// Records genuine and impostor pairs among the selected classes.
    pub(super) fn record_pairs(&mut self, head: &Head, is_selected: &dyn Fn(usize) -> bool) -> Result<()> {
        let pairs = self.list_pairs(is_selected);
        let queries = try_map(&self.queries, |query| head.reduce_for_pairs(query.clone()))?;
        for (&(first, second), score) in pairs.iter().zip(head.verify(&queries, &pairs, self.backend)?) {
            let [a, b] = [first, second].map(|index| &self.probes[index]);
            let population = match (a.class == b.class, are_unequal([a.frame_count, b.frame_count])) {
                (false, false) => Population::ImpostorPair,
                (false, true) => Population::ImpostorUnequalPair,
                (true, false) => Population::GenuinePair,
                (true, true) => Population::GenuineUnequalPair,
            };
            let (index, frame_count) =
                (if a.class < b.class { first } else { second }, a.frame_count.min(b.frame_count));
            self.add(population, score, index, frame_count, 1);
        }
        Ok(())
    }

    /// Pairs each probe with others of its size, and each excerpt also with whole samples.
    fn list_pairs(&self, is_selected: &dyn Fn(usize) -> bool) -> Vec<(usize, usize)> {
        let mut by_kind = BTreeMap::<_, Vec<_>>::new();
        for (index, probe) in self.probes.iter().enumerate().filter(|(_, probe)| is_selected(probe.class)) {
            by_kind.entry(probe.kind).or_default().push(index);
        }
        let mut pairs = Vec::new();
        for (&kind, indices) in &by_kind {
            let whole = by_kind.get(&ProbeKind::Whole).filter(|_| kind < ProbeKind::Whole);
            for partners in std::iter::once(indices).chain(whole) {
                for &index in indices {
                    let Probe { class, unit, .. } = self.probes[index];
                    let others = partners.iter().copied().filter(|&other| self.probes[other].unit != unit);
                    let (genuine, impostors): (Vec<_>, Vec<_>) =
                        others.partition(|&other| self.probes[other].class == class);
                    for (candidates, count) in [(genuine, 1), (impostors, IMPOSTOR_PARTNER_COUNT)] {
                        let steps = (0..count.min(candidates.len())).map(|step| count * index + step);
                        pairs.extend(
                            steps.map(|step| (index, candidates[select_position(step, candidates.len())])),
                        );
                    }
                }
            }
        }
        pairs
    }

    /// The indices and the scores of the probes of the selected classes.
    fn score(&self, head: &Head, is_selected: &dyn Fn(usize) -> bool) -> Result<(Vec<usize>, Array2<f32>)> {
        let is_scored =
            |&index: &usize| is_selected(self.probes[index].class) && self.queries[index].rank() > 0;
        let indices: Vec<_> = (0..self.probes.len()).filter(is_scored).collect();
        if indices.is_empty() || head.labels().is_empty() {
            return Ok((Vec::new(), Array2::zeros((0, 0))));
        }
        let queries: Vec<_> = indices.iter().map(|&index| self.queries[index].clone()).collect();
        Ok((indices, head.score(&queries, self.backend)?))
    }

    fn add(
        &mut self,
        population: Population,
        score: f32,
        probe: usize,
        frame_count: usize,
        reference_count: usize,
    ) {
        let cluster = self.clusters[self.probes[probe].class];
        let trial = Trial {
            score,
            cluster,
            frame_count: frame_count as u32,
            reference_count: reference_count as u32,
        };
        self.calibration.trials.entry(population).or_default().push(trial);
    }
}
