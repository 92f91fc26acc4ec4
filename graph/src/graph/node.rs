//! The handle of a node. It borrows its graph, so it cannot go stale.

use super::{At, Graph, NodeData, NodeId, ScopeId, Value};
use crate::ops::{Call, View};
use crate::{Error, Op, OpError, OpKind};

/// A node of a graph.
#[derive(Clone, Copy)]
pub struct Node<'g> {
    pub(crate) graph: &'g Graph,
    pub(crate) at: At,
}

impl<'g> Node<'g> {
    pub(crate) fn data(self) -> &'g NodeData {
        self.graph.arena.node(self.at)
    }

    /// Its id, which outlives this handle.
    pub fn id(self) -> NodeId {
        NodeId(self.graph.arena.id(self.at))
    }

    /// The graph that it is in.
    pub fn graph(self) -> &'g Graph {
        self.graph
    }

    /// Its name; ONNX nodes need not have one.
    pub fn name(self) -> Option<&'g str> {
        self.data().name.as_deref()
    }

    /// Its name, or else that of its first output.
    pub fn label(self) -> &'g str {
        self.name().or_else(|| self.outputs().flatten().next().map(Value::name)).unwrap_or(self.kind().name())
    }

    /// What it computes.
    pub fn op(self) -> &'g Op {
        &self.data().op
    }

    /// The kind of its op.
    pub fn kind(self) -> &'g OpKind {
        self.op().kind()
    }

    /// The graph or subgraph that it belongs to.
    pub fn scope(self) -> ScopeId {
        self.data().scope
    }

    /// Where it should run, if that was said.
    pub fn device(self) -> Option<&'g str> {
        self.data().device.as_deref()
    }

    /// One input, unless it is left out.
    pub fn input(self, slot: usize) -> Option<Value<'g>> {
        self.graph.input_at(self.at, slot)
    }

    /// The inputs by slot, with `None` for one that is left out.
    pub fn inputs(self) -> impl ExactSizeIterator<Item = Option<Value<'g>>> {
        (0..self.graph.arena.input_count(self.at)).map(move |slot| self.input(slot))
    }

    /// One output, unless it is left out.
    pub fn output(self, slot: usize) -> Option<Value<'g>> {
        self.outputs().nth(slot)?
    }

    /// The outputs by slot, with `None` for one that is left out.
    pub fn outputs(self) -> impl ExactSizeIterator<Item = Option<Value<'g>>> {
        self.graph.arena.outputs(self.at).iter().map(move |at| at.map(|at| self.graph.value_at(at)))
    }

    /// Its op together with what is known of its inputs.
    #[doc(hidden)]
    pub fn call(self) -> Call<'g> {
        let inputs = self.inputs().map(|input| input.map(Value::fact)).collect();
        Call { op: self.op(), opset: self.graph.opset(), inputs, outputs: self.outputs().len() }
    }

    /// Its settings, with the defaults of the graph's opset filled in.
    ///
    /// In a rule, `node.view::<Gemm>()?` is no match for another kind of op.
    pub fn view<V: View>(self) -> Result<V, OpError> {
        if self.kind().has_view::<V>() { V::of(&self.call()) } else { Err(OpError::OtherKind) }
    }

    /// An error that names this node.
    #[doc(hidden)]
    pub fn error(self, cause: OpError) -> Error {
        Error::Node { node: self.label().to_owned(), op: self.kind().to_string(), cause }
    }
}
