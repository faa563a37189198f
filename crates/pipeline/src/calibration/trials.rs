//! Held-out scores, and their distribution at a given query size.

use serde::{Deserialize, Serialize};

use crate::statistics::mean;

/// A level has at least this many trials,
const MIN_LEVEL_LENGTH: usize = 16;
/// and the next level starts at this multiple of its smallest frame count.
const MIN_LEVEL_RATIO: f64 = 1.7;
/// A level with fewer trials borrows those of its neighbour for the shape of its tail.
const MIN_TAIL_LENGTH: usize = 100;
/// The mean score is extrapolated up to this multiple of the largest frame count.
const MAX_EXTRAPOLATION: f64 = 4.0;
/// Keeps the slope small where the logarithms of the frame counts hardly vary.
const MIN_POSITION_VARIANCE: f64 = 1e-3;

/// What a trial measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Population {
    /// The best score of an unknown class's query, among the classes that the stages were fitted on.
    ImpostorOfTrained,
    /// The same among the classes that were enrolled later. Whitening gives these scores another distribution.
    ImpostorOfEnrolled,
    /// The best score of a held-out query of a training class.
    GenuineTrained,
    /// The same for an enrolled class.
    GenuineEnrolled,
    /// The score of two samples of different classes and similar sizes.
    ImpostorPair,
    /// The same where one sample has several times the frames of the other.
    ImpostorUnequalPair,
    GenuinePair,
    GenuineUnequalPair,
}

/// One held-out score.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Trial {
    pub score: f32,
    /// Trials that are correlated, because they are of one class or one pair of classes, share this number.
    pub cluster: u32,
    /// Of the query, or of the smaller sample of a pair.
    pub frame_count: u32,
    /// The number of references that the score is the best of.
    pub reference_count: u32,
}

/// Scores that stand for queries of one size.
#[derive(Default)]
pub(super) struct ScoreSample {
    /// With their clusters.
    pub values: Vec<(f64, u32)>,
    /// The number of them that come from queries of about that size.
    pub own_count: usize,
}

/// The weight of each of at most two `positions` in a linear interpolation at `target`, without extrapolation.
pub(super) fn interpolate(positions: &[f64], target: f64) -> Vec<(usize, f64)> {
    match positions.partition_point(|&position| position < target) {
        _ if positions.is_empty() => Vec::new(),
        0 => vec![(0, 1.0)],
        next if next == positions.len() => vec![(next - 1, 1.0)],
        next => {
            let weight = (target - positions[next - 1]) / (positions[next] - positions[next - 1]);
            vec![(next - 1, 1.0 - weight), (next, weight)]
        }
    }
}

/// Splits items, which are sorted by their frame counts, into levels.
pub(super) fn split_levels<T>(items: &[T], get_frame_count: fn(&T) -> u32) -> Vec<&[T]> {
    let (mut levels, mut start) = (Vec::new(), 0);
    for end in 1..items.len() {
        let [first, last, next] =
            [start, end - 1, end].map(|index| f64::from(get_frame_count(&items[index])));
        let is_long = end - start >= MIN_LEVEL_LENGTH && items.len() - end >= MIN_LEVEL_LENGTH;
        if is_long && next > last && next >= MIN_LEVEL_RATIO * first {
            levels.push(&items[start..end]);
            start = end;
        }
    }
    levels.extend(items.get(start..).filter(|rest| !rest.is_empty()));
    levels
}

/// The values and the clusters of trials, moved to where queries of `frame_count` frames would have them.
///
/// The mean is a linear fit to the logarithm of the frame count, over the two nearest levels. The mean and the
/// spread are extrapolated only where they rise. `trials` is sorted by frame count.
pub(super) fn sample_at(trials: &[Trial], frame_count: usize, to_value: &dyn Fn(f32) -> f64) -> ScoreSample {
    let get_position = |trial: &Trial| f64::from(trial.frame_count).ln();
    let levels = split_levels(trials, |trial| trial.frame_count);
    let positions: Vec<_> = levels.iter().map(|level| mean(level.iter().map(get_position))).collect();
    let target = (frame_count.max(1) as f64).ln();
    let weights = interpolate(&positions, target);
    let Some(&(nearest, _)) = weights.iter().max_by(|a, b| a.1.total_cmp(&b.1)) else {
        return ScoreSample::default();
    };
    let first = weights[0].0.min(levels.len().saturating_sub(2));
    let adjacent = first..levels.len().min(first + 2);

    let points = levels[adjacent.clone()]
        .iter()
        .copied()
        .flatten()
        .map(|trial| (get_position(trial), to_value(trial.score)));
    let points: Vec<_> = points.collect();
    let line = fit_line(&points);
    let (low, high) = (points[0].0, points[points.len() - 1].0);
    let centre = line(target.clamp(low, high)).max(line(target.clamp(low, high + MAX_EXTRAPOLATION.ln())));

    let list_residuals = |level: usize| {
        Vec::from_iter(levels[level].iter().map(|trial| to_value(trial.score) - line(get_position(trial))))
    };
    let compute_spread = |level: usize| {
        mean(list_residuals(level).iter().map(|residual| residual * residual)).sqrt().max(1e-9)
    };
    let mut spread: f64 = weights.iter().map(|&(level, weight)| weight * compute_spread(level)).sum();
    if let [.., previous, last] = positions[..]
        && target > last
    {
        let growth = (compute_spread(first + 1) / compute_spread(first)).max(1.0);
        spread *= growth.powf(((target - last) / (last - previous)).min(2.0));
    }
    let mut samples = Vec::new();
    for level in adjacent.filter(|&level| level == nearest || levels[nearest].len() < MIN_TAIL_LENGTH) {
        let gain = spread / compute_spread(level);
        let residuals = list_residuals(level).into_iter().zip(levels[level]);
        samples.extend(residuals.map(|(residual, trial)| (centre + gain * residual, trial.cluster)));
    }
    ScoreSample { values: samples, own_count: levels[nearest].len() }
}

/// The least-squares line through (x, y) points.
fn fit_line(points: &[(f64, f64)]) -> impl Fn(f64) -> f64 + use<> {
    let (mean_x, mean_y) =
        (mean(points.iter().map(|point| point.0)), mean(points.iter().map(|point| point.1)));
    let covariance = mean(points.iter().map(|(x, y)| (x - mean_x) * (y - mean_y)));
    let slope = covariance / (mean(points.iter().map(|(x, _)| (x - mean_x).powi(2))) + MIN_POSITION_VARIANCE);
    move |x| mean_y + slope * (x - mean_x)
}
