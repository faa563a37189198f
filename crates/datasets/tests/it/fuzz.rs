//! Seeded mutation of every kind of file. A reader may refuse a file or give finite numbers, and nothing else.
//! `FUZZ_ROUNDS=100000 cargo test --test libraries fuzz` runs more rounds.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use subspace_datasets::{Frames, Kind, Reader, Sample, assign_groups, read_pairs};

use super::images::{FORMATS, encode, encode_gif, encode_palette_tiff, encode_tiff, make_gradient};
use super::support::{TestDirectory, encode_npy, get_fixture_path, make_range, read_frames};

fn mutate(bytes: &mut Vec<u8>, random: &mut ChaCha8Rng) {
    const TOKENS: [&[u8]; 12] = [
        b"\xFF\xFF\xFF\xFF",
        b"\xFF\xFF\xFF\x7F",
        b"\0\0\0\0",
        b"\x01",
        b"0",
        b"99999999999",
        b",",
        b";",
        b"\n",
        b"\"",
        b"1e39",
        "−".as_bytes(),
    ];
    for _ in 0..random.random_range(1..4) {
        let at = random.random_range(0..bytes.len().max(1)).min(bytes.len());
        let token = TOKENS[random.random_range(0..TOKENS.len())];
        let end = bytes.len().min(at + token.len());
        match random.random_range(0..10) {
            0 => bytes.truncate(at),
            1 => drop(bytes.drain(at..end)),
            2 => drop(bytes.splice(at..at, token.iter().copied())),
            3..6 => drop(bytes.splice(at..end, token.iter().copied())),
            _ => bytes.iter_mut().skip(at).take(1).for_each(|byte| *byte ^= 1 << random.random_range(0..8)),
        }
    }
}

fn fuzz(name: &str, original: &[u8], read: impl Fn(&Path)) {
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(200, |rounds| rounds.parse().unwrap());
    let directory = TestDirectory::new();
    directory.write("m.npy", encode_npy(&make_range(&[3, 4])));
    for seed in 0..rounds {
        let mut bytes = original.to_vec();
        mutate(&mut bytes, &mut ChaCha8Rng::seed_from_u64(seed));
        let path = directory.write(name, bytes);
        assert!(catch_unwind(AssertUnwindSafe(|| read(&path))).is_ok(), "{name}, seed {seed}");
    }
}

fn read_every_way(path: &Path) {
    for reader in [Kind::Sets, Kind::Images].map(Reader::new) {
        for dataset in [reader.labelled(path), reader.unlabelled(path)].into_iter().flatten() {
            let frames = dataset.samples.iter().flat_map(read_frames).flatten();
            assert!(frames.flatten().all(f32::is_finite));
        }
    }
}

#[test]
fn numpy_files() {
    fuzz("a.npy", &encode_npy(&make_range(&[2, 4])), read_every_way);
    fuzz("a.npz", &fs::read(get_fixture_path("labelled.npz")).unwrap(), read_every_way);
    fuzz("a.npz", &fs::read(get_fixture_path("types.npz")).unwrap(), read_every_way);
}

#[test]
fn matlab_files() {
    for name in ["v6.mat", "v7.mat", "v73.mat"] {
        fuzz(name, &fs::read(get_fixture_path(name)).unwrap(), |path| {
            let _ = subspace_datasets::Array::read(path, None);
            for variable in ["cube", "cells"] {
                read_every_way(Path::new(&format!("{}:{variable}", path.display())));
            }
        });
    }
}

#[test]
fn images() {
    let mut files = Vec::from(FORMATS.map(|format| encode(&make_gradient(), format)));
    files.extend([
        encode_gif(1),
        encode_palette_tiff(),
        encode_tiff(&[(258, &[8; 4]), (262, &[2]), (277, &[4]), (338, &[1])], &[9; 8]),
    ]);
    for (index, bytes) in files.iter().enumerate() {
        fuzz(&format!("{index}.img"), bytes, |path| {
            if let Ok(image) = subspace_datasets::Image::open(path) {
                assert!(matches!(image.dim(), (1.., 1.., 1 | 3)));
            }
        });
    }
}

#[test]
fn tables_and_manifests() {
    for text in [
        "Title\n,x,y,z,w\n0,1.5,2,3,4\n1,\"1,000.5\",6,7,8\n",
        "path;row;label;set;group;frame;split\nm.npy;0;a;1;g;2;t\nm.npy;2;b;1;g;1;t\n",
        "id,cat,dog\nm,1,0\nm.npy,0,1\n",
        "t,id,label,x,y\n0:01,1,a,1.5,\n0:02,2,a,,2\n0:03,3,a,3,4\n",
        "label,set,w,x,y,z\na,1,1,2,3,4\nb,1,5,6,7,8\n",
    ] {
        fuzz("a.csv", text.as_bytes(), read_every_way);
    }
}

#[test]
fn time_series_files() {
    fuzz(
        "a.ts",
        b"@timeStamps false\n@classLabel true a b\n@data\n1,2,?:4,5,6:a\n7,8:9,1:b\n",
        read_every_way,
    );
    fuzz("a.ts", b"@timeStamps true\n@classLabel true a\n@data\n(0,1),(1,2):(0,3),(1,?):a\n", read_every_way);
    let flat = b"@relation r\n@attribute 'a b' real\n@attribute c real\n@attribute y {a,'b c'}\n@data\n1,?,a\n2,3,'b c'\n";
    fuzz("a.arff", flat, read_every_way);
    let relational =
        b"@attribute x relational\n@attribute t real\n@end x\n@attribute y {a}\n@data\n'1,2\\n3,4',a\n";
    fuzz("a.arff", relational, read_every_way);
    fuzz("a.tsv", b"1\t0.5\t2\tNaN\n2\t1.5\t3\t4.5\n1\t2.5\t1\t0.5\n", read_every_way);
}

#[test]
fn pair_and_group_files() {
    fuzz("a.csv", b"a,b,same\nm.npy,m.npy,1\nm.npy,m.npy,0\n", |path| {
        assert!(read_pairs(path).iter().all(|pairs| !pairs.is_empty()))
    });
    fuzz("a.csv", b"label,set,group\nwave,1,ann\nwave,2,bo\n", |path| {
        let mut samples = [Sample::new("wave/1.csv", Frames::Images(Vec::new()))];
        assert_eq!(assign_groups(&mut samples, path).is_ok(), samples[0].group.is_some());
    });
}
