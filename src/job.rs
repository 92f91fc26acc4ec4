//! The pipeline: simplify, mask, fold, quantize, calibrate, finalize, and a check after each exact step.

use std::collections::HashSet;
use std::fmt;

use regraft_train::{shuffled, split};

use crate::verify::Verifier;
use crate::{
    Data, Difference, Error, Graph, Log, Observer, PassError, Recipe, Report, Result, Samples, Silent,
    Summary, calibrate, fidelity, passes,
};

/// More samples than this only add outliers to a range.
const MOST_TO_CALIBRATE: usize = 1024;

/// How many samples the exact steps are checked on.
const SAMPLES_TO_CHECK: usize = 4;

/// A [`Recipe`] together with its data.
#[must_use]
pub struct Job<'a> {
    recipe: Recipe,
    data: Option<Data>,
    validation: Option<Data>,
    inputs: Option<Data>,
    observer: &'a dyn Observer,
}

/// A job's samples, by what they are for.
struct Portions {
    working: Option<Samples>,
    measuring: Option<Samples>,
    note: Option<String>,
}

impl<'a> Job<'a> {
    /// A job without data, which is enough to optimize and to prune in one shot.
    pub fn new(recipe: Recipe) -> Self {
        Self { recipe, data: None, validation: None, inputs: None, observer: &Silent }
    }

    /// Sets the samples to calibrate on. Without [validation](Self::validate) data, a part is held out.
    pub fn data(self, data: Data) -> Self {
        Self { data: Some(data), ..self }
    }

    /// Sets the samples to measure the result on.
    pub fn validate(self, data: Data) -> Self {
        Self { validation: Some(data), ..self }
    }

    /// Sets the inputs to check exact steps on, in place of a few samples or made-up values.
    pub fn inputs(self, inputs: Data) -> Self {
        Self { inputs: Some(inputs), ..self }
    }

    /// Reports progress to `observer`, which can also cancel the job.
    pub fn observer(self, observer: &'a dyn Observer) -> Self {
        Self { observer, ..self }
    }

    /// The rewritten copy of `model`, and what was done to it.
    pub fn run(&self, model: &Graph) -> Result<(Graph, Report)> {
        model.validate()?;
        let portions = self.portions(model)?;
        let mut work =
            Work { graph: model.copy(), log: Log::default(), verifier: self.verifier(model, &portions)? };
        self.rewrite(&mut work, portions.working.as_ref())?;

        let Work { graph, mut log, verifier: Verifier { checks, mut notes, .. } } = work;
        graph.validate()?;
        let fidelity =
            portions.measuring.map(|samples| fidelity(model, &graph, &samples, self.observer)).transpose()?;
        notes.extend(portions.note);
        let mut seen = HashSet::new();
        log.skipped.retain(|skipped| seen.insert(skipped.to_string()));
        let report =
            Report { before: Summary::of(model), after: Summary::of(&graph), fidelity, checks, log, notes };
        Ok((graph, report))
    }

    fn rewrite(&self, work: &mut Work, samples: Option<&Samples>) -> Result<()> {
        let recipe = &self.recipe;
        if let Some(opset) = recipe.opset {
            work.exact("raise-opset", |graph| passes::raise_opset(graph, opset))?;
        }
        // Masks come before folding, so that they go by the magnitudes that the network learned.
        if let Some(pruning) = &recipe.pruning {
            if recipe.optimize {
                work.exact("simplify", passes::simplify)?;
            }
            work.lossy(|graph| Ok(passes::insert_masks(graph, pruning)?))?;
        }
        if recipe.optimize {
            work.exact("optimize", passes::optimize)?;
        }
        if let Some(scheme) = &recipe.scheme {
            let samples =
                shuffled(samples.ok_or(Error::NeedsData("quantizing"))?, MOST_TO_CALIBRATE, recipe.seed);
            let quantizing = work.lossy(|graph| {
                let log = passes::insert_fake_quant(graph, scheme)?;
                calibrate(graph, &samples, self.observer)?;
                Ok(log)
            })?;
            work.log.extend(passes::finalize(&mut work.graph)?);
            work.verifier.same_rounding("finalize", &work.graph, &quantizing)?;
        } else if recipe.pruning.is_some() {
            work.exact("finalize", passes::finalize)?;
        }
        Ok(())
    }

    fn portions(&self, model: &Graph) -> Result<Portions> {
        let samples = |data: &Option<Data>| data.as_ref().map(|data| data.samples(model)).transpose();
        let (all, measuring) = (samples(&self.data)?, samples(&self.validation)?);
        Ok(match (all, measuring) {
            (Some(all), None) if self.recipe.scheme.is_none() => {
                Portions { working: None, measuring: Some(all), note: None }
            }
            (Some(all), None) => match split(&all, self.recipe.seed) {
                Some((working, held_out)) => {
                    Portions { working: Some(working), measuring: Some(held_out), note: None }
                }
                None => {
                    let note = format!(
                        "With only {} samples, all were used to calibrate, and also to measure.",
                        all.len()
                    );
                    Portions { working: Some(all.clone()), measuring: Some(all), note: Some(note) }
                }
            },
            (working, measuring) => Portions { working, measuring, note: None },
        })
    }

    fn verifier(&self, model: &Graph, portions: &Portions) -> Result<Verifier> {
        if !self.recipe.verify {
            return Ok(Verifier::default());
        }
        let inputs = match (&self.inputs, portions.working.as_ref().or(portions.measuring.as_ref())) {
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

/// The graph on its way through the steps.
struct Work {
    graph: Graph,
    log: Log,
    verifier: Verifier,
}

impl Work {
    /// Does a step that must not change the outputs.
    fn exact(
        &mut self,
        step: &'static str,
        pass: impl FnOnce(&mut Graph) -> Result<Log, PassError>,
    ) -> Result<()> {
        self.log.extend(pass(&mut self.graph)?);
        self.verifier.exact(step, &self.graph)
    }

    /// Does a step that changes the outputs, and returns by how much.
    fn lossy(&mut self, pass: impl FnOnce(&mut Graph) -> Result<Log>) -> Result<Vec<Difference>> {
        self.log.extend(pass(&mut self.graph)?);
        self.verifier.accept(&self.graph)
    }
}
