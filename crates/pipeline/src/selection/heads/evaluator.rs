//! Scoring a head and its transforms by cross-validation.

use ndarray::Array2;
use subspace_ensemble::Ensemble;

use super::subspace_cache::SubspaceCache;
use crate::{
    context::Context,
    error::{Result, skip_infeasible},
    frames::{LabelledFrames, concatenate_rows},
    head::HeadParams,
    parallel::try_map,
    selection::{Part, Split, score::ValidationScore, search::Evaluate},
    transform::Steps,
};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Candidate {
    pub steps: Steps,
    pub head: HeadParams,
}

/// Maps one fold's transformed training sets and queries.
type MapFold<'a, T> = &'a (dyn Fn(&[LabelledFrames], &[Array2<f32>]) -> Result<T> + Sync);

pub(super) struct FoldEvaluator<'a> {
    splits: Vec<Split>,
    query_classes: Vec<usize>,
    query_folds: Vec<usize>,
    /// Whether per-set references can be evaluated.
    has_whole_sets: bool,
    /// The subspaces of each fold under some steps, once [`FoldEvaluator::cache_subspaces`] has fitted them.
    caches: Vec<(Steps, Vec<SubspaceCache>)>,
    context: &'a Context<'a>,
}

impl<'a> FoldEvaluator<'a> {
    pub(super) fn new(splits: Vec<Split>, has_whole_sets: bool, context: &'a Context<'a>) -> Self {
        let (mut query_classes, mut query_folds) = (Vec::new(), Vec::new());
        for (fold, split) in splits.iter().enumerate() {
            query_classes.extend(split.queries.iter().map(|query| query.class));
            query_folds.resize(query_classes.len(), fold);
        }
        Self { splits, query_classes, query_folds, has_whole_sets, caches: Vec::new(), context }
    }

    /// Makes subspace methods cheap to evaluate under `steps`. Returns whether the steps are feasible.
    pub(super) fn cache_subspaces(&mut self, steps: &Steps) -> Result<bool> {
        if self.find_caches(steps).is_empty() {
            let caches = self.map_folds(steps, &|training, queries| {
                SubspaceCache::fit(training, queries, self.has_whole_sets, self.context.backend)
            });
            let Some(caches) = skip_infeasible(caches)? else { return Ok(false) };
            self.caches.push((*steps, caches));
        }
        Ok(true)
    }

    /// Frees the caches of all other steps.
    pub(super) fn retain_caches(&mut self, steps: &Steps) {
        self.caches.retain(|(cached, _)| cached == steps);
    }

    /// One cache per fold, or none.
    pub(super) fn find_caches(&self, steps: &Steps) -> &[SubspaceCache] {
        self.caches.iter().find(|(cached, _)| cached == steps).map_or(&[], |(_, caches)| caches)
    }

    /// The score of a subspace method as a verifier, at one threshold for all queries.
    pub(super) fn evaluate_verification(
        &self,
        steps: &Steps,
        method: Ensemble,
    ) -> Result<Option<ValidationScore>> {
        let scores = self.score_queries(&Candidate { steps: *steps, head: HeadParams::Subspace(method) })?;
        Ok(scores.map(|scores| ValidationScore::for_verification(scores.view(), &self.query_classes)))
    }

    /// The held-out scores of all folds, queries × classes.
    fn score_queries(&self, candidate: &Candidate) -> Result<Option<Array2<f32>>> {
        self.context.check_cancelled()?;
        let backend = self.context.backend;
        let scores = match (&candidate.head, self.find_caches(&candidate.steps)) {
            (HeadParams::Subspace(method), caches @ [_, ..]) => {
                try_map(caches, |cache| cache.score(method, backend))
            }
            (params, _) => self.map_folds(&candidate.steps, &|training, queries| {
                let summaries = params.summarize(training, backend)?;
                let head =
                    self.context.run_nested(|context| params.fit(summaries, queries[0].ncols(), context))?;
                head.score(&try_map(queries, |frames| head.fit_query(frames.view(), backend))?, backend)
            }),
        };
        skip_infeasible(scores)?.map(|scores| concatenate_rows(&scores)).transpose()
    }

    /// Fits the transforms of each fold on its training part, and maps the transformed fold.
    fn map_folds<T: Send>(&self, steps: &Steps, map: MapFold<T>) -> Result<Vec<T>> {
        let backend = self.context.backend;
        try_map(&self.splits, |Split { training, queries }| {
            let frames: Vec<_> = training.iter().chain(queries).map(|part| &part.frames).collect();
            let training: Vec<_> = training.iter().map(Part::view).collect();
            let transformed = steps.fit(&training, backend)?.apply_all(&frames, backend)?;
            let training: Vec<_> =
                training.iter().zip(&transformed).map(|(set, frames)| set.with_frames(frames)).collect();
            map(&training, &transformed[training.len()..])
        })
    }
}

impl Evaluate for FoldEvaluator<'_> {
    type Candidate = Candidate;

    fn evaluate(&mut self, candidates: &[Candidate]) -> Result<Vec<Option<ValidationScore>>> {
        let mut results = Vec::new();
        for candidate in candidates {
            let scores = self.score_queries(candidate)?;
            results.push(
                scores.map(|scores| ValidationScore::for_identification(scores.view(), &self.query_classes)),
            );
        }
        Ok(results)
    }

    fn query_folds(&self) -> &[usize] {
        &self.query_folds
    }
}
