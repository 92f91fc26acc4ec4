//! Dependencies between nodes. Nothing here recurses along the graph's length.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};

use super::{At, Graph, Item, ScopeId};
use crate::{Error, Result};

/// How many steps the walk from a target takes for each step of the search, so that it stays ahead.
const UPSTREAM_LEAD: usize = 8;

impl Graph {
    /// The nodes from oldest to newest, but each after what it needs, and after its subgraphs' nodes.
    pub(crate) fn order(&self) -> Result<&[At]> {
        match self.arena.order.get() {
            Some(order) => Ok(order),
            None => self.sorted().map(|order| &self.arena.order.get_or_init(|| order)[..]),
        }
    }

    pub(super) fn sorted(&self) -> Result<Vec<At>> {
        let nodes = self.arena.all(|item| matches!(item, Item::Node(_)));
        let mut inner: HashMap<ScopeId, Vec<At>> = HashMap::default();
        for &node in nodes.iter().filter(|&&node| self.scope_of(node) != ScopeId::MAIN) {
            inner.entry(self.scope_of(node)).or_default().push(node);
        }

        let mut order = Vec::with_capacity(nodes.len());
        let mut finished: HashMap<At, bool> = HashMap::default();
        let mut stack: Vec<(At, bool)> = nodes.iter().rev().map(|&node| (node, false)).collect();
        while let Some((node, leaving)) = stack.pop() {
            if leaving {
                finished.insert(node, true);
                order.push(node);
                continue;
            }
            match finished.get(&node) {
                Some(true) => continue,
                Some(false) => return Err(Error::Cycle(self.node_at(node).label().to_owned())),
                None => finished.insert(node, false),
            };
            stack.push((node, true));
            let first = stack.len();
            let producers = self.needs(node).filter_map(|value| Some(self.arena.producer(value)?.0));
            let subgraphs = self.arena.node(node).op.subgraphs().filter_map(|scope| inner.get(&scope));
            stack.extend(subgraphs.flatten().copied().chain(producers).map(|needed| (needed, false)));
            stack[first..].reverse();
        }
        Ok(order)
    }

    /// A node's inputs, and the outputs of its subgraphs.
    pub(crate) fn needs(&self, node: At) -> impl Iterator<Item = At> {
        let results = self.arena.node(node).op.subgraphs().flat_map(|scope| self.outputs_of(scope));
        self.arena.inputs(node).chain(results.map(|output| output.value.at))
    }

    /// Whether any of `values` is computed from `target`.
    ///
    /// What `target` is computed from cannot be. That set is explored alongside, and faster, so for values
    /// near `target` the search ends at once and does not walk back to the graph's inputs.
    pub(crate) fn computed_from(&self, values: &[At], target: At) -> bool {
        let mut upstream = Walk::from(self, &[target]);
        let mut search = Walk::from(self, values);
        while let Some(value) = search.queue.pop_front() {
            if value == target {
                return true;
            }
            for _ in 0..UPSTREAM_LEAD {
                let Some(next) = upstream.queue.pop_front() else { break };
                upstream.step(self, next);
            }
            if !upstream.seen.contains(&value) {
                search.step(self, value);
            }
        }
        false
    }
}

/// A breadth-first walk from values to those that they are computed from.
#[derive(Default)]
struct Walk {
    queue: VecDeque<At>,
    seen: HashSet<At>,
}

impl Walk {
    fn from(graph: &Graph, values: &[At]) -> Self {
        let mut walk = Self::default();
        values.iter().for_each(|&value| walk.step(graph, value));
        walk
    }

    fn step(&mut self, graph: &Graph, value: At) {
        if let Some((node, _)) = graph.arena.producer(value) {
            self.queue.extend(graph.needs(node).filter(|&input| self.seen.insert(input)));
        }
    }
}
