//! `cargo xtask compare-backends`: each build measures its own backend, and one build reports all results.

mod jobs;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use comfy_table::presets::ASCII_MARKDOWN;
use jobs::Job;
use serde::{Deserialize, Serialize};
use subspace_linalg_backend::linked;
use subspace_report::{BarChart, Page, Table};

use crate::generated::max_abs_difference;
use crate::report::describe_machine;
use crate::timing::{format_duration, measure_min_time};

const ROUNDS: usize = 3;

#[derive(clap::Subcommand)]
pub(crate) enum Backends {
    /// Time this build's backend against faer, and write OUT/BACKEND.json
    Measure {
        /// The data directory; ETH-80 is skipped if it is missing
        #[arg(long, value_name = "DIR", env = "SUBSPACE_DATA")]
        data: PathBuf,
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// Print one table of the measured backends, and write OUT/backends.html
    Report {
        #[arg(required = true)]
        backends: Vec<String>,
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
}

#[derive(Serialize, Deserialize)]
struct BackendTimings {
    backend: String,
    /// The version string reported by the linked library.
    version: String,
    rows: Vec<Row>,
}

#[derive(Serialize, Deserialize)]
struct Row {
    job: String,
    threads: usize,
    seconds: f64,
    /// The same job on faer, in the same process.
    faer_seconds: f64,
    /// The largest difference between the two results, relative to the largest value.
    difference: f64,
}

impl Backends {
    pub(crate) fn run(self) -> Result<()> {
        match self {
            Self::Measure { data, out } => {
                let backend = linked::<f32>();
                let mut rows = Vec::new();
                for job in jobs::all_jobs(&data)? {
                    let max_threads = rayon::current_num_threads();
                    for threads in
                        [1].into_iter().chain((job.is_parallel && max_threads > 1).then_some(max_threads))
                    {
                        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build()?;
                        rows.push(pool.install(|| measure_job(&job, threads))?);
                    }
                }
                let timings =
                    BackendTimings { backend: backend.name().to_owned(), version: backend.version(), rows };
                fs::create_dir_all(&out).with_context(|| format!("creating {}", out.display()))?;
                Ok(fs::write(
                    out.join(format!("{}.json", backend.name())),
                    serde_json::to_vec_pretty(&timings)?,
                )?)
            }
            Self::Report { backends, out } => {
                let read = |name: &String| -> Result<BackendTimings> {
                    let path = out.join(format!("{name}.json"));
                    Ok(serde_json::from_slice(
                        &fs::read(&path).with_context(|| format!("reading {}", path.display()))?,
                    )?)
                };
                write_report(&backends.iter().map(read).collect::<Result<Vec<_>>>()?, &out)
            }
        }
    }
}

fn measure_job(job: &Job, threads: usize) -> Result<Row> {
    let mut row = Row {
        job: job.name.clone(),
        threads,
        seconds: f64::INFINITY,
        faer_seconds: f64::INFINITY,
        difference: 0.0,
    };
    // Interleave the backends, so that a cold cache or a load spike does not affect only one.
    for _ in 0..ROUNDS {
        let (expected, faer_seconds) = measure_min_time(|| (job.run)(jobs::Library::Faer))?;
        let (found, seconds) = match linked::<f32>().name() {
            "faer" => (expected.clone(), faer_seconds),
            _ => measure_min_time(|| (job.run)(jobs::Library::Linked))?,
        };
        let difference =
            max_abs_difference(&found, &expected) / expected.iter().fold(0.0, |max, x| x.abs().max(max));
        let agree = found.len() == expected.len() && difference <= job.tolerance;
        ensure!(agree, "{}: {} differs from faer by {difference:e}", job.name, linked::<f32>().name());
        row.seconds = row.seconds.min(seconds);
        row.faer_seconds = row.faer_seconds.min(faer_seconds);
        row.difference = row.difference.max(difference);
    }
    Ok(row)
}

fn write_report(backends: &[BackendTimings], out: &Path) -> Result<()> {
    let (first, others) = backends.split_first().context("no backend was measured")?;
    let jobs = |timings: &BackendTimings| {
        timings.rows.iter().map(|row| (row.job.clone(), row.threads)).collect::<Vec<_>>()
    };
    ensure!(others.iter().all(|other| jobs(other) == jobs(first)), "the backends ran different jobs");
    let ratio = |row: &Row| row.seconds / row.faer_seconds;
    let mut header = vec!["job".to_owned(), "threads".to_owned(), first.backend.clone()];
    header.extend(others.iter().map(|other| format!("{} / faer", other.backend)));
    header.push("largest difference".to_owned());
    let cells = first.rows.iter().enumerate().map(|(i, row)| {
        let mut cells = vec![row.job.clone(), row.threads.to_string(), format_duration(row.seconds)];
        cells.extend(others.iter().map(|other| format!("{:.2}", ratio(&other.rows[i]))));
        cells.push(format!(
            "{:.0e}",
            backends.iter().map(|backend| backend.rows[i].difference).fold(0.0, f64::max)
        ));
        cells
    });
    let cells: Vec<_> = cells.collect();
    let mut table = comfy_table::Table::new();
    table.load_style(ASCII_MARKDOWN).set_header(&header).add_rows(&cells);
    println!(
        "{}\n\n{table}\n\nTime relative to faer, as the geometric mean of all rows; lower is faster:",
        describe_machine()
    );

    let geometric_mean = |backend: &BackendTimings| {
        (backend.rows.iter().map(|row| ratio(row).ln()).sum::<f64>() / backend.rows.len() as f64).exp()
    };
    for backend in backends {
        let bar = "█".repeat((20.0 * geometric_mean(backend)).min(60.0).round() as usize);
        println!("{:>9} {bar} {:.2}  ({})", backend.backend, geometric_mean(backend), backend.version);
    }

    let mut page = Page::new("Backends");
    page.text(&describe_machine());
    page.definition_list(backends.iter().map(|backend| (backend.backend.clone(), backend.version.clone())));
    page.add(Table::new("Each ratio compares two timings from the same process", header).rows(cells));
    for other in others {
        let bars =
            other.rows.iter().map(|row| (format!("{}, threads: {}", row.job, row.threads), ratio(row)));
        page.add(BarChart::new(format!("{}: time relative to faer", other.backend), bars));
    }
    let path = out.join("backends.html");
    fs::write(&path, page.html())?;
    println!("\nThe charts are in {}.", path.display());
    Ok(())
}
