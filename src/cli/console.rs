//! Standard output, standard error and the progress bar.

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::{Mutex, OnceLock};

use crate::{Note, Observer, Plain, Progress, Summaries};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use super::options::Common;
use super::{Host, print};

pub struct Console {
    json: bool,
    quiet: bool,
    /// Drawn only if standard error is a terminal.
    bar: Mutex<Option<ProgressBar>>,
    lost: OnceLock<io::Error>,
}

impl Console {
    pub fn new(common: &Common) -> Self {
        Self { json: common.json, quiet: common.quiet, bar: Mutex::default(), lost: OnceLock::new() }
    }

    /// Why the answer could not be written, if it could not.
    pub fn lost_answer(&self) -> Option<&io::Error> {
        // A reader that has left, such as `head`, is no fault.
        self.lost.get().filter(|cause| cause.kind() != io::ErrorKind::BrokenPipe)
    }

    pub fn error(&self, message: &str) {
        if let Some(bar) = self.bar.lock().ok().and_then(|mut bar| bar.take()) {
            bar.finish_and_clear();
        }
        let _ = writeln!(io::stderr(), "error: {message}");
        if self.json {
            self.answer(&serde_json::json!({ "error": message }), String::new);
        }
    }
}

impl Host for Console {
    fn answer(&self, json: &impl Serialize, text: impl FnOnce() -> String) {
        let text = if self.json {
            serde_json::to_string(json).expect("reports have only string keys")
        } else {
            text()
        };
        if let Err(cause) = writeln!(io::stdout(), "{}", text.trim_end()) {
            self.lost.get_or_init(|| cause);
        }
    }

    fn warn(&self, warning: &Note) {
        let _ = writeln!(io::stderr(), "{}", Plain(&warning.to_string()));
    }

    fn summary(&self, written: &Path, json: &impl Serialize, text: impl FnOnce() -> String) {
        if self.json || !self.quiet {
            self.answer(json, || text() + &print::written(written));
        }
    }
}

impl Observer for Console {
    fn observe(&self, progress: &Progress) -> ControlFlow<()> {
        if let Some(mut current) = self.bar.lock().ok().filter(|_| !self.quiet) {
            let bar = current.get_or_insert_with(|| new_bar(progress));
            bar.set_message(progress.note.to_owned());
            bar.set_position(progress.done as u64);
            current.take_if(|_| progress.done >= progress.total).inspect(ProgressBar::finish_and_clear);
        }
        ControlFlow::Continue(())
    }

    fn summaries(&self, step: u64, summaries: &Summaries) {
        let text: String =
            summaries.to_string().lines().map(|line| format!("step {step}  {}\n", Plain(line))).collect();
        let bar = self.bar.lock().ok().and_then(|bar| bar.clone()).unwrap_or_else(ProgressBar::hidden);
        let _ = bar.suspend(|| write!(io::stderr(), "{text}"));
    }
}

fn new_bar(progress: &Progress) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix:12} [{bar:30}] {pos}/{len}, {eta} left  {wide_msg}");
    let style = style.expect("the template is valid").progress_chars("=> ");
    ProgressBar::new(progress.total as u64).with_style(style).with_prefix(progress.stage.to_owned())
}
