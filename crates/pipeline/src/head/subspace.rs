//! The subspace head: the mutual subspace methods.

use ndarray::{Array1, Array2, ArrayView2, Axis};
use subspace_ensemble::{Ensemble, Model};
use subspace_linalg_backend::Backend;

use super::{
    Candidate, ClassSummary, Classify, Head, HeadParams, LabelledSummary, Query, ScoreRange,
    create_empty_query,
};
use crate::{error::Result, frames::is_all_zero};

#[derive(Clone, Debug)]
pub(crate) struct SubspaceHead(pub Model<f32, String>);

impl SubspaceHead {
    /// Fits the transforms, and enrolls no class.
    pub(super) fn fit(method: &Ensemble, summaries: &[&ClassSummary], backend: Backend<f32>) -> Result<Self> {
        let mut classes = Vec::new();
        for summary in summaries {
            let ClassSummary::Subspaces(class) = summary else { return Err(ClassSummary::mismatch()) };
            classes.push(class);
        }
        Ok(Self(method.fit_transforms(classes, backend)?))
    }
}

impl Classify for SubspaceHead {
    fn params(&self) -> HeadParams {
        HeadParams::Subspace(self.0.method().clone())
    }

    fn labels(&self) -> &[String] {
        self.0.labels()
    }

    fn feature_count(&self) -> usize {
        self.0.feature_count()
    }

    fn score_range(&self) -> ScoreRange {
        ScoreRange::Unit
    }

    fn reference_count(&self) -> usize {
        self.0.reference_count()
    }

    fn reference_bytes(&self) -> usize {
        self.0.reference_bytes()
    }

    fn fit_query(&self, frames: ArrayView2<f32>, backend: Backend<f32>) -> Result<Query> {
        if is_all_zero(frames) {
            return create_empty_query(frames.ncols());
        }
        Ok(self.0.fit_query(&frames, backend)?)
    }

    fn score(&self, queries: &[Query], backend: Backend<f32>) -> Result<Array2<f32>> {
        Ok(self.0.score_subspaces(queries, backend)?)
    }

    /// Exact, but prunes references that cannot be among the best.
    fn search(&self, queries: &[Query], count: usize, backend: Backend<f32>) -> Result<Vec<Vec<Candidate>>> {
        let mut candidates = Vec::with_capacity(queries.len());
        for (query, matches) in queries.iter().zip(self.0.search_subspaces(queries, count, backend)?) {
            let matches = matches.iter().filter(|_| query.rank() > 0);
            candidates.push(matches.map(|best| Candidate { class: best.class, score: best.score }).collect());
        }
        Ok(candidates)
    }

    fn verify(
        &self,
        queries: &[Query],
        pairs: &[(usize, usize)],
        backend: Backend<f32>,
    ) -> Result<Array1<f32>> {
        Ok(self.0.score_pair_terms(queries, pairs, backend)?.sum_axis(Axis(1)))
    }

    fn enroll(&mut self, summaries: Vec<LabelledSummary>, backend: Backend<f32>) -> Result<()> {
        if summaries.is_empty() {
            return Ok(());
        }
        let mut classes = Vec::with_capacity(summaries.len());
        for (label, summary) in summaries {
            let ClassSummary::Subspaces(class) = summary else { return Err(ClassSummary::mismatch()) };
            classes.push((label, class));
        }
        Ok(self.0.enroll_classes(classes, backend)?)
    }

    fn remove(&mut self, class: usize) -> Result<()> {
        let label = self.labels()[class].clone();
        Ok(self.0.remove(&label)?)
    }

    fn to_empty_gallery(&self) -> Result<Head> {
        Ok(Head::Subspace(Self(self.0.empty_gallery()?)))
    }
}
