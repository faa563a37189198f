//! Composites the last channel, straight alpha, onto a background.
//!
//! The background is white, as in a viewer. An image whose visible pixels are all nearly white would vanish
//! there, so it gets a black one.

use ndarray::{Array3, s};

/// The lowest intensity that counts as nearly white.
const MIN_WHITE: u8 = 224;

pub(super) fn composite_bytes(pixels: &Array3<u8>) -> Array3<u8> {
    let scale = |value: u8, alpha: u8| ((u16::from(value) * u16::from(alpha) + 127) / 255) as u8;
    if are_visible_pixels_white(pixels, 0, MIN_WHITE) {
        blend(pixels, scale)
    } else {
        blend(pixels, |value, alpha| 255 - scale(255 - value, alpha))
    }
}

pub(super) fn composite_floats(pixels: &Array3<f32>) -> Array3<f32> {
    let background =
        if are_visible_pixels_white(pixels, 0.0, f32::from(MIN_WHITE) / 255.0) { 0.0 } else { 1.0 };
    blend(pixels, |value, alpha| value * alpha + background * (1.0 - alpha))
}

fn are_visible_pixels_white<T: Copy + PartialOrd>(pixels: &Array3<T>, transparent: T, min_white: T) -> bool {
    let color_count = pixels.dim().2 - 1;
    let mut visible = pixels.rows().into_iter().filter(|pixel| pixel[color_count] > transparent).peekable();
    visible.peek().is_some()
        && visible.all(|pixel| pixel.iter().take(color_count).all(|&value| value >= min_white))
}

fn blend<T: Copy>(pixels: &Array3<T>, blend_value: impl Fn(T, T) -> T) -> Array3<T> {
    let mut blended = pixels.slice(s![.., .., ..-1]).as_standard_layout().into_owned();
    blended
        .zip_mut_with(&pixels.slice(s![.., .., -1..]), |value, &alpha| *value = blend_value(*value, alpha));
    blended
}
