use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

/// A temporary working directory. In arguments, `vowels/`, `fashion/` and `models/` expand to fixture paths.
pub(crate) struct Shell(tempfile::TempDir);

impl Shell {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With a model of the nine speakers, named `m`.
    pub(crate) fn with_speakers() -> Self {
        let shell = Self::new();
        shell.run_json("fit sets vowels/train.csv -o m --method msm --dimension 3 --angles 2 --per-set");
        shell
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub(crate) fn read_text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub(crate) fn copy(&self, fixture: &str, name: &str) {
        self.write(name, fs::read(expand_fixture_path(fixture)).unwrap());
    }

    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_subspace"));
        command.env("XDG_CACHE_HOME", self.path(".cache"));
        command.current_dir(self.0.path()).args(line.split(' ').map(expand_fixture_path));
        command
    }

    #[track_caller]
    pub(crate) fn run_text(&self, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    pub(crate) fn run_json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run_text(&format!("{line} --json"))).unwrap()
    }

    #[track_caller]
    pub(crate) fn assert_fails(&self, line: &str, expected: &str) {
        let output = self.command(&format!("{line} --json")).output().unwrap();
        let document: Value = serde_json::from_slice(&output.stdout).unwrap();
        let message = document["error"].as_str().unwrap_or("it succeeded");
        assert!(message.contains(expected), "{line}: {message:?} does not contain {expected:?}");
        assert_eq!(output.status.code(), Some(1));
    }
}

pub(crate) fn get_fixtures_directory() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures")
}

fn expand_fixture_path(argument: &str) -> PathBuf {
    let fixtures = get_fixtures_directory();
    match argument.split_once('/') {
        Some(("vowels", file)) => fixtures.join("japanese-vowels").join(file),
        Some(("fashion", file)) => fixtures.join("fashion-mnist").join(file),
        Some(("models", file)) => fixtures.join("models").join(file),
        _ => argument.into(),
    }
}

pub(crate) fn to_f64(value: &Value) -> f64 {
    value.as_f64().unwrap()
}
