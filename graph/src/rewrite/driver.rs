//! Applying rules until none fires.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::{Evaluator, Patch, Rule, Skip};
use crate::{Error, Graph, NodeId, Result};

/// A sweep follows a chain of rewrites along the whole graph, so rules that settle need only a few.
const MOST_SWEEPS: usize = 100;

/// A rule that doubles the graph would run out of memory long before it runs out of sweeps.
const MOST_GROWTH: usize = 100;

/// What a rewrite did, and what it declined to do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Log {
    /// How many times each rule fired.
    pub applied: BTreeMap<String, usize>,
    /// The nodes that a rule is about, but left alone.
    pub skipped: Vec<Skipped>,
}

/// A node that a rule left alone, and why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Skipped {
    /// The rule's name.
    pub rule: String,
    /// The node's label.
    pub node: String,
    /// The reason.
    pub reason: String,
}

impl Log {
    /// How many times any rule fired.
    pub fn changes(&self) -> usize {
        self.applied.values().sum()
    }

    /// Counts `times` firings of a rule.
    pub fn fired(&mut self, rule: &str, times: usize) {
        if times > 0 {
            *self.applied.entry(rule.to_owned()).or_default() += times;
        }
    }

    /// Notes why a rule left a node alone.
    pub fn skip(&mut self, rule: &str, node: &str, reason: impl Into<String>) {
        self.skipped.push(Skipped { rule: rule.to_owned(), node: node.to_owned(), reason: reason.into() });
    }

    /// Adds the log of a later rewrite.
    pub fn extend(&mut self, later: Self) {
        later.applied.iter().for_each(|(rule, &times)| self.fired(rule, times));
        self.skipped.extend(later.skipped);
    }
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} skipped `{}`: {}", self.rule, self.node, self.reason)
    }
}

/// Tries the rules in order on every node, from the inputs on, until a whole sweep changes nothing.
///
/// Each patch is committed whole, so after an error the graph is valid and has the rewrites before it.
pub fn rewrite(graph: &mut Graph, rules: &[Rule], evaluator: Evaluator) -> Result<Log> {
    let mut log = Log::default();
    let mut sweep = Log::default();
    let mut most_nodes = None;
    for _ in 0..MOST_SWEEPS {
        let nodes: Vec<_> = graph.nodes().map(|node| node.id()).collect();
        if nodes.len() > *most_nodes.get_or_insert(MOST_GROWTH * nodes.len().max(100)) {
            break;
        }
        sweep = Log::default();
        for node in nodes {
            visit(graph, node, rules, evaluator, &mut sweep)?;
        }
        let settled = sweep.changes() == 0;
        // Only the reasons of the last sweep are about the graph as it is now.
        log.skipped.clear();
        log.extend(sweep.clone());
        if settled {
            return Ok(log);
        }
    }
    Err(Error::Unsettled(sweep.applied.into_keys().collect::<Vec<_>>().join(", ")))
}

fn visit(graph: &mut Graph, id: NodeId, rules: &[Rule], evaluator: Evaluator, log: &mut Log) -> Result<()> {
    let Some(at) = graph.arena.find(id.0) else { return Ok(()) };
    graph.infer(at);
    for rule in rules {
        let node = graph.node_at(at);
        let patch = Patch::at(node).evaluating(evaluator);
        match (rule.apply)(node, &patch) {
            Ok(()) if !patch.is_empty() => {
                log.fired(&rule.name, 1);
                return graph.apply(patch);
            }
            Err(Skip::Because(reason)) => log.skip(&rule.name, node.label(), reason),
            Ok(()) | Err(Skip::NoMatch) => {}
        }
    }
    Ok(())
}
