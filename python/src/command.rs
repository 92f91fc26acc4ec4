//! The commands, run by the command line's own code on models and data in memory.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use regraft::cli::{self, Host};
use regraft::{Data, Observer, Progress, Result, Summaries, Tensors};
use serde::Serialize;

use crate::background::{Background, Caller};
use crate::graph::Graph;
use crate::tensor::{Array, Arrays, arrays};

/// Data by its path, or in memory.
#[derive(FromPyObject)]
pub enum Source {
    Path(PathBuf),
    Arrays(Arrays),
}

impl Source {
    pub fn open(&self) -> Result<Data> {
        match self {
            Self::Path(path) => Ok(Data::open(path)?),
            Self::Arrays(arrays) => {
                Ok(Data::from_arrays(arrays.iter().map(|(name, Array(x))| (name, x.clone()))))
            }
        }
    }
}

/// What a command wrote and printed.
#[derive(Default, IntoPyObject)]
pub struct Outcome {
    graph: Option<Graph>,
    arrays: Option<Arrays>,
    json: String,
    text: String,
}

type Metric<'a> = dyn Fn(&regraft::Graph) -> Result<f64> + Send + Sync + 'a;

/// A host whose files are objects under made-up names.
struct Memory<'a> {
    caller: &'a Caller,
    metric: Option<&'a Metric<'a>>,
    graphs: BTreeMap<PathBuf, Graph>,
    data: BTreeMap<PathBuf, Source>,
    graph: OnceLock<Graph>,
    arrays: OnceLock<Tensors>,
    printed: OnceLock<(String, String)>,
}

impl Host for Memory<'_> {
    fn answer(&self, json: &impl Serialize, text: impl FnOnce() -> String) {
        let json = serde_json::to_string(json).expect("reports have only string keys");
        self.printed.get_or_init(|| (json, text()));
    }

    fn summary(&self, _: &Path, json: &impl Serialize, text: impl FnOnce() -> String) {
        self.answer(json, text);
    }

    fn metric(&self) -> Option<&Metric<'_>> {
        self.metric
    }

    fn load(&self, path: &Path) -> Result<regraft::Graph> {
        self.graphs.get(path).map_or_else(|| regraft::load(path), |graph| Ok(graph.inner.copy()))
    }

    fn open(&self, path: &Path) -> Result<Data> {
        self.data.get(path).map_or_else(|| Ok(Data::open(path)?), Source::open)
    }

    fn check_destination(&self, _: &Path) -> Result<()> {
        Ok(())
    }

    fn save(&self, graph: &regraft::Graph, _: &Path) -> Result<()> {
        self.graph.get_or_init(|| graph.copy().into());
        Ok(())
    }

    fn save_arrays(&self, arrays: &Tensors, _: &Path) -> Result<()> {
        self.arrays.get_or_init(|| arrays.clone());
        Ok(())
    }
}

impl Observer for Memory<'_> {
    fn observe(&self, progress: &Progress) -> ControlFlow<()> {
        self.caller.observe(progress)
    }

    fn summaries(&self, step: u64, summaries: &Summaries) {
        self.caller.summaries(step, summaries);
    }
}

/// A command line that has been parsed.
#[pyclass(frozen)]
pub struct Request(Arc<cli::Request>);

#[pymethods]
impl Request {
    #[new]
    fn new(args: Vec<OsString>) -> PyResult<Self> {
        Ok(Self(Arc::new(cli::Request::parse(args).map_err(PyValueError::new_err)?)))
    }

    /// Runs it. Its paths may be keys of `graphs` and `data`.
    fn run(
        &self,
        py: Python,
        graphs: BTreeMap<PathBuf, Graph>,
        data: BTreeMap<PathBuf, Source>,
        metric: Option<Py<PyAny>>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<Outcome> {
        let request = self.0.clone();
        Background { threads: request.threads(), progress }.run(py, move |caller| {
            let metric = metric.map(|function| {
                let function = Arc::new(function);
                move |graph: &regraft::Graph| {
                    let (function, graph) = (function.clone(), Graph::from(graph.copy()));
                    caller.ask(move |py| function.call1(py, (graph,))?.extract(py))
                }
            });
            let metric = metric.as_ref().map(|metric| metric as &Metric);
            let (graph, computed, printed) = Default::default();
            let host = Memory { caller, metric, graphs, data, graph, arrays: computed, printed };
            request.run(&host)?;
            let (json, text) = host.printed.into_inner().unwrap_or_default();
            Ok(Outcome {
                graph: host.graph.into_inner(),
                arrays: host.arrays.into_inner().map(arrays),
                json,
                text,
            })
        })
    }
}

/// The name and the help of each flag of a command.
#[pyfunction]
pub fn flags(command: &str) -> Vec<(String, String)> {
    cli::flags(command)
}

/// Runs the `regraft` command, and returns its exit status.
#[pyfunction]
pub fn main(args: Vec<OsString>) -> u8 {
    cli::main(args)
}
