#![doc = include_str!("../README.md")]

mod decay;
mod spectrum;
mod transform;
mod weighting;

pub use ndarray;
pub use subspace_linalg_backend::{Backend, Real};

pub use crate::{
    decay::EigenspectrumModel,
    spectrum::Spectrum,
    transform::{Form, Transform},
    weighting::{Band, Weighting},
};

/// An error from computing a spectrum, or from building or applying a transform.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants and their fields")]
#[non_exhaustive]
pub enum Error {
    #[error("found no class subspace of rank 1 or more, expected at least one to compute G")]
    NoSubspaces,
    #[error("subspace {index} has ambient dimension {found}, expected {expected}")]
    Dimension { index: usize, found: usize, expected: usize },
    #[error("invalid band ({first}, {last}), expected 1 <= first <= last")]
    Band { first: usize, last: usize },
    #[error(
        "the weighting starts at eigenvector {first}, expected at most {rank} (the rank of G): lower the start \
         index, or train on more classes or dimensions"
    )]
    ExceedsRank { first: usize, rank: usize },
    #[error("the ridge is {0}, expected 1e-8 to 1e8 (typically 0.01)")]
    Ridge(f64),
    #[error("`split` is {split}, expected the index (2 to {rank}) of an eigenvalue smaller than the first")]
    Split { split: usize, rank: usize },
    #[error("invalid transform: {0}")]
    Malformed(String),
    #[error(transparent)]
    Subspace(#[from] subspace_core::Error),
}

/// A result with this crate's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;
