//! Long work, on threads that never touch Python.
//!
//! The calling thread waits without the GIL, watches for Ctrl-C, and runs the callbacks. Once it has left,
//! the work finds nobody listening at its next report, and ends.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::Duration;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use regraft::front::print;
use regraft::{Note, Observer, Plain, Progress, Summaries, TrainError};

use crate::error::OrRaise;

/// How long Ctrl-C may go unnoticed.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

type Callback = Box<dyn FnOnce(Python) -> PyResult<()> + Send>;

/// The work's line to the thread that waits for it.
#[derive(Clone)]
pub struct Caller {
    callbacks: Sender<Callback>,
    progress: Option<Arc<Py<PyAny>>>,
}

impl Caller {
    /// Has the caller run `callback`, whose exception ends the call. Returns whether it still listens.
    fn send(&self, callback: impl FnOnce(Python) -> PyResult<()> + Send + 'static) -> bool {
        self.callbacks.send(Box::new(callback)).is_ok()
    }

    pub fn warn(&self, note: &Note) {
        let message = Plain(&note.message).to_string();
        self.send(|py| py.import("regraft._report")?.call_method1("warn", (message,)).map(drop));
    }

    /// Has the caller answer `question`, and waits for that.
    pub fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(Python) -> PyResult<T> + Send + 'static,
    ) -> regraft::Result<T> {
        let (reply, answer) = channel();
        self.send(move |py| question(py).map(|value| drop(reply.send(value))));
        Ok(answer.recv().map_err(|_| TrainError::Cancelled)?)
    }
}

impl Observer for Caller {
    fn observe(&self, progress: &Progress) -> ControlFlow<()> {
        let callback = self.progress.clone();
        let args = (progress.stage.to_owned(), progress.done, progress.total, progress.note.to_owned());
        let heard = self.send(|py| callback.map_or(Ok(()), |callback| callback.call1(py, args).map(drop)));
        if heard { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }

    fn summaries(&self, step: u64, summaries: &Summaries) {
        let text = print::summaries(step, summaries);
        self.send(|py| py.import("sys")?.getattr("stderr")?.call_method1("write", (text,)).map(drop));
    }
}

/// How to run one piece of work.
#[derive(Default)]
pub struct Background {
    /// By default one for each core.
    pub threads: Option<usize>,
    pub progress: Option<Py<PyAny>>,
}

impl Background {
    pub fn run<T: Send + 'static>(
        self,
        py: Python,
        work: impl FnOnce(&Caller) -> regraft::Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let ((callbacks, mut inbox), (done, result)) = (channel(), channel());
        let caller = Caller { callbacks, progress: self.progress.map(Arc::new) };
        // A pool for each call, since one that outlived its call would have no threads after a fork.
        let pool = rayon::ThreadPoolBuilder::new().num_threads(self.threads.unwrap_or(0)).panic_handler(drop);
        let pool = pool
            .build()
            .map_err(|error| PyRuntimeError::new_err(format!("cannot start threads: {error}")))?;
        pool.spawn(move || drop(done.send(work(&caller))));
        loop {
            let inbox = &mut inbox;
            match py.detach(move || inbox.recv_timeout(SIGNAL_INTERVAL)) {
                Ok(callback) => callback(py)?,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
            py.check_signals()?;
        }
        result.try_recv().map_err(|_| PyRuntimeError::new_err("regraft panicked, which is a bug"))?.or_raise()
    }
}

/// Runs work that reports no progress.
pub fn in_background<T: Send + 'static>(
    py: Python,
    work: impl FnOnce() -> regraft::Result<T> + Send + 'static,
) -> PyResult<T> {
    Background::default().run(py, |_| work())
}
