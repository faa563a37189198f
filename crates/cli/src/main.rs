//! The `subspace` command.

mod commands;
mod console;
mod criterion;
mod destination;
mod input;
mod output;
mod recipe;
mod report;
mod schema;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use serde_json::json;
use subspace_pipeline::Context;

use crate::commands::Command;
use crate::console::Console;
use crate::output::{Output, escape_controls};

/// glibc returns the buffer of each decoded image to the kernel, which then has to zero it again.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Image and image-set classification without backpropagation.
#[derive(Parser)]
#[command(name = "subspace", version, after_help = EXAMPLE)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON document
    #[arg(long, global = true, help_heading = "General")]
    json: bool,
    /// Print the table as CSV
    #[arg(long, global = true, conflicts_with = "json", help_heading = "General")]
    csv: bool,
    /// The number of threads; results do not depend on it [default: one per core]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024), help_heading = "General")]
    threads: Option<u16>,
}

const EXAMPLE: &str = "Example:
  subspace fit images photos/train -o photos.model
  subspace evaluate photos.model photos/test --report report.html
  subspace predict photos.model new.jpg";

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let console = Console::new();
    let result = run(&arguments, &console);
    let notices = console.finish();
    let result = result.and_then(|mut output| {
        output.json["notices"] = json!(notices);
        match print_output(&output, &arguments) {
            // The reader, such as `head`, has closed the pipe.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            other => Ok(other?),
        }
    });
    let Err(error) = result else { return ExitCode::SUCCESS };
    let message = format!("{error:#}");
    let lines: Vec<_> = message.lines().map(escape_controls).collect();
    // A failure to write the error message cannot be reported.
    let _ = writeln!(io::stderr(), "error: {}", lines.join("\n"));
    if arguments.json {
        let _ = writeln!(io::stdout(), "{:#}", json!({ "error": message, "notices": notices }));
    }
    ExitCode::FAILURE
}

fn run(arguments: &Arguments, console: &Console) -> Result<Output> {
    if let Some(threads) = arguments.threads {
        rayon::ThreadPoolBuilder::new().num_threads(threads.into()).build_global()?;
    }
    let context = Context { observer: &|event| console.observe(event), ..Context::default() };
    arguments.command.run(console, &context)
}

fn print_output(output: &Output, arguments: &Arguments) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    if arguments.json {
        writeln!(out, "{:#}", output.json)?;
    } else if arguments.csv {
        output.write_csv(&mut out)?;
    } else {
        output.write_text(&mut out)?;
    }
    out.flush()
}
