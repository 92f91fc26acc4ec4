//! Checking each rewrite on its own, for what a run of the whole model does not reach.

use std::collections::BTreeMap;

use regraft_runtime::check_numbers;

use super::guess::guesses;
use super::variations::{Breadth, departure, rescaled};
use crate::report::figures::some_of;
use crate::{Check, Difference, Error, Interpreter, Node, Patch, Result, Tolerance};

/// How many nodes are named for each rule that could not be checked.
const MOST_NAMED: usize = 10;

/// What became of the rewrites that were tried on their own.
#[derive(Default)]
pub(super) struct Regions {
    /// How many held.
    held: usize,
    /// How their outputs differed.
    differences: Vec<Difference>,
    /// By rule, the nodes whose regions would not run.
    unchecked: BTreeMap<String, Vec<String>>,
}

impl Regions {
    /// Runs the region that `patch` changes, without and with it.
    pub fn check(
        &mut self,
        rule: &str,
        node: Node,
        patch: &Patch,
        seed: u64,
        breadth: Breadth,
    ) -> Result<()> {
        let Some(differences) = differences(node, patch, seed, breadth) else {
            self.unchecked.entry(rule.to_owned()).or_default().push(format!("`{}`", node.label()));
            return Ok(());
        };
        if let Some(first) = differences.iter().find(|difference| !difference.agrees) {
            return Err(Error::mismatch_by(rule, node.label(), first.clone()));
        }
        self.held += 1;
        self.differences.extend(differences);
        Ok(())
    }

    /// The check of the rewrites that have held since the last call, which were those of `step`.
    pub fn take_check(&mut self, step: &str) -> Option<Check> {
        let (held, differences) = (std::mem::take(&mut self.held), std::mem::take(&mut self.differences));
        (held > 0)
            .then(|| Check::of(&format!("{step}, {held} of its rewrites each on its own"), &differences))
    }

    /// The rewrites that were not checked, if there are any.
    pub fn unchecked(&self) -> Option<String> {
        let rules = self.unchecked.iter().map(|(rule, nodes)| {
            let nodes: Vec<_> = nodes.iter().map(String::as_str).collect();
            format!("{rule} at {}", some_of(&nodes, MOST_NAMED))
        });
        let rules = Some(rules.collect::<Vec<_>>()).filter(|rules| !rules.is_empty())?;
        Some(format!("no inputs were found on which to check {}", rules.join("; ")))
    }
}

/// None if the region does not run as it was.
fn differences(node: Node, patch: &Patch, seed: u64, breadth: Breadth) -> Option<Vec<Difference>> {
    let [before, after] = patch.region(node.graph()).ok()?;
    let (interpreter, mut ran) = (Interpreter::new(&before), None);
    for inputs in guesses(&before, node.graph(), seed) {
        match interpreter.run(&inputs) {
            Ok(outputs) => ran = check_numbers(outputs.values()).is_ok().then_some((inputs, outputs)),
            Err(error) if error.is_unsupported() => {}
            Err(_) => continue,
        }
        break;
    }
    let (inputs, want) = ran?;
    let got = match Interpreter::new(&after).run(&inputs) {
        Err(error) if error.is_unsupported() => return None,
        got => got.unwrap_or_default(),
    };
    let difference = |(name, want): (&String, _)| match got.get(name) {
        Some(got) => Difference::between(name, want, got, Tolerance::rounding_in(&before)),
        None => Difference::total(name),
    };
    let mut differences: Vec<_> = want.iter().map(difference).collect();
    if breadth == Breadth::Thorough {
        let others = rescaled(&inputs, breadth);
        differences.extend(others.iter().find_map(|other| departure(&before, &after, &inputs, other)));
    }
    Some(differences)
}
