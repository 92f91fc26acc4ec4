//! Running a model once, without holding a second copy of weights that are too large for that.

use regraft_graph::file;

use crate::{Graph, Interpreter, RunError, ScopeId, Source, Tensors, Value};

const LARGE_TENSOR: usize = 1 << 16;

/// The outputs of `graph`.
///
/// A plan packs all its constants beforehand, but a fed tensor only when its turn comes. So the weights of a
/// large model are fed, and their pages are given back after each layer.
pub(super) fn run(graph: &Graph, inputs: &Tensors) -> Result<Tensors, RunError> {
    let bytes = |value: Value| value.stored().map_or(0, |tensor| tensor.bytes().len());
    let constants =
        graph.values().filter(|value| (value.source(), value.scope()) == (Source::Constant, ScopeId::MAIN));
    let weights: Vec<_> = constants.filter(|&value| bytes(value) >= LARGE_TENSOR).collect();
    if weights.iter().map(|&weight| bytes(weight)).sum::<usize>() < file::LARGE {
        return Interpreter::new(graph).run(inputs);
    }
    let mut feeds = inputs.clone();
    feeds.extend(
        weights.iter().filter_map(|weight| Some((weight.name().to_owned(), weight.stored()?.clone()))),
    );
    let layers =
        weights.iter().flat_map(|weight| weight.consumers()).filter(|node| node.scope() == ScopeId::MAIN);
    let results: Vec<_> = layers.filter_map(|layer| layer.output(0)).map(Value::name).collect();
    Interpreter::new(graph).with().watch(&results, |_, _| file::release_pages()).run(&feeds)
}
