//! Which samples a job works with, and which it measures on.

use regraft_train::{shuffled, split};

use super::Job;
use crate::{Data, Graph, Note, NoteKind, Recipe, Result, Samples};

/// Samples that were calibrated on tell little, so no more of them than this are measured on.
const MOST_MEASURED_AGAIN: usize = 32;

pub(super) struct DataSplit {
    /// To calibrate and train on.
    pub working: Option<Samples>,
    pub measuring: Option<Samples>,
}

impl DataSplit {
    pub fn new(job: &Job, model: &Graph, notes: &mut Vec<Note>) -> Result<Self> {
        let mut open =
            |data: &Option<Data>| data.as_ref().map(|data| samples(data, model, notes)).transpose();
        let mut split = match (open(&job.data)?, open(&job.validation)?) {
            (Some(all), None) => Self::holding_out(all, &job.recipe, notes),
            (working, measuring) => Self { working, measuring },
        };
        if !job.recipe.labels {
            split.working = split.working.map(Samples::without_labels);
        }
        if job.recipe.training.is_some() && split.working.as_ref().is_some_and(|own| !own.has_labels()) {
            notes.push(
                NoteKind::NoLabels.says("Trained without labels, to match the original model's outputs."),
            );
        }
        Ok(split)
    }

    fn holding_out(all: Samples, recipe: &Recipe, notes: &mut Vec<Note>) -> Self {
        let trains = recipe.training.is_some();
        let calibrates = recipe.scheme.is_some() || recipe.channel_pruning().is_some();
        let count = all.len();
        let mut too_few = |what: &str| {
            notes.push(
                NoteKind::FewSamples.says(format!("With only {count} samples, all were used to {what}.")),
            );
        };
        let (working, measuring) = match split(&all, recipe.seed) {
            _ if !trains && !calibrates => (None, Some(all)),
            Some((rest, held_out)) => (Some(rest), Some(held_out)),
            None if recipe.budget.is_some() && count > 1 => {
                let (all, half) = (shuffled(&all, count, recipe.seed), count.div_ceil(2));
                (Some(all.first(half)), Some(all.select(&Vec::from_iter(half..count))))
            }
            None if trains => {
                too_few("train, and none is left to measure on");
                (Some(all), None)
            }
            None => {
                too_few("calibrate, so the figures are from samples that calibration saw");
                let again = shuffled(&all, MOST_MEASURED_AGAIN, recipe.seed.wrapping_add(1));
                (Some(all), Some(again))
            }
        };
        Self { working, measuring }
    }
}

/// A job can do without labels, so ones that are no classes, such as regression targets, are only noted.
fn samples(data: &Data, model: &Graph, notes: &mut Vec<Note>) -> Result<Samples> {
    match data.samples(model) {
        Err(error) if error.is_about_classes() => {
            notes.push(NoteKind::NoLabels.says(format!("The labels were ignored: {error}.")));
            Ok(data.clone().without_labels().samples(model)?)
        }
        samples => Ok(samples?),
    }
}
