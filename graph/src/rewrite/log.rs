//! The record of a rewrite.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use crate::text::{MOST_NAMED, Plain, some_of};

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

    /// The nodes that each `wanted` rule left alone, in a sentence for each kind of reason.
    #[doc(hidden)]
    pub fn reasons(&self, wanted: impl Fn(&str) -> bool) -> Vec<String> {
        let mut groups: BTreeMap<_, Vec<&Skipped>> = BTreeMap::new();
        for skipped in self.skipped.iter().filter(|skipped| wanted(&skipped.rule)) {
            groups.entry((&skipped.rule, without_particulars(&skipped.reason))).or_default().push(skipped);
        }
        let sentence = |group: Vec<&Skipped>| {
            let Skipped { rule, reason, .. } = group[0];
            // A batch norm that stays costs time in every run, so each is named.
            let most = if rule == "fold-batch-norm" { usize::MAX } else { MOST_NAMED };
            let nodes = some_of(&Vec::from_iter(group.iter().map(|skipped| &*skipped.node)), most);
            let others =
                if group.iter().all(|skipped| skipped.reason == *reason) { "" } else { ", or the like" };
            format!("{rule} skipped {nodes}: {reason}{others}.")
        };
        groups.into_values().map(sentence).collect()
    }
}

/// A sentence without its numbers, and without the names that it quotes.
fn without_particulars(sentence: &str) -> String {
    sentence.split('`').step_by(2).flat_map(str::chars).filter(|c| !c.is_ascii_digit()).collect()
}

impl fmt::Display for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.applied.is_empty() {
            writeln!(f, "Nothing changed.")?;
        }
        for (rule, times) in &self.applied {
            writeln!(f, "{times:>5} {}", Plain(rule))?;
        }
        self.reasons(|_| true).iter().try_for_each(|reason| writeln!(f, "{}", Plain(reason)))
    }
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} skipped `{}`: {}", self.rule, self.node, self.reason)
    }
}
