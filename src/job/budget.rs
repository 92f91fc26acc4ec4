//! How much accuracy a job may lose, and the search for the least that has to be given up for it.

use std::collections::BTreeSet;
use std::fmt;

use regraft_passes::{Promotion, Promotions};
use serde::{Deserialize, Serialize};

use super::Job;
use crate::{Error, Graph, Note, NoteKind, Observer, PassError, Result, Samples, TrainError, fidelity};

/// After the search, this many promotions are tried to see whether the budget is met without them.
const MOST_RECONSIDERED: usize = 12;

/// What a job's result must meet.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Budget {
    /// It loses at most this many points: of top-1, of agreement if there are no labels, or of the job's
    /// own [metric](crate::Job::metric).
    MaxDrop(f64),
    /// Each output keeps a signal-to-noise ratio of at least this many decibels.
    MinSqnr(f64),
}

/// A model held against a [`Budget`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Verdict {
    /// What it had to meet.
    pub budget: Budget,
    /// What was measured: "top-1", "agreement", "SQNR" or "the metric".
    pub metric: &'static str,
    /// The drop in points, or the ratio in decibels.
    pub figure: f64,
    /// The standard error of that figure, unless it comes from the job's own metric.
    pub standard_error: Option<f64>,
    /// The layers that were left at a higher precision to meet the budget.
    pub raised: Vec<String>,
}

impl Verdict {
    /// How far the figure lies within the budget.
    fn slack(&self) -> f64 {
        match self.budget {
            // Percentages are rounded, and a drop of exactly the budget meets it.
            Budget::MaxDrop(most) => most - self.figure + 1e-9,
            Budget::MinSqnr(least) => self.figure - least,
        }
    }

    fn holds(&self) -> bool {
        self.slack() >= 0.0
    }

    fn holds_safely(&self) -> bool {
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
        let error = self.standard_error.map(|error| format!(" ± {error:.2}")).unwrap_or_default();
        let Self { metric, figure, .. } = self;
        match self.budget {
            Budget::MaxDrop(most) => {
                write!(f, "{metric} drops by {figure:.2}{error} points, and {most} are allowed")
            }
            Budget::MinSqnr(least) => {
                write!(f, "the {metric} is {figure:.2}{error} dB, and {least} are needed")
            }
        }
    }
}

/// A model's score in points, of which more is better.
pub(crate) type Metric<'a> = dyn Fn(&Graph) -> Result<f64> + Send + Sync + 'a;

/// Holds models against a budget.
pub(super) struct Judge<'a> {
    budget: Budget,
    measure: Measure<'a>,
}

enum Measure<'a> {
    /// The job's metric, and the original's score.
    Own(&'a Metric<'a>, f64),
    Fidelity(&'a Graph, Samples, &'a dyn Observer),
}

impl<'a> Judge<'a> {
    /// The judge of `job`'s budget, if it has one.
    pub fn of(job: &'a Job, original: &'a Graph, held_out: Option<&Samples>) -> Result<Option<Self>> {
        let Some(budget) = job.recipe.budget else { return Ok(None) };
        let held_out =
            held_out.cloned().map(|own| if job.recipe.labels { own } else { own.without_labels() });
        let measure = match (budget, job.metric.as_deref()) {
            (Budget::MaxDrop(x @ ..0.0), _) => return Err(bad(x)),
            (Budget::MaxDrop(x) | Budget::MinSqnr(x), _) if !x.is_finite() => return Err(bad(x)),
            (Budget::MaxDrop(_), Some(metric)) => Measure::Own(metric, metric(original)?),
            _ => Measure::Fidelity(original, held_out.ok_or(Error::NeedsData("a budget"))?, job.observer),
        };
        let judge = Self { budget, measure };
        judge.check_measurable().map(|()| Some(judge))
    }

    /// Finds out on one sample, before any long work, whether the model has a drop to measure.
    fn check_measurable(&self) -> Result<()> {
        let Measure::Fidelity(original, samples, observer) = &self.measure else { return Ok(()) };
        let measure = Measure::Fidelity(original, samples.first(1), *observer);
        Self { budget: self.budget, measure }.verdict(original).map(drop)
    }

    /// The verdict on a job's result. It is an error if that misses the budget.
    pub fn accept(&self, graph: &Graph, raised: Vec<String>) -> Result<Verdict> {
        let verdict = Verdict { raised, ..self.verdict(graph)? };
        if verdict.holds() { Ok(verdict) } else { Err(Error::Budget(Box::new(verdict))) }
    }

    fn verdict(&self, graph: &Graph) -> Result<Verdict> {
        let (metric, figure, standard_error) = match &self.measure {
            Measure::Own(metric, original) => ("the metric", original - metric(graph)?, None),
            Measure::Fidelity(original, samples, observer) => {
                let found = fidelity(original, graph, samples, *observer)?;
                match (self.budget, found.top1_before.zip(found.top1), found.agreement) {
                    (Budget::MinSqnr(_), ..) => ("SQNR", found.sqnr_db, Some(found.sqnr_standard_error)),
                    (_, Some((before, after)), _) => ("top-1", before - after, found.drop_standard_error),
                    (_, _, Some(agreement)) => ("agreement", 100.0 - agreement, found.drop_standard_error),
                    _ => return Err(TrainError::NoScores.into()),
                }
            }
        };
        Ok(Verdict { budget: self.budget, metric, figure, standard_error, raised: Vec::new() })
    }

    /// As few of the first of `ranked` as meet the budget.
    ///
    /// The search picks what looks good on these samples, so it leaves a standard error to spare if it can.
    pub fn search(
        &self,
        ranked: &[Promotion],
        build: impl Fn(&Promotions) -> Result<Graph>,
    ) -> Result<Promotions> {
        let judge = |chosen: &[Promotion]| self.verdict(&build(&chosen.iter().cloned().collect())?);
        let unpromoted = judge(&[])?;
        if unpromoted.holds_safely() {
            return Ok(Promotions::default());
        }
        let (mut chosen, best) = all_but_one(ranked, judge)?;
        let meets = if best.holds_safely() { Verdict::holds_safely } else { Verdict::holds };
        if meets(&unpromoted) {
            return Ok(Promotions::default());
        } else if !best.holds() {
            return Err(Error::Budget(Box::new(best)));
        }
        let mut too_few = 0;
        while too_few + 1 < chosen.len() {
            let middle = too_few.midpoint(chosen.len());
            if meets(&judge(&chosen[..middle])?) { chosen.truncate(middle) } else { too_few = middle }
        }
        // The last promotion is needed, but may have made earlier ones needless.
        for at in (0..chosen.len().saturating_sub(1)).rev().take(MOST_RECONSIDERED) {
            let without = [&chosen[..at], &chosen[at + 1..]].concat();
            if meets(&judge(&without)?) {
                chosen = without;
            }
        }
        Ok(chosen.into_iter().collect())
    }
}

fn bad(budget: f64) -> Error {
    let expected = "a finite number, and no negative drop";
    PassError::Setting { setting: "the budget", value: budget.to_string(), expected }.into()
}

/// The promotions that leave one layer quantized, and their verdict. That layer is the last of `ranked`, unless it does
/// more harm on these samples than on those that ranked it.
fn all_but_one(
    ranked: &[Promotion],
    judge: impl Fn(&[Promotion]) -> Result<Verdict>,
) -> Result<(Vec<Promotion>, Verdict)> {
    let layers = ranked.iter().map(|(layer, _)| layer).collect::<BTreeSet<_>>().len();
    let mut ranked = ranked.to_vec();
    let mut attempt = || {
        let chosen = ranked[..ranked.len().saturating_sub(1)].to_vec();
        let last = ranked.last().map(|(layer, _)| layer.clone());
        ranked.sort_by_key(|(layer, _)| Some(layer) != last.as_ref());
        judge(&chosen).map(|verdict| (chosen, verdict))
    };
    let mut best = attempt()?;
    for _ in 1..layers.min(MOST_RECONSIDERED) {
        if best.1.holds() {
            break;
        }
        best = std::cmp::max_by(best, attempt()?, |a, b| a.1.slack().total_cmp(&b.1.slack()));
    }
    Ok(best)
}
