//! Which samples a job works with, and which it measures on.

use regraft_train::{shuffled, split};

use crate::{Data, Graph, Recipe, Result, Samples};

/// Samples that were calibrated on tell little, so no more of them than this are measured on.
const MOST_MEASURED_AGAIN: usize = 32;

#[derive(Default)]
pub(super) struct Portions {
    /// To calibrate and train on.
    pub working: Option<Samples>,
    pub measuring: Option<Samples>,
    pub notes: Vec<String>,
}

impl Portions {
    pub fn new(
        model: &Graph,
        recipe: &Recipe,
        data: Option<&Data>,
        validation: Option<&Data>,
    ) -> Result<Self> {
        let mut portions = Self::default();
        portions.working = data.map(|data| portions.samples(data, model)).transpose()?;
        portions.measuring = validation.map(|data| portions.samples(data, model)).transpose()?;
        if portions.measuring.is_none() {
            portions.hold_out(recipe);
        }
        if !recipe.labels {
            portions.working = portions.working.map(Samples::without_labels);
        }
        if recipe.training.is_some() && portions.working.as_ref().is_some_and(|samples| !samples.has_labels())
        {
            portions.notes.push("Trained without labels, to match the original model's outputs.".into());
        }
        Ok(portions)
    }

    /// A job can do without labels, so ones that are no classes, such as regression targets, are only noted.
    fn samples(&mut self, data: &Data, model: &Graph) -> Result<Samples> {
        match data.samples(model) {
            Err(error) if error.is_about_classes() => {
                self.notes.push(format!("The labels were ignored: {error}."));
                Ok(data.clone().without_labels().samples(model)?)
            }
            samples => Ok(samples?),
        }
    }

    fn hold_out(&mut self, recipe: &Recipe) {
        let Some(all) = self.working.clone() else { return };
        let (trains, calibrates) =
            (recipe.training.is_some(), recipe.scheme.is_some() || recipe.thinning().is_some());
        let few = |what| format!("With only {} samples, all were used to {what}.", all.len());
        match split(&all, recipe.seed) {
            _ if !trains && !calibrates => self.measuring = self.working.take(),
            Some((rest, held_out)) => (self.working, self.measuring) = (Some(rest), Some(held_out)),
            None if recipe.budget.is_some() && all.len() > 1 => {
                let (all, half) = (shuffled(&all, all.len(), recipe.seed), all.len().div_ceil(2));
                self.working = Some(all.first(half));
                self.measuring = Some(all.select(&(half..all.len()).collect::<Vec<_>>()));
            }
            None if trains => self.notes.push(few("train, and none is left to measure on")),
            None => {
                self.notes.push(few("calibrate, so the figures are from samples that calibration saw"));
                self.measuring = Some(shuffled(&all, MOST_MEASURED_AGAIN, recipe.seed.wrapping_add(1)));
            }
        }
    }
}
