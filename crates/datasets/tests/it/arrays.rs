use std::fs;

use subspace_datasets::{Array, FramesIn, InputSchema, Kind, Reader};

use super::support::{
    TestDirectory, assert_refused, encode_npy, get_fixture_path, make_range, read_frames, read_set,
    summarize, with_feature_count, with_schema_of,
};

#[test]
fn every_numpy_type_and_order_gives_the_same_values() {
    for name in ["half", "single", "big", "long", "int", "short", "fortran"] {
        let array = Array::read(&get_fixture_path("types.npz"), Some(name)).unwrap();
        assert_eq!(array, Array::Floats(make_range(&[2, 3, 4])), "{name}");
    }
    assert_refused(Array::read(&get_fixture_path("types.npz"), Some("complex")), "complex numbers");
    assert_refused(Array::read(&get_fixture_path("types.npz"), Some("objects")), "pickled");
    assert_refused(Array::read(&get_fixture_path("types.npz"), None), "name the one to read");
    assert_refused(
        Array::read(&get_fixture_path("types.npz"), Some("x")),
        "no variable x; the file holds half, single",
    );
}

#[test]
fn every_matlab_version_gives_the_same_values() {
    for file in ["v6.mat", "v7.mat", "v73.mat"] {
        let read = |name| Array::read(&get_fixture_path(file), Some(name)).unwrap();
        assert_eq!(read("cube"), Array::Floats(make_range(&[2, 3, 4])), "{file}");
        assert_eq!(read("record.field"), read("cube"), "{file}");
        assert_eq!(read("note"), Array::Text(vec!["vowels".into()]), "{file}");

        let classes =
            |name| Reader::new(Kind::Sets).labelled(&get_fixture_path(&format!("{file}:{name}"))).unwrap();
        assert_eq!(summarize(&classes("cube")), ["1: 0 4 8", "2: 12 16 20"], "{file}");
        assert_eq!(summarize(&classes("cells")), ["1: 0 4 8", "2: 12 16"], "{file}");
    }
    assert_refused(Array::read(&get_fixture_path("v7.mat"), Some("sparse")), "sparse array");
}

#[test]
fn labels_beside_an_array_are_used() {
    let dataset = Reader::new(Kind::Sets).labelled(&get_fixture_path("labelled.npz")).unwrap();
    assert_eq!(summarize(&dataset), ["猫: 0 4 8", "dog: 12 16 20"]);
}

#[test]
fn matlab_sets_are_read_along_the_axis_that_they_share() {
    for axis in ["rows", "columns"] {
        let directory = TestDirectory::new();
        for frames in [2, 3] {
            directory.write(
                &format!("a/{frames}.mat"),
                fs::read(get_fixture_path(&format!("{axis}{frames}.mat"))).unwrap(),
            );
        }
        assert_eq!(
            summarize(&Reader::new(Kind::Sets).labelled(directory.path()).unwrap()),
            ["a: 0 4", "a: 0 4 8"]
        );
    }
    let read_single = |reader: Reader| summarize(&reader.unlabelled(&get_fixture_path("rows2.mat")).unwrap());
    assert_eq!(read_single(Reader::default()), ["?: 0 1 2 3"]);
    assert_eq!(read_single(with_feature_count(Kind::Sets, 4)), ["?: 0 4"]);
    assert_eq!(read_single(Reader { frames_in: Some(FramesIn::Rows), ..Reader::default() }), ["?: 0 4"]);
}

#[test]
fn axes_after_the_first_are_an_image_only_if_they_could_be_one() {
    let directory = TestDirectory::new();
    let joints = read_set(&directory.write("joints.npy", encode_npy(&make_range(&[5, 20, 3])))).unwrap();
    assert_eq!((joints.len(), joints[1][0], joints[1].len()), (5, 60.0, 60));
    assert_eq!(
        read_set(&directory.write("one.npy", encode_npy(&make_range(&[3])))).unwrap(),
        [[0.0, 1.0, 2.0]]
    );

    let planes = directory.write("planes.npy", encode_npy(&make_range(&[1, 3, 8, 8])));
    let images = Reader::new(Kind::Images).unlabelled(&planes).unwrap();
    assert_eq!(read_frames(&images.samples[0]).unwrap()[0][..4], [0.0, 64.0, 128.0, 1.0]);
}

#[test]
fn a_header_with_a_wrong_shape_is_refused() {
    let directory = TestDirectory::new();
    let read_with_shape = |shape: &str| {
        let header = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({shape}), }}\n");
        let bytes =
            [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes(), &[0; 24]].concat();
        read_set(&directory.write("claim.npy", bytes))
    };
    assert_eq!(read_with_shape("2, 3").unwrap(), [[0.0; 3]; 2]);
    assert_refused(read_with_shape("40000, 50000"), "takes 8000000000 bytes");
    assert_refused(read_with_shape("4294967296, 4294967296"), "exceeds the limit");
    assert_refused(read_with_shape("2, 4"), "cannot all be read");
    assert_refused(read_with_shape("1, 3"), "more data follows");
}

#[test]
fn a_value_that_is_not_finite_is_located() {
    let mut values = make_range(&[3, 2]);
    values[[1, 1]] = f32::INFINITY;
    assert_refused(
        read_set(&TestDirectory::new().write("inf.npy", encode_npy(&values))),
        "inf.npy: frame 2 has a value that is infinite",
    );
}

#[test]
fn flattened_images_are_not_taken_for_one_long_image() {
    let (directory, reader) = (TestDirectory::new(), with_feature_count(Kind::Images, 4));
    let rows = directory.write("rows.npy", encode_npy(&make_range(&[3, 4])));
    assert_eq!(summarize(&reader.unlabelled(&rows).unwrap()), ["?: 0", "?: 4", "?: 8"]);
    assert_eq!(reader.unlabelled(&get_fixture_path("v7.mat:cube")).unwrap().samples.len(), 6);
}

/// A MAT-file of version 5 with `single` arrays, each given by its name, MATLAB shape and column-major values.
fn encode_mat(variables: &[(&str, &[u32], &[f32])]) -> Vec<u8> {
    let encode_element = |kind: u32, mut body: Vec<u8>| {
        let tag = [kind.to_le_bytes(), (body.len() as u32).to_le_bytes()].concat();
        body.resize(body.len().next_multiple_of(8), 0);
        [tag, body].concat()
    };
    let mut bytes = [&[b' '; 124][..], b"\x00\x01IM"].concat();
    for (name, shape, values) in variables {
        let elements = [
            encode_element(6, vec![7, 0, 0, 0, 0, 0, 0, 0]),
            encode_element(5, shape.iter().flat_map(|length| length.to_le_bytes()).collect()),
            encode_element(1, name.as_bytes().to_vec()),
            encode_element(7, values.iter().flat_map(|value| value.to_le_bytes()).collect()),
        ];
        bytes.extend(encode_element(14, elements.concat()));
    }
    bytes
}

#[test]
fn one_orientation_serves_a_data_set_and_its_model() {
    let directory = TestDirectory::new();
    let values = Vec::from_iter((0..12).map(|value| value as f32));
    let write_matrix = |name, [rows, columns]: [u32; 2]| {
        directory.write(name, encode_mat(&[("x", &[rows, columns], &values[..(rows * columns) as usize])]))
    };
    let square = write_matrix("train/a/1.mat", [3, 3]);
    write_matrix("train/a/2.mat", [4, 3]);
    let train = Reader::new(Kind::Sets).labelled(&directory.path().join("train")).unwrap();
    assert_eq!(summarize(&train), ["a: 0 1 2", "a: 0 1 2 3"]);
    assert_eq!(summarize(&with_schema_of(&train).unlabelled(&square).unwrap()), ["?: 0 1 2"]);

    write_matrix("train/a/3.mat", [3, 4]);
    let mixed = with_schema_of(&train).labelled(&directory.path().join("train")).unwrap();
    assert_refused(read_frames(&mixed.samples[2]), "--frames-in");
}

#[test]
fn one_hot_labels_are_decoded_and_prediction_splits_the_array_as_training_does() {
    let (directory, reader) = (TestDirectory::new(), Reader::new(Kind::Sets));
    let pixels = make_range(&[3 * 2 * 64]).mapv(|value| (value / 64.0).floor() + 2.0);
    let one_hot = [1.0, 0.0, 1.0, 0.0, 1.0, 0.0];
    let variables = [("x", &[8, 8, 2, 3][..], pixels.as_slice().unwrap()), ("y", &[3, 2], &one_hot)];
    let path = directory.write("sets.mat", encode_mat(&variables));
    assert_eq!(summarize(&reader.labelled(&path).unwrap()), ["1: 2 3", "2: 4 5", "1: 6 7"]);
    assert_eq!(summarize(&reader.unlabelled(&path).unwrap()), ["1: 2 3", "2: 4 5", "1: 6 7"]);
}

#[test]
fn the_model_decides_what_the_axes_of_an_unlabelled_array_are() {
    let directory = TestDirectory::new();
    let count_samples = |kind, shape: &[usize], feature_count, channel_count| {
        let schema = Some(InputSchema { feature_count, channel_count, ..InputSchema::default() });
        let path = directory.write("query.npy", encode_npy(&make_range(shape)));
        Reader { schema, ..Reader::new(kind) }.unlabelled(&path).unwrap().samples.len()
    };
    assert_eq!(count_samples(Kind::Images, &[3, 8, 8], Some(64), Some(1)), 3);
    assert_eq!(count_samples(Kind::Images, &[3, 8, 8], Some(192), Some(3)), 1);
    assert_eq!(count_samples(Kind::Sets, &[5, 2, 8, 8], None, Some(1)), 5);
    assert_eq!(count_samples(Kind::Sets, &[5, 3, 8, 8], None, Some(1)), 5);
    assert_eq!(count_samples(Kind::Sets, &[5, 3, 8, 8], None, Some(3)), 1);
    assert_eq!(count_samples(Kind::Sets, &[5, 4, 20, 3], Some(60), None), 5);
    assert_eq!(count_samples(Kind::Sets, &[4, 20, 3], Some(60), None), 1);

    directory.write("train/a/1.npy", encode_npy(&make_range(&[3, 8, 8])));
    directory.write("train/b/1.npy", encode_npy(&make_range(&[2, 8, 8])));
    assert_eq!(Reader::new(Kind::Images).labelled(&directory.path().join("train")).unwrap().samples.len(), 5);
}
