use subspace_datasets::{Column, Kind, Reader, Role};

use super::support::{TestDirectory, assert_refused, read_frames, summarize, with_schema_of};

const TS_HEADER: &str = "# A comment\n@problemName p\n@classLabel true 1 2\n";
const ARFF_HEADER: &str =
    "% A comment\n@RELATION p\n@attribute a real\n@attribute 'b c' NUMERIC\n@attribute d real\n";

#[test]
fn every_format_gives_the_same_univariate_series() {
    let directory = TestDirectory::new();
    for (name, text) in [
        ("a.ts", format!("{TS_HEADER}@data\n0.5,?,2.5:1\n3,4:2\n\n5,6,7.5:1\n")),
        (
            "a.arff",
            format!(
                "{ARFF_HEADER}@attribute y {{1, 2}}\n@DATA\n0.5,?,2.5,1\n3, 4, ?, '2'\n5,6,7.5,1 % note\n"
            ),
        ),
        ("a.tsv", "1\t0.5\tNaN\t2.5\n2\t3\t4\tNaN\n1\t5\t6\t7.5\n".into()),
        ("a.txt", "  1.0e+00  0.5 NaN 2.5\n  2.0e+00  3 4 NaN\n  1.0e+00  5 6 7.5\n".into()),
    ] {
        let path = directory.write(name, text);
        let train = Reader::new(Kind::Sets).labelled(&path).unwrap();
        assert_eq!(summarize(&train), ["1: 0.5 2.5", "2: 3 4", "1: 5 6 7.5"], "{name}");
        assert_eq!(
            summarize(&with_schema_of(&train).unlabelled(&path).unwrap()),
            summarize(&train),
            "{name}"
        );
    }
}

#[test]
fn channels_are_the_values_of_a_frame() {
    let directory = TestDirectory::new();
    let relational =
        "@attribute x relational\n@attribute t1 real\n@attribute t2 real\n@end x\n@attribute y {1,2}\n";
    for (name, text) in [
        ("a.ts", format!("{TS_HEADER}@data\n1,2:3,4:2")),
        ("b.ts", format!("{TS_HEADER}@timeStamps true\n@data\n(0:01,1),(0:02,2):(0:01,3),(0:02,4):2")),
        ("a.arff", format!("{relational}@data\n'1,2\\n3,4',2")),
    ] {
        let samples = Reader::new(Kind::Sets).labelled(&directory.write(name, text)).unwrap().samples;
        assert_eq!(read_frames(&samples[0]).unwrap(), [[1.0, 3.0], [2.0, 4.0]], "{name}");
        assert_eq!(samples[0].label.as_deref(), Some("2"));
    }
}

#[test]
fn a_malformed_series_is_refused_with_its_line() {
    let (directory, reader) = (TestDirectory::new(), Reader::new(Kind::Sets));
    for (lines, cause) in [
        ("1,2:3:1", "line 5: channel 2 has 1 values, expected 2"),
        ("1,2:1\n1,2:3,4:1", "line 6 has 2 channels, expected 1"),
        ("1,2:3,4", "found the label 3,4"),
        ("1,x:1", "found \"x\""),
    ] {
        assert_refused(
            reader.labelled(&directory.write("a.ts", format!("{TS_HEADER}@data\n{lines}"))),
            cause,
        );
    }
    assert_refused(
        reader.labelled(&directory.write("a.ts", "@targetLabel true\n@data\n1,2:0.5")),
        "no class label",
    );

    let numeric_label = directory.write("a.arff", format!("{ARFF_HEADER}@data\n1,2,3"));
    assert_refused(reader.labelled(&numeric_label), "no class label");
    let declared = Reader { columns: vec![Column::new("d", Role::Label)], ..reader };
    assert_eq!(summarize(&declared.labelled(&numeric_label).unwrap()), ["3: 1 2"]);
}
