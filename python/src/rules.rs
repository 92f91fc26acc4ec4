//! Rules that are Python functions.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use regraft::{Outcome, Patch, Rule, Skip, Tolerance};

use crate::background::{Background, Caller};
use crate::error::OrRaise;
use crate::graph::Graph;
use crate::parts::{Node, Value};
use crate::tensor::{Arrays, tensors};
use crate::terms::{Place, Term, replay};

/// Each firing costs a copy of the graph, so a rule that feeds itself is stopped sooner than the driver would:
/// when one sweep has twice as many as the graph had nodes at first, and this many more.
const SPARE_FIRINGS: usize = 200;

/// A `regraft.Rule`.
#[derive(FromPyObject)]
pub struct GivenRule {
    name: String,
    once: bool,
    lossy: bool,
    #[pyo3(attribute("_answer"))]
    answer: Py<PyAny>,
}

#[derive(FromPyObject)]
enum Answer {
    Reason(String),
    /// What takes the place of each output of the node.
    Replacement(Vec<Term>, Vec<Place>),
}

/// Python may keep the nodes that it is shown, so it sees a copy of the graph. That is good until a rule fires.
#[derive(Default)]
struct Snapshot {
    copy: Option<(usize, Arc<regraft::Graph>)>,
    /// How often the rule has fired in this sweep.
    firings: usize,
}

impl Snapshot {
    fn node(&mut self, node: regraft::Node, fired: usize) -> regraft::Result<Node> {
        self.copy.take_if(|(at, _)| *at != fired);
        let (_, graph) = self.copy.get_or_insert_with(|| (fired, Arc::new(node.graph().copy())));
        Ok(Node::new(graph, graph.node(node.id())?))
    }
}

/// The rules, whose functions `caller` runs.
pub fn rules(given: Vec<GivenRule>, caller: &Caller) -> Vec<Rule<'static>> {
    let fired = Arc::new(AtomicUsize::new(0));
    let rule = |GivenRule { name, once, lossy, answer }| {
        let (answer, caller, fired) = (Arc::new(answer), caller.clone(), fired.clone());
        let runaway = format!("the rule `{name}` keeps firing on its own results; give it `once=True`");
        let most_firings = OnceLock::new();
        let rule = Rule::remembering(&name, move |snapshot: &mut Snapshot, node, patch| {
            if snapshot.firings > *most_firings.get_or_init(|| 2 * node.graph().nodes().len() + SPARE_FIRINGS)
            {
                let error = PyValueError::new_err(runaway.clone());
                return caller.ask(move |_| Err(error)).map_err(|_| Skip::NoMatch);
            }
            let (answer, shown) = (answer.clone(), snapshot.node(node, fired.load(Relaxed)));
            // Without an answer the function has raised, and the caller has left with that exception.
            match shown.and_then(|shown| caller.ask(move |py| answer.call1(py, (shown,))?.extract(py))) {
                Ok(Some(Answer::Replacement(terms, outputs))) => {
                    fired.fetch_add(1, Relaxed);
                    snapshot.firings += 1;
                    replace(node, patch, &terms, &outputs)
                }
                Ok(Some(Answer::Reason(reason))) => Err(Skip::Because(reason)),
                Ok(None) | Err(_) => Err(Skip::NoMatch),
            }
        });
        let rule = if once { rule.once() } else { rule };
        if lossy { rule.lossy() } else { rule }
    };
    given.into_iter().map(rule).collect()
}

fn replace(node: regraft::Node, patch: &Patch, terms: &[Term], outputs: &[Place]) -> Outcome {
    let existing =
        |value: &Value| node.graph().value(value.get().id()).map(|value| patch.value(value)).or_raise();
    let built =
        replay(terms, patch, existing).map_err(|_| Skip::because("it uses a value of another graph"))?;
    for (old, &(term, output)) in node.outputs().zip(outputs) {
        let Some(old) = old else { continue };
        let is_old = |term: &Term| matches!(term, Term::Existing { value } if value.get().id() == old.id());
        match terms.iter().position(is_old) {
            None => patch.replace(old, built[term][output]),
            Some(itself) if itself == term => {}
            Some(_) => patch.insert_after(old, built[term][output]),
        }
    }
    Ok(())
}

#[pyfunction]
pub fn check(
    py: Python,
    model: Graph,
    given: Vec<GivenRule>,
    inputs: Option<Arrays>,
    atol: Option<f64>,
    rtol: Option<f64>,
) -> PyResult<Graph> {
    Background::default().run(py, move |caller| {
        let (rules, tolerance) = (rules(given, caller), Tolerance::default());
        let tolerance = atol.map_or(tolerance, |atol| tolerance.atol(atol));
        let tolerance = rtol.map_or(tolerance, |rtol| tolerance.rtol(rtol));
        let checked = match inputs {
            Some(inputs) => regraft::check_with(&model.inner, &rules, &tensors(inputs), tolerance),
            None => regraft::check(&model.inner, &rules),
        };
        checked.map(Graph::from)
    })
}
