//! Release builds of `subspace-bench`, one for each linear-algebra backend.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde_json::Value;

use crate::process::{cargo_command, workspace_root};

const BENCH: &str = "subspace-bench";

/// A library for matrix products and factorisations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Backend {
    Faer,
    Openblas,
    Mkl,
}

impl Backend {
    /// The command-line name, which is also the cargo feature of the two system libraries.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Faer => "faer",
            Self::Openblas => "openblas",
            Self::Mkl => "mkl",
        }
    }

    /// Returns an error with installation instructions if the system library is missing. A build would fail only at
    /// the final link, and cargo would cache the failed detection.
    pub(crate) fn check_installed(self) -> Result<()> {
        match self {
            Self::Faer => {}
            Self::Openblas => ensure!(
                has_openblas(),
                "OpenBLAS was not found. Install it with `apt-get install libopenblas-dev pkg-config` or \
                 `brew install openblas`, or add the directory of its openblas.pc to PKG_CONFIG_PATH"
            ),
            Self::Mkl => ensure!(
                env::var_os("MKLROOT").is_some_and(|directory| contains_mkl(Path::new(&directory))),
                "MKLROOT is not set to a directory with MKL's static libraries. Install them with `pip install \
                 --no-deps --prefix DIR mkl-static==2025.3.1 mkl-include==2025.3.1`, and set MKLROOT to the \
                 absolute path of DIR"
            ),
        }
        Ok(())
    }

    /// `cargo SUBCOMMAND` on the release build of the bench package with this backend.
    pub(crate) fn cargo_command(self, subcommand: &str) -> Result<Command> {
        self.check_installed()?;
        let mut command = cargo_command(subcommand);
        command.args(["--release", "--package", BENCH]);
        if self != Self::Faer {
            // A binary links at most one BLAS, and a shared target directory would rebuild on every switch.
            let target = env::var_os("CARGO_TARGET_DIR")
                .map_or_else(|| workspace_root().join("target"), PathBuf::from);
            command.args(["--features", self.name(), "--target-dir"]).arg(target.join(self.name()));
        }
        Ok(command)
    }

    /// Builds the bench binary, and returns the command that runs it in the user's current directory.
    pub(crate) fn build_bench(self) -> Result<Command> {
        let build = self
            .cargo_command("build")?
            .args(["--bin", BENCH, "--message-format", "json-render-diagnostics"])
            .stderr(Stdio::inherit())
            .output()
            .context("cannot start cargo")?;
        ensure!(build.status.success(), "building {BENCH} with {} failed", self.name());
        serde_json::Deserializer::from_slice(&build.stdout)
            .into_iter::<Value>()
            .find_map(|message| Some(Command::new(message.ok()?["executable"].as_str()?)))
            .with_context(|| format!("cargo built no {BENCH} binary"))
    }
}

/// Uses the same detection methods as openblas-src.
fn has_openblas() -> bool {
    let succeeds = |program, args: [&str; 2]| {
        Command::new(program).args(args).output().is_ok_and(|output| output.status.success())
    };
    succeeds("pkg-config", ["--exists", "openblas"])
        || (cfg!(target_os = "macos") && succeeds("brew", ["list", "openblas"]))
        || (cfg!(windows) && env::var_os("VCPKG_ROOT").is_some())
}

fn contains_mkl(directory: &Path) -> bool {
    let library = if cfg!(windows) { "mkl_core.lib" } else { "libmkl_core.a" };
    directory.is_absolute()
        && ["lib", "lib/intel64", "Library/lib"]
            .iter()
            .any(|subdirectory| directory.join(subdirectory).join(library).is_file())
}
