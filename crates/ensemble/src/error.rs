//! The error type.

/// An error from fitting or using an ensemble.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants and their fields")]
#[non_exhaustive]
pub enum Error {
    #[error("found {found} {what}, expected {sets} (one per set)")]
    Count { sets: usize, found: usize, what: &'static str },
    #[error("at least two classes are required, found {0}")]
    TooFewClasses(usize),
    #[error("set {index}: {cause}")]
    Set { index: usize, cause: Box<Error> },
    #[error("the {rows} × {columns} set has no frame with a non-zero value")]
    EmptySet { rows: usize, columns: usize },
    #[error("the frames have {found} features, expected {expected}")]
    Dimension { found: usize, expected: usize },
    #[error("`members` is `groups`, but the set has no group")]
    NoGroup,
    #[error("bagging has `classes` {classes}, expected 1 to {available}")]
    Bagging { classes: usize, available: usize },
    #[error(
        "`weights` is {weights:?}, expected {transforms} non-negative weights (one per transform), not all zero"
    )]
    Weights { transforms: usize, weights: Vec<f64> },
    #[error(
        "in {dimension} dimensions, every query of rank {query} scores 1 against every reference of rank \
         {reference}: keep more dimensions, use smaller subspaces, or use more angles"
    )]
    Saturated { dimension: usize, query: usize, reference: usize },
    #[error("pair ({0}, {1}) has a set index that is out of range")]
    Pair(usize, usize),
    #[error("the model has no such class")]
    UnknownClass,
    #[error("the model's last class cannot be removed")]
    LastClass,
    #[error("invalid model: {0}")]
    Malformed(String),
    #[error(transparent)]
    Subspace(#[from] subspace_core::Error),
    #[error(transparent)]
    Whitening(#[from] subspace_whitening::Error),
}

impl Error {
    pub(crate) fn in_set(self, index: usize) -> Self {
        Self::Set { index, cause: Box::new(self) }
    }
}

/// A result with this crate's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// Collects parallel results in order, so that the error is the same at any thread count.
pub(crate) fn collect_in_order<T: Send>(
    results: impl rayon::iter::ParallelIterator<Item = Result<T>>,
) -> Result<Vec<T>> {
    results.collect::<Vec<_>>().into_iter().collect()
}
