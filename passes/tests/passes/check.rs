//! What every rewrite is held to.

use regraft_graph::{Graph, Log, OpKind, Tensor};
use regraft_passes::Result;
use regraft_runtime::{Difference, Interpreter, Tolerance, compare, random_inputs};

/// What a pass is to do with a graph.
#[derive(Clone, Copy, Debug)]
pub enum Expect<'a> {
    /// This rule fires, and the outputs differ by rounding at most.
    Fires(&'a str),
    /// This rule fires, and the outputs keep this signal-to-noise ratio in decibels.
    Approximates(&'a str, f64),
    /// This rule fires, in a graph that the interpreter has no kernels for.
    FiresUnrun(&'a str),
    /// Nothing changes, for this reason.
    Declines(&'a str),
    /// Nothing changes, and nothing is said.
    Ignores,
}

/// Runs `pass` on a copy of `graph`, and returns that copy.
///
/// It must be valid, list as the snapshot `name` does, meet `expect`, and stay as it is in a second run.
#[track_caller]
pub fn check(name: &str, graph: &Graph, pass: impl Fn(&mut Graph) -> Result<Log>, expect: Expect) -> Graph {
    let mut result = graph.copy();
    let log = pass(&mut result).unwrap_or_else(|error| panic!("{name}: {error}"));
    result.validate().unwrap_or_else(|error| panic!("{name}: {error}"));
    let listing = result.to_string();
    snapshot(name, &result);

    let reasons: Vec<_> = log.skipped.iter().map(|skipped| skipped.reason.as_str()).collect();
    match expect {
        Expect::Fires(rule) | Expect::Approximates(rule, _) | Expect::FiresUnrun(rule) => {
            assert!(log.applied.contains_key(rule), "{name}: {rule} did not fire: {log:?}");
        }
        Expect::Declines(reason) => assert_eq!((log.changes(), reasons), (0, vec![reason]), "{name}"),
        Expect::Ignores => assert_eq!(log, Log::default(), "{name}"),
    }
    check_numbers(name, graph, &result, expect);

    let mut again = result.copy();
    assert_eq!(pass(&mut again).unwrap().changes(), 0, "{name}: a second run fired");
    assert_eq!(again.to_string(), listing, "{name}: a second run changed the graph");
    result
}

/// Asserts that `graph` lists as the snapshot `name` does.
#[track_caller]
pub fn snapshot(name: &str, graph: &Graph) {
    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, graph.to_string());
    });
}

/// Asserts that `max|got − want| ≤ tolerance · max(1, max|want|)`, which is how the fixtures count.
#[track_caller]
pub fn assert_close(what: &str, want: &Tensor, got: &Tensor, tolerance: f64) {
    let peak = want.to_floats().unwrap().into_iter().map(f64::abs).fold(1.0, f64::max);
    let difference =
        Difference::between(what, want, got, Tolerance::default().atol(tolerance * peak).rtol(0.0));
    assert!(difference.agrees, "{difference}");
}

#[track_caller]
fn check_numbers(name: &str, before: &Graph, after: &Graph, expect: Expect) {
    let compared = || compare(before, after, &random_inputs(before, 3, 0)?, Tolerance::rounding());
    match expect {
        Expect::Fires(_) => {
            let comparison = compared().unwrap();
            assert!(comparison.agrees(), "{name}: {comparison:?}");
        }
        Expect::Approximates(_, least) => {
            for output in compared().unwrap().outputs {
                assert!(output.sqnr_db >= least, "{name}: {output}");
            }
        }
        Expect::FiresUnrun(_) => assert!(compared().unwrap_err().is_unsupported(), "{name}"),
        Expect::Declines(_) | Expect::Ignores => assert_eq!(after.to_string(), before.to_string(), "{name}"),
    }
}

/// Returns the error of `pass`, which must leave the graph as it was.
#[track_caller]
pub fn refusal(graph: &Graph, pass: impl Fn(&mut Graph) -> Result<Log>) -> String {
    let mut result = graph.copy();
    let error = pass(&mut result).unwrap_err();
    assert_eq!(result.to_string(), graph.to_string(), "{error}");
    error.to_string()
}

/// The tensor of a value that needs no input.
#[track_caller]
pub fn tensor(graph: &Graph, name: &str) -> Tensor {
    Interpreter::new(graph).fetch(&Default::default(), &[name]).unwrap().remove(name).unwrap()
}

/// How many nodes are of this kind.
pub fn count(graph: &Graph, kind: OpKind) -> usize {
    graph.nodes().filter(|node| *node.kind() == kind).count()
}

/// Checks `optimize` on each graph: its rule fires, or none does if it has none, and so many nodes are left.
#[track_caller]
pub fn check_optimize<'a>(cases: impl IntoIterator<Item = (&'a str, Graph, &'a str, usize)>) {
    for (name, graph, rule, nodes) in cases {
        let expect = if rule.is_empty() { Expect::Ignores } else { Expect::Fires(rule) };
        assert_eq!(check(name, &graph, regraft_passes::optimize, expect).nodes().len(), nodes, "{name}");
    }
}
