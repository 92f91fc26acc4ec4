//! From places in the arena to handles, and the handles of what reads a value.

use std::fmt;
use std::hash::{Hash, Hasher};

use super::{At, Graph, Item, Node, Port, Value};
use crate::Fact;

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

        impl Hash for $handle<'_> {
            fn hash<H: Hasher>(&self, state: &mut H) {
                self.id().hash(state);
            }
        }

        impl fmt::Debug for $handle<'_> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($handle)).field(&self.$name()).finish()
            }
        }
    )+};
}

identified!(Node by label, Value by name);
