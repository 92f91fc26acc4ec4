//! The pipeline: simplify, mask, fold, quantize, calibrate, train, finalize, and a check after each exact step.

use std::collections::HashSet;
use std::fmt;

use regraft_passes::{count_steps, eval_mode, optimize_for_training};
use regraft_train::{shuffled, split};

use crate::verify::Verifier;
use crate::{
    Data, Difference, Error, Graph, Log, Observer, PassError, Recipe, Report, Result, Samples, Silent,
    Summary, Training, calibrate, fidelity, passes, train,
};

/// More samples than this only add outliers to a range.
const MOST_TO_CALIBRATE: usize = 1024;

/// How many samples the exact steps are checked on.
const SAMPLES_TO_CHECK: usize = 4;

const FEWEST_FOR_STATISTICS: usize = 1000;
const SMALLEST_BATCH_FOR_STATISTICS: usize = 8;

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

    /// Sets the samples to calibrate and train on. Without [validation](Self::validate) data, a part is held out.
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
        let model = &mut model.copy();
        self.recipe.shapes.iter().try_for_each(|(name, shape)| model.set_input_shape(name, shape))?;
        model.validate()?;
        let Portions { working, measuring, note } = self.portions(model)?;
        let verifier = self.verifier(model, working.as_ref().or(measuring.as_ref()))?;
        let mut work = Work { graph: model.copy(), log: Log::default(), verifier };
        let teacher = self.prepare(&mut work, working.as_ref())?;

        let mut epochs = Vec::new();
        if let (Some(training), Some(samples)) = (&self.recipe.training, &working) {
            let training = training.clone().seed(self.recipe.seed);
            epochs = train(&mut work.graph, &teacher, samples, measuring.as_ref(), &training, self.observer)?;
        }
        self.finalize(&mut work)?;

        let Work { graph, mut log, verifier: Verifier { checks, mut notes, .. } } = work;
        graph.validate()?;
        let fidelity =
            measuring.map(|samples| fidelity(model, &graph, &samples, self.observer)).transpose()?;
        notes.extend(note);
        let mut seen = HashSet::new();
        log.skipped.retain(|skipped| seen.insert(skipped.to_string()));
        let (before, after) = (Summary::of(model), Summary::of(&graph));
        Ok((graph, Report { before, after, fidelity, epochs, checks, log, notes }))
    }

    /// The graph that would be trained, and its teacher.
    pub(crate) fn training_graph(&self, model: &Graph, samples: &Samples) -> Result<(Graph, Graph)> {
        let mut work = Work { graph: model.copy(), log: Log::default(), verifier: Verifier::default() };
        let teacher = self.prepare(&mut work, Some(samples))?;
        Ok((work.graph, teacher))
    }

    /// Does every step before training. Returns the float model, optimized, for the graph to learn from.
    fn prepare(&self, work: &mut Work, samples: Option<&Samples>) -> Result<Graph> {
        let recipe = &self.recipe;
        if let Some(opset) = recipe.opset {
            work.exact("raise-opset", |graph| passes::raise_opset(graph, opset))?;
        }
        let mut teacher = work.graph.copy();
        // Masks and training come before folding, so that they see the weights that the network learned.
        if recipe.optimize && (recipe.pruning.is_some() || recipe.training.is_some()) {
            work.exact("simplify", optimize_for_training)?;
        }
        let steps =
            recipe.training.as_ref().zip(samples).map_or(0, |(training, samples)| training.steps(samples).1);
        match recipe.pruning.clone().map(|pruning| pruning.over(steps as u64)) {
            Some(pruning) => drop(work.lossy(|graph| Ok(passes::insert_masks(graph, &pruning)?))?),
            None if steps > 0 => work.log.extend(passes::mask_zeros(&mut work.graph)?),
            None => {}
        }
        match &recipe.training {
            Some(training) => {
                passes::optimize(&mut teacher)?;
                work.log.extend(start_training(
                    &mut work.graph,
                    training,
                    samples.ok_or(Error::NeedsData("training"))?,
                )?);
            }
            None if recipe.optimize => work.exact("optimize", passes::optimize)?,
            None => {}
        }
        if let Some(scheme) = &recipe.scheme {
            let samples =
                shuffled(samples.ok_or(Error::NeedsData("quantizing"))?, MOST_TO_CALIBRATE, recipe.seed);
            work.log.extend(passes::insert_fake_quant(&mut work.graph, scheme)?);
            calibrate(&mut work.graph, &samples, self.observer)?;
        }
        Ok(teacher)
    }

    fn finalize(&self, work: &mut Work) -> Result<()> {
        let recipe = &self.recipe;
        if recipe.pruning.is_none() && recipe.scheme.is_none() && recipe.training.is_none() {
            return Ok(());
        }
        let change = work.lossy(|graph| Ok(eval_mode(graph).map(|()| Log::default())?))?;
        if recipe.scheme.is_some() {
            work.log.extend(passes::finalize(&mut work.graph)?);
            return work.verifier.same_rounding("finalize", &work.graph, &change);
        }
        work.exact("finalize", |graph| {
            let mut log = passes::finalize(graph)?;
            log.extend(if recipe.optimize { passes::optimize(graph)? } else { Log::default() });
            Ok(log)
        })
    }

    fn portions(&self, model: &Graph) -> Result<Portions> {
        let samples = |data: &Option<Data>| data.as_ref().map(|data| data.samples(model)).transpose();
        let data =
            self.data.clone().map(|data| if self.recipe.labels { data } else { data.without_labels() });
        let (working, measuring) = (samples(&data)?, samples(&self.validation)?);
        let (Some(all), None) = (&working, &measuring) else {
            return Ok(Portions { working, measuring, note: None });
        };
        let (trains, calibrates) = (self.recipe.training.is_some(), self.recipe.scheme.is_some());
        let few = |what| Some(format!("With only {} samples, all were used to {what}.", all.len()));
        let (working, measuring, note) = match split(all, self.recipe.seed) {
            _ if !trains && !calibrates => (None, working.clone(), None),
            Some((rest, held_out)) => (Some(rest), Some(held_out), None),
            None if trains => (working.clone(), None, few("train, and none is left to measure on")),
            None => (working.clone(), working.clone(), few("calibrate, and also to measure")),
        };
        Ok(Portions { working, measuring, note })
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

/// Makes `graph` a training graph. Its batch norms keep their statistics if the data could not do better.
fn start_training(graph: &mut Graph, training: &Training, samples: &Samples) -> Result<Log> {
    if samples.len() >= FEWEST_FOR_STATISTICS && training.batch(samples) >= SMALLEST_BATCH_FOR_STATISTICS {
        return Ok(passes::train_mode(graph)?);
    }
    let log = passes::make_trainable(graph)?;
    count_steps(graph)?;
    Ok(log)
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
