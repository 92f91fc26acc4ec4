//! Checking and measuring a model as far as regraft can compute it.

use regraft_passes::Target;
use regraft_train::{Computable, Measurement, measure};

use crate::proof::Verifier;
use crate::report::figures::{MOST_NAMED, some_of};
use crate::{Check, Graph, Note, NoteKind, Observer, Result, Samples, Step, Tensors};

/// What lies before the unknown ops of a job's model.
pub(super) struct Partial {
    computable: Computable,
    verifier: Verifier<'static>,
}

impl Partial {
    /// None if all of `model` can be computed. Steps are checked on the `inputs`, if there are any.
    pub fn of(model: &Graph, inputs: Option<Tensors>, seed: u64) -> Result<Option<Self>> {
        let computable = Computable::of(model);
        if computable.is_whole() {
            return Ok(None);
        }
        let verifier = match inputs.filter(|_| !computable.is_empty()) {
            Some(inputs) => Verifier::new(&*computable.part(model)?, Some(inputs), seed)?,
            None => Verifier::default(),
        };
        Ok(Some(Self { computable, verifier }))
    }

    pub fn check(&mut self, step: &Step, graph: &Graph) -> Result<()> {
        self.verifier.check(&step.name, step.promise, &*self.computable.part(graph)?)
    }

    /// Adds those of its checks that the job has not made in another way.
    pub fn add_checks(&self, checks: &mut Vec<Check>) {
        let is_new = |own: &&Check| checks.iter().all(|check| check.step != own.step);
        checks.extend(self.verifier.checks.iter().filter(is_new).cloned().collect::<Vec<_>>());
    }

    /// How far the part of `new` is from that of `original`, if it has any output.
    pub fn measure(
        &self,
        [original, new]: [&Graph; 2],
        target: &dyn Target,
        samples: &Samples,
        observer: &dyn Observer,
    ) -> Result<Option<Measurement>> {
        if self.computable.is_empty() {
            return Ok(None);
        }
        // The labels are for the first output.
        let is_labelled =
            original.outputs().next().is_some_and(|first| self.computable.contains(first.value.name()));
        let samples = if is_labelled { samples.clone() } else { samples.clone().without_labels() };
        let (original, new) = (self.computable.part(original)?, self.computable.part(new)?);
        Ok(Some(measure(&original, &new, target, &samples, observer)?))
    }

    /// Says what was not measured, and what was in its place.
    pub fn warning(&self) -> Note {
        let Computable { unknown_ops, lost_outputs, .. } = &self.computable;
        let ops = Vec::from_iter(unknown_ops.iter().map(String::as_str)).join(", ");
        let stand_ins = Vec::from_iter(self.computable.stand_ins());
        let instead = match *stand_ins {
            [] => String::new(),
            _ => format!(
                " The figures count what goes in there as outputs: {}.",
                some_of(&stand_ins, MOST_NAMED)
            ),
        };
        NoteKind::NotMeasured.warns(format!(
            "regraft cannot compute {ops}, so these outputs were not measured: {}.{instead} Compare the two models in \
             your runtime.",
            some_of(&Vec::from_iter(lost_outputs.iter().map(String::as_str)), MOST_NAMED)
        ))
    }
}
