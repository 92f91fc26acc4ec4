//! What a job did.

use serde::Serialize;

use crate::{Epoch, Fidelity, Log, Summary};

/// The model before and after a [`Job`](crate::Job), and what was checked and skipped on the way.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The model that came in.
    pub before: Summary,
    /// The model that goes out.
    pub after: Summary,
    /// How the two compare on data, if there was any.
    pub fidelity: Option<Fidelity>,
    /// How each epoch of training went.
    pub epochs: Vec<Epoch>,
    /// The steps that were checked by running them, all of which held.
    pub checks: Vec<Check>,
    /// The rules that fired, and the nodes that they left alone.
    pub log: Log,
    /// What else the user should know, such as why nothing could be checked.
    pub notes: Vec<String>,
}

/// One step's outputs against those of the graph before it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// The step.
    pub step: String,
    /// The largest absolute error of any output.
    pub max_error: f64,
    /// The signal-to-noise ratio of the worst output, in decibels.
    pub sqnr_db: f64,
}
