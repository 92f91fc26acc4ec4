//! The graph as petgraph's, for the algorithms of that crate.

use foldhash::HashMap;
use petgraph::graph::DiGraph;

use super::{Graph, Node, Value};

impl Graph {
    /// The nodes, in the order of [`nodes`](Self::nodes), with an edge for each value that one takes from another.
    ///
    /// A node with subgraphs also takes their outputs. Inputs and constants come from no node, and are no edges.
    pub fn to_petgraph(&self) -> DiGraph<Node<'_>, Value<'_>> {
        let mut exported = DiGraph::new();
        let places: HashMap<_, _> = self.nodes().map(|node| (node.id(), exported.add_node(node))).collect();
        for node in self.nodes() {
            let returned = node.op().subgraphs().flat_map(|scope| self.outputs_of(scope));
            for value in node.inputs().flatten().chain(returned.map(|output| output.value)) {
                if let Some(producer) = value.producer() {
                    exported.add_edge(places[&producer.id()], places[&node.id()], value);
                }
            }
        }
        exported
    }
}
