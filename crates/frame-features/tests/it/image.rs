use ndarray::{Array2, Array3, Axis, ShapeBuilder, array, s};
use rand::{RngExt, SeedableRng};
use subspace_frame_features::{Colour, Error, Pixels, Preparation};

/// The weight of each source pixel (column) in each output pixel (row).
fn area_weights(length: usize, crop: f64, count: usize) -> Array2<f64> {
    let (start, step) = (length as f64 * (1.0 - crop) / 2.0, length as f64 * crop / count as f64);
    Array2::from_shape_fn((count, length), |(new, old)| {
        let (from, old) = (start + new as f64 * step, old as f64);
        ((from + step).min(old + 1.0) - from.max(old)).max(0.0) / step
    })
}

#[test]
fn pixels_are_exact_area_averages_in_any_layout() {
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    for case in 0..60 {
        let shape = (rng.random_range(14..70), rng.random_range(14..70), rng.random_range(1..6));
        let mut image = match case % 3 {
            0 => Array3::zeros(shape),
            1 => Array3::zeros(shape.f()),
            _ => Array3::zeros((shape.2, shape.0, shape.1)).permuted_axes([1, 2, 0]),
        };
        image.mapv_inplace(|_: u8| rng.random());
        let (crop, size) = (rng.random_range(0.5..1.0), [0; 2].map(|_| rng.random_range(1..8)));
        let found = Pixels { colour: Colour::Keep, crop, size }.row(image.view()).unwrap();
        for (channel, plane) in image.axis_iter(Axis(2)).enumerate() {
            let plane = plane.mapv(|x| f64::from(x) / 255.0);
            let expected = area_weights(shape.0, crop, size[0])
                .dot(&plane)
                .dot(&area_weights(shape.1, crop, size[1]).t());
            let found = found.slice(s![channel..;shape.2]);
            assert!(found.iter().zip(expected).all(|(&a, b)| (f64::from(a) - b).abs() < 1e-5), "case {case}");
        }
    }
}

#[test]
fn converts_between_grey_and_rgb() {
    let with_colour = |colour| Preparation { colour, ..Preparation::default() };
    let primaries = array![[[255_u8, 0, 0], [0, 255, 0], [0, 0, 255]]];
    assert_eq!(with_colour(Colour::Grey).apply(primaries.view()).unwrap(), array![[[76], [150], [29]]]);
    assert_eq!(
        with_colour(Colour::Rgb).apply(array![[[0.25_f32]]].view()).unwrap(),
        array![[[0.25, 0.25, 0.25]]]
    );
    assert!(with_colour(Colour::Rgb).apply(primaries.view()).unwrap().is_view());
    assert!(matches!(
        with_colour(Colour::Grey).apply(Array3::<u8>::zeros((2, 2, 4)).view()),
        Err(Error::Channels(4))
    ));
}

#[test]
fn cropping_copies_and_enlarging_interpolates() {
    let ramp = Array3::from_shape_fn((5, 8, 1), |(y, x, _)| (8 * y + x) as u8);
    let cropped = Preparation { crop: 0.5, ..Preparation::default() }.apply(ramp.view()).unwrap();
    assert_eq!(cropped, ramp.slice(s![1..4, 2..6, ..]));
    let pair = array![[[0_u8], [200]]];
    let enlarged = Preparation { size: Some([1, 4]), ..Preparation::default() }.apply(pair.view()).unwrap();
    assert_eq!(enlarged, array![[[0], [50], [150], [200]]]);
}

#[test]
fn invalid_images_and_parameters_are_rejected() {
    let pixels = Pixels::default();
    assert!(matches!(pixels.row(Array3::<u8>::zeros((0, 4, 1)).view()), Err(Error::EmptyImage(_))));
    assert!(matches!(pixels.row(array![[[f32::NAN]]].view()), Err(Error::ImageNotFinite)));
    for invalid in [Pixels { crop: 180.0, ..pixels }, Pixels { size: [0, 4], ..pixels }] {
        assert!(matches!(invalid.row(array![[[1_u8]]].view()), Err(Error::Parameter { .. })));
    }
}
