//! How long work reports its progress, and is cancelled.

use std::ops::ControlFlow;

use crate::{Error, Result, Summaries};

/// How far one stage of the work has come.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// What is being done, such as "calibrating".
    pub stage: &'a str,
    /// How many of its steps are done.
    pub done: usize,
    /// How many steps it has.
    pub total: usize,
    /// Figures for people, such as the loss; often empty.
    pub note: &'a str,
}

/// Hears of progress, and may cancel the work. A closure with the signature of `observe` is one.
///
/// ```
/// # use std::ops::ControlFlow;
/// # use regraft_train::{Observer, Progress};
/// let printing = |progress: &Progress| {
///     eprintln!("{}: {} of {}", progress.stage, progress.done, progress.total);
///     ControlFlow::Continue(())
/// };
/// let observer: &dyn Observer = &printing;
/// ```
pub trait Observer: Sync {
    /// Called after each step. `Break` ends the work with an error.
    fn observe(&self, progress: &Progress) -> ControlFlow<()>;

    /// Called with the summaries of a training step, as often as the settings ask.
    fn summaries(&self, _step: u64, _summaries: &Summaries) {}
}

impl<F: Fn(&Progress) -> ControlFlow<()> + Sync> Observer for F {
    fn observe(&self, progress: &Progress) -> ControlFlow<()> {
        self(progress)
    }
}

/// The observer that does nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Silent;

impl Observer for Silent {
    fn observe(&self, _: &Progress) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }
}

impl<'a> Progress<'a> {
    #[doc(hidden)]
    pub fn new(stage: &'a str, done: usize, total: usize) -> Self {
        Self { stage, done, total, note: "" }
    }

    pub(crate) fn report(self, observer: &dyn Observer) -> Result<()> {
        if observer.observe(&self).is_break() { Err(Error::Cancelled) } else { Ok(()) }
    }
}
