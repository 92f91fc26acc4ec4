//! Which samples a job works with, and which it measures on.

use regraft_train::{shuffled, split};

use super::{Job, idle, omissions};
use crate::{Data, Graph, Note, NoteKind, Recipe, Result, Samples};

/// One sample in this many is held out.
const ONE_IN: usize = 5;

/// A budget is searched on what is held out, so of fewer samples than this it gets half.
const FEWEST_FOR_A_FIFTH: usize = 200;

/// Figures from fewer samples than this get a note.
const FEWEST_TO_GO_BY: usize = 16;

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
        if split.working.is_some() && !job.recipe.works_on_samples() {
            notes.push(idle::no_effect(
                "data",
                "nothing is fitted to it, and the result is measured on other samples",
            ));
        }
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
        let count = all.len();
        if !recipe.works_on_samples() {
            return Self { working: None, measuring: Some(all) };
        }
        if recipe.budget.is_some() && (2..FEWEST_FOR_A_FIFTH).contains(&count) {
            let (all, half) = (shuffled(&all, count, recipe.seed), count.div_ceil(2));
            return Self {
                working: Some(all.first(half)),
                measuring: Some(all.select(&Vec::from_iter(half..count))),
            };
        }
        if count == 1 || recipe.training().is_some_and(|training| training.resumes_on_all(count)) {
            let measuring = recipe.training.is_none().then(|| all.clone());
            let figures =
                if measuring.is_some() { "the figures are too good" } else { "there are no figures" };
            notes.push(
                NoteKind::FewSamples
                    .warns(format!("no sample was held out, so {figures}. Give more to validate on.")),
            );
            return Self { working: Some(all), measuring };
        }
        let (working, held_out) = split(&all, (count / ONE_IN).max(1), recipe.seed);
        if held_out.len() < FEWEST_TO_GO_BY {
            let message = format!(
                "Of {count} samples only {} could be held out, so the figures are rough.",
                held_out.len()
            );
            notes.push(NoteKind::FewSamples.says(message));
        }
        Self { working: Some(working), measuring: Some(held_out) }
    }
}

/// A job can do without labels, so ones that are no classes, such as regression targets, are only noted.
fn samples(data: &Data, model: &Graph, notes: &mut Vec<Note>) -> Result<Samples> {
    let samples = match data.samples(model) {
        Err(error) if error.is_about_classes() => {
            notes.push(NoteKind::NoLabels.says(format!("The labels were ignored: {error}.")));
            data.clone().without_labels().samples(model)?
        }
        samples => samples?,
    };
    notes.extend(omissions::warnings(data, samples.omissions()));
    Ok(samples)
}
