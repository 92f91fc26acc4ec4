//! Checking a step by running the graph before and after it.

use regraft_runtime::check_numbers;

use crate::{
    Check, Difference, Error, Graph, Interpreter, Result, RunError, Tensors, Tolerance, compare,
    random_inputs,
};

/// A difference this far below the signal passes, however little quantizing itself changed.
const SAME_ROUNDING_DB: f64 = 40.0;

/// Follows a graph from step to step, on fixed inputs.
#[derive(Default)]
pub(crate) struct Verifier {
    /// None if nothing is checked.
    inputs: Option<Tensors>,
    /// The latest graph that was run, with its outputs.
    latest: Option<(Graph, Tensors)>,
    pub checks: Vec<Check>,
    pub notes: Vec<String>,
}

impl Verifier {
    /// Runs `graph` on the given inputs or on made-up ones. If regraft cannot, that becomes a note.
    pub fn new(graph: &Graph, given: Option<Tensors>, seed: u64) -> Result<Self> {
        let made_up = given.is_none();
        let ran = given.map_or_else(|| random_inputs(graph, 2, seed), Ok).and_then(|inputs| {
            let outputs = Interpreter::new(graph).run(&inputs)?;
            check_numbers(outputs.values())?;
            Ok(Self { inputs: Some(inputs), latest: Some((graph.copy(), outputs)), ..Self::default() })
        });
        let note = match ran {
            Ok(verifier) => return Ok(verifier),
            Err(error) if error.is_unsupported() => {
                format!("Nothing was checked, since regraft cannot run the model: {error}")
            }
            Err(error @ RunError::MostlyNan) => format!("Nothing was checked: {error}"),
            Err(error) if made_up => {
                format!("Nothing was checked; give real inputs, since made-up ones failed: {error}")
            }
            Err(error) => return Err(error.into()),
        };
        Ok(Self { notes: vec![note], ..Self::default() })
    }

    /// Takes `graph` as the new reference, after a step that is meant to change the outputs.
    pub fn accept(&mut self, graph: &Graph) -> Result<Vec<Difference>> {
        let (Some(inputs), Some((_, before))) = (&self.inputs, &self.latest) else { return Ok(Vec::new()) };
        let after = Interpreter::new(graph).run(inputs)?;
        let pairs = before.iter().zip(after.values());
        let differences = pairs
            .map(|((name, want), got)| Difference::between(name, want, got, Tolerance::rounding()))
            .collect();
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
                step: step.to_owned(),
                first: first.unwrap_or_else(|| output.clone()),
            });
        }
        let max_error = differences.iter().map(|difference| difference.max_error).fold(0.0, f64::max);
        let sqnr_db = differences.iter().map(|difference| difference.sqnr_db).fold(f64::INFINITY, f64::min);
        self.checks.push(Check { step: step.to_owned(), max_error, sqnr_db });
        Ok(())
    }
}
