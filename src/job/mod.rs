//! A recipe's steps, run on a model with its data.

mod assess;
mod budget;
mod cast;
mod channels;
pub(crate) mod idle;
mod language;
mod layers;
mod leftovers;
pub(crate) mod omissions;
mod partial;
mod quality;
mod quantize;
mod speed;
mod split;
mod state;
mod steps;
mod training;
mod validation;
mod verdict;
pub(crate) mod warnings;

use std::borrow::Cow;
use std::fmt;

pub(crate) use budget::Metric;
use split::DataSplit;
use state::JobState;
use steps::Steps;
pub use verdict::{Budget, Verdict};

use crate::{Data, Graph, Note, Observer, Recipe, Report, Result, Rule, Silent, Step, Summary};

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
    pub(crate) recipe: Recipe,
    data: Option<Data>,
    validation: Option<Data>,
    inputs: Option<Data>,
    metric: Option<Box<Metric<'a>>>,
    rules: Vec<Rule<'static>>,
    sensitivity: bool,
    /// Whether nobody will read the report but for its warnings. Its summaries are then blank.
    pub(crate) is_quiet: bool,
    /// What its maker has to say of the settings.
    pub(crate) notes: Vec<Note>,
    observer: &'a dyn Observer,
}

impl<'a> Job<'a> {
    /// A job without data, which is enough to optimize, to prune in one shot, and to quantize weights alone.
    pub fn new(recipe: Recipe) -> Self {
        let (data, validation, inputs, metric, rules, sensitivity, is_quiet, notes) = Default::default();
        Self {
            recipe,
            data,
            validation,
            inputs,
            metric,
            rules,
            sensitivity,
            is_quiet,
            notes,
            observer: &Silent,
        }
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

    /// Adds rules of your own. They run in their order, before the recipe changes any node.
    ///
    /// An exact rule is checked by running the model, and one that fails is named with its node. What a
    /// [lossy](Rule::lossy) one costs is measured on the data, and held to the budget.
    pub fn rules(mut self, rules: impl IntoIterator<Item = Rule<'static>>) -> Self {
        self.rules.extend(rules);
        self
    }

    /// Sets whether to measure what quantizing does to each layer even if the recipe has no use for that.
    pub fn sensitivity(self, sensitivity: bool) -> Self {
        Self { sensitivity, ..self }
    }

    /// Reports progress to `observer`, which can also cancel the job.
    pub fn observer(self, observer: &'a dyn Observer) -> Self {
        Self { observer, ..self }
    }

    /// What [`run`](Self::run) would do to `model`, in order. It opens the data, but computes nothing.
    pub fn steps(&self, model: &Graph) -> Result<Vec<Step>> {
        self.plan(model).map(|(steps, _)| steps)
    }

    /// The steps, and the notes that are known before any of them.
    pub(crate) fn plan(&self, model: &Graph) -> Result<(Vec<Step>, Vec<Note>)> {
        let shaped = self.shaped(model)?;
        let model = self.decoded(&shaped)?;
        let (data, notes) = self.prepare(&model)?;
        Ok((Steps::of(self, &model, &data)?.pipeline.steps(), notes))
    }

    /// Validates the model and divides the data.
    fn prepare(&self, model: &Graph) -> Result<(DataSplit, Vec<Note>)> {
        let mut notes = Vec::from_iter(validation::check(model, &self.recipe, self.data.is_some())?);
        let data = DataSplit::new(self, model, &mut notes)?;
        match &self.inputs {
            Some(inputs) if self.recipe.verify => {
                notes.extend(omissions::warnings(inputs, &inputs.unfed(model, &[])?))
            }
            Some(_) => notes.push(idle::no_effect("inputs", "the model is not run")),
            None => {}
        }
        notes.extend(self.notes.iter().cloned());
        notes.extend(idle::settings(&self.recipe, model));
        notes.extend(data.working.as_ref().and_then(|samples| idle::batch_size(&self.recipe, samples)));
        Ok((data, notes))
    }

    /// The files of its data and its recipe.
    #[cfg(feature = "cli")]
    pub(crate) fn files(&self) -> Vec<std::path::PathBuf> {
        let data = [&self.data, &self.validation, &self.inputs].into_iter().flatten();
        data.flat_map(Data::files).chain(self.recipe.origin.file.clone()).collect()
    }

    /// The rewritten copy of `model`, and what was done to it.
    pub fn run(&self, model: &Graph) -> Result<(Graph, Report)> {
        let (shaped, mut before) = (self.shaped(model)?, None);
        let model = self.decoded(&shaped)?;
        let (graph, log, state) = rayon::in_place_scope(|threads| -> Result<_> {
            // The figures of a large model take as long as optimizing it does.
            threads.spawn(|_| before = Some(self.summary(&shaped)));
            let (mut state, mut graph) = (JobState::new(self, &model)?, model.copy());
            let steps = Steps::of(self, &model, &state.data)?;
            let log = steps.pipeline.run(&mut graph, &mut state)?;
            Ok((graph, log, state))
        })?;
        let before = before.expect("a scope waits for its tasks");
        let report = state.assess(&graph, before, log, self)?;
        Ok((graph, report))
    }

    /// A warning about pruning needs the summary too.
    fn summary(&self, graph: &Graph) -> Summary {
        if self.is_quiet && self.recipe.pruning.is_none() { Summary::blank() } else { Summary::of(graph) }
    }

    /// The graph that this many steps of training would start from, with batch norms on batch statistics.
    #[cfg(feature = "cli")]
    pub(crate) fn training_graph(&self, model: &Graph, training_steps: usize) -> Result<Graph> {
        let (mut state, mut graph) = (JobState::new(self, model)?, model.copy());
        Steps::up_to_training(self, training_steps)?.pipeline.run(&mut graph, &mut state)?;
        Ok(graph)
    }

    /// `model` with the recipe's shapes, if it is valid.
    fn shaped<'g>(&self, model: &'g Graph) -> Result<Cow<'g, Graph>> {
        let mut model = Cow::Borrowed(model);
        for (name, shape) in &self.recipe.shapes {
            model.to_mut().set_input_shape(name, shape)?;
        }
        model.validate()?;
        Ok(model)
    }

    /// `model` with its sparse initializers decoded, if weights are to change.
    fn decoded<'g>(&self, model: &'g Graph) -> Result<Cow<'g, Graph>> {
        let dense = if self.recipe.is_exact() { None } else { regraft_onnx::densified(model)? };
        Ok(dense.map_or(Cow::Borrowed(model), Cow::Owned))
    }
}

impl fmt::Debug for Job<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").field("recipe", &self.recipe).field("data", &self.data).finish_non_exhaustive()
    }
}
