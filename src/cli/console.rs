//! Standard output, standard error and the progress bar.

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::{Mutex, OnceLock};

use indicatif::{ProgressBar, ProgressStyle};

use crate::front::{Answer, print};
use crate::{Note, Observer, Plain, Progress, Summaries};

pub struct Console {
    json: bool,
    pub quiet: bool,
    /// Drawn only if standard error is a terminal.
    bar: Mutex<Option<ProgressBar>>,
    lost: OnceLock<io::Error>,
}

impl Console {
    pub fn new(json: bool, quiet: bool) -> Self {
        Self { json, quiet, bar: Mutex::default(), lost: OnceLock::new() }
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
            self.answer(Answer::new(&serde_json::json!({ "error": message }), String::new()));
        }
    }

    pub fn answer(&self, answer: Answer) {
        let text = if self.json { answer.json } else { answer.text };
        if let Err(cause) = writeln!(io::stdout(), "{}", text.trim_end()) {
            self.lost.get_or_init(|| cause);
        }
    }

    pub fn warn(&self, warning: &Note) {
        let _ = writeln!(io::stderr(), "{}", Plain(&warning.to_string()));
    }

    /// Shows an answer. One that only sums up a file that was `written` is left out under `--quiet`.
    pub fn summary(&self, written: Option<&Path>, mut answer: Answer) {
        if let Some(path) = written {
            answer.text += &format!("Wrote {}\n", Plain(&path.to_string_lossy()));
        }
        if self.json || !self.quiet || written.is_none() {
            self.answer(answer);
        }
    }
}

impl Observer for Console {
    fn observe(&self, progress: &Progress) -> ControlFlow<()> {
        if let Some(mut current) = self.bar.lock().ok().filter(|_| !self.quiet) {
            let bar = current.get_or_insert_with(|| new_bar(progress));
            bar.set_message(progress.note.to_owned());
            bar.set_position(progress.done as u64);
            if progress.done >= progress.total {
                bar.finish_and_clear();
                *current = None;
            }
        }
        ControlFlow::Continue(())
    }

    fn summaries(&self, step: u64, summaries: &Summaries) {
        let bar = self.bar.lock().ok().and_then(|bar| bar.clone()).unwrap_or_else(ProgressBar::hidden);
        let _ = bar.suspend(|| write!(io::stderr(), "{}", print::summaries(step, summaries)));
    }
}

fn new_bar(progress: &Progress) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix:12} [{bar:30}] {pos}/{len}, {eta} left  {wide_msg}");
    let style = style.expect("the template is valid").progress_chars("=> ");
    ProgressBar::new(progress.total as u64).with_style(style).with_prefix(progress.stage.to_owned())
}
