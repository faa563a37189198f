//! The range of a head's scores.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// Bounded scores are at least this far from either end as log-odds.
const MIN_FRACTION: f64 = 1e-7;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ScoreRange {
    /// From 0 to 1.
    #[default]
    Unit,
    /// From −1 to 1.
    Signed,
    Unbounded,
}

impl ScoreRange {
    fn get_bounds(self) -> (f32, f32) {
        match self {
            Self::Unit => (0.0, 1.0),
            Self::Signed => (-1.0, 1.0),
            Self::Unbounded => (f32::MIN, f32::MAX),
        }
    }

    /// Returns a user's threshold if it is within the range.
    pub(crate) fn check(self, score: f32) -> Result<f32> {
        let (min, max) = self.get_bounds();
        if (min..=max).contains(&score) { Ok(score) } else { Err(Error::Score { score, min, max }) }
    }

    /// Maps a cosine onto the range.
    pub(super) fn convert_cosine(self, cosine: f32) -> f32 {
        let cosine = cosine.clamp(-1.0, 1.0);
        if self == Self::Unit { 0.5 + 0.5 * cosine } else { cosine }
    }

    /// Spreads out both ends of a bounded range, where scores are skewed.
    pub(crate) fn to_log_odds(self, score: f32) -> f64 {
        if self == Self::Unbounded {
            return score.into();
        }
        let min = f64::from(self.get_bounds().0);
        let fraction = ((f64::from(score) - min) / (1.0 - min)).clamp(MIN_FRACTION, 1.0 - MIN_FRACTION);
        (fraction / (1.0 - fraction)).ln()
    }

    /// The inverse of [`ScoreRange::to_log_odds`].
    pub(crate) fn to_score(self, log_odds: f64) -> f32 {
        if self == Self::Unbounded {
            return log_odds as f32;
        }
        let min = f64::from(self.get_bounds().0);
        (min + (1.0 - min) / (1.0 + (-log_odds).exp())) as f32
    }
}
