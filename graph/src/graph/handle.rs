//! Handles for walking a graph. They borrow it, so they cannot go stale.

use std::fmt;

use super::{At, Graph, Item, NodeData, NodeId, Port, Role, ScopeId, ValueData, ValueId};
use crate::ops::{Call, View};
use crate::{Error, Fact, Op, OpError, OpKind, Tensor};

/// A node of a graph.
#[derive(Clone, Copy)]
pub struct Node<'g> {
    pub(crate) graph: &'g Graph,
    pub(crate) at: At,
}

/// A value of a graph: an input, a constant, a variable or a node's output.
#[derive(Clone, Copy)]
pub struct Value<'g> {
    pub(crate) graph: &'g Graph,
    pub(crate) at: At,
}

/// Where a value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source<'g> {
    /// It is fed.
    Input,
    /// It is stored in the graph.
    Constant,
    /// It is state, which updates change.
    Variable,
    /// It is this output of this node.
    Node(Node<'g>, usize),
}

/// Something that reads a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reader<'g> {
    /// This input of this node.
    Node(Node<'g>, usize),
    /// The output of this name, of the graph or of a subgraph.
    Output(&'g str),
    /// The collection of this name.
    Collection(&'g str),
    /// An update in this group.
    Update(&'g str),
}

/// An output. Its name is its own, so a rewrite can put another value behind it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Output<'g> {
    /// The name that callers know.
    pub name: &'g str,
    /// The value.
    pub value: Value<'g>,
    /// The type that the graph declares for it.
    pub declared: &'g Fact,
}

/// A new value for a variable, which a run commits at its end if it names the group.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Update<'g> {
    /// The group.
    pub group: &'g str,
    /// The variable.
    pub variable: Value<'g>,
    /// Its new value.
    pub value: Value<'g>,
    /// A boolean scalar; the update happens only if it is true.
    pub condition: Option<Value<'g>>,
}

impl Graph {
    pub(crate) fn node_at(&self, at: At) -> Node<'_> {
        Node { graph: self, at }
    }

    pub(crate) fn value_at(&self, at: At) -> Value<'_> {
        Value { graph: self, at }
    }

    pub(crate) fn input_at(&self, reader: At, slot: usize) -> Option<Value<'_>> {
        self.arena.input(reader, slot).map(|at| self.value_at(at))
    }

    pub(crate) fn reader_at(&self, reader: At, slot: usize) -> Reader<'_> {
        match self.arena.item(reader) {
            Item::Port(Port::Output { name, .. }) => Reader::Output(name),
            Item::Port(Port::Member { collection }) => Reader::Collection(collection),
            Item::Port(Port::Update { group }) => Reader::Update(group),
            _ => Reader::Node(self.node_at(reader), slot),
        }
    }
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
    #[doc(hidden)]
    pub fn view<V: View>(self) -> Result<V, OpError> {
        if V::KINDS.contains(self.kind()) { V::of(&self.call()) } else { Err(OpError::OtherKind) }
    }

    /// An error that names this node.
    #[doc(hidden)]
    pub fn error(self, cause: OpError) -> Error {
        Error::Node { node: self.label().to_owned(), op: self.kind().to_string(), cause }
    }
}

impl<'g> Value<'g> {
    pub(crate) fn data(self) -> &'g ValueData {
        self.graph.arena.value(self.at)
    }

    /// Its id, which outlives this handle.
    pub fn id(self) -> ValueId {
        ValueId(self.graph.arena.id(self.at))
    }

    /// Its name, which is unique within its scope.
    pub fn name(self) -> &'g str {
        &self.data().name
    }

    /// The graph or subgraph that defines it.
    pub fn scope(self) -> ScopeId {
        self.data().scope
    }

    /// Whether the nodes of `scope` may read it.
    #[doc(hidden)]
    pub fn is_visible_in(self, scope: ScopeId) -> bool {
        self.graph.sees(scope, self.at)
    }

    /// Its type and shape.
    pub fn fact(self) -> &'g Fact {
        &self.data().fact
    }

    /// Its tensor, if that is the same in every run and known without running.
    pub fn constant(self) -> Option<&'g Tensor> {
        self.fact().constant()
    }

    /// A constant's tensor, a variable's initial one, or an input's default.
    pub fn stored(self) -> Option<&'g Tensor> {
        self.data().stored.as_ref()
    }

    /// Where it comes from.
    pub fn source(self) -> Source<'g> {
        match (self.graph.arena.producer(self.at), self.data().role) {
            (Some((node, slot)), _) => Source::Node(self.graph.node_at(node), slot),
            (None, Role::Input) => Source::Input,
            (None, Role::Variable) => Source::Variable,
            (None, _) => Source::Constant,
        }
    }

    /// The node that computes it.
    pub fn producer(self) -> Option<Node<'g>> {
        self.graph.arena.producer(self.at).map(|(node, _)| self.graph.node_at(node))
    }

    /// How many times it is read.
    pub fn uses(self) -> usize {
        self.graph.arena.uses(self.at)
    }

    /// Everything that reads it, oldest first.
    pub fn readers(self) -> impl Iterator<Item = Reader<'g>> {
        self.graph
            .arena
            .readers(self.at)
            .into_iter()
            .map(move |(reader, slot)| self.graph.reader_at(reader, slot))
    }

    /// The nodes that read it, once for each slot.
    pub fn consumers(self) -> impl Iterator<Item = Node<'g>> {
        self.readers().filter_map(|reader| if let Reader::Node(node, _) = reader { Some(node) } else { None })
    }

    /// The node that reads it, if it is read just once.
    pub fn sole_consumer(self) -> Option<Node<'g>> {
        if self.uses() == 1 { self.consumers().next() } else { None }
    }
}

impl<'g> Output<'g> {
    pub(crate) fn new(graph: &'g Graph, at: At) -> Self {
        match (graph.arena.port(at), graph.input_at(at, 0)) {
            (Port::Output { name, declared, .. }, Some(value)) => Self { name, value, declared },
            _ => unreachable!("an output reads one value"),
        }
    }
}

impl<'g> Update<'g> {
    pub(crate) fn new(graph: &'g Graph, at: At) -> Self {
        match (graph.arena.port(at), [0, 1, 2].map(|slot| graph.input_at(at, slot))) {
            (Port::Update { group }, [Some(variable), Some(value), condition]) => {
                Self { group, variable, value, condition }
            }
            _ => unreachable!("an update reads a variable and a value"),
        }
    }
}

impl fmt::Display for Reader<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Node(node, _) => write!(f, "node `{}`", node.label()),
            Self::Output(name) => write!(f, "the output `{name}`"),
            Self::Collection(name) => write!(f, "the collection `{name}`"),
            Self::Update(group) => write!(f, "an update in `{group}`"),
        }
    }
}

macro_rules! identified {
    ($($handle:ident by $name:ident),+) => {$(
        impl PartialEq for $handle<'_> {
            fn eq(&self, other: &Self) -> bool {
                self.id() == other.id()
            }
        }

        impl Eq for $handle<'_> {}

        impl fmt::Debug for $handle<'_> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($handle)).field(&self.$name()).finish()
            }
        }
    )+};
}

identified!(Node by label, Value by name);
