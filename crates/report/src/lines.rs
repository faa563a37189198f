use maud::{Markup, html};

use crate::Figure;
use crate::axis::{Axis, Scale};

/// Okabe and Ito's colours, which stay distinct under colour blindness.
const COLOURS: [&str; 7] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"];
const WIDTH: f64 = 520.0;
const HEIGHT: f64 = 300.0;
const LEFT: f64 = 66.0;
const RIGHT: f64 = WIDTH - 22.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = HEIGHT - 42.0;
/// A line with at most this many points has a marker at each.
const MAX_MARKERS: usize = 20;

/// Lines over two axes. Points that an axis cannot show, such as NaN, or 0 on a log scale, are omitted.
#[derive(Clone, Debug)]
pub struct LineChart {
    caption: String,
    labels: [String; 2],
    scales: [Scale; 2],
    lines: Vec<Line>,
}

#[derive(Clone, Debug)]
struct Line {
    name: String,
    dashed: bool,
    points: Vec<(f64, f64)>,
}

impl LineChart {
    /// A chart with linear axes and no lines yet.
    pub fn new(caption: impl Into<String>, x_label: impl Into<String>, y_label: impl Into<String>) -> Self {
        let labels = [x_label.into(), y_label.into()];
        Self { caption: caption.into(), labels, scales: [Scale::Linear; 2], lines: Vec::new() }
    }

    /// Makes the horizontal axis logarithmic.
    pub fn log_x(mut self) -> Self {
        self.scales[0] = Scale::Log;
        self
    }

    /// Makes the vertical axis logarithmic.
    pub fn log_y(mut self) -> Self {
        self.scales[1] = Scale::Log;
        self
    }

    /// Adds a solid line through (x, y) points.
    pub fn line(mut self, name: impl Into<String>, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        self.lines.push(Line { name: name.into(), dashed: false, points: points.into_iter().collect() });
        self
    }

    /// Adds a dashed line.
    pub fn dashed(mut self, name: impl Into<String>, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        self.lines.push(Line { name: name.into(), dashed: true, points: points.into_iter().collect() });
        self
    }

    fn coordinates(&self, line: &Line) -> impl Iterator<Item = [f64; 2]> {
        line.points.iter().filter_map(|&(x, y)| Some([self.scales[0].apply(x)?, self.scales[1].apply(y)?]))
    }

    fn render_line(&self, line: &Line, colour: &str, [x, y]: &[Axis; 2]) -> Markup {
        let mut points: Vec<_> = self
            .coordinates(line)
            .map(|point| (to_svg_x(x.fraction(point[0])), to_svg_y(y.fraction(point[1]))))
            .collect();
        // An ROC curve may have millions of points, nearly all on the same few pixels.
        points.dedup();
        let path: Vec<_> = points.iter().map(|(x, y)| format!("{x},{y}")).collect();
        html! {
            polyline points=(path.join(" ")) fill="none" stroke=(colour) stroke-width="1.7" stroke-linejoin="round"
                stroke-dasharray=[line.dashed.then_some("6 4")] {}
            @if points.len() <= MAX_MARKERS && !line.dashed {
                @for (x, y) in points { circle cx=(x) cy=(y) r="2.5" fill=(colour) {} }
            }
        }
    }
}

fn to_svg_x(fraction: f64) -> f64 {
    round_to_quarter_pixel(LEFT + fraction * (RIGHT - LEFT))
}

fn to_svg_y(fraction: f64) -> f64 {
    round_to_quarter_pixel(BOTTOM - fraction * (BOTTOM - TOP))
}

fn round_to_quarter_pixel(position: f64) -> f64 {
    (4.0 * position).round() / 4.0
}

impl From<LineChart> for Figure {
    fn from(chart: LineChart) -> Self {
        let axes = [0, 1].map(|axis| {
            let points = chart.lines.iter().flat_map(|line| chart.coordinates(line));
            Axis::enclosing(chart.scales[axis], points.map(|point| point[axis]))
        });
        let coloured = || chart.lines.iter().zip(COLOURS.into_iter().cycle());
        let content = html! {
            svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img" aria-label=(chart.caption) text-anchor="middle" {
                @for (fraction, label) in axes[0].ticks() {
                    line.grid x1=(to_svg_x(fraction)) x2=(to_svg_x(fraction)) y1=(TOP) y2=(BOTTOM) {}
                    text x=(to_svg_x(fraction)) y=(BOTTOM + 16.0) { (label) }
                }
                @for (fraction, label) in axes[1].ticks() {
                    line.grid x1=(LEFT) x2=(RIGHT) y1=(to_svg_y(fraction)) y2=(to_svg_y(fraction)) {}
                    text x=(LEFT - 6.0) y=(to_svg_y(fraction) + 4.0) text-anchor="end" { (label) }
                }
                text x=(to_svg_x(0.5)) y=(HEIGHT - 8.0) { (chart.labels[0]) }
                text x=(-to_svg_y(0.5)) y="13" transform="rotate(-90)" { (chart.labels[1]) }
                @for (line, colour) in coloured() { (chart.render_line(line, colour, &axes)) }
            }
            .legend {
                @for (line, colour) in coloured().filter(|(line, _)| !line.name.is_empty()) {
                    @let style = if line.dashed { "dashed" } else { "solid" };
                    span { i style={ "border-top:2px " (style) " " (colour) } {} (line.name) }
                }
            }
        };
        Self::new("chart", &chart.caption, content)
    }
}
