//! Runs the papers' experiments and the speed comparisons. `cargo xtask` builds and starts it.

mod backends;
mod experiments;
mod generated;
mod peers;
mod report;
mod reproduce;
mod run;
#[cfg(test)]
mod snapshots;
mod timing;

use clap::Parser;

#[derive(Parser)]
#[command(about)]
enum Command {
    /// Run experiments, and write results.json and report.html
    Reproduce(reproduce::Reproduce),
    FullSize(experiments::FullSize),
    /// Benchmark against the fastest peer implementations
    Peers(peers::Peers),
    /// Compare the linear-algebra backends
    #[command(subcommand)]
    Backends(backends::Backends),
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Reproduce(command) => command.run(),
        Command::FullSize(command) => command.run(),
        Command::Peers(command) => command.run(),
        Command::Backends(command) => command.run(),
    }
}
