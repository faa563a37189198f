//! Weightings of the eigenvectors of G.

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// Eigenvectors `first` to `last` of G (1-based, inclusive). `last` is clamped to the rank.
///
/// The three cases of equation 23 are [`Band::up_to`], [`Band::starting_at`] and [`Band::new`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "UncheckedBand")]
pub struct Band {
    first: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    last: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct UncheckedBand {
    first: Option<usize>,
    last: Option<usize>,
}

impl TryFrom<UncheckedBand> for Band {
    type Error = Error;

    fn try_from(UncheckedBand { first, last }: UncheckedBand) -> Result<Self> {
        let first = first.unwrap_or(1);
        if first == 0 || last.is_some_and(|last| last < first) {
            return Err(Error::Band { first, last: last.unwrap_or(first) });
        }
        Ok(Self { first, last })
    }
}

impl Band {
    /// Every eigenvector outside the null space: plain whitening.
    pub const ALL: Self = Self { first: 1, last: None };

    /// Excludes both the principal components before `first` and the noise after `last`.
    pub fn new(first: usize, last: usize) -> Result<Self> {
        UncheckedBand { first: Some(first), last: Some(last) }.try_into()
    }

    /// Excludes the noise after `last`.
    pub fn up_to(last: usize) -> Result<Self> {
        Self::new(1, last)
    }

    /// Excludes the principal components before `first`.
    pub fn starting_at(first: usize) -> Result<Self> {
        UncheckedBand { first: Some(first), last: None }.try_into()
    }
}

/// A weight for each of G's eigenvectors.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Weighting {
    /// Projection onto the generalised difference subspace (eq. 20). The paper's CMSM-N drops `d − N` of `d`
    /// dimensions.
    Difference {
        /// The number of leading eigenvectors to exclude.
        drop: usize,
    },
    /// Pseudo-whitening (eq. 22), or with [`Band::ALL`] whitening (eq. 19).
    Band(Band),
    /// Whitening with this fraction of the largest eigenvalue added to every eigenvalue.
    ///
    /// It preserves the null space of G, in which unknown and later-enrolled classes differ from the training
    /// classes.
    Ridge(f64),
}

impl Weighting {
    /// Checks the ranges of the parameters.
    pub fn validate(&self) -> Result<()> {
        match *self {
            Self::Ridge(ridge) if !(1e-8..=1e8).contains(&ridge) => Err(Error::Ridge(ridge)),
            _ => Ok(()),
        }
    }

    /// Returns the weight of each eigenvalue in `values` (positive, descending), and the weight of the null space.
    pub(crate) fn compute_weights(self, values: &[f64]) -> Result<(Vec<f64>, f64)> {
        let rank = values.len();
        let weight_range = |first: usize, last: Option<usize>, weight: fn(f64) -> f64| {
            if first > rank {
                return Err(Error::ExceedsRank { first, rank });
            }
            let kept = first..=last.unwrap_or(rank);
            let weights =
                (1..).zip(values).map(|(k, &value)| if kept.contains(&k) { weight(value) } else { 0.0 });
            // The null space is dropped: inverting it would only amplify rounding error.
            Ok((weights.collect(), 0.0))
        };
        match self {
            Self::Difference { drop } => weight_range(drop.saturating_add(1), None, |_| 1.0),
            Self::Band(band) => weight_range(band.first, band.last, |value| value.sqrt().recip()),
            Self::Ridge(ridge) => {
                self.validate()?;
                let weight = |value: f64| (value + ridge * values[0]).sqrt().recip();
                Ok((values.iter().copied().map(weight).collect(), weight(0.0)))
            }
        }
    }
}

impl std::fmt::Display for Weighting {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match *self {
            Self::Difference { drop } => write!(f, "difference subspace without the first {drop}"),
            Self::Band(Band::ALL) => write!(f, "whitening"),
            Self::Band(Band { first, last: None }) => write!(f, "band from {first}"),
            Self::Band(Band { first, last: Some(last) }) => write!(f, "band {first} to {last}"),
            Self::Ridge(ridge) => write!(f, "ridge {ridge}"),
        }
    }
}
