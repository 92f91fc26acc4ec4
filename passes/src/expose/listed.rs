//! Weights that an exporter also listed as inputs.

use regraft_graph::ops::{Class, Property};
use regraft_graph::{Graph, Log, Node, OpKind, ScopeId, Source, Value};

use crate::Result;

/// The names of the inputs that are parameters with their stored values. None are, unless a layer's weight is one.
///
/// An exporter that lists weights lists every stored tensor. Where only some are, a single number is a setting.
pub fn listed_weights(graph: &Graph) -> Vec<String> {
    let listed: Vec<_> = graph.inputs().filter(|input| input.stored().is_some()).collect();
    if !listed.iter().copied().any(is_weight) {
        return Vec::new();
    }
    let has_unlisted =
        graph.values().any(|value| value.source() == Source::Constant && value.scope() == ScopeId::MAIN);
    let is_parameter = |input: &Value| {
        let is_read_as_one = |node: Node| matches!(node.kind().class(), Class::Linear | Class::Norm);
        !has_unlisted
            || input.stored().is_some_and(|tensor| tensor.len() > 1)
            || input.consumers().any(is_read_as_one)
    };
    listed.into_iter().filter(is_parameter).map(|input| input.name().to_owned()).collect()
}

/// Makes constants of these inputs.
pub fn unlist_weights(graph: &mut Graph, names: &[String]) -> Result<Log> {
    let mut log = Log::default();
    log.fired("unlist-weight", graph.freeze_inputs(|input| names.iter().any(|name| name == input.name()))?);
    Ok(log)
}

fn is_weight(mut value: Value) -> bool {
    let is_on_the_way =
        |node: &Node| matches!(node.kind(), OpKind::Identity | OpKind::Transpose | OpKind::Cast);
    while let Some(next) = value.sole_consumer().filter(is_on_the_way).and_then(|node| node.output(0)) {
        value = next;
    }
    let takes_weight = |node: Node| match node.kind() {
        OpKind::LSTM | OpKind::GRU => [1, 2].into_iter().any(|slot| node.input(slot) == Some(value)),
        // What a stored matrix multiplies is a state with a default.
        OpKind::MatMul | OpKind::Einsum => {
            node.input(0) != Some(value)
                || node.input(1).is_some_and(|other| !other.is_static() && other.stored().is_none())
        }
        kind => {
            (kind.class() == Class::Linear || kind.has(Property::HoldsLayer)) && node.input(0) != Some(value)
        }
    };
    value.fact().rank() > Some(1) && value.consumers().any(takes_weight)
}
