#[path = "../../src/axis.rs"]
mod axis;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ndarray::{Array3, array};
use subspace_report::{BarChart, Confusion, Figure, Images, LineChart, Page, Table, Thumbnail};

use self::axis::{Axis, Scale};

fn render_figure(figure: impl Into<Figure>) -> String {
    Page::new("").add(figure).html()
}

fn decode_embedded_image(html: &str) -> image::RgbImage {
    let encoded = html.split("base64,").nth(1).unwrap().split('"').next().unwrap();
    image::load_from_memory(&STANDARD.decode(encoded).unwrap()).unwrap().into_rgb8()
}

#[test]
fn text_is_html_escaped() {
    let text = "\"><script>";
    let image = Thumbnail::from_bytes(array![[[0]]].view());
    let mut page = Page::new(text);
    page.heading(text).heading(text).heading(text).text(text).definition_list([(text, text)]);
    page.add(Table::new(text, [text]).row([text]));
    page.add(LineChart::new(text, text, text).line(text, [(0.0, 0.0)]));
    page.add(BarChart::new(text, [(text, 1.0)]));
    page.add(Confusion::new(text, [text], [(0, 0)]));
    page.add(Images::new(text, [(image, text.to_owned())]));
    let html = page.html();
    assert!(!html.contains("<script") && !html.contains("://"));
    assert_eq!(html.matches("&quot;&gt;&lt;script&gt;").count(), 26);
}

#[test]
fn ticks_are_round_and_enclose_the_data() {
    let labels = |scale: Scale, values: &[f64]| {
        let axis = Axis::enclosing(scale, values.iter().filter_map(|&value| scale.apply(value)));
        axis.ticks().map(|tick| tick.1).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(labels(Scale::Linear, &[0.0, 1.0]), "0.0 0.2 0.4 0.6 0.8 1.0");
    assert_eq!(labels(Scale::Linear, &[54.6, 84.0]), "50 55 60 65 70 75 80 85");
    assert_eq!(labels(Scale::Linear, &[100.0]), "90 95 100 105 110");
    assert_eq!(labels(Scale::Log, &[0.0, 0.003, 1.0]), "0.001 0.01 0.1 1");
}

#[test]
fn non_finite_coordinates_are_omitted() {
    let points = [(0.0, 1.0), (f64::NAN, 1.0), (1.0, f64::INFINITY), (10.0, 0.0), (100.0, 1.0)];
    let chart = render_figure(LineChart::new("", "", "").log_x().line("", points).line("empty", []));
    assert!(chart.contains(r#"points="66,258 498,10""#), "{chart}");
    let bars = render_figure(BarChart::new("", [("a", f64::NAN), ("b", 25.0)]).with_max(100.0));
    assert!(bars.contains("width:25.0%") && !bars.contains("NaN"));
}

#[test]
fn large_curves_matrices_and_images_are_reduced() {
    let curve = (0..1_000_000).map(|step| (f64::from(step), f64::from(step).sqrt()));
    assert!(render_figure(LineChart::new("", "", "").line("", curve)).len() < 60_000);

    let outcomes = (0..5000).map(|class| (class, (class + 1) % 5000)).chain([(77, 78)]);
    let page = render_figure(Confusion::new("", (0..5000).map(|class| format!("c{class}")), outcomes));
    assert!(page.len() < 20_000 && page.contains("<tbody><tr><td>c77</td><td>c78</td>"));

    let wide = Thumbnail::from_floats(Array3::from_elem((2, 1000, 4), 0.2).view());
    let decoded = decode_embedded_image(&render_figure(Images::new("", [(wide, String::new())])));
    assert_eq!((decoded.dimensions(), decoded[(5, 0)].0), ((128, 1), [51; 3]));
}

#[test]
fn a_filter_is_grey_at_zero() {
    let decoded =
        decode_embedded_image(&render_figure(Images::filters("", [array![[[-2.0], [0.0], [1.0]]].view()])));
    assert_eq!(Vec::from_iter(decoded.pixels().map(|pixel| pixel[1])), [0, 128, 191]);
}
