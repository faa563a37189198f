//! Tests on the values of one column, which has one series of values per sample.

use std::collections::{BTreeMap, HashSet};

use super::Segment;

/// Fewer steps than this can be regular or constant by chance.
const MIN_STEPS: usize = 8;
/// A smooth signal can rise throughout a few short samples, so a trend needs this many steps or samples.
const MIN_TREND_STEPS: usize = 100;
const MIN_TREND_SAMPLES: usize = 8;

/// The non-missing values of one column in each sample, with the sample's label.
#[derive(Clone)]
pub(super) struct ColumnValues<'a>(Vec<(Option<&'a str>, Vec<f64>)>);

/// How a column's values depend on the label.
#[derive(PartialEq, Eq)]
pub(super) enum LabelDependence {
    None,
    /// Each class has one value, and some classes share theirs.
    Function,
    /// Each class has a value of its own.
    Bijection,
}

impl<'a> ColumnValues<'a> {
    pub(super) fn new(segments: &[Segment<'a>], column: usize) -> Self {
        Self(segments.iter().map(|segment| (segment.label, segment.iter_column(column).collect())).collect())
    }

    pub(super) fn to_sorted(&self) -> Self {
        let mut sorted = self.clone();
        sorted.0.iter_mut().for_each(|(_, series)| series.sort_by(f64::total_cmp));
        sorted
    }

    fn iter_values(&self) -> impl Iterator<Item = f64> {
        self.0.iter().flat_map(|(_, series)| series).copied()
    }

    fn iter_steps(&self) -> impl Iterator<Item = f64> {
        self.0.iter().flat_map(|(_, series)| iter_differences(series))
    }

    /// The numbers of rising, zero and falling steps.
    pub(super) fn count_steps(&self) -> [usize; 3] {
        let mut counts = [0; 3];
        self.iter_steps().for_each(|step| counts[usize::from(step <= 0.0) + usize::from(step < 0.0)] += 1);
        counts
    }

    pub(super) fn are_integers(&self) -> bool {
        self.iter_values().all(|value| value.fract() == 0.0)
    }

    pub(super) fn is_constant(&self) -> bool {
        let first = self.iter_values().next();
        self.iter_values().all(|value| Some(value) == first)
    }

    /// Whether the value never changes within a sample, on enough rows to rule out chance.
    pub(super) fn is_constant_per_sample(&self) -> bool {
        matches!(self.count_steps(), [0, unchanged, 0] if unchanged >= MIN_STEPS)
    }

    /// Whether the values rise several times per sample and never fall, on enough rows to rule out chance.
    pub(super) fn is_rising(&self) -> bool {
        let [rising, _, falling] = self.count_steps();
        falling == 0 && rising >= 3 * self.0.len() && self.is_long_enough_for_trend(rising)
    }

    fn is_long_enough_for_trend(&self, step_count: usize) -> bool {
        step_count >= MIN_TREND_STEPS || self.0.len() >= MIN_TREND_SAMPLES && step_count >= 2 * MIN_STEPS
    }

    /// Whether the values advance at one rate in all samples: exactly, or with jitter and dropped frames.
    pub(super) fn has_constant_rate(&self) -> bool {
        let steps: Vec<_> = self.iter_steps().collect();
        let Some(rate) = compute_median(steps.clone()).filter(|&rate| rate != 0.0) else { return false };
        let is_near = |step: f64, tolerance: f64| (step - rate).abs() <= tolerance * rate.abs();
        let fraction_near = |tolerance| {
            steps.iter().filter(|&&step| is_near(step, tolerance)).count() as f64 / steps.len() as f64
        };
        let [_, _, falling] = self.count_steps();
        let is_exact = steps.len() >= MIN_STEPS && fraction_near(0.05) >= 0.9;
        let is_jittered = rate > 0.0
            && 20 * falling <= steps.len()
            && self.is_long_enough_for_trend(steps.len())
            && fraction_near(0.5) >= 0.7;

        // A rate that depends on the class is a signal, such as the position of an object at constant speed.
        let mut steps_by_label = BTreeMap::<_, Vec<f64>>::new();
        for (label, series) in &self.0 {
            steps_by_label.entry(label).or_default().extend(iter_differences(series));
        }
        let class_steps = steps_by_label.into_values().filter(|steps| steps.len() >= MIN_STEPS);
        (is_exact || is_jittered) && class_steps.filter_map(compute_median).all(|step| is_near(step, 0.25))
    }

    pub(super) fn find_label_dependence(&self) -> LabelDependence {
        let mut class_values = BTreeMap::new();
        for (label, series) in &self.0 {
            let Some(label) = label else { return LabelDependence::None };
            if series.iter().any(|value| *class_values.entry(*label).or_insert(*value) != *value) {
                return LabelDependence::None;
            }
        }
        let distinct_count = class_values.values().map(|value| value.to_bits()).collect::<HashSet<_>>().len();
        let equals_label = class_values.iter().all(|(label, value)| label.parse() == Ok(*value));
        let is_significant = equals_label || self.iter_values().count() >= class_values.len() + MIN_STEPS;
        match distinct_count {
            count if count < 2 || !is_significant => LabelDependence::None,
            count if count == class_values.len() => LabelDependence::Bijection,
            _ => LabelDependence::Function,
        }
    }
}

fn iter_differences(series: &[f64]) -> impl Iterator<Item = f64> {
    series.windows(2).map(|pair| pair[1] - pair[0])
}

fn compute_median(mut values: Vec<f64>) -> Option<f64> {
    let middle = values.len() / 2;
    (!values.is_empty()).then(|| *values.select_nth_unstable_by(middle, f64::total_cmp).1)
}

/// Whether the values both rise and fall often. It exits early, so that wide tables are classified quickly.
pub(super) fn is_fluctuating(segments: &[Segment<'_>], column: usize) -> bool {
    let (mut rising, mut falling) = (0, 0);
    for segment in segments {
        for (previous, value) in segment.iter_column(column).zip(segment.iter_column(column).skip(1)) {
            rising += usize::from(value > previous);
            falling += usize::from(value < previous);
            if rising.min(falling) >= MIN_STEPS && 4 * rising.min(falling) >= rising.max(falling) {
                return true;
            }
        }
    }
    false
}

/// Whether an integer column divides the segments into several recordings.
pub(crate) fn is_identifier(segments: &[Segment<'_>], column: usize) -> bool {
    has_ordered_recordings(segments, column) || has_one_class_per_value(segments, column)
}

/// Whether repeated integers each belong to one class, and are either consecutive or alternate between the
/// classes. A measurement that separates the classes has neither property.
fn has_one_class_per_value(segments: &[Segment<'_>], column: usize) -> bool {
    let (mut labels, mut row_count) = (BTreeMap::new(), 0);
    for segment in segments {
        for value in segment.iter_column(column) {
            if value.fract() != 0.0 || *labels.entry(value as i64).or_insert(segment.label) != segment.label {
                return false;
            }
            row_count += 1;
        }
    }
    let (Some((&first, _)), Some((&last, _))) = (labels.first_key_value(), labels.last_key_value()) else {
        return false;
    };
    let class_count = labels.values().collect::<HashSet<_>>().len();
    let are_consecutive = last.abs_diff(first) < labels.len() as u64;
    let change_count = labels.values().zip(labels.values().skip(1)).filter(|(a, b)| a != b).count();
    let has_recordings = class_count > 1 && labels.len() >= 2 * class_count && row_count >= 2 * labels.len();
    has_recordings && (are_consecutive || change_count >= 2 * class_count)
}

/// Whether the rows of each value are either contiguous or interleaved in a fixed order.
fn has_ordered_recordings(segments: &[Segment<'_>], column: usize) -> bool {
    let (mut recording_count, mut multirow_count) = (0, 0);
    for segment in segments {
        if segment.iter_column(column).any(|value| value.fract() != 0.0) {
            return false;
        }
        let series: Vec<_> = segment.iter_column(column).collect();
        let runs: Vec<_> = series.chunk_by(|a, b| a == b).collect();
        let mut seen = HashSet::new();
        match runs.iter().position(|run| !seen.insert(run[0].to_bits())) {
            None => {
                recording_count += runs.len();
                multirow_count += runs.iter().filter(|run| run.len() > 1).count();
            }
            Some(period @ 3..)
                if runs.len() == series.len() && series[period..].starts_with(&series[..period]) =>
            {
                recording_count += period;
                multirow_count += period;
            }
            Some(_) => return false,
        }
    }
    let divides_segments = recording_count >= 3 && 2 * recording_count >= 3 * segments.len();
    divides_segments && 5 * multirow_count >= 4 * recording_count
}
