//! Steps, and the one driver that runs them.

use std::fmt;

use regraft_graph::{Graph, Log};
use serde::Serialize;

use crate::{Error, Result};

/// One stage of the work on a graph.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Step {
    /// What it is called, also among a report's checks.
    pub name: String,
    /// What it may do to the outputs.
    pub promise: Promise,
}

/// What a [`Step`] may do to a graph's outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Promise {
    /// They change by no more than another order of arithmetic makes them.
    Exact,
    /// The graph rounds to the same grids, though a value near the middle of two levels may go the other way.
    SameRounding,
    /// They may change. A job measures by how much, at its end.
    Lossy,
}

impl fmt::Display for Promise {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Exact => "exact",
            Self::SameRounding => "the same rounding",
            Self::Lossy => "lossy",
        })
    }
}

/// Holds each step to its promise. It is also where steps leave what later ones need.
pub trait Supervisor {
    /// What a step or a check fails with.
    type Error: From<Error>;

    /// Sees the graph that `step` has left.
    fn check(&mut self, step: &Step, graph: &Graph) -> Result<(), Self::Error>;
}

/// Takes every step at its word.
pub struct Unchecked;

impl Supervisor for Unchecked {
    type Error = Error;

    fn check(&mut self, _: &Step, _: &Graph) -> Result<()> {
        Ok(())
    }
}

type Work<'a, S> = Box<dyn FnOnce(&mut Graph, &mut S) -> Result<Log, <S as Supervisor>::Error> + 'a>;

/// Steps in their order, each with what it does.
pub struct Pipeline<'a, S: Supervisor>(Vec<(Step, Work<'a, S>)>);

impl<S: Supervisor> Default for Pipeline<'_, S> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'a, S: Supervisor> Pipeline<'a, S> {
    /// Appends a step.
    pub fn step(
        &mut self,
        name: &str,
        promise: Promise,
        work: impl FnOnce(&mut Graph, &mut S) -> Result<Log, S::Error> + 'a,
    ) {
        self.0.push((Step { name: name.to_owned(), promise }, Box::new(work)));
    }

    /// Appends a step that needs only the graph.
    pub fn pass(&mut self, name: &str, promise: Promise, pass: impl FnOnce(&mut Graph) -> Result<Log> + 'a) {
        self.step(name, promise, |graph, _| Ok(pass(graph)?));
    }

    /// What [`run`](Self::run) would do.
    pub fn steps(&self) -> Vec<Step> {
        self.0.iter().map(|(step, _)| step.clone()).collect()
    }

    /// Does each step to `graph`, and has it checked before the next begins.
    pub fn run(self, graph: &mut Graph, supervisor: &mut S) -> Result<Log, S::Error> {
        let mut log = Log::default();
        for (step, work) in self.0 {
            log.extend(work(graph, supervisor)?);
            supervisor.check(&step, graph)?;
        }
        Ok(log)
    }
}
