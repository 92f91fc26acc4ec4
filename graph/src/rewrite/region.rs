//! The part of a graph that a patch changes, so that the patch can be tried on its own.

use std::cell::RefCell;

use foldhash::HashSet;

use super::patch::{Edit, Patch};
use crate::build::Naming;
use crate::graph::At;
use crate::{Builder, Graph, Result, ScopeId};

/// How many nodes before the changed values are searched for those that the patch reads.
const MOST_NODES: usize = 64;

impl Patch {
    /// Two small graphs, whose outputs are the values that this patch changes in `graph`, without and with it.
    /// Their inputs have the ids that those values have in `graph`.
    #[doc(hidden)]
    pub fn region(&self, graph: &Graph) -> Result<[Graph; 2]> {
        let changed = self.changed(graph)?;
        let draft = self.draft.borrow();
        let existing = draft.values.iter().filter(|value| value.naming == Naming::Existing);
        let read: Vec<At> = existing.filter_map(|value| graph.arena.find(value.id)).collect();

        let names: Vec<String> = changed.iter().map(|&at| graph.value_at(at).name().to_owned()).collect();
        let outputs: Vec<_> = names.iter().map(String::as_str).zip(changed.iter().copied()).collect();
        let nodes = between(graph, &read, &changed);
        let before = graph.part(&[], &read, &outputs, |node| nodes.contains(&node))?;

        let mut builder = Builder::for_graph(graph);
        let twin = builder.draft.get_mut();
        (twin.values, twin.nodes, twin.calls) =
            (draft.values.clone(), draft.nodes.clone(), draft.calls.clone());
        let of_values = twin.values.iter_mut().map(|value| &mut value.data.scope);
        let of_nodes = twin.nodes.iter_mut().map(|node| &mut node.data.scope);
        let parents =
            twin.calls.iter_mut().flat_map(|calls| &mut calls.subgraphs).map(|inner| &mut inner.parent);
        for scope in of_values.chain(of_nodes).chain(parents).filter(|scope| scope.0 < graph.scopes.len()) {
            *scope = ScopeId::MAIN;
        }
        let mut after = before.copy();
        after.apply(Self { builder, edits: RefCell::clone(&self.edits), resizes: self.resizes })?;
        Ok([before, after])
    }

    fn changed(&self, graph: &Graph) -> Result<Vec<At>> {
        let mut changed = Vec::new();
        for edit in self.edits.borrow().iter() {
            match *edit {
                Edit::Move { old, .. } => changed.push(graph.value(old)?.at),
                Edit::Rewire { node, .. } | Edit::Redefine { node, .. } | Edit::Inline { node, .. } => {
                    changed.extend(graph.node(node)?.outputs().flatten().map(|output| output.at));
                }
            }
        }
        changed.dedup();
        Ok(changed)
    }
}

/// The nodes that a rule may have reasoned about: those that compute `changed`, those on the way there from
/// `read`, and the twins of these, which compute something in `read` from the same values.
fn between(graph: &Graph, read: &[At], changed: &[At]) -> HashSet<At> {
    let producer = |value: At| Some(graph.arena.producer(value)?.0);
    let mut nodes: HashSet<At> = changed.iter().copied().filter_map(producer).collect();
    let mut near = Vec::from_iter(changed.iter().copied().filter_map(producer));
    for next in 0..MOST_NODES {
        let Some(&node) = near.get(next) else { break };
        for earlier in graph.arena.inputs(node).filter_map(producer) {
            if !near.contains(&earlier) {
                near.push(earlier);
            }
        }
    }

    let varies = |value: &At| graph.value_at(*value).constant().is_none();
    let mut reached: HashSet<At> = read.iter().copied().filter(varies).collect();
    while let Some(at) = near.iter().position(|&node| graph.arena.inputs(node).any(|x| reached.contains(&x)))
    {
        let node = near.swap_remove(at);
        nodes.insert(node);
        reached.extend(graph.arena.outputs(node).iter().flatten());
    }

    let sources: HashSet<At> = nodes.iter().flat_map(|&node| graph.arena.inputs(node)).collect();
    let others = read.iter().copied().filter(|value| !sources.contains(value)).filter_map(producer);
    let is_twin = |&node: &At| graph.arena.inputs(node).filter(varies).all(|input| sources.contains(&input));
    nodes.extend(others.filter(is_twin));
    nodes
}
