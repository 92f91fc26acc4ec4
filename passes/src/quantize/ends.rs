//! The first and the last layers, which suffer most from a coarse grid.

use foldhash::HashSet;
use regraft_graph::{Graph, Node, NodeId, Value, ValueId};

use crate::Layer;

/// The layers with no layer before them, or none after.
pub(super) fn first_and_last(graph: &Graph) -> HashSet<NodeId> {
    let layers: HashSet<NodeId> = Layer::all(graph).map(|layer| layer.node.id()).collect();
    let (mut after_layer, mut before_layer) = (HashSet::default(), HashSet::default());
    let mut ends = HashSet::default();
    let mut spread = |marked: &mut HashSet<ValueId>, node: Node, from: Vec<Value>, to: Vec<Value>| {
        let (reached, is_layer) =
            (from.iter().any(|value| marked.contains(&value.id())), layers.contains(&node.id()));
        ends.extend((is_layer && !reached).then(|| node.id()));
        marked.extend(to.iter().filter(|_| reached || is_layer).map(|value| value.id()));
    };
    for node in graph.nodes() {
        spread(&mut after_layer, node, node.inputs().flatten().collect(), node.outputs().flatten().collect());
    }
    for node in graph.nodes().rev() {
        spread(
            &mut before_layer,
            node,
            node.outputs().flatten().collect(),
            node.inputs().flatten().collect(),
        );
    }
    ends
}
