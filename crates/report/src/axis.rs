//! A chart's range and ticks.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scale {
    Linear,
    Log,
}

impl Scale {
    /// The coordinate of `value`, or `None` if it is not finite on this scale.
    pub(crate) fn apply(self, value: f64) -> Option<f64> {
        Some(if self == Self::Log { value.log10() } else { value })
            .filter(|coordinate| coordinate.is_finite())
    }
}

/// An axis from tick `first` to tick `last`, where tick i has the coordinate i × `step`.
pub(crate) struct Axis {
    scale: Scale,
    step: f64,
    first: i64,
    last: i64,
}

const MAX_INTERVALS: f64 = 7.0;

impl Axis {
    /// The shortest axis with round ticks that contains all coordinates.
    pub(crate) fn enclosing(scale: Scale, coordinates: impl Iterator<Item = f64>) -> Self {
        let bounds = coordinates
            .map(|coordinate| (coordinate, coordinate))
            .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let (mut low, mut high) = bounds.unwrap_or((0.0, 1.0));
        if high - low <= 1e-9 * high.abs() {
            let margin = if high == 0.0 { 1.0 } else { 0.1 * high.abs() };
            (low, high) = (low - margin, high + margin);
        }
        let min_step = high / MAX_INTERVALS - low / MAX_INTERVALS;
        let unit = 10f64.powf(min_step.log10().floor());
        let round_step =
            [1.0, 2.0, 5.0].map(|factor| factor * unit).into_iter().find(|&step| step >= min_step);
        let step = round_step.unwrap_or(10.0 * unit).max(if scale == Scale::Log { 1.0 } else { 0.0 });
        // The tolerance keeps rounding error from adding an empty interval when a bound lies on a tick.
        let (first, last) = ((low / step + 1e-6).floor() as i64, (high / step - 1e-6).ceil() as i64);
        Self { scale, step, first, last: last.max(first.saturating_add(1)) }
    }

    /// The relative position of `coordinate` on the axis, from 0 to 1.
    pub(crate) fn fraction(&self, coordinate: f64) -> f64 {
        (coordinate / self.step - self.first as f64) / (self.last - self.first) as f64
    }

    /// Each tick's fraction and label.
    pub(crate) fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        (self.first..=self.last)
            .map(|tick| tick as f64 * self.step)
            .map(|coordinate| (self.fraction(coordinate), self.format_tick(coordinate)))
    }

    fn format_tick(&self, coordinate: f64) -> String {
        let decimals = |unit: f64| (-unit.log10() - 1e-9).ceil().max(0.0) as usize;
        match self.scale {
            Scale::Log if coordinate.abs() > 4.0 => format!("1e{coordinate}"),
            Scale::Log => format!("{:.*}", decimals(10f64.powf(coordinate)), 10f64.powf(coordinate)),
            Scale::Linear if (1e-5..1e6).contains(&self.step) => {
                format!("{coordinate:.*}", decimals(self.step))
            }
            Scale::Linear => format!("{coordinate:.1e}"),
        }
    }
}
