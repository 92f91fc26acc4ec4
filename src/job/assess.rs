//! Measuring a job's result, and making its report.

use std::collections::HashSet;

use regraft_train::{Measurement, measure};

use super::budget::Judge;
use super::state::JobState;
use super::{Job, idle, language, layers, leftovers, quality, speed, warnings};
use crate::{Error, Fidelity, Graph, LayerReport, Log, Note, NoteKind, Report, Result, Summary};

impl JobState<'_> {
    /// The report on `graph`.
    pub fn assess(mut self, graph: &Graph, before: Summary, mut log: Log, job: &Job) -> Result<Report> {
        let (valid, after) = rayon::join(|| graph.validate(), || job.summary(graph));
        valid?;
        let measured = self.measure(graph)?;
        let fidelity = measured.as_ref().map(|measured| measured.fidelity);
        if fidelity.is_some_and(|fidelity| fidelity.sqnr_db == f64::NEG_INFINITY) && !self.epochs.is_empty() {
            let cause = "training diverged: the outputs are no longer finite; try a smaller learning rate";
            return Err(Error::Unproven(cause.into()));
        }
        let verdict =
            self.judge.as_ref().map(|judge| judge.accept(graph, self.promoted.clone())).transpose()?;
        let faults = match &measured {
            // The job's own metric knows best what matters.
            Some(measured) if !self.judge.as_ref().is_some_and(Judge::has_own_metric) => {
                quality::faults(measured, self.recipe.budget)
            }
            _ => Vec::new(),
        };
        let layers = self.layers(graph, &log, job.sensitivity || !faults.is_empty())?;
        let outputs = measured.map(|measured| measured.outputs).unwrap_or_default();

        let mut notes = std::mem::take(&mut self.notes);
        notes.extend(self.measurement_note(fidelity));
        notes.extend(warnings::other_lengths(&outputs));
        notes.extend(verdict.as_ref().and_then(|verdict| verdict.doubt()));
        notes.extend(idle::in_log(&log));
        notes.extend(idle::sparsity(self.recipe, &after, &log));
        notes
            .extend(fidelity.and_then(|fidelity| quality::warning(&faults, &fidelity, &layers, self.recipe)));
        if let Some(scheme) = &self.recipe.scheme {
            notes.extend(speed::warning(graph, scheme, self.data.working.as_ref())?);
            notes.extend(leftovers::unquantized(graph));
            notes.extend(leftovers::runtime_ops(self.original, graph, scheme));
        }
        notes.extend(leftovers::unlisted(self.original, graph));
        if let Some(partial) = &self.partial {
            notes.push(partial.warning());
            partial.add_checks(&mut self.verifier.checks);
        }
        notes.extend(self.verifier.notes());
        notes.extend(warnings::untouched(self.recipe, &log));
        notes.extend(warnings::of_rules(self.rules, &log, fidelity.is_some()));

        let mut seen = HashSet::new();
        log.skipped.retain(|skipped| seen.insert(skipped.to_string()));
        Ok(Report {
            before,
            after,
            fidelity,
            outputs,
            verdict,
            layers,
            widths: self.widths,
            epochs: self.epochs,
            checks: self.verifier.checks,
            log,
            notes: notes.iter().map(Note::to_string).collect(),
            findings: notes,
            recipe: Some(self.recipe.clone()),
            own_rules: self.rules.iter().map(|rule| rule.name().to_owned()).collect(),
        })
    }

    pub fn measure(&self, graph: &Graph) -> Result<Option<Measurement>> {
        let Some(samples) = &self.data.measuring else { return Ok(None) };
        let target = self.recipe.target();
        match &self.partial {
            Some(partial) => partial.measure([self.original, graph], target, samples, self.observer),
            None => Ok(Some(measure(self.original, graph, target, samples, self.observer)?)),
        }
    }

    fn layers(&mut self, graph: &Graph, log: &Log, with_damage: bool) -> Result<Vec<LayerReport>> {
        let Some(scheme) = &self.recipe.scheme else { return Ok(Vec::new()) };
        if with_damage && self.damages.is_empty() {
            self.damages = language::damage(scheme, self)?;
        }
        Ok(layers::layers(graph, scheme.target(), log, &self.damages))
    }

    /// Why the figures say little, or are missing.
    fn measurement_note(&self, fidelity: Option<Fidelity>) -> Option<Note> {
        let what = match (fidelity, &self.recipe.pruning, &self.recipe.scheme) {
            (Some(fidelity), ..) => return warnings::guessing(self.original, fidelity.top1_before?),
            _ if self.data.working.is_some() || self.data.measuring.is_some() => return None,
            (None, Some(_), _) => "pruning",
            (None, None, Some(_)) => "quantizing",
            (None, None, None) => return None,
        };
        let message = format!("What {what} costs in accuracy was not measured, since there is no data.");
        Some(NoteKind::NotMeasured.says(message))
    }
}
