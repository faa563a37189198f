use subspace_datasets::{Kind, MissingValues, Reader};

use super::support::{TestDirectory, assert_refused, encode_npy, make_range, read_frames, read_set};

#[test]
fn empty_frames_are_dropped_and_gaps_are_interpolated() {
    let directory = TestDirectory::new();
    let path = directory.write("set.csv", "frame,x,y\n0,0,\n1,NA,5\n2,,\n3,6,1\n4,8,3\n5,NaN,nan\n");
    let sample = &Reader::new(Kind::Sets).unlabelled(&path).unwrap().samples[0];
    assert_eq!(read_frames(sample).unwrap(), [[0.0, 5.0], [2.0, 5.0], [6.0, 1.0], [8.0, 3.0]]);
    assert_eq!(sample.source.missing_values(), MissingValues { dropped_frames: 2, interpolated_values: 2 });
}

#[test]
fn gaps_are_not_filled_from_another_sample() {
    let directory = TestDirectory::new();
    let path = directory.write("long.csv", "label,set,x,y\na,1,1,7\na,1,,2\na,2,9,4\n");
    let samples = Reader::new(Kind::Sets).labelled(&path).unwrap().samples;
    assert_eq!(read_frames(&samples[0]).unwrap(), [[1.0, 7.0], [1.0, 2.0]]);
}

#[test]
fn nan_padding_of_images_is_dropped() {
    let directory = TestDirectory::new();
    let mut pixels = make_range(&[3, 8, 8]).mapv(|value| if value < 128.0 { value } else { f32::NAN });
    let frames = read_set(&directory.write("clip.npy", encode_npy(&pixels))).unwrap();
    assert_eq!((frames.len(), frames[1][0]), (2, 64.0 / 255.0));
    pixels[[0, 0, 0]] = f32::NAN;
    assert_refused(
        read_set(&directory.write("clip.npy", encode_npy(&pixels))),
        "image 1 has a pixel that is NaN",
    );
}

#[test]
fn too_much_missing_is_an_error() {
    let directory = TestDirectory::new();
    assert_refused(read_set(&directory.write("set.csv", "x,y\n1,\n4,2\n3,\n")), "column \"y\" is missing");
    assert_refused(read_set(&directory.write("set.csv", "nan,nan\nnan,nan\n")), "every frame is missing");
}
