//! Nodes and values, for walking a graph.

use std::sync::Arc;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use regraft::{Attr, Dim, NodeId, Source, ValueId};

use crate::tensor::Array;

/// A node of a graph. It equals itself in the graph's copies.
#[pyclass(frozen, from_py_object, eq, hash, module = "regraft")]
#[derive(Clone)]
pub struct Node {
    graph: Arc<regraft::Graph>,
    id: NodeId,
}

/// An input, a constant, a variable or a node's output. It equals itself in the graph's copies.
#[pyclass(frozen, from_py_object, eq, hash, module = "regraft")]
#[derive(Clone)]
pub struct Value {
    graph: Arc<regraft::Graph>,
    id: ValueId,
}

macro_rules! handles {
    ($($handle:ident by $find:ident),+) => {$(
        impl $handle {
            pub fn new(graph: &Arc<regraft::Graph>, part: regraft::$handle) -> Self {
                Self { graph: graph.clone(), id: part.id() }
            }

            pub fn get(&self) -> regraft::$handle<'_> {
                self.graph.$find(self.id).expect("the graph never changes")
            }
        }

        impl PartialEq for $handle {
            fn eq(&self, other: &Self) -> bool {
                self.id == other.id
            }
        }

        impl std::hash::Hash for $handle {
            fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
                self.id.hash(hasher);
            }
        }
    )+};
}

handles!(Node by node, Value by value);

#[pymethods]
impl Node {
    /// Its name, or else that of its first output.
    #[getter]
    fn name(&self) -> &str {
        self.get().label()
    }

    /// Its op, such as "Conv". One that regraft does not know has its domain in front.
    #[getter]
    fn op(&self) -> String {
        self.get().kind().to_string()
    }

    /// Its attributes as written, without subgraphs.
    #[getter]
    fn attrs<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let attrs = PyDict::new(py);
        for (name, attr) in self.get().op().attrs() {
            match attr {
                Attr::Int(value) => attrs.set_item(name, value),
                Attr::Ints(values) => attrs.set_item(name, values),
                Attr::Float(value) => attrs.set_item(name, value),
                Attr::Floats(values) => attrs.set_item(name, values),
                Attr::String(value) => attrs.set_item(name, value),
                Attr::Strings(values) => attrs.set_item(name, values),
                Attr::Tensor(tensor) => attrs.set_item(name, Array(tensor.clone())),
                _ => Ok(()),
            }?;
        }
        Ok(attrs)
    }

    /// The values that it reads, with None for one that is left out.
    #[getter]
    fn inputs(&self) -> Vec<Option<Value>> {
        self.get().inputs().map(|value| Some(Value::new(&self.graph, value?))).collect()
    }

    /// The values that it computes, with None for one that is left out.
    #[getter]
    fn outputs(&self) -> Vec<Option<Value>> {
        self.get().outputs().map(|value| Some(Value::new(&self.graph, value?))).collect()
    }

    /// Where it should run, if that was said.
    #[getter]
    fn device(&self) -> Option<&str> {
        self.get().device()
    }

    fn __deepcopy__(&self, _memo: &Bound<PyAny>) -> Self {
        self.clone()
    }

    fn __repr__(&self) -> String {
        format!("<regraft.Node {} ({})>", self.name(), self.op())
    }
}

#[pymethods]
impl Value {
    /// Its name.
    #[getter]
    fn name(&self) -> &str {
        self.get().name()
    }

    /// Its element type as the listing has it, such as "f32"; "?" if that is unknown.
    #[getter]
    fn dtype(&self) -> String {
        self.get().fact().dtype().to_string()
    }

    /// Its sizes, if its rank is known: each a number, a formula of names, or None.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        let size = |dim: &Dim| match dim {
            Dim::Unknown => Ok(py.None()),
            Dim::Fixed(size) => size.into_py_any(py),
            named => named.to_string().into_py_any(py),
        };
        let fact = self.get().fact().declarable();
        fact.shape()
            .map(|dims| PyTuple::new(py, dims.iter().map(size).collect::<PyResult<Vec<_>>>()?))
            .transpose()
    }

    /// Where it comes from: "input", "constant", "variable" or "node".
    #[getter]
    fn source(&self) -> &str {
        match self.get().source() {
            Source::Input => "input",
            Source::Constant => "constant",
            Source::Variable => "variable",
            _ => "node",
        }
    }

    /// A copy of a constant's tensor, a variable's initial one, or an input's default.
    #[getter]
    fn tensor(&self) -> Option<Array> {
        self.get().stored().or(self.get().constant()).cloned().map(Array)
    }

    /// The node that computes it.
    #[getter]
    fn producer(&self) -> Option<Node> {
        self.get().producer().map(|node| Node::new(&self.graph, node))
    }

    /// The nodes that read it, once for each slot.
    #[getter]
    fn consumers(&self) -> Vec<Node> {
        self.get().consumers().map(|node| Node::new(&self.graph, node)).collect()
    }

    fn __deepcopy__(&self, _memo: &Bound<PyAny>) -> Self {
        self.clone()
    }

    fn __repr__(&self) -> String {
        format!("<regraft.Value {}: {}>", self.name(), self.get().fact().without_contents())
    }
}
