//! How much accuracy a job may lose, and how a model stands against that.

use std::fmt;

use regraft_train::Measurement;
use serde::{Deserialize, Serialize};

use super::quality::MOST_LENGTH_CHANGE;
use crate::{Note, NoteKind, OutputFidelity, Result, TrainError};

/// What a job's result must meet.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Budget {
    /// It loses at most this many points: of top-1, of agreement in each output of scores without labels, or of the job's
    /// own [metric](crate::Job::metric).
    MaxDrop(f64),
    /// Each output, and each part that a final Concat joins into one, keeps a signal-to-noise ratio of at least this many decibels.
    MinSqnr(f64),
    /// A language model's next token [diverges](crate::Fidelity::kl) from the original's by at most this many nats.
    MaxKl(f64),
}

/// A model held against a [`Budget`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Verdict {
    /// What it had to meet.
    pub budget: Budget,
    /// What was measured: "top-1", "agreement", "SQNR", "KL" or "the metric".
    pub metric: &'static str,
    /// The output or the part of one that did worst, if the model has several.
    pub output: Option<String>,
    /// The drop in points, the ratio in decibels, or the divergence in nats.
    pub figure: f64,
    /// The standard error of that figure, unless it comes from the job's own metric.
    pub standard_error: Option<f64>,
    /// The layers that were left at a higher precision to meet the budget.
    pub raised: Vec<String>,
}

impl Verdict {
    pub(super) fn new(budget: Budget, metric: &'static str, figure: f64) -> Self {
        Self { budget, metric, output: None, figure, standard_error: None, raised: Vec::new() }
    }

    /// The verdict on the output or the part that does worst.
    pub(super) fn of_worst(budget: Budget, measured: &Measurement) -> Result<Self> {
        let Measurement { fidelity, outputs, .. } = measured;
        if let Budget::MaxKl(_) = budget {
            let verdict = Self::new(budget, "KL", fidelity.kl.ok_or(TrainError::NoDecoder)?);
            return Ok(Self { standard_error: fidelity.kl_standard_error, ..verdict });
        }
        let top1_drop = fidelity.top1_before.zip(fidelity.top1).map(|(before, after)| before - after);
        let on = |at: usize, output: &OutputFidelity| {
            let (metric, figure, standard_error) = match (budget, top1_drop) {
                (Budget::MinSqnr(_), _) => {
                    let is_lost = output.sqnr_db.is_nan() || output.length_change > MOST_LENGTH_CHANGE;
                    let figure = if is_lost { f64::NEG_INFINITY } else { output.sqnr_db };
                    ("SQNR", figure, Some(output.sqnr_standard_error))
                }
                (_, Some(drop)) if at == 0 => ("top-1", drop, fidelity.drop_standard_error),
                _ => ("agreement", 100.0 - output.agreement?, output.agreement_standard_error),
            };
            let output = (outputs.len() > 1).then(|| output.to_string());
            Some(Self { output, standard_error, ..Self::new(budget, metric, figure) })
        };
        let verdicts = outputs.iter().enumerate().filter_map(|(at, output)| on(at, output));
        Ok(verdicts.min_by(|a, b| a.slack().total_cmp(&b.slack())).ok_or(TrainError::NoScores)?)
    }

    /// How far the figure lies within the budget.
    pub(super) fn slack(&self) -> f64 {
        match self.budget {
            // Percentages are rounded, and a drop of exactly the budget meets it.
            Budget::MaxDrop(most) => most - self.figure + 1e-9,
            Budget::MinSqnr(least) => self.figure - least,
            Budget::MaxKl(most) => most - self.figure,
        }
    }

    pub(super) fn holds(&self) -> bool {
        self.slack() >= 0.0
    }

    pub(super) fn holds_safely(&self) -> bool {
        self.slack() >= self.standard_error.unwrap_or(0.0)
    }

    /// A note if other samples may well miss the budget.
    pub(super) fn doubt(&self) -> Option<Note> {
        let note = "The budget is met by less than a standard error. More samples would make that surer.";
        (!self.holds_safely()).then(|| NoteKind::NarrowMargin.says(note))
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = if let Budget::MaxKl(_) = self.budget { 4 } else { 2 };
        let error = self.standard_error.map(|error| format!(" ± {error:.digits$}")).unwrap_or_default();
        let (figure, of) = (self.figure, self.output.as_ref().map(|output| format!(" of {output}")));
        let metric = format!("{}{}", self.metric, of.unwrap_or_default());
        match self.budget {
            Budget::MaxDrop(most) => {
                write!(f, "{metric} drops by {figure:.2}{error} points, and {most} are allowed")
            }
            Budget::MinSqnr(least) => {
                write!(f, "the {metric} is {figure:.2}{error} dB, and {least} dB are needed")
            }
            Budget::MaxKl(most) => {
                write!(f, "the {metric} is {figure:.4}{error} nats, and {most} are allowed")
            }
        }
    }
}
