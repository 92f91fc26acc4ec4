//! The graph, by its behaviour.

mod build;
mod copy;
mod driver;
mod extract;
mod literals;
mod outputs;
mod patch;
mod pattern;
mod resize;
mod ron;
mod samples;
mod schema;
mod shapes;
mod subgraphs;
mod symbols;
mod table;
mod tensors;
mod text;

use proptest::test_runner::{Config, RngSeed};
use regraft_graph::{Error, Graph, Patch, Value};

/// The same few cases in every run.
fn quick() -> Config {
    Config { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// The oldest value of this name, in whichever scope.
#[track_caller]
fn value<'g>(graph: &'g Graph, name: &str) -> Value<'g> {
    graph.values().find(|value| value.name() == name).expect("no value has the name")
}

/// Applies a patch, and checks that the graph is then valid or, after a fault, as it was.
#[track_caller]
fn try_apply(graph: &mut Graph, patch: Patch) -> Result<(), Error> {
    let before = graph.to_def();
    let result = graph.apply(patch);
    graph.validate().unwrap();
    if result.is_err() {
        assert_eq!(graph.to_def(), before);
    }
    result
}

/// Applies a patch that `fill` makes in the scope of the value `name`.
#[track_caller]
fn edit(graph: &mut Graph, name: &str, fill: impl FnOnce(&Graph, Value, &Patch)) -> Result<(), Error> {
    let value = value(graph, name);
    let patch = Patch::beside(value);
    fill(graph, value, &patch);
    try_apply(graph, patch)
}

/// Replaces the value `old` with the value `new`.
#[track_caller]
fn replace(graph: &mut Graph, old: &str, new: &str) -> Result<(), Error> {
    edit(graph, old, |graph, old, patch| patch.replace(old, patch.value(value(graph, new))))
}

/// Each node as `outputs = Op(inputs)`, without types.
fn nodes(graph: &Graph) -> Vec<String> {
    fn names<'g>(values: impl Iterator<Item = Option<Value<'g>>>) -> String {
        values.map(|value| value.map_or("_", Value::name)).collect::<Vec<_>>().join(", ")
    }
    graph
        .nodes()
        .map(|node| format!("{} = {}({})", names(node.outputs()), node.kind(), names(node.inputs())))
        .collect()
}
