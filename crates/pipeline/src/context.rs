//! The backend, memory limit and progress observer of a job.

use std::{
    ops::ControlFlow,
    sync::atomic::{AtomicUsize, Ordering},
};

use subspace_linalg_backend::{Backend, linked};

use crate::error::{Error, Result};

/// What a job reports to its caller while it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event<'a> {
    /// A stage has started or advanced.
    Progress {
        /// The name of the stage, such as "Reading samples".
        stage: &'static str,
        /// The number of completed steps.
        done: usize,
        /// The total number of steps; an upper bound for a stage that may end early.
        total: usize,
    },
    /// A long step is still running. It only lets the caller cancel.
    Heartbeat,
    /// A message for the user, such as the name of a skipped sample.
    Notice(&'a str),
}

/// The environment of a job. Only the backend can change a result, and only by rounding.
///
/// Jobs run on the current rayon thread pool.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// The linear-algebra backend; by default the library that is linked.
    pub backend: Backend<f32>,
    /// The maximum bytes of features in memory. Larger matrices go to a memory-mapped temporary file.
    pub memory: usize,
    /// Called from any thread. `Break` stops the job with [`Error::Cancelled`].
    pub observer: &'a (dyn Fn(Event<'_>) -> ControlFlow<()> + Sync),
}

impl Default for Context<'_> {
    fn default() -> Self {
        Self { backend: linked(), memory: 6 << 30, observer: &|_| ControlFlow::Continue(()) }
    }
}

impl<'a> Context<'a> {
    pub(crate) fn start_stage(&self, stage: &'static str, total: usize) -> Result<Progress<'a>> {
        let progress = Progress { context: *self, stage, total, done: AtomicUsize::new(0) };
        progress.advance(0)?;
        Ok(progress)
    }

    /// Runs `job` with a context that reports its stages as heartbeats, so that it can run inside another stage.
    pub(crate) fn run_nested<T>(&self, job: impl FnOnce(&Context) -> T) -> T {
        let observer = |event: Event<'_>| match event {
            Event::Progress { .. } => (self.observer)(Event::Heartbeat),
            event => (self.observer)(event),
        };
        job(&Context { observer: &observer, ..*self })
    }

    pub(crate) fn notify(&self, message: &str) -> Result<()> {
        self.emit(Event::Notice(message))
    }

    pub(crate) fn check_cancelled(&self) -> Result<()> {
        self.emit(Event::Heartbeat)
    }

    fn emit(&self, event: Event<'_>) -> Result<()> {
        if (self.observer)(event).is_break() { Err(Error::Cancelled) } else { Ok(()) }
    }
}

/// Counts the steps of one stage from any thread.
pub(crate) struct Progress<'a> {
    context: Context<'a>,
    stage: &'static str,
    total: usize,
    done: AtomicUsize,
}

impl Progress<'_> {
    pub(crate) fn advance(&self, step_count: usize) -> Result<()> {
        let done = (self.done.fetch_add(step_count, Ordering::Relaxed) + step_count).min(self.total);
        self.context.emit(Event::Progress { stage: self.stage, done, total: self.total })
    }
}
