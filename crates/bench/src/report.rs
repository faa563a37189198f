//! The HTML report: each experiment's measured and published accuracies, and its charts.

use std::{env, fs, process::Command};

use subspace_linalg_backend::linked;
use subspace_report::{Page, Table};

use crate::{
    reproduce::format_cells,
    run::{Row, Run},
};

pub(crate) fn render_html(runs: &[Run]) -> String {
    let seconds: f64 = runs.iter().flat_map(|run| &run.rows).map(|row| row.seconds).sum();
    let mut page = Page::new("subspace: the papers' experiments");
    page.text("Every figure was measured by this run, except those that are marked as a paper's.")
        .definition_list([
            ("Version", env!("CARGO_PKG_VERSION").to_owned()),
            ("Machine", describe_machine()),
            ("Threads", rayon::current_num_threads().to_string()),
            ("Backend", linked::<f32>().version()),
            ("Total time", format!("{seconds:.1} s")),
        ]);
    page.add(
        Table::new("", ["experiment", "rows measured", "best method", "accuracy %", "best paper %"])
            .rows(runs.iter().map(summarize_run)),
    );
    for run in runs {
        let (header, rows) = format_cells(&run.rows);
        page.heading(run.experiment.name)
            .text(run.experiment.description)
            .add(Table::new("", header).rows(rows));
        for sentence in describe_skipped_rows(&run.rows) {
            page.text(&sentence);
        }
        for figure in &run.figures {
            page.add(figure.clone());
        }
    }
    page.html()
}

/// The processor and the operating system.
pub(crate) fn describe_machine() -> String {
    let processor = match env::consts::OS {
        "linux" => fs::read_to_string("/proc/cpuinfo").ok().and_then(|text| {
            let line = text.lines().find(|line| line.starts_with("model name"))?;
            Some(line.split_once(':')?.1.to_owned())
        }),
        "macos" => {
            let output = Command::new("sysctl").args(["-n", "machdep.cpu.brand_string"]).output();
            output.ok().and_then(|output| String::from_utf8(output.stdout).ok())
        }
        _ => env::var("PROCESSOR_IDENTIFIER").ok(),
    };
    let processor = processor.as_deref().map_or("unknown processor", str::trim);
    format!("{processor}, {} {}", env::consts::ARCH, env::consts::OS)
}

fn summarize_run(run: &Run) -> [String; 5] {
    let best = |accuracy: fn(&Row) -> Option<f64>| {
        let candidates = run.rows.iter().filter_map(|row| Some((accuracy(row)?, row)));
        candidates.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, row)| row)
    };
    let (best_measured, best_published) = (best(|row| row.measure.measured), best(|row| row.paper));
    let measured = run.rows.iter().filter(|row| row.measure.measured.is_some()).count();
    [
        run.experiment.name.to_owned(),
        format!("{measured} of {}", run.rows.len()),
        best_measured.map_or("", |row| row.method).to_owned(),
        best_measured.map_or_else(|| "not run".to_owned(), |row| row.format_accuracies()[0].clone()),
        best_published.map(|row| row.format_accuracies()[1].clone()).unwrap_or_default(),
    ]
}

/// One sentence for each reason why rows were not run.
fn describe_skipped_rows(rows: &[Row]) -> impl Iterator<Item = String> {
    rows.chunk_by(|a, b| a.reason == b.reason).filter_map(|group| {
        let reason = group[0].reason.as_ref()?;
        let methods = Vec::from_iter(group.iter().map(|row| row.method)).join(", ");
        Some(format!("Not run ({methods}): {reason}."))
    })
}

#[cfg(test)]
mod tests {
    use subspace_report::LineChart;

    use super::*;
    use crate::{
        reproduce::Options,
        run::{Experiment, Measurement, Method},
    };

    #[test]
    fn report_shows_published_accuracies_and_skip_reasons() {
        const METHODS: [Method; 3] =
            [Method::new("A").paper(72.7, None), Method::new("B").paper(84.0, Some(1.5)), Method::new("C")];
        static EXPERIMENT: Experiment =
            Experiment { name: "toy", description: "", methods: &METHODS, run: |_| Ok(()) };
        let options = Options::default();
        let mut run = Run::new(&EXPERIMENT, &options);
        run.measure("A", |_| Ok(Measurement::from_accuracy(0.5))).unwrap();
        run.add_figure(LineChart::new("Figure 5", "", ""));
        run.skip_pending("<data> is missing");

        assert_eq!(summarize_run(&run), ["toy", "1 of 3", "A", "50.00", "84.00 ± 1.50"]);
        let page = render_html(&[run]);
        for part in
            [r#"50.00</td><td class="number">72.70"#, "Not run (B, C): &lt;data&gt; is missing.", "Figure 5"]
        {
            assert!(page.contains(part), "{part} is not in {page}");
        }
    }
}
