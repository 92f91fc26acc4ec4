//! The record of a rewrite.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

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
    #[doc(hidden)]
    pub fn fired(&mut self, rule: &str, times: usize) {
        if times > 0 {
            *self.applied.entry(rule.to_owned()).or_default() += times;
        }
    }

    /// Notes why a rule left a node alone.
    #[doc(hidden)]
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
