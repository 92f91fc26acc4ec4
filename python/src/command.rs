//! The commands, on models and data in memory.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use regraft::front::settings::{DataSettings, General, JobSettings, PassSettings};
use regraft::front::{self, Answer, Context, JobOutputs, Outputs};
use regraft::{Data, Error, Recipe, Result, cli};

use crate::background::{Background, Caller};
use crate::error::OrRaise;
use crate::graph::Graph;
use crate::keywords::Keywords;
use crate::rules::{self, GivenRule};
use crate::tensor::{Arrays, arrays, tensors};

/// What warnings and a report's page call the model.
const MODEL: &str = "model";

/// The keyword that holds the model's path, if it was given by one.
const MODEL_FILE: &str = "model_file";

/// Data by its path, or in memory.
#[derive(FromPyObject)]
pub enum GivenData {
    Path(PathBuf),
    Arrays(Arrays),
}

impl GivenData {
    pub fn open(self) -> Result<Data> {
        match self {
            Self::Path(path) => Ok(Data::open(path)?),
            Self::Arrays(arrays) => Ok(Data::from_arrays(tensors(arrays))),
        }
    }
}

type JsonAndText = (String, String);

fn report(answer: Answer) -> JsonAndText {
    (answer.json, answer.text)
}

/// Runs a command in the background, with the settings that all commands have.
fn command<T: Send + 'static>(
    py: Python,
    keywords: &Keywords,
    progress: Option<Py<PyAny>>,
    work: impl FnOnce(&Context, &Caller) -> Result<T> + Send + 'static,
) -> PyResult<T> {
    let general: General = keywords.read()?;
    Background { threads: general.threads(), progress }.run(py, move |caller| {
        work(&Context { general, observer: caller, warn: &|note| caller.warn(note) }, caller)
    })
}

/// A recipe that waits for its model and its data.
#[pyclass(frozen)]
pub struct Job {
    recipe: Recipe,
    keywords: Keywords,
}

#[pymethods]
impl Job {
    #[new]
    fn new(keywords: Keywords) -> PyResult<Self> {
        let recipe = keywords.read::<JobSettings>()?.recipe(&keywords.read()?).or_raise()?;
        Ok(Self { recipe, keywords })
    }

    /// `sources` are the samples to work on, those to measure on, and the inputs to check exact steps on.
    fn run(
        &self,
        py: Python,
        model: Graph,
        sources: [Option<GivenData>; 3],
        metric: Option<Py<PyAny>>,
        rules: Vec<GivenRule>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<(Graph, JsonAndText)> {
        let (settings, outputs): (DataSettings, JobOutputs) = (self.keywords.read()?, self.keywords.read()?);
        let (recipe, file): (_, Option<PathBuf>) = (self.recipe.clone(), self.keywords.get(MODEL_FILE)?);
        command(py, &self.keywords, progress, move |_, caller| {
            let [data, validation, inputs] = sources.map(|source| source.map(GivenData::open).transpose());
            let job = regraft::Job::new(recipe).rules(rules::rules(rules, caller)).observer(caller);
            let mut job = settings.feed(job, [data?, validation?], file.as_deref())?;
            if let Some(inputs) = inputs? {
                job = job.check_inputs(inputs);
            }
            if let Some(metric) = metric.map(Arc::new) {
                job = job.metric(move |graph| {
                    let (metric, graph) = (metric.clone(), Graph::from(graph.copy()));
                    caller.ask(move |py| metric.call1(py, (graph,))?.extract(py))
                });
            }
            let result = outputs.run(job, &model.inner, MODEL.as_ref())?;
            result.warnings.iter().for_each(|note| caller.warn(note));
            Ok((result.graph.into(), report(result.answer)))
        })
    }
}

#[pyfunction]
pub fn rewrite(py: Python, model: Graph, keywords: Keywords) -> PyResult<(Graph, JsonAndText)> {
    let (passes, outputs): (PassSettings, Outputs) = (keywords.read()?, keywords.read()?);
    command(py, &keywords, None, move |context, _| {
        let model = context.checked(MODEL, model.inner.copy())?;
        let (graph, answer) = outputs.run(&passes, &model, MODEL.as_ref(), context)?;
        Ok((graph.into(), report(answer)))
    })
}

#[pyfunction]
pub fn edit(py: Python, model: Graph, keywords: Keywords) -> PyResult<(Graph, JsonAndText)> {
    let settings = keywords.read()?;
    command(py, &keywords, None, move |context, _| {
        let (graph, answer) = context.edit(&context.checked(MODEL, model.inner.copy())?, &settings)?;
        Ok((graph.into(), report(answer)))
    })
}

#[pyfunction]
pub fn diff(py: Python, a: Graph, b: Graph, keywords: Keywords) -> PyResult<JsonAndText> {
    command(py, &keywords, None, move |context, _| {
        let (a, b) = (context.checked("a", a.inner.copy())?, context.checked("b", b.inner.copy())?);
        Ok(report(front::diff(&a, &b).0))
    })
}

#[pyfunction]
pub fn run(py: Python, model: Graph, inputs: Option<GivenData>, keywords: Keywords) -> PyResult<Arrays> {
    let settings = keywords.read()?;
    command(py, &keywords, None, move |context, _| {
        let inputs = inputs.ok_or(Error::NeedsData("running"))?.open()?;
        context.run(context.checked(MODEL, model.inner.copy())?, &inputs, settings).map(arrays)
    })
}

#[pyfunction]
pub fn compare(
    py: Python,
    a: Graph,
    b: Graph,
    inputs: Option<GivenData>,
    keywords: Keywords,
) -> PyResult<JsonAndText> {
    let settings = keywords.read()?;
    command(py, &keywords, None, move |context, _| {
        let (a, b) = (context.checked("a", a.inner.copy())?, context.checked("b", b.inner.copy())?);
        let inputs = inputs.map(GivenData::open).transpose()?;
        Ok(report(context.compare(&a, &b, inputs.as_ref(), settings)?.0))
    })
}

#[pyfunction]
pub fn accuracy(
    py: Python,
    model: Graph,
    data: Option<GivenData>,
    keywords: Keywords,
    progress: Option<Py<PyAny>>,
) -> PyResult<JsonAndText> {
    let (settings, file): (DataSettings, Option<PathBuf>) = (keywords.read()?, keywords.get(MODEL_FILE)?);
    command(py, &keywords, progress, move |context, _| {
        let data = data.ok_or(Error::NeedsData("evaluating"))?.open()?;
        context
            .evaluate(&context.checked(MODEL, model.inner.copy())?, settings.prepare(data, file.as_deref())?)
            .map(report)
    })
}

#[pyfunction]
pub fn inspect(py: Python, model: Graph, keywords: Keywords) -> PyResult<JsonAndText> {
    let listing = keywords.get("listing")?;
    command(py, &keywords, None, move |context, _| {
        Ok(report(front::inspect(&context.checked(MODEL, model.inner.copy())?, listing)))
    })
}

/// The help of each setting of a command.
#[pyfunction]
pub fn help(command: &str) -> BTreeMap<String, String> {
    cli::help(command)
}

/// Runs the `regraft` command, and returns its exit status.
#[pyfunction]
pub fn main(args: Vec<OsString>) -> u8 {
    cli::main(args)
}
