use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use subspace_datasets::{Kind, Reader, assign_groups, read_pairs};

use super::support::{TestDirectory, assert_refused, read_frames, read_set, summarize};

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let utf16: Vec<u8> =
        "\u{FEFF}1.5\t-2\t1000.25\r\n4\t5e-1\t6\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let forms: [&[u8]; 16] = [
        b"1.5,-2,1000.25\n4,0.5,6",
        b"\xEF\xBB\xBF1.5,-2,1000.25\r\n4,0.5,6\r\n",
        b"1.5,-2,1000.25\r4,0.5,6\r",
        &utf16,
        b"x;y;z\n1,5;-2;1.000,25\n4;0,5;6\n",
        b"sep=;\n1,5;-2;1000,25\n4;0,5;6\n",
        b"\"1.5\",\"-2\",\"1,000.25\"\n4, 0.5, 6\n",
        b"Take 3,,\n,,\nx (\xB5m),y,z\n1.5,-2,1000.25,\n,,\n4,0.5,6,\n\n",
        b"# x y z\n  1.5  -2 1000.25\n  4 0.5 6\n",
        b",0,1,2\n0,1.5,-2,1000.25\n1,4,0.5,6\n",
        b"0,1,2\n1.5,-2,1000.25\n4,0.5,6\n",
        b"\"x\",\"y\",\"z\"\n\"1\",1.5,-2,1000.25\n\"2\",4,0.5,6\n",
        b"Frame,Time,x,y,z\n1,0:00,1.5,-2,1000.25\n2,0:01,4,0.5,6\n",
        b"x,y,z,note\n1.5,-2,1000.25,checked\n4,0.5,6,\n",
        b",1.5,-2,1000.25\n,4,0.5,6\n",
        "1.5|−2|1\u{A0}000.25\n4|.5|+6\n".as_bytes(),
    ];
    let directory = TestDirectory::new();
    for form in forms {
        let read = read_set(&directory.write("set.CSV", form)).map_err(|error| error.to_string());
        assert_eq!(
            read,
            Ok(vec![vec![1.5, -2.0, 1000.25], vec![4.0, 0.5, 6.0]]),
            "{}",
            String::from_utf8_lossy(form)
        );
    }
}

#[test]
fn a_faulty_or_ambiguous_table_is_refused_with_its_location() {
    let directory = TestDirectory::new();
    for (text, cause) in [
        ("1,2,3\n\n4,5\n", "set.csv: row 3 has 2 values, expected at least 3"),
        ("1,2,3\n4,5,6,7\n", "row 2 has 4 values"),
        ("l.5,2,3\n4,5,6\n", "row 1 has \"l.5\" in column \"column1\""),
        ("inf,2,3\n4,5,6\n", "row 1 has \"inf\""),
        ("1;2,500\n3;4\n", "decimals or thousands"),
        ("1.5;2\n2,5;4\n", "one decimal mark"),
        ("time,x,y\n1,2,3\n2,4,5\nTotal,6,8\n", "row 4 is a total"),
        ("x,y,z\n1,2,NA\n3,4,NA\n", "column \"z\" is missing (empty or NaN) in 2 of 2 frames"),
        ("x,y,z\n1,2,3 mm\n3,4,5 mm\n", "row 2 has \"3 mm\" in column \"z\""),
        ("time,x,y\n1,2,3\n2,4,5\nMean,3,4\n", "row 4 has \"Mean\""),
        ("x,y\n", "no row of numbers"),
        ("\n", "empty"),
    ] {
        assert_refused(read_set(&directory.write("set.csv", text)), cause);
    }
}

#[test]
fn pairs_are_read_with_or_without_header_and_answers() {
    let directory = TestDirectory::new();
    let paths = [directory.write_pixel("a.pgm", 0), directory.write_pixel("in/b.pgm", 0)];
    for (text, same) in [
        ("a.pgm,in/b.pgm", None),
        ("a.pgm in\\b.pgm 0", Some(false)),
        ("1 a.pgm in/b.pgm", Some(true)),
        ("Trial\nleft;right;truth\na.pgm;in/b.pgm;TRUE", Some(true)),
        (",same,a,b\n0,no,a.pgm,in/b.pgm", Some(false)),
    ] {
        let pairs = read_pairs(&directory.write("pairs.csv", text)).unwrap();
        assert_eq!((pairs.len(), &pairs[0].paths, pairs[0].same), (1, &paths, same), "{text}");
    }
    assert_refused(
        read_pairs(&directory.write("pairs.csv", "a.pgm,a.pgm,1\na.pgm,a.pgm,maybe")),
        "row 2 has \"maybe\"",
    );
}

#[test]
fn groups_are_matched_by_the_end_of_a_path() {
    let directory = TestDirectory::new();
    for name in ["wave/take1.csv", "wave/take2.csv", "clap/take1.csv"] {
        directory.write(name, "1,2");
    }
    let read_grouped = |text: &str| {
        let mut dataset = Reader::new(Kind::Sets).labelled(directory.path())?;
        assign_groups(&mut dataset.samples, &directory.write("groups.csv", text))
            .map(|()| summarize(&dataset))
    };
    for text in [
        "clap,ann\nwave/take1.csv,bo\n./wave/take2,ann",
        "subject;file\nann;clap\\take1.csv\nbo;take1.csv\nＡNN.;take2.csv",
        "label,set,group\nclap,take1,ann\nwave,take1,bo\nwave,take2,ann",
    ] {
        assert_eq!(read_grouped(text).unwrap(), ["clap@ann: 1", "wave@bo: 1", "wave@ann: 1"], "{text}");
    }
    assert_refused(read_grouped("take1,ann"), "take2.csv");
    assert_refused(read_grouped("take1,ann\ntake1,bo"), "an earlier row put it in ann");
}

#[test]
fn column_names_come_with_the_frames_however_a_table_is_reached() {
    let (directory, reader) = (TestDirectory::new(), Reader::new(Kind::Sets));
    let table = directory.write("data/a/1.csv", "time,Y,x,note\n0,1,2,fine\n1,3,4,\n");
    let inline = directory.write("inline.csv", "label,Y,x\n-,-,-\na,1,2\n");
    let rows = directory.write("rows.csv", "path,row,label\ndata/a/1.csv,1,a\n");
    for dataset in [
        reader.unlabelled(&table),
        reader.labelled(&directory.path().join("data")),
        reader.labelled(&inline),
        reader.labelled(&rows),
    ] {
        assert_eq!(dataset.unwrap().samples[0].source.column_names(), ["Y", "x"]);
    }
    let mixed = reader.read_sets(&[(&[table, directory.write("2.csv", "x,y\n5,6\n")], None)]).unwrap();
    assert_eq!(read_frames(&mixed.samples[0]).unwrap(), [[1.0, 2.0], [3.0, 4.0], [6.0, 5.0]]);
}

/// A last line with only a space sends a table to the general parser, which ignores that line.
#[test]
fn the_fast_parser_matches_the_general_one() {
    const PREAMBLES: [&str; 9] =
        ["", "", "x,y,z\n", "Title\n\ntime,y,z\n", "0,1,2\n", ",0,1\n", "# x y z\n", "x,y\n", "a;b;c\n"];
    const CELLS: [&str; 12] =
        ["0", "1", "2", "-0", ".5", "7.", "1e-3", "+4", "1e39", "nan", "", "0.12345678901234567890"];
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(1000, |rounds| rounds.parse().unwrap());
    let (mut random, mut read_count) = (rand_chacha::ChaCha8Rng::seed_from_u64(1), 0);
    let directory = TestDirectory::new();
    for _ in 0..rounds {
        let mut text = PREAMBLES.choose(&mut random).unwrap().to_string();
        for index in 0..3 * random.random_range(1..7) {
            text += &match random.random_range(0..10) {
                0 => CELLS.choose(&mut random).unwrap().to_string(),
                _ => format!("{:.*}", random.random_range(0..14), random.random_range(-999.0..999.0)),
            };
            text.push(if index % 3 == 2 || random.random_bool(0.01) { '\n' } else { ',' });
        }
        let text = text.replace(',', [",", ";", "\t", " "].choose(&mut random).unwrap());
        let [fast, general] =
            ["", " \n"].map(|suffix| read_set(&directory.write("set.csv", text.clone() + suffix)).ok());
        assert_eq!(fast, general, "{text}");
        read_count += usize::from(fast.is_some());
    }
    assert!(read_count > rounds / 4, "{read_count}");
}

#[test]
fn a_first_row_that_counts_from_zero_is_data_below_a_named_header() {
    let directory = super::support::TestDirectory::new();
    let read = |text| super::support::read_set(&directory.write("table.csv", text)).unwrap();
    assert_eq!(read("x,y\n0,1\n0.5,0.75\n"), [[0.0, 1.0], [0.5, 0.75]]);
    assert_eq!(read("0,1\n0.5,0.75\n"), [[0.5, 0.75]]);
}
