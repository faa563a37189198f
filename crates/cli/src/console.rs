//! Progress bars and notices, on standard error.

use std::io::{self, IsTerminal, Write};
use std::ops::ControlFlow;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use subspace_datasets::{MissingValues, Sample};
use subspace_pipeline::{CrossValidation, Event};

use crate::output::escape_controls;

/// A command that finishes sooner shows no bar.
const PROGRESS_DELAY: Duration = Duration::from_millis(200);

pub(crate) struct Console {
    started: Instant,
    is_terminal: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    bar: Option<ProgressBar>,
    stage: &'static str,
    fold: String,
    notices: Vec<String>,
    /// The samples whose missing values have not been reported yet.
    samples: Vec<Sample<'static>>,
}

impl Console {
    pub(crate) fn new() -> Self {
        Self { started: Instant::now(), is_terminal: io::stderr().is_terminal(), state: Mutex::default() }
    }

    pub(crate) fn observe(&self, event: Event<'_>) -> ControlFlow<()> {
        match event {
            Event::Heartbeat => {}
            Event::Notice(message) => self.notify(message),
            Event::Progress { stage: CrossValidation::STAGE, done, total } => {
                self.lock_state().fold = format!("Fold {} of {total}: ", done + 1)
            }
            Event::Progress { stage, done, total } => self.report_progress(stage, done, total),
        }
        ControlFlow::Continue(())
    }

    /// Prints each distinct message once, even if several folds report it.
    pub(crate) fn notify(&self, message: &str) {
        let mut state = self.lock_state();
        if state.notices.iter().any(|earlier| earlier == message) {
            return;
        }
        state.notices.push(message.to_owned());
        // Write errors on standard error are ignored.
        let print = || drop(writeln!(io::stderr(), "note: {}", escape_controls(message)));
        match &state.bar {
            Some(bar) => bar.suspend(print),
            None => print(),
        }
    }

    /// Clears the bar, and returns the notices.
    pub(crate) fn finish(&self) -> Vec<String> {
        let counts = self.take_missing_values();
        if counts != MissingValues::default() {
            self.notify(&format!("the input has missing values: {counts}"));
        }
        let State { bar, notices, .. } = std::mem::take(&mut *self.lock_state());
        bar.inspect(ProgressBar::finish_and_clear);
        notices
    }

    /// Reports the missing values of these samples when the command finishes.
    pub(crate) fn track_missing_values(&self, samples: &[Sample<'static>]) {
        self.lock_state().samples.extend_from_slice(samples);
    }

    /// The counts so far, for a command that reports them itself.
    pub(crate) fn take_missing_values(&self) -> MissingValues {
        self.lock_state().samples.drain(..).map(|sample| sample.source.missing_values()).sum()
    }

    pub(crate) fn report_progress(&self, stage: &'static str, done: usize, total: usize) {
        if !self.is_terminal {
            return;
        }
        let mut state = self.lock_state();
        if state.bar.is_none() && self.started.elapsed() < PROGRESS_DELAY {
            return;
        }
        let is_new = std::mem::replace(&mut state.stage, stage) != stage || done == 0;
        let title = format!("{}{stage}", state.fold);
        let bar = state.bar.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len}, {eta} left");
            ProgressBar::no_length().with_style(style.expect("the template is valid"))
        });
        if is_new {
            bar.reset();
            bar.set_message(title);
        }
        bar.set_length(total as u64);
        // Threads may report out of order.
        bar.set_position(bar.position().max(done as u64));
    }

    fn lock_state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
