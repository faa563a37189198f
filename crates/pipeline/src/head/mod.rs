//! The fourth stage: from feature vectors to class scores. Heads also verify pairs and enroll classes.

mod cosine;
mod linear;
mod quantized;
mod scatter;
mod score_range;
mod subspace;
mod summary;

use std::ops::{Deref, DerefMut};

use hsnet::svm::{ClassWeights, SvmParams};
use ndarray::{Array1, Array2, ArrayView1, ArrayView2};
use serde::{Deserialize, Serialize};
use subspace_core::Subspace;
use subspace_ensemble::{Ensemble, References};
use subspace_linalg_backend::Backend;

pub use self::summary::ClassSummary;
pub(crate) use self::{
    cosine::{CosineHead, CosineParams},
    linear::{DEFAULT_SIZE_OFFSET, LinearHead, TrainingStatistics, compute_size_deficits, train_svm},
    quantized::{QuantizedFeatures, compute_byte_gram},
    scatter::Scatter,
    score_range::ScoreRange,
    subspace::SubspaceHead,
    summary::{ClassAccumulator, LabelledSummary},
};
use crate::{
    context::Context,
    error::{Error, Result},
};

/// A sample as a head compares it: the principal subspace of its frames, or their mean direction as a basis of
/// rank 1. A sample whose frames are all zero has rank 0, and scores 0 for every class.
pub(crate) type Query = Subspace<f32>;

/// A class and a sample's score for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Candidate {
    /// The class's index in [`Model::labels`](crate::Model::labels).
    pub class: usize,
    /// Higher is more likely: a similarity from the subspace and cosine heads, and a margin from the linear head.
    pub score: f32,
}

impl Candidate {
    /// The `count` best classes in one row of [`Model::scores`](crate::Model::scores), best first.
    pub fn select_top(scores: ArrayView1<f32>, count: usize) -> Vec<Self> {
        if scores.iter().all(|&score| score == 0.0) {
            return Vec::new();
        }
        let order = |a: &Self, b: &Self| b.score.total_cmp(&a.score).then(a.class.cmp(&b.class));
        let mut candidates: Vec<_> =
            scores.iter().enumerate().map(|(class, &score)| Self { class, score }).collect();
        if count < candidates.len() {
            candidates.select_nth_unstable_by(count, order);
            candidates.truncate(count);
            candidates.shrink_to_fit();
        }
        candidates.sort_unstable_by(order);
        candidates
    }
}

/// How features become class scores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HeadKind {
    /// A mutual subspace method: canonical angles between the sample's subspace and each class's.
    Subspace,
    /// A one-vs-rest linear SVM on the sample's mean direction.
    Linear,
    /// The cosine between the sample's mean direction and each class's.
    Cosine,
}

impl HeadKind {
    /// The name that recipes and flags use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Subspace => "subspace",
            Self::Linear => "linear",
            Self::Cosine => "cosine",
        }
    }
}

/// The hyperparameters of a head.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum HeadParams {
    Subspace(Ensemble),
    Linear(SvmParams),
    Cosine(CosineParams),
}

impl HeadParams {
    pub(crate) fn kind(&self) -> HeadKind {
        match self {
            Self::Subspace(_) => HeadKind::Subspace,
            Self::Linear(_) => HeadKind::Linear,
            Self::Cosine(_) => HeadKind::Cosine,
        }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        match self {
            Self::Subspace(method) => Ok(method.validate()?),
            Self::Linear(svm) => Ok(svm.validate()?),
            Self::Cosine(_) => Ok(()),
        }
    }

    /// Whether the head raises the scores of small classes.
    pub(crate) fn has_size_offset(&self) -> bool {
        matches!(self, Self::Linear(svm) if linear::has_size_offset(svm))
    }

    /// Folds number their classes differently, so weights that are given per class do not apply.
    pub(crate) fn adapt_to_folds(&self) -> Self {
        match self {
            Self::Linear(svm @ SvmParams { class_weights: ClassWeights::Given(_), .. }) => {
                Self::Linear(SvmParams { class_weights: ClassWeights::Uniform, ..svm.clone() })
            }
            head => head.clone(),
        }
    }

    /// Fits a head that scores these classes, in this order.
    pub(crate) fn fit(
        &self,
        classes: Vec<LabelledSummary>,
        feature_count: usize,
        context: &Context,
    ) -> Result<Head> {
        if classes.is_empty() {
            return Err(Error::TooFewClasses(Vec::new()));
        }
        if let Self::Linear(params) = self {
            return Ok(Head::Linear(LinearHead::fit_summaries(params, classes, context)?));
        }
        // A single class is a novelty detector, where the nearest sample discriminates better than the mean.
        let params = match *self {
            Self::Cosine(params) if classes.len() == 1 => {
                &Self::Cosine(CosineParams { references: References::PerSet, ..params })
            }
            _ => self,
        };
        let summaries: Vec<_> = classes.iter().map(|(_, summary)| summary).collect();
        let mut head = params.fit_without_classes(&summaries, feature_count, context.backend)?;
        head.enroll(classes, context.backend)?;
        Ok(head)
    }

    /// Fits a head that verifies pairs, and has no class until one is enrolled.
    pub(crate) fn fit_without_classes(
        &self,
        summaries: &[&ClassSummary],
        feature_count: usize,
        backend: Backend<f32>,
    ) -> Result<Head> {
        match self {
            Self::Subspace(method) => Ok(Head::Subspace(SubspaceHead::fit(method, summaries, backend)?)),
            Self::Cosine(params) => Ok(Head::Cosine(CosineHead::new(*params, feature_count))),
            Self::Linear(_) => Err(linear::unsupported("score unknown classes")),
        }
    }
}

/// The operations of a fitted head.
pub(crate) trait Classify {
    fn params(&self) -> HeadParams;

    fn labels(&self) -> &[String];

    fn feature_count(&self) -> usize;

    fn score_range(&self) -> ScoreRange;

    fn pair_score_range(&self) -> ScoreRange {
        self.score_range()
    }

    /// For a head that [has one](HeadParams::has_size_offset).
    fn set_size_offset(&mut self, _: f32) {}

    fn check_verifiable(&self) -> Result<()> {
        Ok(())
    }

    /// The form of a query that [`Classify::verify`] takes.
    fn reduce_for_pairs(&self, query: Query) -> Result<Query> {
        Ok(query)
    }

    /// The number of stored subspaces or vectors that a query is compared with.
    fn reference_count(&self) -> usize;

    /// An upper bound on the memory of the references.
    fn reference_bytes(&self) -> usize {
        self.reference_count() * self.feature_count() * size_of::<f32>()
    }

    fn fit_query(&self, frames: ArrayView2<f32>, _: Backend<f32>) -> Result<Query> {
        summary::compute_mean_direction(frames)
    }

    /// The score of each query (rows) for each class (columns).
    fn score(&self, queries: &[Query], backend: Backend<f32>) -> Result<Array2<f32>>;

    /// The `count` best classes for each query, best first.
    fn search(&self, queries: &[Query], count: usize, backend: Backend<f32>) -> Result<Vec<Vec<Candidate>>> {
        const MAX_SCORE_COUNT: usize = 1 << 24;
        let mut candidates = Vec::with_capacity(queries.len());
        for batch in queries.chunks(MAX_SCORE_COUNT.div_ceil(self.reference_count().max(1))) {
            let scores = self.score(batch, backend)?;
            candidates.extend(scores.outer_iter().map(|scores| Candidate::select_top(scores, count)));
        }
        Ok(candidates)
    }

    /// The score of each pair of indices into `queries`.
    fn verify(
        &self,
        queries: &[Query],
        pairs: &[(usize, usize)],
        backend: Backend<f32>,
    ) -> Result<Array1<f32>>;

    /// Adds classes, or more references of known ones. After an error the head is unchanged.
    fn enroll(&mut self, classes: Vec<LabelledSummary>, backend: Backend<f32>) -> Result<()>;

    fn remove(&mut self, class: usize) -> Result<()>;

    /// The same head with no class, where each enrolled sample becomes a reference of its own.
    fn to_empty_gallery(&self) -> Result<Head>;
}

#[derive(Clone, Debug)]
pub(crate) enum Head {
    Subspace(SubspaceHead),
    Linear(LinearHead),
    Cosine(CosineHead),
}

impl Deref for Head {
    type Target = dyn Classify + Send + Sync;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Subspace(head) => head,
            Self::Linear(head) => head,
            Self::Cosine(head) => head,
        }
    }
}

impl DerefMut for Head {
    fn deref_mut(&mut self) -> &mut Self::Target {
        match self {
            Self::Subspace(head) => head,
            Self::Linear(head) => head,
            Self::Cosine(head) => head,
        }
    }
}

fn create_empty_query(feature_count: usize) -> Result<Query> {
    Ok(Subspace::from_orthonormal(Array2::zeros((0, feature_count)))?)
}
