use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use clap::Args;
use rayon::prelude::*;
use serde_json::json;
use subspace_datasets::Dataset;
use subspace_pipeline::ndarray::Array2;
use subspace_pipeline::{Context, Event};

use crate::console::Console;
use crate::destination::{NPY_SIGNATURE, OutputKind, Overwrite};
use crate::input::{self, ModelFile, Reading};
use crate::output::{Cell, Output, Table, format_count};

/// The batch size per thread.
const SAMPLES_PER_THREAD: usize = 16;

#[derive(Args)]
pub(crate) struct Extract {
    #[command(flatten)]
    model: ModelFile,
    /// Files, directories or manifests
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// The matrix to write: float32, one row per frame or image
    #[arg(short, long, value_name = "FILE.npy")]
    output: PathBuf,
    #[command(flatten)]
    overwrite: Overwrite,
    #[command(flatten)]
    reading: Reading,
}

impl Extract {
    pub(super) fn run(&self, console: &Console, context: &Context) -> Result<Output> {
        let destination = self.overwrite.prepare(&self.output, OutputKind::Features)?;
        let model = self.model.load()?;
        let mut reader = self.reading.build_reader_for(&model)?;
        reader.excluded.extend(destination.find_earlier_output());
        let Dataset { samples, files, .. } = input::read_unlabelled(&reader, &self.inputs, console)?;
        destination.check_replaceable(&files)?;

        let name = || self.output.display().to_string();
        let output_file = destination.create()?;
        let (mut matrix, mut row_ranges) =
            (NpyWriter::new(output_file.file()).with_context(name)?, Vec::new());
        // Suppress the per-sample progress events, which would overwrite this command's progress bar.
        let context = &Context {
            observer: &|event| match event {
                Event::Notice(_) => console.observe(event),
                _ => console.observe(Event::Heartbeat),
            },
            ..*context
        };
        for batch in samples.chunks(SAMPLES_PER_THREAD * rayon::current_num_threads()) {
            console.report_progress("Extracting", row_ranges.len(), samples.len());
            let features: Vec<_> = batch.par_iter().map(|sample| model.extract(sample, context)).collect();
            for (sample, rows) in batch.iter().zip(features) {
                let rows = rows?;
                row_ranges.push((&sample.name, matrix.shape[0], rows.nrows()));
                matrix.append(&rows).with_context(name)?;
            }
        }
        let shape = matrix.shape;
        matrix.finish().with_context(name)?;
        output_file.commit().with_context(name)?;

        let inputs = row_ranges
            .iter()
            .map(|(name, first, rows)| json!({ "input": name, "first_row": first, "rows": rows }));
        let rows = row_ranges
            .iter()
            .map(|&(name, first, rows)| vec![Cell::text(name), Cell::Count(first), Cell::Count(rows)]);
        let size = format!("{} of {}", format_count(shape[0], "row"), format_count(shape[1], "value"));
        Ok(Output {
            json: json!({ "output": name(), "shape": shape, "inputs": Vec::from_iter(inputs) }),
            table: Some(Table::new(["input", "first row", "rows"], rows)),
            summary: vec![format!("Wrote {size} to {}.", name())],
        })
    }
}

/// Writes a `.npy` file incrementally, since the matrix may not fit in memory.
struct NpyWriter<'a> {
    out: BufWriter<&'a File>,
    shape: [usize; 2],
}

impl<'a> NpyWriter<'a> {
    fn new(file: &'a File) -> io::Result<Self> {
        let mut writer = Self { out: BufWriter::with_capacity(1 << 18, file), shape: [0, 0] };
        writer.write_header()?;
        Ok(writer)
    }

    /// The header has a fixed length, so that it can be rewritten once the shape is known.
    fn write_header(&mut self) -> io::Result<()> {
        const HEADER_BYTES: usize = 192;
        let [rows, columns] = self.shape;
        self.out.rewind()?;
        self.out.write_all(NPY_SIGNATURE)?;
        let width = HEADER_BYTES - NPY_SIGNATURE.len() - 1;
        writeln!(self.out, "{:width$}", format!("'shape': ({rows}, {columns}), }}"))
    }

    fn append(&mut self, rows: &Array2<f32>) -> io::Result<()> {
        self.shape = [self.shape[0] + rows.nrows(), rows.ncols()];
        let rows = rows.as_standard_layout();
        self.out.write_all(bytemuck::cast_slice(rows.as_slice().expect("the layout is standard")))
    }

    fn finish(mut self) -> io::Result<()> {
        self.write_header()?;
        self.out.flush()
    }
}
