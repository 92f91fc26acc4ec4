//! Standard output, standard error and the progress bar.

use std::io::{self, IsTerminal, Write};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Map, Value, json};

use crate::front::{Answer, print};
use crate::{Note, Observer, Plain, Progress, Summaries};

/// The time before each line of progress, where no bar can be drawn.
const LINE_INTERVAL: Duration = Duration::from_secs(15);

pub struct Console {
    json: bool,
    quiet: bool,
    /// Drawn only if standard error is a terminal.
    bar: Mutex<Option<ProgressBar>>,
    last_line: Mutex<Instant>,
    warnings: Mutex<Vec<Note>>,
    lost: OnceLock<io::Error>,
}

impl Console {
    pub fn new(json: bool, quiet: bool) -> Self {
        let (bar, warnings, lost) = Default::default();
        Self { json, quiet, bar, last_line: Mutex::new(Instant::now()), warnings, lost }
    }

    /// Whether standard output and standard error both reach the terminal.
    pub fn shows_both_streams(&self) -> bool {
        io::stdout().is_terminal() && io::stderr().is_terminal()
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
            self.answer(Answer::new(&json!({ "error": message }), String::new()));
        }
    }

    pub fn answer(&self, answer: Answer) {
        let text = if self.json { self.with_warnings(answer.json) } else { answer.text };
        if let Err(cause) = writeln!(io::stdout(), "{}", text.trim_end()) {
            self.lost.get_or_init(|| cause);
        }
    }

    /// `json` with the warnings so far, unless it has its own, as a job's does.
    fn with_warnings(&self, json: String) -> String {
        let warnings = self.warnings.lock().unwrap_or_else(PoisonError::into_inner);
        match serde_json::from_str::<Map<_, _>>(&json) {
            Ok(mut object) if !warnings.is_empty() && !object.contains_key("findings") => {
                object.insert("notes".into(), warnings.iter().map(Note::to_string).collect());
                object.insert("findings".into(), json!(*warnings));
                Value::from(object).to_string()
            }
            _ => json,
        }
    }

    pub fn warn(&self, warning: &Note) {
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner).push(warning.clone());
        let _ = writeln!(io::stderr(), "{}", Plain(&warning.to_string()));
    }

    /// Shows an answer. One that only sums up a file that was `written` is left out under `--quiet`.
    pub fn summary(&self, written: Option<&Path>, mut answer: Answer) {
        if let Some(path) = written {
            answer.text += &format!("Wrote {}\n", Plain(&path.to_string_lossy()));
        }
        if !self.hides_summaries() || written.is_none() {
            self.answer(answer);
        }
    }

    pub fn hides_summaries(&self) -> bool {
        self.quiet && !self.json
    }

    /// A line of progress for a log, if one is due.
    fn line(&self, progress: &Progress, now: Instant) -> Option<String> {
        let mut last = self.last_line.lock().ok().filter(|last| now >= **last + LINE_INTERVAL)?;
        *last = now;
        let Progress { stage, done, total, note, .. } = progress;
        Some(format!("{stage} {done}/{total}  {note}").trim_end().to_owned())
    }
}

impl Observer for Console {
    fn observe(&self, progress: &Progress) -> ControlFlow<()> {
        if let Some(mut current) = self.bar.lock().ok().filter(|_| !self.quiet) {
            if !io::stderr().is_terminal()
                && let Some(line) = self.line(progress, Instant::now())
            {
                let _ = writeln!(io::stderr(), "{line}");
            }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_gets_a_line_now_and_then() {
        let (console, start) = (Console::new(false, false), Instant::now());
        let lines = [1, 16, 20, 32].map(|seconds| {
            console.line(&Progress::new("training", seconds, 40), start + Duration::from_secs(seconds as u64))
        });
        assert_eq!(
            lines.each_ref().map(Option::as_deref),
            [None, Some("training 16/40"), None, Some("training 32/40")]
        );
    }
}
