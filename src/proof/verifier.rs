//! Checking a step by running the graph before and after it.

use std::ops::ControlFlow;

use regraft_passes::optimize_with;
use regraft_runtime::check_numbers;

use super::lean;
use super::regions::Regions;
use crate::{
    Check, Difference, Error, Graph, Log, Result, Rule, RunError, ScopeId, Tensors, Tolerance, compare,
    random_inputs,
};

/// A difference this far below the signal passes, however little quantizing itself changed.
const SAME_ROUNDING_DB: f64 = 40.0;

/// Follows a graph from step to step, on fixed inputs.
#[derive(Default)]
pub(crate) struct Verifier {
    /// The seed of made-up inputs. None if nothing is checked.
    seed: Option<u64>,
    /// None if the whole model is not run.
    inputs: Option<Tensors>,
    /// The latest graph that was run, with its outputs.
    latest: Option<(Graph, Tensors)>,
    regions: Regions,
    pub checks: Vec<Check>,
    pub notes: Vec<String>,
}

impl Verifier {
    /// Runs `graph` on the given inputs or on made-up ones. If regraft cannot, that becomes a note.
    pub fn new(graph: &Graph, given: Option<Tensors>, seed: u64) -> Result<Self> {
        let (made_up, verifier) = (given.is_none(), Self { seed: Some(seed), ..Self::default() });
        let ran = given.map_or_else(|| random_inputs(graph, 2, seed), Ok).and_then(|inputs| {
            let outputs = lean::run(graph, &inputs)?;
            check_numbers(outputs.values()).map(|()| (inputs, outputs))
        });
        let cause = match ran {
            Ok((inputs, outputs)) => {
                return Ok(Self { inputs: Some(inputs), latest: Some((graph.copy(), outputs)), ..verifier });
            }
            Err(error) if error.is_unsupported() => format!(", since regraft cannot run it: {error}"),
            Err(error @ RunError::MostlyNan) => format!(": {error}"),
            Err(error) if made_up => format!("; give real inputs, since made-up ones failed: {error}"),
            Err(error) => return Err(error.into()),
        };
        Ok(Self { notes: vec![format!("The model as a whole was not checked{cause}.")], ..verifier })
    }

    /// Applies `rules`, and checks that they have changed the outputs by no more than rounding.
    ///
    /// A rewrite is also checked on its own if the model cannot run, or if it lies in a subgraph that may not.
    pub fn rewrite(&mut self, step: &str, graph: &mut Graph, rules: &[Rule]) -> Result<Log> {
        let (mut patches, mut outcome, earlier) = (0, Ok(()), self.regions.held);
        let log = optimize_with(graph, rules, &mut |rule, node, patch| {
            patches += 1;
            if let Some(seed) = self.seed.filter(|_| self.inputs.is_none() || node.scope() != ScopeId::MAIN) {
                outcome = self.regions.check(rule, node, patch, seed);
            }
            if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        outcome?;

        let start = self.latest.clone();
        match (self.exact(step, graph), start) {
            (Err(Error::Mismatch { first, .. }), Some(start)) => {
                let (rule, node) = self.blame(&start, rules, patches)?;
                return Err(Error::mismatch_by(&rule, &node, first));
            }
            (outcome, _) => outcome?,
        }
        if let count @ 1.. = self.regions.held - earlier {
            let differences = std::mem::take(&mut self.regions.differences);
            self.note_check(&format!("{step}, {count} of its rewrites each on its own"), &differences);
        }
        self.notes.extend(self.unchecked().map(|unchecked| format!("Warning: {unchecked}.")));
        Ok(log)
    }

    /// The rewrites that were to be checked on their own, and could not be.
    pub fn unchecked(&self) -> Option<String> {
        self.regions.unchecked()
    }

    /// The rule and the node of the patch after which the outputs are no longer those of `start`, by bisection.
    fn blame(
        &self,
        (start, want): &(Graph, Tensors),
        rules: &[Rule],
        patches: usize,
    ) -> Result<(String, String)> {
        // The graph after so many patches, and whose turn it then is.
        let replay = |mut left: usize| {
            let (mut graph, mut next) = (start.copy(), Default::default());
            optimize_with(&mut graph, rules, &mut |rule, node, _| {
                next = (rule.to_owned(), node.label().to_owned());
                left.checked_sub(1).map_or(ControlFlow::Break(()), |fewer| {
                    left = fewer;
                    ControlFlow::Continue(())
                })
            })?;
            Ok::<_, Error>((graph, next))
        };
        let (mut good, mut bad) = (0, patches);
        while bad - good > 1 {
            let middle = good.midpoint(bad);
            let differences = self.against(want, &replay(middle)?.0);
            let holds = differences.is_ok_and(|(all, _)| all.iter().all(|difference| difference.agrees));
            *if holds { &mut good } else { &mut bad } = middle;
        }
        Ok(replay(good)?.1)
    }

    /// How the outputs of `graph` differ from `want`, and those outputs.
    fn against(&self, want: &Tensors, graph: &Graph) -> Result<(Vec<Difference>, Tensors), RunError> {
        let got = lean::run(graph, self.inputs.as_ref().unwrap_or(&Tensors::new()))?;
        let pairs = want.iter().zip(got.values());
        let differences =
            pairs.map(|((name, want), got)| Difference::between(name, want, got, Tolerance::rounding()));
        Ok((differences.collect(), got))
    }

    /// Takes `graph` as the new reference, after a step that is meant to change the outputs.
    pub fn accept(&mut self, graph: &Graph) -> Result<Vec<Difference>> {
        let Some((_, before)) = &self.latest else { return Ok(Vec::new()) };
        let (differences, after) = self.against(before, graph)?;
        self.latest = Some((graph.copy(), after));
        Ok(differences)
    }

    /// Checks that `step` has changed the outputs by no more than another order of arithmetic does.
    pub fn exact(&mut self, step: &str, graph: &Graph) -> Result<()> {
        self.check(step, graph, |difference| difference.agrees)
    }

    /// Checks that `step` has kept a quantized graph's outputs, given what quantizing itself did to them.
    ///
    /// One value that rounds the other way makes later ones do so, until the two graphs' errors are
    /// independent. They are then 3 dB further from each other than from the float graph, and no more.
    pub fn same_rounding(&mut self, step: &str, graph: &Graph, quantizing: &[Difference]) -> Result<()> {
        let least =
            quantizing.iter().map(|difference| difference.sqnr_db - 10.0).fold(SAME_ROUNDING_DB, f64::min);
        self.check(step, graph, |difference| difference.sqnr_db >= least)
    }

    fn check(&mut self, step: &str, graph: &Graph, holds: impl Fn(&Difference) -> bool) -> Result<()> {
        let (Some(inputs), Some((before, _))) = (self.inputs.clone(), self.latest.clone()) else {
            return Ok(());
        };
        let differences = self.accept(graph)?;
        if let Some(output) = differences.iter().find(|&difference| !holds(difference)) {
            let first = compare(&before, graph, &inputs, Tolerance::rounding())?.first;
            return Err(Error::Mismatch {
                culprit: format!("`{step}`"),
                first: first.unwrap_or_else(|| output.clone()),
            });
        }
        self.note_check(step, &differences);
        Ok(())
    }

    fn note_check(&mut self, step: &str, differences: &[Difference]) {
        let max_error = differences.iter().map(|difference| difference.max_error).fold(0.0, f64::max);
        let sqnr_db = differences.iter().map(|difference| difference.sqnr_db).fold(f64::INFINITY, f64::min);
        self.checks.push(Check { step: step.to_owned(), max_error, sqnr_db });
    }
}
