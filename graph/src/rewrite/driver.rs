//! Applying rules until none fires.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use super::rule::Sweep;
use super::{Evaluator, Log, Outcome, Patch, Rule, Skip};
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
    let (single, repeated): (Vec<_>, Vec<_>) = rules.iter().partition(|rule| rule.is_once);
    let mut driver = Driver { evaluator, watch, is_stopped: false };
    let mut log = Log::default();
    // Each has a sweep of its own, or it would miss the nodes that another replaces.
    for rule in single {
        log.extend(driver.sweep(graph, &[rule])?);
    }
    log.extend(driver.settle(graph, &repeated)?);
    Ok(log)
}

/// Tries `rule` on each node that is there now. Unlike a [`Rule`], it sees facts as they were before.
pub fn rewrite_once(
    graph: &mut Graph,
    name: &str,
    evaluator: Option<Evaluator>,
    mut rule: impl FnMut(Node, &Patch) -> Outcome,
) -> Result<Log> {
    let mut log = Log::default();
    for id in graph.nodes().map(Node::id).collect::<Vec<NodeId>>() {
        let Ok(node) = graph.node(id) else { continue };
        let mut patch = Patch::at(node);
        patch.builder.evaluator = evaluator;
        match rule(node, &patch) {
            Ok(()) => graph.apply(patch).map(|()| log.fired(name, 1))?,
            Err(Skip::Because(reason)) => log.skip(name, node.label(), reason),
            Err(Skip::NoMatch) => {}
        }
    }
    Ok(log)
}

struct Driver<'d> {
    evaluator: Evaluator,
    watch: Watch<'d>,
    /// Whether the watcher has ended the rewrite.
    is_stopped: bool,
}

impl Driver<'_> {
    fn settle(&mut self, graph: &mut Graph, rules: &[&Rule]) -> Result<Log> {
        let (mut log, mut fired) = (Log::default(), Vec::new());
        let most_nodes = MOST_GROWTH * graph.nodes().len().max(SMALL_GRAPH);
        while fired.len() < MOST_SWEEPS && graph.nodes().len() <= most_nodes {
            let sweep = self.sweep(graph, rules)?;
            let is_settled = sweep.changes() == 0;
            fired.push(sweep.applied.clone());
            // Only the reasons of the last sweep are about the graph as it is now.
            log.skipped.clear();
            log.extend(sweep);
            if is_settled || self.is_stopped {
                return Ok(log);
            }
        }
        // Rules that undo each other take turns, so the last sweep alone would name just one.
        let late: BTreeSet<_> =
            fired.drain(fired.len() / 2..).flat_map(|applied| applied.into_keys()).collect();
        Err(Error::Unsettled(Vec::from_iter(late).join(", ")))
    }

    fn sweep(&mut self, graph: &mut Graph, rules: &[&Rule]) -> Result<Log> {
        let mut rules: Vec<_> = rules.iter().map(|rule| (rule.name(), rule.start())).collect();
        let mut log = Log::default();
        for node in graph.nodes().map(Node::id).collect::<Vec<_>>() {
            if !self.is_stopped {
                self.visit(graph, node, &mut rules, &mut log)?;
            }
        }
        Ok(log)
    }

    /// Gives each rule one try, for as long as the node is there.
    fn visit(
        &mut self,
        graph: &mut Graph,
        id: NodeId,
        rules: &mut [(&str, Sweep)],
        log: &mut Log,
    ) -> Result<()> {
        let Some(at) = graph.arena.find(id.0) else { return Ok(()) };
        graph.infer(at);
        let blank = |graph: &Graph| Patch::at(graph.node_at(at)).evaluating(self.evaluator);
        let mut patch = blank(graph);
        for (name, apply) in rules {
            let node = graph.node_at(at);
            match apply(node, &patch) {
                Ok(()) if !patch.is_empty() => {
                    self.is_stopped = (self.watch)(name, node, &patch).is_break();
                    if self.is_stopped {
                        break;
                    }
                    log.fired(name, 1);
                    let cause = |cause| Error::InRule { rule: (*name).to_owned(), cause: Box::new(cause) };
                    graph.apply(patch).map_err(cause)?;
                    if graph.arena.find(id.0).is_none() {
                        break;
                    }
                    patch = blank(graph);
                }
                Err(Skip::Because(reason)) => log.skip(name, node.label(), reason),
                Ok(()) | Err(Skip::NoMatch) => {}
            }
            if !patch.is_blank() {
                patch = blank(graph);
            }
        }
        Ok(())
    }
}
