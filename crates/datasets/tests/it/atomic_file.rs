use std::fs;
use std::io::Write;

use subspace_datasets::AtomicFile;

use super::support::TestDirectory;

#[test]
fn only_a_commit_changes_the_target() {
    let directory = TestDirectory::new();
    let path = directory.write("out", "old");
    for (commits, expected) in [(false, "old"), (true, "new")] {
        let output = AtomicFile::create(&path).unwrap();
        output.file().write_all(b"new").unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
        if commits {
            output.commit().unwrap()
        } else {
            drop(output)
        }
        assert_eq!(fs::read_to_string(&path).unwrap(), expected);
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);
    }
}

#[test]
fn the_next_writer_removes_an_abandoned_partial_file() {
    let directory = TestDirectory::new();
    let path = directory.path().join("out");
    let output = AtomicFile::create(&path).unwrap();
    let partial = fs::read_dir(directory.path()).unwrap().next().unwrap().unwrap().path();
    drop(output);
    fs::write(&partial, "left by a killed process").unwrap();
    AtomicFile::create(&path).unwrap().commit().unwrap();
    assert_eq!((partial.exists(), fs::read(&path).unwrap().len()), (false, 0));
}

#[test]
fn concurrent_writers_take_turns() {
    let directory = TestDirectory::new();
    let path = directory.write("out", "");
    let append_byte = || {
        let output = AtomicFile::create(&path).unwrap();
        output.file().write_all(&[fs::read(&path).unwrap(), vec![1]].concat()).unwrap();
        output.commit().unwrap();
    };
    std::thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(append_byte)));
    assert_eq!(fs::read(&path).unwrap(), [1; 8]);
}
