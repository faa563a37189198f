use subspace_datasets::{Kind, Reader, natural_order};

use super::support::{TestDirectory, assert_refused, encode_npy, make_range, summarize};

fn build_set_reader() -> Reader {
    Reader::new(Kind::Sets)
}

#[test]
fn every_directory_layout_gives_its_sets_in_natural_order() {
    let directory = TestDirectory::new();
    for (name, value) in
        [("a/10.PGM", 10), ("a/2.pgm", 2), ("猫/s10/1.pgm", 4), ("猫/s9/1.pgm", 3), ("猫/s9/maps/1.pgm", 0)]
    {
        directory.write_pixel(name, value);
    }
    for stray in [
        ".DS_Store",
        "README.md",
        "a/Thumbs.db",
        "a/._2.pgm",
        "a/notes.txt",
        "a/tags.csv",
        "__MACOSX/a/2.pgm",
        "c/.keep",
    ] {
        directory.write(stray, "stray");
    }
    directory.write("b/one.npy", encode_npy(&make_range(&[2, 3])));
    directory.write("b/two.tsv", "7\t8\t9");

    let dataset = build_set_reader().labelled(directory.path()).unwrap();
    assert_eq!(summarize(&dataset), ["a: 2 10", "b: 0 3", "b: 7", "猫: 3", "猫: 4"]);
    assert_eq!(
        dataset.ignored,
        ["a/notes.txt", "a/tags.csv", "猫/s9/maps"].map(|name| directory.path().join(name))
    );
    assert_eq!(dataset.empty, [directory.path().join("c")]);
    assert_eq!(
        summarize(&build_set_reader().unlabelled(&directory.path().join("猫")).unwrap()),
        ["?: 3", "?: 4"]
    );
}

#[test]
fn images_are_found_at_any_depth_below_their_class() {
    let directory = TestDirectory::new();
    for (name, value) in [("a/1.pgm", 1), ("a/more/2.pgm", 2), ("b/3.pgm", 3)] {
        directory.write_pixel(name, value);
    }
    assert_eq!(
        summarize(&Reader::new(Kind::Images).labelled(directory.path()).unwrap()),
        ["a: 1", "a: 2", "b: 3"]
    );
    assert_refused(build_set_reader().labelled(directory.path()), "both images and directories");
}

#[test]
fn a_directory_of_splits_is_not_taken_for_classes() {
    let directory = TestDirectory::new();
    directory.write_pixel("train/a/1.pgm", 1);
    directory.write_pixel("test/a/1.pgm", 1);
    assert_refused(build_set_reader().labelled(directory.path()), "splits, not classes");
}

#[test]
fn unreadable_files_stop_the_reading_unless_they_are_to_be_skipped() {
    let directory = TestDirectory::new();
    directory.write_pixel("a/1.pgm", 1);
    directory.write("a/2.png", "not an image");
    directory.write_pixel("a/3.pgm", 3);
    directory.write("b/1.xlsx", "unsupported");
    directory.write("b/2.csv", "4,5");
    let samples = build_set_reader().labelled(directory.path()).unwrap().samples;
    assert_refused(super::support::read_frames(&samples[0]), "2.png: this is not a PNG");
    assert_refused(super::support::read_frames(&samples[1]), "1.xlsx: the .xlsx format is not supported");

    let dataset = Reader { skip_unreadable: true, ..build_set_reader() }.labelled(directory.path()).unwrap();
    assert_eq!(
        (summarize(&dataset), dataset.skipped.len()),
        (vec!["a: 1 3".to_owned(), "b: 4".to_owned()], 2)
    );
}

#[test]
fn a_manifest_names_files() {
    let directory = TestDirectory::new();
    for value in 1..=3 {
        directory.write_pixel(&format!("in/{value}.pgm"), value);
    }
    let read = |reader: Reader, text: &str| {
        reader.labelled(&directory.write("list.csv", text)).map(|dataset| summarize(&dataset))
    };
    let text = "My photos\nFile;Class;Set;Subject\nin/2.pgm;007;1;ann\nin\\3.pgm;b;1;bo\nin/1.pgm;007;1;ann";
    assert_eq!(read(build_set_reader(), text).unwrap(), ["007@ann: 2 1", "b@bo: 3"]);
    assert_eq!(read(Reader::new(Kind::Images), text).unwrap(), ["007@ann: 2", "b@bo: 3", "007@ann: 1"]);
    assert_eq!(read(build_set_reader(), "path,label\nin,a\nin,b").unwrap(), ["a: 1 2 3", "b: 1 2 3"]);
    assert_eq!(
        read(build_set_reader(), "path,label,frame\nin/1.pgm,a,10\nin/2.pgm,a,9").unwrap(),
        ["a: 2 1"]
    );

    let text = "path,label,split\nin/1.pgm,a,train\nin/2.pgm,a,test";
    assert_eq!(read(Reader { splits: vec!["test".into()], ..build_set_reader() }, text).unwrap(), ["a: 2"]);
    assert_refused(read(build_set_reader(), text), "splits test, train");
    assert_refused(read(build_set_reader(), "path,label\nin/4.pgm,a"), "row 2 names");
    assert_refused(read(build_set_reader(), "path,label\nin/1.pgm,"), "row 2 has no label");
    assert_refused(read(build_set_reader(), "path,label\nin/1.pgm,Doe, J"), "row 2 has 3 cells");
    assert_refused(read(build_set_reader(), "path\nin/1.pgm"), "no column named label");
    assert_refused(
        build_set_reader().labelled(&directory.write("list.csv", b"path,label\nin/1.pgm,Jos\xE9")),
        "not UTF-8",
    );
}

#[test]
fn a_manifest_names_the_rows_of_a_matrix() {
    let directory = TestDirectory::new();
    let matrix = directory.write("features.npy", encode_npy(&make_range(&[3, 2])));
    let read = |reader: Reader, name, text: &str| {
        reader.labelled(&directory.write(name, text)).map(|dataset| summarize(&dataset))
    };
    let (expected, in_order) = (["a: 0 4", "b: 2"], "label,set\na,1\nb,1\na,1");
    assert_eq!(read(build_set_reader(), "features.csv", in_order).unwrap(), expected);
    assert_eq!(
        read(Reader { matrix: Some(matrix), ..build_set_reader() }, "list.csv", in_order).unwrap(),
        expected
    );
    assert_eq!(
        read(
            build_set_reader(),
            "list.csv",
            "path,row,label\nfeatures.npy,0,a\nfeatures.npy,2,a\nfeatures.npy,1,b"
        )
        .unwrap(),
        expected
    );
    assert_eq!(
        read(build_set_reader(), "list.csv", "id,label,set,x,y\n9,a,1,0,1\n8,b,1,2,3\n7,a,1,4,5").unwrap(),
        expected
    );
    assert_refused(read(build_set_reader(), "features.csv", "label\na\nb\nc\nd"), "it has 4 rows, but");
    assert_refused(read(build_set_reader(), "features.csv", "row,label\n3,a"), "has rows 0 to 2");
    assert_refused(read(build_set_reader(), "list.csv", in_order), "no path column");
}

#[test]
fn both_spellings_of_an_accent_are_one_name() {
    let directory = TestDirectory::new();
    directory.write_pixel("Jose\u{301}/1.pgm", 1);
    assert_eq!(summarize(&build_set_reader().labelled(directory.path()).unwrap()), ["José: 1"]);
    let manifest = directory.write("list.csv", "path,label\nJosé/1.pgm,José\nJosé/1.pgm,Jose\u{301}");
    assert_eq!(summarize(&build_set_reader().labelled(&manifest).unwrap()), ["José: 1 1"]);
}

#[test]
fn numbers_sort_by_value_whatever_their_padding() {
    let ordered = ["0.png", "9.png", "010.png", "11.png", "a2", "A10", "a10", "a10b1", "b", "猫2", "猫10"];
    let mut names = ordered;
    names.reverse();
    names.sort_by(|a, b| natural_order(a, b));
    assert_eq!(names, ordered);
}

#[test]
fn splits_are_recognised_by_their_shared_subdirectories() {
    let make_tree = |tops: &[&str], children: [&str; 2], extension: &str| {
        let directory = TestDirectory::new();
        for (top, child) in tops.iter().flat_map(|top| children.map(|child| (top, child))) {
            for name in (1..=2).map(|number| format!("{top}/{child}/{number}.{extension}")) {
                _ = if extension == "csv" {
                    directory.write(&name, "1,2\n4,3\n")
                } else {
                    directory.write_pixel(&name, 1)
                };
            }
        }
        directory
    };
    for (kind, tops, children, extension) in [
        (Kind::Images, &["lernen", "prüfen"][..], ["0", "1"], "pgm"),
        (Kind::Images, &["fold1", "fold2", "fold3", "fold4"], ["cat", "dog"], "pgm"),
        (Kind::Sets, &["dev", "holdout"], ["k0", "k1"], "csv"),
        (Kind::Sets, &["gallery", "probe"], ["ann", "bo"], "pgm"),
    ] {
        let directory = make_tree(tops, children, extension);
        assert_refused(Reader::new(kind).labelled(directory.path()), "splits, not classes");
        let dataset =
            Reader { top_level_classes: true, ..Reader::new(kind) }.labelled(directory.path()).unwrap();
        assert_eq!(dataset.samples[0].label.as_deref(), Some(tops[0]));
    }
    let takes = make_tree(&["clap", "wave"], ["take1", "take2"], "pgm");
    assert_eq!(build_set_reader().labelled(takes.path()).unwrap().samples.len(), 4);
}

#[test]
fn skipping_never_drops_a_class_or_most_files() {
    let (directory, reader) =
        (TestDirectory::new(), Reader { skip_unreadable: true, ..Reader::new(Kind::Images) });
    directory.write_pixel("a/1.pgm", 1);
    directory.write_pixel("a/2.pgm", 2);
    directory.write("b/1.png", "broken");
    assert_refused(reader.labelled(directory.path()), "every file of class \"b\"");
    directory.write_pixel("b/0.pgm", 3);
    assert_eq!(reader.labelled(directory.path()).unwrap().skipped.len(), 1);
    (2..5).for_each(|number| _ = directory.write(&format!("b/{number}.png"), "broken"));
    assert_refused(reader.labelled(directory.path()), "4 of 7 files are unreadable");
}
