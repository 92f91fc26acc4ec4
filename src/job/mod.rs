//! The pipeline: simplify, mask, fold, quantize, calibrate, train, finalize, and a check after each exact step.

mod admission;
mod budget;
mod channels;
mod layers;
mod portions;
mod quantize;
mod warnings;
mod work;

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;

use budget::Judge;
pub(crate) use budget::Metric;
pub use budget::{Budget, Verdict};
use portions::Portions;
use quantize::{Findings, plain_damage};
pub(crate) use work::Work;

use crate::proof::Verifier;
use crate::{
    Data, Epoch, Error, Graph, Observer, Pruning, Recipe, Report, Result, Samples, Silent, Summary, fidelity,
    passes, train,
};

/// How many samples the exact steps are checked on.
const SAMPLES_TO_CHECK: usize = 4;

/// A [`Recipe`] together with its data.
///
/// ```
/// # use regraft::{Job, Pruning, Recipe};
/// let model = regraft::load("examples/fashion/model.onnx")?;
/// let (sparse, report) = Job::new(Recipe::default().prune(Pruning::default().sparsity(0.5))).run(&model)?;
/// assert!(report.after.sparsity > 0.49 && sparse.nodes().count() < model.nodes().count());
/// # Ok::<(), regraft::Error>(())
/// ```
#[must_use]
pub struct Job<'a> {
    recipe: Recipe,
    data: Option<Data>,
    validation: Option<Data>,
    inputs: Option<Data>,
    metric: Option<Box<Metric<'a>>>,
    sensitivity: bool,
    observer: &'a dyn Observer,
}

impl<'a> Job<'a> {
    /// A job without data, which is enough to optimize and to prune in one shot.
    pub fn new(recipe: Recipe) -> Self {
        let (data, validation, inputs, metric, sensitivity) = Default::default();
        Self { recipe, data, validation, inputs, metric, sensitivity, observer: &Silent }
    }

    /// Sets the samples to calibrate and train on. Without [validation](Self::validation) data, a part is held out.
    pub fn data(self, data: Data) -> Self {
        Self { data: Some(data), ..self }
    }

    /// Sets the samples to measure the result on.
    pub fn validation(self, data: Data) -> Self {
        Self { validation: Some(data), ..self }
    }

    /// Sets the inputs to check exact steps on, in place of a few samples or made-up values.
    pub fn check_inputs(self, inputs: Data) -> Self {
        Self { inputs: Some(inputs), ..self }
    }

    /// Sets what [`Budget::MaxDrop`] is a drop of: a model's score in points, of which more is better.
    ///
    /// It is given the original, and each finalized model that the search tries.
    pub fn metric(self, metric: impl Fn(&Graph) -> Result<f64> + Send + Sync + 'a) -> Self {
        Self { metric: Some(Box::new(metric)), ..self }
    }

    /// Sets whether to measure what quantizing does to each layer even if the recipe has no use for that.
    pub fn sensitivity(self, sensitivity: bool) -> Self {
        Self { sensitivity, ..self }
    }

    /// Reports progress to `observer`, which can also cancel the job.
    pub fn observer(self, observer: &'a dyn Observer) -> Self {
        Self { observer, ..self }
    }

    /// The rewritten copy of `model`, and what was done to it.
    pub fn run(&self, model: &Graph) -> Result<(Graph, Report)> {
        let mut model = Cow::Borrowed(model);
        self.recipe
            .shapes
            .iter()
            .try_for_each(|(name, shape)| model.to_mut().set_input_shape(name, shape))?;
        model.validate()?;
        // The figures of a large model take as long as optimizing it does.
        let mut before = None;
        let (graph, report) = rayon::in_place_scope(|threads| {
            threads.spawn(|_| before = Some(Summary::of(&model)));
            self.work_on(&model)
        })?;
        Ok((graph, report(before.expect("a scope waits for its tasks"))))
    }

    /// The result, and its report but for the summary of `model`.
    fn work_on(&self, model: &Graph) -> Result<(Graph, impl FnOnce(Summary) -> Report + use<>)> {
        let nan = admission::admit(model, &self.recipe, self.data.is_some())?;
        let Portions { working, measuring, mut notes } =
            Portions::new(model, &self.recipe, self.data.as_ref(), self.validation.as_ref())?;
        let (working, measuring) = (working.as_ref(), measuring.as_ref());
        let judge = self.judge(model, measuring)?;

        let mut work = Work::new(&self.recipe, model);
        work.verifier = self.verifier(model, working.or(measuring))?;
        let training = self.recipe.training.as_ref().zip(working);
        work.batch_statistics = training
            .is_some_and(|(training, samples)| Work::wants_batch_statistics(&self.recipe, training, samples));
        work.prepare(working, self.observer)?;
        let mut findings = Findings::default();
        if let Some(scheme) = self.recipe.scheme.as_ref().filter(|_| training.is_none()) {
            let samples = working.ok_or(Error::NeedsData("quantizing"))?;
            findings = work.quantize(scheme, samples, judge.as_ref(), self.observer)?;
        }
        // A gradually pruned graph starts dense, so only a quantized one has a start to be held to.
        let untrained = (training.is_some() && self.recipe.pruning.is_none()).then(|| work.graph.copy());
        let epochs = self.train(&mut work.graph, model, working, measuring)?;
        work.finalize()?;

        let Work { graph, mut log, verifier, .. } = work;
        let (valid, after) = rayon::join(|| graph.validate(), || Summary::of(&graph));
        valid?;
        let measure = |graph: &Graph| {
            measuring.map(|samples| fidelity(model, graph, samples, self.observer)).transpose()
        };
        let fidelity = measure(&graph)?;
        match fidelity {
            Some(fidelity) if fidelity.sqnr_db == f64::NEG_INFINITY && !epochs.is_empty() => {
                let cause =
                    "training diverged: the outputs are no longer finite; try a smaller learning rate";
                return Err(Error::Unproven(cause.into()));
            }
            Some(fidelity) => notes.extend(warnings::guessing(model, &fidelity)),
            None if self.recipe.pruning.is_some() && self.data.is_none() => {
                notes.push("What pruning costs in accuracy was not measured, since there is no data.".into());
            }
            None => {}
        }
        let verdict = judge.map(|judge| judge.accept(&graph, findings.raised)).transpose()?;
        notes.extend(findings.notes.into_iter().chain(verdict.as_ref().and_then(Verdict::doubt)));
        notes.extend(warnings::overruled(&self.recipe));
        let poor = fidelity.filter(|fidelity| verdict.is_none() && warnings::is_poor(fidelity));
        let mut layers = Vec::new();
        if let Some((scheme, samples)) = self.recipe.scheme.as_ref().zip(working) {
            if (poor.is_some() || self.sensitivity) && findings.damages.is_empty() {
                findings.damages = plain_damage(model, scheme, samples, self.observer)?;
            }
            layers = layers::layers(&graph, &log, &findings.damages);
        }
        notes.extend(poor.map(|fidelity| warnings::poor_result(&fidelity, &layers, &self.recipe)));
        if let Some(mut untrained) = untrained.filter(|_| !epochs.is_empty()) {
            passes::finalize(&mut untrained)?;
            notes.extend(
                measure(&untrained)?
                    .zip(fidelity)
                    .and_then(|(without, with)| warnings::setback(without, with)),
            );
        }
        notes.extend(nan.into_iter().chain(verifier.notes).chain(warnings::untouched(&self.recipe, &log)));
        let mut seen = HashSet::new();
        log.skipped.retain(|skipped| seen.insert(skipped.to_string()));
        let (checks, recipe) = (verifier.checks, Some(self.recipe.clone()));
        Ok((graph, move |before| Report {
            before,
            after,
            fidelity,
            verdict,
            layers,
            epochs,
            checks,
            log,
            notes,
            recipe,
        }))
    }

    fn judge<'j>(&'j self, model: &'j Graph, measuring: Option<&Samples>) -> Result<Option<Judge<'j>>> {
        let held_out = measuring
            .cloned()
            .map(|samples| if self.recipe.labels { samples } else { samples.without_labels() });
        self.recipe
            .budget
            .map(|budget| Judge::new(budget, model, held_out, self.metric.as_deref(), self.observer))
            .transpose()
    }

    fn train(
        &self,
        graph: &mut Graph,
        model: &Graph,
        working: Option<&Samples>,
        measuring: Option<&Samples>,
    ) -> Result<Vec<Epoch>> {
        let Some((training, samples)) = self.recipe.training.clone().zip(working) else {
            return Ok(Vec::new());
        };
        let training =
            training.seed(self.recipe.seed).recovers(self.recipe.pruning().is_some_and(Pruning::cuts_deep));
        let mut teacher = model.copy();
        passes::optimize(&mut teacher)?;
        Ok(train(graph, &teacher, samples, measuring, &training, self.observer)?)
    }

    fn verifier(&self, model: &Graph, samples: Option<&Samples>) -> Result<Verifier> {
        if !self.recipe.verify {
            return Ok(Verifier::default());
        }
        let inputs = match (&self.inputs, samples) {
            (Some(inputs), _) => Some(inputs.feeds(model)?),
            (None, Some(samples)) => {
                samples.batches(SAMPLES_TO_CHECK).next().transpose()?.map(|batch| batch.inputs)
            }
            (None, None) => None,
        };
        Verifier::new(model, inputs, self.recipe.seed)
    }
}

impl fmt::Debug for Job<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").field("recipe", &self.recipe).field("data", &self.data).finish_non_exhaustive()
    }
}
