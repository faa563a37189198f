//! Scalar statistics and one-dimensional minimization.

/// 0 if there is no value.
pub(crate) fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len().max(1);
    values.sum::<f64>() / count as f64
}

/// The mean and the standard deviation.
pub(crate) fn summarize(values: &[f64]) -> (f64, f64) {
    let centre = mean(values.iter().copied());
    (centre, mean(values.iter().map(|value| (value - centre).powi(2))).sqrt())
}

/// The minimum of a unimodal function between `low` and `high`, by golden-section search, to about a thousandth of
/// that interval.
pub(crate) fn minimize(mut low: f64, mut high: f64, function: &dyn Fn(f64) -> f64) -> f64 {
    const RATIO: f64 = 0.618_033_988_749_895;
    const ITERATION_COUNT: usize = 14;
    let (mut left, mut right) = (high - RATIO * (high - low), low + RATIO * (high - low));
    let (mut left_value, mut right_value) = (function(left), function(right));
    for _ in 0..ITERATION_COUNT {
        if left_value <= right_value {
            (high, right, right_value) = (right, left, left_value);
            left = high - RATIO * (high - low);
            left_value = function(left);
        } else {
            (low, left, left_value) = (left, right, right_value);
            right = low + RATIO * (high - low);
            right_value = function(right);
        }
    }
    0.5 * (low + high)
}
