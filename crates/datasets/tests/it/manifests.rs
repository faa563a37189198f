//! The roles of a manifest's columns, and where its frames are.

use subspace_datasets::{Column, Kind, Reader, Role};

use super::support::{TestDirectory, assert_refused, encode_npy, make_range, summarize, with_schema_of};

fn with_role(kind: Kind, name: &str, role: Role) -> Reader {
    Reader { columns: vec![Column::new(name, role)], ..Reader::new(kind) }
}

fn write_images(directory: &TestDirectory, subdirectory: &str) {
    (1..=4).for_each(|number| _ = directory.write_pixel(&format!("{subdirectory}/{number}.pgm"), number));
}

#[test]
fn an_unknown_column_is_refused_or_reported() {
    let (directory, reader) = (TestDirectory::new(), Reader::new(Kind::Images));
    write_images(&directory, ".");
    let path =
        directory.write("list.csv", "path,label,patient\n1.pgm,a,P1\n2.pgm,b,p1\n3.pgm,a,P2\n4.pgm,b,P3");
    assert_refused(reader.labelled(&path), "column \"patient\"");
    let grouped = with_role(Kind::Images, "patient", Role::Group).labelled(&path).unwrap();
    assert_eq!(summarize(&grouped), ["a@P1: 1", "b@P1: 2", "a@P2: 3", "b@P3: 4"]);
    let split = Reader { splits: vec!["P1".into()], ..with_role(Kind::Images, "patient", Role::Split) };
    assert_eq!(summarize(&split.labelled(&path).unwrap()), ["a: 1", "b: 2"]);

    let path = directory.write("list.csv", "path,label,bytes\n1.pgm,a,12\n2.pgm,b,13\n3.pgm,a,14");
    assert!(reader.labelled(&path).unwrap().notices[0].ends_with("ignored column \"bytes\""));
    let path = directory.write("list.csv", "path,label\n1.pgm,Cat\n2.pgm,cat");
    assert_refused(reader.labelled(&path), "\"cat\", and an earlier row has \"Cat\"");
}

#[test]
fn a_column_that_numbers_recordings_is_never_merged_or_a_feature() {
    let directory = TestDirectory::new();
    let contiguous: fn(usize) -> usize = |row| row / 3;
    let (interleaved, shuffled) = (|row| row % 8, |row| row * 11 % 24 / 3);
    for (name, find_recording) in
        [("id", contiguous), ("take", contiguous), ("take", interleaved), ("take", shuffled)]
    {
        let mut text = format!("label,{name},x,y\n");
        for row in 0..24 {
            let recording = find_recording(row);
            text += &format!("k{},{recording},{}.5,{}\n", recording % 2, row * row % 11, row * 5 % 7);
        }
        let path = directory.write("long.csv", text);
        assert_refused(Reader::new(Kind::Sets).labelled(&path), &format!("column \"{name}\""));
        let train = with_role(Kind::Sets, name, Role::Sample).labelled(&path).unwrap();
        assert_eq!(train.samples.len(), 8);
        assert_eq!(summarize(&with_schema_of(&train).unlabelled(&path).unwrap()), summarize(&train));
    }
    let path = directory.write("long.csv", "label,frame,x,y\na,0,1,2\na,1,4,1\na,0,2,7\na,1,3,3");
    assert_refused(Reader::new(Kind::Sets).labelled(&path), "--sample-column");
}

#[test]
fn the_label_column_of_a_table_of_features_is_named_by_the_user() {
    let directory = TestDirectory::new();
    let path = directory.write("table.csv", "x,y,outcome\n1.5,2,0\n3.5,1,1\n2.5,7,0");
    assert_refused(Reader::new(Kind::Sets).labelled(&path), "--label-column");
    let dataset = with_role(Kind::Sets, "outcome", Role::Label).labelled(&path).unwrap();
    assert_eq!(summarize(&dataset), ["0: 1.5 2.5", "1: 3.5"]);
}

#[test]
fn a_table_with_features_is_not_replaced_by_a_sibling_matrix() {
    let directory = TestDirectory::new();
    let matrix = directory.write("data.npy", encode_npy(&make_range(&[2, 2])));
    let path = directory.write("data.csv", "label,x,y\na,7,8\nb,9,5");
    assert_eq!(summarize(&Reader::new(Kind::Sets).labelled(&path).unwrap()), ["a: 7", "b: 9"]);
    let reader = Reader { matrix: Some(matrix), ..Reader::new(Kind::Sets) };
    assert_eq!(summarize(&reader.labelled(&path).unwrap()), ["a: 0", "b: 2"]);
}

#[test]
fn label_files_find_their_images() {
    let (directory, reader) = (TestDirectory::new(), Reader::new(Kind::Images));
    write_images(&directory, "train_images");
    write_images(&directory, "test_images");
    for text in [
        "id,label\n1,cat\n2,dog\n3,cat",
        "image,label\n1.pgm,cat\n2.pgm,dog\n3.pgm,cat",
        "photo,breed\n1,cat\n2,dog\n3,cat",
        "id,cat,dog\n1,1,0\n2,0,1\n3,1.0,0.0",
    ] {
        let dataset = reader.labelled(&directory.write("train.csv", text)).unwrap();
        assert_eq!(summarize(&dataset), ["cat: 1", "dog: 2", "cat: 3"], "{text}");
        assert!(dataset.files[0].starts_with(directory.path().join("train_images")));
    }
    let ambiguous = directory.write("labels.csv", "id,label\n1,cat\n2,dog");
    assert_refused(reader.labelled(&ambiguous), "--files-in");
    let chosen = Reader { files_in: Some(directory.path().join("test_images")), ..reader.clone() };
    assert_eq!(summarize(&chosen.labelled(&ambiguous).unwrap()), ["cat: 1", "dog: 2"]);
    let multi_label = directory.write("train.csv", "id,cat,dog\n1,1,0\n2,1,1\n3,0,1");
    assert_refused(reader.labelled(&multi_label), "row 3 has 2 non-zero label columns");
    assert_refused(
        reader.labelled(&directory.write("train.csv", "1.pgm,cat\n2.pgm,cat\n3.pgm,cat")),
        "expected a header",
    );
}

#[test]
fn start_and_end_name_segments_of_a_recording() {
    let (directory, reader) = (TestDirectory::new(), Reader::new(Kind::Sets));
    directory.write("signal.npy", encode_npy(&make_range(&[6, 2])));
    write_images(&directory, "frames");
    let read = |rows: &str| {
        reader.labelled(&directory.write("segments.csv", format!("recording,label,start,end\n{rows}")))
    };
    let vectors = read("signal.npy,a,0,2\nsignal.npy,b,3,6\nsignal.npy,a,1,3").unwrap();
    assert_eq!(summarize(&vectors), ["a: 0 2", "b: 6 8 10", "a: 2 4"]);
    assert_eq!(summarize(&read("frames,a,1,3\nframes,b,3,4").unwrap()), ["a: 2 3", "b: 4"]);

    assert_refused(read("signal.npy,a,0,2\nsignal.npy,b,3,3"), "start 3 and end 3, expected start < end");
    for (name, frame_count) in [("signal.npy", 6), ("frames", 4)] {
        let dataset = read(&format!("{name},a,0,2\n{name},b,3,7")).unwrap();
        let cause = format!("ends at frame 7, expected at most its {frame_count} frames");
        assert_refused(super::support::read_frames(&dataset.samples[1]), &cause);
    }
}
