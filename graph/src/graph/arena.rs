//! The petgraph behind a graph. Nothing else touches petgraph.
//!
//! Removing an edge from petgraph walks the edge lists of both ends, which is quadratic when many nodes
//! share one constant. So edges and vertices are only marked here, and swept out together later.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use petgraph::Direction::{Incoming, Outgoing};
use petgraph::stable_graph::{EdgeIndex, NodeIndex, StableDiGraph};
use petgraph::visit::EdgeRef;
use smallvec::SmallVec;

use super::ScopeId;
use crate::def::Residue;
use crate::{Fact, Op, Tensor};

/// A vertex's place. Unlike its id, it is used again after the vertex is gone.
pub(crate) type At = NodeIndex;

#[derive(Clone, Debug)]
pub(crate) enum Item {
    Node(NodeData),
    Value(ValueData),
    Port(Port),
    Removed,
}

#[derive(Clone, Debug)]
pub(crate) struct NodeData {
    pub name: Option<Arc<str>>,
    pub op: Op,
    pub scope: ScopeId,
    pub device: Option<Arc<str>>,
    pub residue: Residue,
}

#[derive(Clone, Debug)]
pub(crate) struct ValueData {
    pub name: Arc<str>,
    pub role: Role,
    pub fact: Fact,
    /// A constant's tensor, a variable's initial one, or an input's default.
    pub stored: Option<Tensor>,
    pub scope: ScopeId,
    pub residue: Residue,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Input,
    Constant,
    Variable,
    Computed,
}

/// A reader that is not a node. Being a vertex, it keeps its values alive and follows replacements.
#[derive(Clone, Debug)]
pub(crate) enum Port {
    Output {
        name: Arc<str>,
        declared: Fact,
        scope: ScopeId,
    },
    Member {
        collection: Arc<str>,
    },
    /// Reads the variable, its new value and perhaps a condition.
    Update {
        group: Arc<str>,
    },
}

#[derive(Clone, Debug)]
struct Vertex {
    id: u64,
    item: Item,
    inputs: SmallVec<[Option<EdgeIndex>; 3]>,
    outputs: SmallVec<[Option<At>; 2]>,
    uses: usize,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Arena {
    /// An edge carries its input or output slot, or nothing once it is cut.
    graph: StableDiGraph<Vertex, Option<usize>>,
    places: HashMap<u64, At>,
    garbage: usize,
    /// The nodes in order, from when that is first asked for until they or their links change.
    pub order: OnceLock<Vec<At>>,
}

impl Arena {
    pub fn reserve(&mut self, vertices: usize) {
        self.places.reserve(vertices);
    }

    pub fn add(&mut self, id: u64, item: Item, inputs: &[Option<At>], outputs: &[Option<At>]) -> At {
        self.order.take();
        let at = self.graph.add_node(Vertex {
            id,
            item,
            inputs: SmallVec::new(),
            outputs: outputs.into(),
            uses: 0,
        });
        self.places.insert(id, at);
        for (slot, &input) in inputs.iter().enumerate() {
            self.set_input(at, slot, input);
        }
        for (slot, output) in outputs.iter().enumerate() {
            let Some(output) = *output else { continue };
            self.graph.add_edge(at, output, Some(slot));
        }
        at
    }

    pub fn set_input(&mut self, reader: At, slot: usize, value: Option<At>) {
        self.order.take();
        if let Some(old) = self.input(reader, slot) {
            self.graph[old].uses -= 1;
        }
        let edge = value.map(|value| {
            self.graph[value].uses += 1;
            self.graph.add_edge(value, reader, Some(slot))
        });
        let inputs = &mut self.graph[reader].inputs;
        inputs.resize(inputs.len().max(slot + 1), None);
        if let Some(cut) = std::mem::replace(&mut inputs[slot], edge) {
            self.graph[cut] = None;
            self.garbage += 1;
        }
    }

    /// Drops the slots from `count` on, which must be empty.
    pub fn truncate_inputs(&mut self, reader: At, count: usize) {
        self.graph[reader].inputs.truncate(count);
    }

    /// Removes a vertex whose outputs are unused or about to go too.
    pub fn remove(&mut self, at: At) -> Item {
        self.order.take();
        for slot in 0..self.input_count(at) {
            self.set_input(at, slot, None);
        }
        self.places.remove(&self.graph[at].id);
        self.garbage += 1;
        std::mem::replace(&mut self.graph[at].item, Item::Removed)
    }

    /// Frees what was removed, once there is enough of it to pay for a pass over the graph.
    pub fn sweep(&mut self) {
        if self.garbage > 2 * self.places.len() + 64 {
            self.graph = std::mem::take(&mut self.graph).filter_map_owned(
                |_, vertex| (!matches!(vertex.item, Item::Removed)).then_some(vertex),
                |_, slot| slot.map(Some),
            );
            self.garbage = 0;
        }
    }

    /// A node's data. Its scope and its subgraphs bear on the order.
    pub fn node_mut(&mut self, at: At) -> &mut NodeData {
        self.order.take();
        let Item::Node(data) = &mut self.graph[at].item else { unreachable!("wrong kind of vertex") };
        data
    }

    pub fn find(&self, id: u64) -> Option<At> {
        self.places.get(&id).copied()
    }

    pub fn id(&self, at: At) -> u64 {
        self.graph[at].id
    }

    pub fn item(&self, at: At) -> &Item {
        &self.graph[at].item
    }

    /// The vertices that `wanted` accepts, oldest first.
    pub fn all(&self, wanted: impl Fn(&Item) -> bool) -> Vec<At> {
        let mut all: Vec<At> = self.graph.node_indices().filter(|&at| wanted(self.item(at))).collect();
        all.sort_by_cached_key(|&at| self.id(at));
        all
    }

    pub fn input_count(&self, reader: At) -> usize {
        self.graph[reader].inputs.len()
    }

    pub fn input(&self, reader: At, slot: usize) -> Option<At> {
        let edge = (*self.graph[reader].inputs.get(slot)?)?;
        Some(self.graph.edge_endpoints(edge)?.0)
    }

    pub fn inputs(&self, reader: At) -> impl Iterator<Item = At> {
        (0..self.input_count(reader)).filter_map(move |slot| self.input(reader, slot))
    }

    pub fn outputs(&self, node: At) -> &[Option<At>] {
        &self.graph[node].outputs
    }

    pub fn producer(&self, value: At) -> Option<(At, usize)> {
        let edge = self.graph.edges_directed(value, Incoming).next()?;
        Some((edge.source(), (*edge.weight())?))
    }

    pub fn uses(&self, value: At) -> usize {
        self.graph[value].uses
    }

    /// Who reads `value` and in which slot, oldest first.
    pub fn readers(&self, value: At) -> Vec<(At, usize)> {
        let edges = self.graph.edges_directed(value, Outgoing);
        let live = edges.filter_map(|edge| Some((edge.target(), (*edge.weight())?)));
        let mut readers: Vec<_> = live.take(self.uses(value)).collect();
        readers.sort_by_key(|&(reader, slot)| (self.id(reader), slot));
        readers
    }
}

macro_rules! accessors {
    ($($variant:ident($data:ty): $get:ident $(, $get_mut:ident)?;)+) => {
        /// Typed access. A place always comes from a vertex of the right kind, so a mismatch is a bug here.
        impl Arena {$(
            pub fn $get(&self, at: At) -> &$data {
                let Item::$variant(data) = self.item(at) else { unreachable!("wrong kind of vertex") };
                data
            }

            $(pub fn $get_mut(&mut self, at: At) -> &mut $data {
                let Item::$variant(data) = &mut self.graph[at].item else { unreachable!("wrong kind of vertex") };
                data
            })?
        )+}
    };
}

accessors! {
    Node(NodeData): node;
    Value(ValueData): value, value_mut;
    Port(Port): port, port_mut;
}
