//! Putting a subgraph's contents in the place of its node.

use foldhash::HashSet;

use super::{At, Graph, Item, NodeId, ScopeId};

impl Graph {
    /// `branch` must be a subgraph of the node, with no inputs and one output for each of the node's.
    pub(crate) fn inline(&mut self, node: NodeId, branch: ScopeId) {
        let Some(node) = self.arena.find(node.0) else { return };
        let values = self.hoist(branch, self.scope_of(node));
        let results: Vec<At> = self.outputs_of(branch).map(|output| output.value.at).collect();
        let (outputs, mut readers) = (self.arena.outputs(node).to_vec(), Vec::new());
        for (output, result) in outputs.iter().zip(results) {
            for (reader, slot) in output.map(|output| self.arena.readers(output)).unwrap_or_default() {
                self.arena.set_input(reader, slot, Some(result));
                readers.push(reader);
            }
        }
        self.prune(outputs.into_iter().flatten().collect());

        // Only now has the other branch given up its names, which are often the same.
        for value in values {
            if let Item::Value(data) = self.arena.item(value)
                && self.names.holders(&data.name).len() > 1
            {
                self.name_like(value, data.name.clone());
            }
        }
        readers.into_iter().for_each(|reader| self.unhide_inputs(reader));
    }

    /// Moves all that `inner` defines out to `outer`, and returns the values.
    fn hoist(&mut self, inner: ScopeId, outer: ScopeId) -> Vec<At> {
        let nodes_of = |scope| self.arena.all(|item| matches!(item, Item::Node(data) if data.scope == scope));
        let taken: HashSet<_> =
            nodes_of(outer).into_iter().filter_map(|node| self.arena.node(node).name.clone()).collect();
        for node in nodes_of(inner) {
            let data = self.arena.node_mut(node);
            data.scope = outer;
            // Runtimes refuse two nodes that share a name.
            data.name.take_if(|name| taken.contains(name));
        }
        for nested in self.scopes.iter_mut().filter(|scope| scope.parent == Some(inner)) {
            nested.parent = Some(outer);
        }
        let values = self.arena.all(|item| matches!(item, Item::Value(data) if data.scope == inner));
        values.iter().for_each(|&value| self.arena.value_mut(value).scope = outer);
        values
    }
}
