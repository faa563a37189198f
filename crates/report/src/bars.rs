use maud::html;

use crate::Figure;

/// Horizontal bars from zero, each with its name and its value.
#[derive(Clone, Debug)]
pub struct BarChart {
    caption: String,
    axis_max: f64,
    bars: Vec<(String, f64)>,
}

impl BarChart {
    /// A chart whose axis ends at the largest value.
    pub fn new(caption: impl Into<String>, bars: impl IntoIterator<Item = (impl Into<String>, f64)>) -> Self {
        let bars = bars.into_iter().map(|(name, value)| (name.into(), value)).collect();
        Self { caption: caption.into(), axis_max: 0.0, bars }
    }

    /// Extends the axis to at least `axis_max`, such as 100 for percentages.
    pub fn with_max(self, axis_max: f64) -> Self {
        Self { axis_max, ..self }
    }
}

impl From<BarChart> for Figure {
    fn from(chart: BarChart) -> Self {
        let values = chart.bars.iter().map(|bar| bar.1).filter(|value| value.is_finite());
        let axis_max = values.fold(chart.axis_max, f64::max).max(f64::MIN_POSITIVE);
        let decimals = (2.0 - axis_max.log10().floor()).clamp(1.0, 6.0) as usize;
        let content = html! {
            table.bars {
                @for (name, value) in &chart.bars {
                    tr {
                        td { (name) }
                        @if value.is_finite() {
                            td.track { div style=(format!("width:{:.1}%", 100.0 * value.max(0.0) / axis_max)) {} }
                            td.number { (format!("{value:.decimals$}")) }
                        } @else {
                            td.track {} td.number { "–" }
                        }
                    }
                }
            }
        };
        Self::new("chart", &chart.caption, content)
    }
}
