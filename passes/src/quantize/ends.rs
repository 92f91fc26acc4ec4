//! The first and the last layers, which suffer most from a coarse grid.

use foldhash::HashSet;
use regraft_graph::{Graph, Node, NodeId, Value, ValueId};

use crate::Layer;

pub(crate) struct Ends {
    /// The layers with no layer before them.
    pub first: HashSet<NodeId>,
    /// Those with none after.
    pub last: HashSet<NodeId>,
}

impl Ends {
    pub fn of(graph: &Graph) -> Self {
        let layers = Layer::all(graph).map(|layer| layer.node.id()).collect();
        let (inputs, outputs) = (|node| ids(Node::inputs(node)), |node| ids(Node::outputs(node)));
        Self {
            first: leading(&layers, graph.nodes().map(|node| (node.id(), inputs(node), outputs(node)))),
            last: leading(&layers, graph.nodes().rev().map(|node| (node.id(), outputs(node), inputs(node)))),
        }
    }

    pub fn contains(&self, node: Node) -> bool {
        self.first.contains(&node.id()) || self.last.contains(&node.id())
    }
}

fn ids<'g>(values: impl Iterator<Item = Option<Value<'g>>>) -> Vec<ValueId> {
    values.flatten().map(Value::id).collect()
}

/// The `layers` that no other leads to, in a walk over nodes and the values that lead to and from them.
fn leading(
    layers: &HashSet<NodeId>,
    walk: impl Iterator<Item = (NodeId, Vec<ValueId>, Vec<ValueId>)>,
) -> HashSet<NodeId> {
    let (mut past_layer, mut leading) = (HashSet::default(), HashSet::default());
    for (node, from, to) in walk {
        if from.iter().any(|value| past_layer.contains(value)) {
            past_layer.extend(to);
        } else if layers.contains(&node) {
            past_layer.extend(to);
            leading.insert(node);
        }
    }
    leading
}
