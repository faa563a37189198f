//! `cargo xtask compare-backends`.

use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;

use crate::backend::Backend;
use crate::compare_peers::clear_openblas_overrides;
use crate::fetch::DataDirectory;
use crate::process::run_command;

#[derive(clap::Args)]
pub(crate) struct CompareBackends {
    #[command(flatten)]
    data: DataDirectory,
    /// The output directory for backends.html and each backend's JSON
    #[arg(long, value_name = "DIR", default_value = "results")]
    out: PathBuf,
}

impl CompareBackends {
    pub(crate) fn run(self) -> Result<()> {
        let (mut measured, mut missing) = (Vec::new(), Vec::new());
        for &backend in Backend::value_variants() {
            if let Err(error) = backend.check_installed() {
                missing.push(format!("{} was skipped. {error}", backend.name()));
                continue;
            }
            let mut bench = backend.build_bench()?;
            eprintln!("Timing {}", backend.name());
            clear_openblas_overrides(&mut bench)
                .args(["backends", "measure", "--data"])
                .arg(self.data.path()?);
            run_command(bench.arg("--out").arg(&self.out))?;
            measured.push(backend.name());
        }
        run_command(
            Backend::Faer.build_bench()?.args(["backends", "report", "--out"]).arg(&self.out).args(measured),
        )?;
        missing.iter().for_each(|note| println!("{note}"));
        Ok(())
    }
}
