//! From a requested error rate or score to a threshold, with estimates of both error rates.

use super::tail::Tail;
use crate::{
    error::{Error, Result},
    head::ScoreRange,
};

/// How to choose the score under which a query is rejected.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Criterion {
    /// At most this fraction of the queries of unknown classes is accepted.
    FalseAcceptRate(f64),
    /// At most this fraction of the queries of known classes is rejected.
    FalseRejectRate(f64),
    /// This score.
    Score(f32),
}

/// The least score that is accepted, with its estimated error rates where the model has the trials for them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Threshold {
    /// The score.
    pub score: f32,
    /// The fraction of impostors that is accepted.
    pub false_accept_rate: Option<f64>,
    /// The fraction of genuine queries that is rejected.
    pub false_reject_rate: Option<f64>,
}

/// Tails with their weights, or the reason why they are unknown.
pub(super) type Mixture = Result<Vec<(f64, Tail)>, String>;

/// The error rates of queries of one size, as functions of the threshold's log-odds.
pub(super) struct ErrorRates {
    /// A weight is the number of chances that an impostor gets.
    pub impostor: Mixture,
    /// The tails of the negated log-odds. A weight is a fraction of the queries.
    pub genuine: Mixture,
    pub range: ScoreRange,
}

impl ErrorRates {
    pub(super) fn find_threshold(&self, criterion: Criterion) -> Result<Threshold> {
        let score = match criterion {
            Criterion::FalseAcceptRate(rate) => {
                self.range.to_score(solve(&self.impostor, estimate_accept_rate, rate)?).next_up()
            }
            Criterion::FalseRejectRate(rate) => {
                self.range.to_score(-solve(&self.genuine, estimate_reject_rate, rate)?).next_down()
            }
            Criterion::Score(score) => self.range.check(score)?,
        };
        let log_odds = self.range.to_log_odds(score);
        Ok(Threshold {
            score,
            false_accept_rate: self.impostor.as_ref().ok().map(|tails| estimate_accept_rate(tails, log_odds)),
            false_reject_rate: self.genuine.as_ref().ok().map(|tails| estimate_reject_rate(tails, -log_odds)),
        })
    }
}

fn estimate_accept_rate(tails: &[(f64, Tail)], value: f64) -> f64 {
    -tails.iter().map(|(weight, tail)| weight * (-tail.estimate_rate(value)).ln_1p()).sum::<f64>().exp_m1()
}

fn estimate_reject_rate(tails: &[(f64, Tail)], value: f64) -> f64 {
    tails.iter().map(|(weight, tail)| weight * tail.estimate_rate(value)).sum()
}

/// The least value that is exceeded at most at `rate`, by bisection.
fn solve(mixture: &Mixture, estimate_rate: fn(&[(f64, Tail)], f64) -> f64, rate: f64) -> Result<f64> {
    if !(rate > 0.0 && rate < 1.0) {
        return Err(Error::Rate(rate));
    }
    let tails = mixture.as_ref().map_err(|reason| Error::NotCalibrated(reason.clone()))?;
    let (mut low, mut high) = (-1e6, 1e6);
    while high - low > 1e-8 {
        let middle = 0.5 * (low + high);
        *(if estimate_rate(tails, middle) > rate { &mut low } else { &mut high }) = middle;
    }
    Ok(high)
}
