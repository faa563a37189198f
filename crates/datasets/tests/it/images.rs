use std::io::Cursor;

use image::codecs::png::PngEncoder;
use image::{DynamicImage, ExtendedColorType, ImageEncoder, ImageFormat, Rgb, RgbImage};
use ndarray::{Array3, array};
use subspace_datasets::{Image, Kind, Reader};

use super::support::{TestDirectory, assert_refused, summarize};

pub(crate) const FORMATS: [ImageFormat; 6] = [
    ImageFormat::Png,
    ImageFormat::Bmp,
    ImageFormat::Tiff,
    ImageFormat::WebP,
    ImageFormat::Pnm,
    ImageFormat::Jpeg,
];

pub(crate) fn make_gradient() -> DynamicImage {
    RgbImage::from_fn(12, 9, |x, y| Rgb([10 * x as u8, 10 * y as u8, 200])).into()
}

pub(crate) fn encode(image: &DynamicImage, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    image.write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

fn open(bytes: impl AsRef<[u8]>) -> subspace_datasets::Result<Image<'static>> {
    Image::open(&TestDirectory::new().write("image.jpg", bytes))
}

#[test]
fn every_format_and_depth_gives_the_same_pixels() {
    let expected =
        Array3::from_shape_fn((9, 12, 3), |(y, x, channel)| [10 * x as u8, 10 * y as u8, 200][channel]);
    for format in FORMATS {
        let Image::Bytes(pixels) = open(encode(&make_gradient(), format)).unwrap() else {
            panic!("{format:?}")
        };
        let tolerance = if format == ImageFormat::Jpeg { 12 } else { 0 };
        assert!(
            ndarray::Zip::from(&pixels).and(&expected).all(|a, &b| a.abs_diff(b) <= tolerance),
            "{format:?}"
        );
    }
    let deep = open(encode(&make_gradient().into_rgb16().into(), ImageFormat::Png)).unwrap();
    assert_eq!(deep, Image::Floats(expected.mapv(|value| f32::from(value) / 255.0).into()));
    assert_eq!(
        open(encode(&make_gradient().into_rgba8().into(), ImageFormat::Png)).unwrap(),
        Image::Bytes(expected.into())
    );
}

#[test]
fn an_image_is_oriented_and_composited_on_white() {
    let mut bytes = Vec::new();
    let mut encoder = PngEncoder::new(&mut bytes);
    // One EXIF entry: orientation 6, a quarter turn clockwise.
    encoder
        .set_exif_metadata(b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0".to_vec())
        .unwrap();
    encoder.write_image(&[7, 255, 7, 0, 0, 128], 3, 1, ExtendedColorType::La8).unwrap();
    assert_eq!(open(bytes).unwrap(), Image::Bytes(array![[[7]], [[255]], [[127]]].into()));
}

#[test]
fn an_image_that_is_truncated_is_refused() {
    for format in FORMATS {
        let bytes = encode(&make_gradient(), format);
        assert_refused(open(&bytes[..bytes.len() - 24]), "image.jpg: ");
    }
}

#[test]
fn an_image_of_gigabytes_is_refused_from_its_header() {
    assert_refused(open("P6 30000 30000 255\n"), "30000 × 30000 pixels exceeds the limit");
}

#[test]
fn a_tiff_stack_is_not_taken_for_its_first_page() {
    let mut bytes = Cursor::new(Vec::new());
    let mut encoder = tiff::encoder::TiffEncoder::new(&mut bytes).unwrap();
    for page in [[1], [2]] {
        encoder.write_image::<tiff::encoder::colortype::Gray8>(1, 1, &page).unwrap();
    }
    assert_refused(open(bytes.into_inner()), "several pages");
}

#[test]
fn a_gray_tiff_may_have_alpha() {
    let pixels = Image::open(&super::support::get_fixture_path("grey-alpha.tif")).unwrap();
    assert_eq!(pixels, Image::Bytes(array![[[7], [255]]].into()));
}

/// A GIF of 2 × 1 pixels: gray 7, and transparent.
pub(crate) fn encode_gif(frame_count: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut encoder = gif::Encoder::new(&mut bytes, 2, 1, &[7, 7, 7, 0, 0, 0]).unwrap();
    for _ in 0..frame_count {
        encoder.write_frame(&gif::Frame::from_indexed_pixels(2, 1, [0, 1], Some(1))).unwrap();
    }
    drop(encoder);
    bytes
}

/// An uncompressed big-endian TIFF of 2 × 1 pixels in one strip, unless `tags` overrides that.
pub(crate) fn encode_tiff(tags: &[(u16, &[u16])], pixels: &[u8]) -> Vec<u8> {
    let byte_count = [pixels.len() as u16];
    let mut all_tags =
        std::collections::BTreeMap::from([(256, &[2_u16][..]), (257, &[1]), (273, &[8]), (279, &byte_count)]);
    all_tags.extend(tags.iter().copied());
    let (mut data, mut entries) = (pixels.to_vec(), (all_tags.len() as u16).to_be_bytes().to_vec());
    for (tag, values) in all_tags {
        let mut field: Vec<_> = values.iter().flat_map(|value| value.to_be_bytes()).collect();
        if field.len() > 4 {
            let offset = (8 + data.len() as u32).to_be_bytes().to_vec();
            data.extend(std::mem::replace(&mut field, offset));
        }
        field.resize(4, 0);
        entries.extend(
            [&u16::to_be_bytes(tag)[..], &[0, 3], &(values.len() as u32).to_be_bytes(), &field].concat(),
        );
    }
    [b"MM\0*", &(8 + data.len() as u32).to_be_bytes()[..], &data, &entries, &[0; 4]].concat()
}

pub(crate) fn encode_palette_tiff() -> Vec<u8> {
    encode_tiff(
        &[(258, &[1]), (262, &[3]), (320, &[0x0101, 0x0404, 0x0202, 0x0505, 0x0303, 0x0606])],
        &[0b1000_0000],
    )
}

#[test]
fn tiff_bands_are_interpreted_by_their_tags() {
    let read_pixels = |bytes| match open(bytes).unwrap() {
        Image::Bytes(pixels) => Vec::from_iter(pixels.iter().copied()),
        Image::Floats(pixels) => panic!("{pixels}"),
    };
    let read_8_bit = |photometric: u16, bands: u16, more: &[(u16, &[u16])], pixels: &[u8]| {
        read_pixels(encode_tiff(
            &[&[(258, &[8][..]), (262, &[photometric]), (277, &[bands])][..], more].concat(),
            pixels,
        ))
    };
    assert_eq!(read_pixels(encode_palette_tiff()), [4, 5, 6, 1, 2, 3]);
    assert_eq!(read_8_bit(0, 1, &[], &[5, 255]), [250, 0], "white is zero");
    assert_eq!(read_8_bit(1, 3, &[(338, &[0, 0])], &[5, 1, 1, 6, 0, 0]), [5, 6], "extra bands");
    assert_eq!(
        read_8_bit(2, 4, &[(338, &[0])], &[1, 2, 3, 0, 4, 5, 6, 9]),
        [1, 2, 3, 4, 5, 6],
        "near infrared"
    );
    assert_eq!(read_8_bit(1, 2, &[(338, &[1])], &[10, 55, 9, 255]), [210, 9], "premultiplied alpha");
    assert_eq!(read_8_bit(5, 4, &[], &[255, 0, 0, 0, 0, 0, 0, 200]), [0, 255, 255, 55, 55, 55], "CMYK");
    assert_eq!(
        read_8_bit(6, 3, &[(530, &[1, 1])], &[9, 128, 128, 76, 85, 255]),
        [9, 9, 9, 254, 0, 0],
        "YCbCr"
    );
    let planar: [(u16, &[u16]); 4] = [(273, &[8, 10]), (279, &[2, 2]), (284, &[2]), (338, &[0])];
    assert_eq!(read_8_bit(1, 2, &planar, &[1, 2, 3, 4]), [1, 2], "planar");
    assert_eq!(
        read_pixels(encode_tiff(&[(258, &[16]), (262, &[1]), (339, &[2])], &[0, 7, 0, 200])),
        [7, 200],
        "signed"
    );

    let floats = [0.25_f32, 0.5].map(f32::to_be_bytes).concat();
    let float_tiff = encode_tiff(&[(258, &[32]), (262, &[1]), (339, &[3])], &floats);
    assert_eq!(open(float_tiff).unwrap(), Image::Floats(array![[[0.25], [0.5]]].into()));
    assert_refused(
        open(encode_tiff(&[(258, &[8]), (262, &[8]), (277, &[3])], &[0; 6])),
        "CIELAB colour); convert it",
    );
}

#[test]
fn every_orientation_matches_the_image_crate() {
    let pixels = [1, 2, 3, 4, 5, 6];
    for value in 1..=8 {
        let mut expected = DynamicImage::from(image::GrayImage::from_raw(3, 2, pixels.to_vec()).unwrap());
        expected.apply_orientation(image::metadata::Orientation::from_exif(value).unwrap());
        let tags: [(u16, &[u16]); 5] =
            [(256, &[3]), (257, &[2]), (258, &[8]), (262, &[1]), (274, &[value.into()])];
        assert_eq!(
            open(encode_tiff(&tags, &pixels)).unwrap(),
            open(encode(&expected, ImageFormat::Png)).unwrap()
        );
    }
}

#[test]
fn a_still_gif_is_an_image_and_an_animated_one_is_not() {
    assert_eq!(open(encode_gif(1)).unwrap(), Image::Bytes(array![[[7], [255]]].into()));
    assert_refused(open(encode_gif(2)), "animated GIF");
    let directory = TestDirectory::new();
    directory.write("a/1.gif", encode_gif(1));
    directory.write("a/2.gif", encode_gif(1));
    assert_eq!(summarize(&Reader::new(Kind::Sets).labelled(directory.path()).unwrap()), ["a: 7 7"]);
}

#[test]
fn a_white_drawing_on_a_transparent_background_stays_visible() {
    let drawing = image::GrayAlphaImage::from_raw(3, 1, vec![255, 255, 0, 0, 255, 100]).unwrap();
    assert_eq!(
        open(encode(&drawing.into(), ImageFormat::Png)).unwrap(),
        Image::Bytes(array![[[255], [0], [100]]].into())
    );
}

#[test]
fn an_unsupported_format_is_named_with_a_conversion() {
    assert_refused(
        open(b"\0\0\0\x18ftypheic\0\0\0\0"),
        "the HEIC (HEIF) format is not supported; convert it",
    );
    assert_refused(open(b"\0\0\0\x1CftypavifXXXX"), "the AVIF format is not supported; convert it");
}
