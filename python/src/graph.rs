//! The graph, and its files.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyDict;
use regraft::State;

use crate::background::in_background;
use crate::error::OrRaise;
use crate::parts::{Node, Value};
use crate::tensor::{Array, Arrays};
use crate::terms::{Size, fact};

/// A computation graph. It never changes: every rewrite returns a new one, which shares its weights.
///
/// `str(graph)` lists it, one node a line.
#[pyclass(frozen, from_py_object, module = "regraft")]
#[derive(Clone)]
pub struct Graph {
    pub inner: Arc<regraft::Graph>,
    report: Option<Arc<Py<PyAny>>>,
}

impl From<regraft::Graph> for Graph {
    fn from(graph: regraft::Graph) -> Self {
        Self { inner: Arc::new(graph), report: None }
    }
}

impl Graph {
    fn wrap<'g>(&self, values: impl Iterator<Item = regraft::Value<'g>>) -> Vec<Value> {
        values.map(|value| Value::new(&self.inner, value)).collect()
    }
}

#[pymethods]
impl Graph {
    /// The report of the call that made this graph, if it has one.
    #[getter]
    fn report(&self, py: Python) -> Option<Py<PyAny>> {
        self.report.as_ref().map(|report| report.clone_ref(py))
    }

    #[pyo3(name = "_with_report")]
    fn with_report(&self, report: Py<PyAny>) -> Self {
        Self { inner: self.inner.clone(), report: Some(Arc::new(report)) }
    }

    /// The version of the standard ONNX ops.
    #[getter]
    fn opset(&self) -> i64 {
        self.inner.opset()
    }

    /// All nodes, those of subgraphs included, each after those that it depends on.
    #[getter]
    fn nodes(&self) -> Vec<Node> {
        self.inner.nodes().map(|node| Node::new(&self.inner, node)).collect()
    }

    /// The inputs, in order. One with a tensor need not be fed.
    #[getter]
    fn inputs(&self) -> Vec<Value> {
        self.wrap(self.inner.inputs())
    }

    /// The value behind each output's name, in order.
    #[getter]
    fn outputs<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let outputs = self.inner.outputs().map(|output| (output.name, Value::new(&self.inner, output.value)));
        pyo3::types::IntoPyDict::into_py_dict(outputs, py)
    }

    /// The variables, which hold the graph's state.
    #[getter]
    fn variables(&self) -> Vec<Value> {
        self.wrap(self.inner.variables())
    }

    /// The members of a collection, such as "trainable", "ranges" or "masks".
    fn collection(&self, name: &str) -> Vec<Value> {
        self.wrap(self.inner.collection(name))
    }

    /// The updates of a group, such as "train": each a variable, its new value, and a condition or None.
    fn updates(&self, group: &str) -> Vec<(Value, Value, Option<Value>)> {
        let wrap = |value| Value::new(&self.inner, value);
        let updates = self.inner.updates().filter(|update| update.group == group);
        updates
            .map(|update| (wrap(update.variable), wrap(update.value), update.condition.map(wrap)))
            .collect()
    }

    /// The node of this name.
    fn node(&self, name: &str) -> PyResult<Node> {
        Ok(Node::new(&self.inner, self.inner.node_named(name).or_raise()?))
    }

    /// The output, or else the value, of this name.
    fn value(&self, name: &str) -> PyResult<Value> {
        Ok(Value::new(&self.inner, self.inner.value_named(name).or_raise()?))
    }

    /// A copy in which the variables of these names start from these arrays.
    fn with_state(&self, state: Arrays) -> PyResult<Self> {
        let mut graph = self.inner.copy();
        state_for(&graph, state)?.store_in(&mut graph).or_raise()?;
        Ok(graph.into())
    }

    /// A copy in which the constant of this name is this array. Later shapes are inferred again.
    fn with_constant(&self, name: &str, array: Array) -> PyResult<Self> {
        let mut graph = self.inner.copy();
        graph.set_constant(name, array.0).or_raise()?;
        Ok(graph.into())
    }

    /// A copy in which the input of this name has this type and shape. Later ones are inferred again.
    fn with_input(&self, name: &str, dtype: &str, shape: Vec<Size>) -> PyResult<Self> {
        let mut graph = self.inner.copy();
        graph.set_input_fact(name, fact(dtype, &shape)?).or_raise()?;
        Ok(graph.into())
    }

    /// The listing, with each stored tensor's share of zeros, its range and its number of distinct levels.
    fn listing_with_weights(&self) -> String {
        self.inner.listing_with_weights()
    }

    fn __copy__(&self) -> Self {
        self.inner.copy().into()
    }

    fn __deepcopy__(&self, _memo: &Bound<PyAny>) -> Self {
        self.__copy__()
    }

    fn __str__(&self) -> String {
        self.inner.to_string()
    }

    fn __repr__(&self) -> String {
        format!("<regraft.Graph of {} nodes>", self.inner.nodes().len())
    }
}

/// The arrays as state, with floats in their variables' own types, since numpy has no bf16.
pub fn state_for(graph: &regraft::Graph, arrays: Arrays) -> PyResult<State> {
    let mut state = State::default();
    for (name, Array(tensor)) in arrays {
        let own = graph.value_named(&name).map(|variable| variable.fact().dtype()).ok();
        let dtype = own.filter(|own| own.is_float() && tensor.dtype().is_float()).unwrap_or(tensor.dtype());
        state.set(&name, tensor.cast(dtype).or_raise()?);
    }
    Ok(state)
}

#[pyfunction]
pub fn load(py: Python, path: PathBuf) -> PyResult<Graph> {
    in_background(py, || Ok(regraft::load(path)?.into()))
}

#[pyfunction]
pub fn from_bytes(py: Python, bytes: PyBackedBytes) -> PyResult<Graph> {
    in_background(py, || Ok(regraft::onnx::from_bytes(bytes)?.into()))
}

/// Not in the background, where a write that was interrupted would still go on.
#[pyfunction]
pub fn save(py: Python, graph: Graph, path: PathBuf) -> PyResult<()> {
    py.detach(|| regraft::save(&graph.inner, path)).or_raise()
}

#[pyfunction]
pub fn to_bytes(py: Python, graph: Graph) -> PyResult<Vec<u8>> {
    py.detach(|| regraft::onnx::to_bytes(&graph.inner)).or_raise()
}
