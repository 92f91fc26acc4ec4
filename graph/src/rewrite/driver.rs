//! Applying rules until none fires.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use super::rule::Sweep;
use super::{Evaluator, Log, Patch, Rule, Skip};
use crate::{Error, Graph, Node, NodeId, Result};

/// A sweep follows a chain of rewrites along the whole graph, so rules that settle need only a few.
const MOST_SWEEPS: usize = 100;

/// A rule that doubles the graph would run out of memory long before it runs out of sweeps.
const MOST_GROWTH: usize = 100;
/// A smaller graph may grow as far as one of this many nodes.
const SMALL_GRAPH: usize = 100;

/// Sees each patch before it is committed, with its rule's name and its node. It can end the rewrite there.
pub type Watch<'w> = &'w mut dyn FnMut(&str, Node, &Patch) -> ControlFlow<()>;

/// Tries the rules in order on every node, from the inputs on, until a whole sweep changes nothing.
///
/// Each patch is committed whole, so after an error the graph is valid and has the rewrites before it.
pub fn rewrite(graph: &mut Graph, rules: &[Rule], evaluator: Evaluator) -> Result<Log> {
    rewrite_watching(graph, rules, evaluator, &mut |_, _, _| ControlFlow::Continue(()))
}

/// As [`rewrite`], under the eyes of `watch`.
pub fn rewrite_watching(
    graph: &mut Graph,
    rules: &[Rule],
    evaluator: Evaluator,
    watch: Watch,
) -> Result<Log> {
    let (mut log, mut fired, mut most_nodes) = (Log::default(), Vec::new(), None);
    while fired.len() < MOST_SWEEPS {
        let nodes: Vec<_> = graph.nodes().map(|node| node.id()).collect();
        if nodes.len() > *most_nodes.get_or_insert(MOST_GROWTH * nodes.len().max(SMALL_GRAPH)) {
            break;
        }
        let rules = rules.iter().map(|rule| (rule.name(), rule.start())).collect();
        let mut driver = Driver { rules, evaluator, watch, log: Log::default() };
        let mut stopped = false;
        for node in nodes {
            stopped = stopped || driver.visit(graph, node)?.is_break();
        }
        let settled = driver.log.changes() == 0;
        fired.push(driver.log.applied.clone());
        // Only the reasons of the last sweep are about the graph as it is now.
        log.skipped.clear();
        log.extend(driver.log);
        if settled || stopped {
            return Ok(log);
        }
    }
    // Rules that undo each other take turns, so the last sweep alone would name just one.
    let late: BTreeSet<_> = fired.drain(fired.len() / 2..).flat_map(|applied| applied.into_keys()).collect();
    Err(Error::Unsettled(Vec::from_iter(late).join(", ")))
}

struct Driver<'d, 'r> {
    rules: Vec<(&'d str, Sweep<'r>)>,
    evaluator: Evaluator,
    watch: Watch<'d>,
    log: Log,
}

impl Driver<'_, '_> {
    /// Gives each rule one try, for as long as the node is there.
    fn visit(&mut self, graph: &mut Graph, id: NodeId) -> Result<ControlFlow<()>> {
        let Some(at) = graph.arena.find(id.0) else { return Ok(ControlFlow::Continue(())) };
        graph.infer(at);
        let blank = |graph: &Graph| Patch::at(graph.node_at(at)).evaluating(self.evaluator);
        let mut patch = blank(graph);
        for (name, apply) in &mut self.rules {
            let node = graph.node_at(at);
            match apply(node, &patch) {
                Ok(()) if !patch.is_empty() => {
                    if (self.watch)(name, node, &patch).is_break() {
                        return Ok(ControlFlow::Break(()));
                    }
                    self.log.fired(name, 1);
                    let cause = |cause| Error::InRule { rule: (*name).to_owned(), cause: Box::new(cause) };
                    graph.apply(patch).map_err(cause)?;
                    if graph.arena.find(id.0).is_none() {
                        break;
                    }
                    patch = blank(graph);
                }
                Err(Skip::Because(reason)) => self.log.skip(name, node.label(), reason),
                Ok(()) | Err(Skip::NoMatch) => {}
            }
            if !patch.is_blank() {
                patch = blank(graph);
            }
        }
        Ok(ControlFlow::Continue(()))
    }
}
