//! The handle of a value. It borrows its graph, so it cannot go stale.

use super::{At, Graph, Node, Reader, Role, ScopeId, ValueData, ValueId};
use crate::ops::Class;
use crate::{Fact, OpKind, Tensor};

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

    /// Whether `scope` defines it, or a subgraph inside that.
    #[doc(hidden)]
    pub fn is_within(self, scope: ScopeId) -> bool {
        self.graph.enclosing(self.scope()).any(|outer| outer == scope)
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

    /// Whether it is computed from constants and variables alone, as a masked or a quantized weight is.
    pub fn is_static(self) -> bool {
        // Masking, folding and quantizing a weight take a few dozen nodes. Beyond that it is an activation.
        const MOST_VALUES: usize = 128;
        let mut seen = vec![self];
        for next in 0..MOST_VALUES {
            let Some(&value) = seen.get(next) else { return true };
            match value.source() {
                _ if value.constant().is_some() => {}
                Source::Constant | Source::Variable => {}
                // A subgraph may read values that are not among its node's inputs.
                Source::Node(node, _) if node.op().subgraphs().next().is_some() => return false,
                Source::Node(node, _) if node.kind().class() == Class::Random => return false,
                Source::Node(node, _) if !matches!(node.kind(), OpKind::Other { .. }) => {
                    for input in node.inputs().flatten() {
                        if !seen.contains(&input) {
                            seen.push(input);
                        }
                    }
                }
                _ => return false,
            }
        }
        false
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
        let readers = self.graph.arena.readers(self.at);
        readers.into_iter().map(move |(reader, slot)| self.graph.reader_at(reader, slot))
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
