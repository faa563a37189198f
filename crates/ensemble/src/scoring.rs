//! Identification and verification with a fitted ensemble.
//!
//! Methods that take frames use faer. Methods that take subspaces also take a backend.

use ndarray::{Array2, ArrayBase, Axis, Data, Ix2, s};
use rayon::prelude::*;
use subspace_core::{Gallery, Scorer, Space, SubspaceParams};

use crate::{
    Backend, Error, Model, Real, Result, Subspace, class::check_not_empty, error::collect_in_order,
    model::largest_rank,
};

/// The maximum number of query-reference scores in memory at a time.
const MAX_BATCH_SCORES: usize = 1 << 22;

/// A class and a query's score for it, from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Candidate<'a, F, L> {
    /// The class.
    pub label: &'a L,
    /// Its index in [`Model::labels`].
    pub class: usize,
    /// The score of its nearest reference.
    pub score: F,
}

impl<F: Real, L> Model<F, L> {
    /// The `count` best classes for one set, best first.
    pub fn search(
        &self,
        frames: &ArrayBase<impl Data<Elem = F>, Ix2>,
        count: usize,
    ) -> Result<Vec<Candidate<'_, F, L>>> {
        Ok(self.search_subspaces(&[self.fit_query(frames, F::faer())?], count, F::faer())?.swap_remove(0))
    }

    /// The best class for each set.
    pub fn predict(&self, sets: &[ArrayBase<impl Data<Elem = F> + Sync, Ix2>]) -> Result<Vec<&L>>
    where
        L: Sync,
    {
        let queries = sets.par_iter().enumerate();
        let queries = collect_in_order(
            queries.map(|(i, set)| self.fit_query(set, F::faer()).map_err(|error| error.in_set(i))),
        )?;
        let best = self.search_subspaces(&queries, 1, F::faer())?;
        best.iter().map(|best| Ok(best.first().ok_or(Error::TooFewClasses(0))?.label)).collect()
    }

    /// The similarity of two sets, from 0 to 1. Their classes need not be enrolled.
    pub fn verify(
        &self,
        first: &ArrayBase<impl Data<Elem = F>, Ix2>,
        second: &ArrayBase<impl Data<Elem = F>, Ix2>,
    ) -> Result<F> {
        let sets = [self.fit_query(first, F::faer())?, self.fit_query(second, F::faer())?];
        Ok(self.score_pair_terms(&sets, &[(0, 1)], F::faer())?.sum())
    }

    /// Fits the subspace of a query's frames.
    pub fn fit_query(
        &self,
        frames: &ArrayBase<impl Data<Elem = F>, Ix2>,
        backend: Backend<F>,
    ) -> Result<Subspace<F>> {
        self.check_feature_count(frames.ncols())?;
        check_not_empty(frames.view())?;
        Ok(SubspaceParams::new(self.method().query_size).backend(backend).fit(frames.view())?)
    }

    /// The `count` best classes for each query, best first. References are pruned by upper bounds, so it is exact.
    pub fn search_subspaces(
        &self,
        queries: &[Subspace<F>],
        count: usize,
        backend: Backend<F>,
    ) -> Result<Vec<Vec<Candidate<'_, F, L>>>> {
        let queries = self.transform_queries(queries, backend)?;
        let spaces = self.0.spaces.iter().zip(&queries);
        let spaces: Vec<_> = spaces
            .map(|(space, queries)| Space {
                weight: F::of(space.weight),
                queries,
                references: &space.references,
            })
            .collect();
        let found = self.scorer(backend).search(&spaces, self.0.classes.as_slice(), count)?;
        let candidate = |found: subspace_core::Match<F>| {
            let class = self.0.classes[found.index] as usize;
            Candidate { label: &self.0.labels[class], class, score: found.score }
        };
        Ok(found.into_iter().map(|best| best.into_iter().map(candidate).collect()).collect())
    }

    /// The score of each query (rows) for each class (columns).
    pub fn score_subspaces(&self, queries: &[Subspace<F>], backend: Backend<F>) -> Result<Array2<F>> {
        let mut scores = Array2::<F>::zeros((queries.len(), self.labels().len()));
        let batch = (MAX_BATCH_SCORES / self.reference_count().max(1)).max(16);
        for (queries, mut scores) in queries.chunks(batch).zip(scores.axis_chunks_iter_mut(Axis(0), batch)) {
            let mut total = Array2::zeros((queries.len(), self.reference_count()));
            for (space, queries) in self.0.spaces.iter().zip(self.transform_queries(queries, backend)?) {
                total.scaled_add(
                    F::of(space.weight),
                    &self.scorer(backend).all_pairs(&queries, &space.references)?,
                );
            }
            for (total, mut best) in total.rows().into_iter().zip(scores.rows_mut()) {
                for (&score, &class) in total.iter().zip(&self.0.classes) {
                    best[class as usize] = best[class as usize].max(score);
                }
            }
        }
        Ok(scores)
    }

    /// The terms of equation 25 for pairs of indices into `sets`: one row per pair, one column per transform.
    ///
    /// A row's sum is the pair's score. Excluding the member that was fitted on a pair gives an unbiased score for
    /// threshold calibration. The lower-rank subspace is used as the query, so the score is symmetric.
    pub fn score_pair_terms(
        &self,
        sets: &[Subspace<F>],
        pairs: &[(usize, usize)],
        backend: Backend<F>,
    ) -> Result<Array2<F>> {
        if let Some(&(a, b)) = pairs.iter().find(|&&(a, b)| a.max(b) >= sets.len()) {
            return Err(Error::Pair(a, b));
        }
        sets.iter().try_for_each(|set| self.check_feature_count(set.ambient_dimension()))?;
        let (scorer, angles) = (self.scorer(backend), self.method().angles);
        let truncated = self
            .method()
            .pair_dimension
            .map(|dimension| Vec::from_iter(sets.iter().map(|set| set.truncated(dimension.get()))));
        let sets = truncated.as_deref().unwrap_or(sets);
        let mut terms = Array2::zeros((pairs.len(), self.0.spaces.len()));
        for (column, space) in self.0.spaces.iter().enumerate() {
            let mapped = space.transform_subspaces(sets, backend)?;
            let scores = collect_in_order(pairs.par_iter().map(|&(a, b)| {
                let mut pair = [a, b];
                pair.sort_by_key(|&set| mapped[set].rank());
                let [query, reference] = pair.map(|set| &mapped[set]);
                space.check_not_saturated(angles, query.rank(), reference.rank())?;
                Ok(F::of(space.weight) * scorer.pair(query, reference)?)
            }))?;
            terms.slice_mut(s![.., column]).assign(&ndarray::aview1(&scores));
        }
        Ok(terms)
    }

    fn scorer(&self, backend: Backend<F>) -> Scorer<F> {
        Scorer::new(self.method().angles).backend(backend)
    }

    /// The queries in each space's coordinates.
    fn transform_queries(&self, queries: &[Subspace<F>], backend: Backend<F>) -> Result<Vec<Gallery<F>>> {
        queries.iter().try_for_each(|query| self.check_feature_count(query.ambient_dimension()))?;
        let angles = self.method().angles;
        collect_in_order(self.0.spaces.par_iter().map(|space| {
            let mapped = space.transform_subspaces(queries, backend)?;
            space.check_not_saturated(angles, largest_rank(&mapped), space.largest_rank)?;
            Ok(Gallery::from_subspaces(space.references.ambient_dimension(), mapped.iter())?)
        }))
    }
}
