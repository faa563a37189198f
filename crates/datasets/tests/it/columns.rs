//! The roles of the columns of one table per sample.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use subspace_datasets::{Column, Dataset, Kind, Reader, Result, Role};

use super::support::{TestDirectory, assert_refused, read_frames, summarize, with_schema_of};

/// Gives a cell from the sample's index, the frame's index, and noise from 0 to 1. The class is `sample % 3`.
type MakeCell = fn(usize, usize, f64) -> String;

/// Twelve tables of 20 frames, with one column under test and two of noise. An empty name means no header.
fn write_tables(name: &str, make_cell: MakeCell) -> TestDirectory {
    let (directory, mut random) = (TestDirectory::new(), ChaCha8Rng::seed_from_u64(0));
    for sample in 0..12 {
        let mut text = if name.is_empty() { String::new() } else { format!("{name},x,y\n") };
        for frame in 0..20 {
            let [noise, x, y]: [f64; 3] = random.random();
            text += &format!("{},{x},{y}\n", make_cell(sample, frame, noise));
        }
        directory.write(&format!("{}/{sample}.csv", sample % 3), text);
    }
    directory
}

fn read_with_roles(directory: &TestDirectory, columns: &[Column]) -> Result<Dataset> {
    Reader { columns: columns.to_vec(), ..Reader::new(Kind::Sets) }.labelled(directory.path())
}

#[test]
fn a_role_follows_from_the_values() {
    let cases: [(&str, Role, MakeCell); 17] = [
        ("ms", Role::Clock, |sample, frame, _| (1_700_000_000_000 + 9999 * sample + 20 * frame).to_string()),
        ("Zeit", Role::Clock, |_, frame, noise| (0.02 * frame as f64 + 0.008 * noise).to_string()),
        ("n", Role::Clock, |_, frame, _| (frame + frame / 6).to_string()),
        ("remaining", Role::Clock, |_, frame, _| (20 - frame).to_string()),
        ("when", Role::Clock, |_, frame, _| format!("2024-01-31 12:00:{frame:02}")),
        ("", Role::Clock, |_, frame, _| (frame + 1).to_string()),
        ("Time (s)", Role::Clock, |_, frame, _| frame.pow(2).to_string()),
        ("index", Role::Clock, |_, frame, _| frame.to_string()),
        ("frame", Role::Time, |_, frame, _| (7 * frame % 20).to_string()),
        ("index", Role::Feature, |_, _, noise| (200.0 + 20.0 * noise).round().to_string()),
        ("time", Role::Feature, |_, _, noise| noise.to_string()),
        ("row", Role::Feature, |_, _, noise| noise.to_string()),
        ("height", Role::Feature, |sample, _, _| (1.5 + sample as f64 / 64.0).to_string()),
        ("target", Role::LabelCopy, |sample, _, _| (sample % 3).to_string()),
        ("", Role::LabelCopy, |sample, _, _| [0.5, 9.0, -2.0][sample % 3].to_string()),
        ("activity", Role::Ignored, |sample, _, _| ["walk", "run", "sit"][sample % 3].into()),
        ("subject", Role::Group, |sample, _, _| format!("P{}", sample / 2)),
    ];
    for (name, role, make_cell) in cases {
        let directory = write_tables(name, make_cell);
        let dataset = read_with_roles(&directory, &[]).unwrap();
        assert_eq!(dataset.samples[0].source.input_schema().unwrap().table_columns[0].role, role, "{name}");
        let frames = read_frames(&dataset.samples[0]).unwrap();
        assert_eq!(frames[0].len(), 2 + usize::from(role == Role::Feature), "{name}");

        let query = with_schema_of(&dataset).unlabelled(&directory.path().join("0/0.csv")).unwrap();
        assert_eq!(read_frames(&query.samples[0]).unwrap(), frames, "{name}");
    }
}

#[test]
fn an_ambiguous_column_needs_a_flag() {
    let cases: [(&str, MakeCell); 4] = [
        ("--time-column", |_, frame, noise| (frame.pow(3) as f64 + noise).to_string()),
        ("--time-column", |sample, frame, _| (frame * (1 + sample % 3)).to_string()),
        ("--group-column", |sample, _, _| (sample / 2).to_string()),
        ("--ignore-columns", |sample, _, _| usize::from(sample % 3 == 0).to_string()),
    ];
    for (flag, make_cell) in cases {
        let directory = write_tables("v", make_cell);
        assert_refused(read_with_roles(&directory, &[]), "column \"v\"");
        assert_refused(read_with_roles(&directory, &[]), flag);
        for (role, feature_count) in [(Role::Feature, 3), (Role::Ignored, 2)] {
            let dataset = read_with_roles(&directory, &[Column::new("V", role)]).unwrap();
            assert_eq!(read_frames(&dataset.samples[0]).unwrap()[0].len(), feature_count);
        }
    }
}

#[test]
fn declared_columns_give_groups_and_must_exist() {
    let directory = write_tables("patient", |sample, _, _| ["Ann", "ANN", "Bo", "bo"][sample / 3].into());
    let dataset = read_with_roles(&directory, &[Column::new("patient", Role::Group)]).unwrap();
    let groups: Vec<_> = dataset.samples[..4].iter().map(|sample| sample.group.as_deref().unwrap()).collect();
    assert_eq!(groups, ["Ann", "Ann", "Bo", "Bo"]);
    assert_refused(
        read_with_roles(&directory, &[Column::new("pateint", Role::Group)]),
        "no column \"pateint\"",
    );
}

#[test]
fn later_tables_are_matched_by_name() {
    let training = write_tables("frame", |_, frame, _| frame.to_string());
    let reader = with_schema_of(&read_with_roles(&training, &[]).unwrap());
    let directory = TestDirectory::new();
    let read = |text: &str| read_frames(&reader.unlabelled(&directory.write("query.csv", text))?.samples[0]);
    for text in
        ["Y,X\n2,1\n4,3", "frame,y,x\n1,4,3\n0,2,1", "x,note,y\n1,ok,2\n3,,4", "1,2\n3,4", "5,1,2\n6,3,4"]
    {
        assert_eq!(read(text).unwrap(), [[1.0, 2.0], [3.0, 4.0]], "{text}");
    }
    assert_refused(read("y,x_\n2,1"), "found column \"x_\", expected column \"x\"");
    assert_refused(read("x,y,z\n1,2,3"), "found column \"z\"");
    assert_refused(read("frame,y\n1,2"), "expected column \"x\"");
}

#[test]
fn names_that_differ_only_in_case_are_not_confused() {
    let directory = TestDirectory::new();
    directory.write("a/1.csv", "x,X\n1,2\n");
    directory.write("b/1.csv", "X,x\n2,1\n");
    assert_eq!(summarize(&read_with_roles(&directory, &[]).unwrap()), ["a: 1", "b: 1"]);
}
