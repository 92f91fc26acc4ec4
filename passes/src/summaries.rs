//! Values to log while training.
//!
//! A summary is a member of [`collections::SUMMARIES`], and its name is its tag. A scalar is logged as it
//! is, and anything else as a histogram. The builder's scope goes in front of a tag, what TensorBoard does
//! not allow in one becomes `_`, and a repeated tag gains `_1`, `_2` and so on.

use foldhash::HashSet;
use regraft_graph::{DType, Expr, Graph, Log, OpKind, Patch, ScopeId};

use crate::{Layer, Result, collections};

/// Logs the one element of `value`.
pub fn scalar(tag: &str, value: Expr<'_>) {
    record(&clean(tag), value.reshape(&[]));
}

/// Logs how the elements of `values` are distributed.
pub fn histogram(tag: &str, values: Expr<'_>) {
    record(&clean(tag), values.reshape(&[-1]));
}

/// Logs the share of zeros in `values`, as `<name>/Fraction_of_Zero_Values`.
pub fn zero_fraction(name: &str, values: Expr<'_>) {
    scalar(&format!("{name}/Fraction of Zero Values"), values.builder().zero_fraction(&values));
}

/// Logs a layer's output as `<tag>/fraction_of_zero_values` and the histogram `<tag>/activation`.
pub fn hidden_layer(tag: &str, output: Expr<'_>) {
    scalar(&format!("{tag}/fraction_of_zero_values"), output.builder().zero_fraction(&output));
    histogram(&format!("{tag}/activation"), output);
}

/// Logs the L2 norm of a layer's weight, as `<tag>/weight_norm`.
pub fn weight_norm(tag: &str, weight: Expr<'_>) {
    let weight = weight.cast(DType::F32);
    scalar(&format!("{tag}/weight_norm"), (weight * weight).sum(&[]).sqrt());
}

/// Adds a [`weight_norm`] for each layer's weight and a [`hidden_layer`] for each Relu's or Clip's output,
/// under their names. A graph that logs activations already is left alone.
#[doc(hidden)]
pub fn summarize_layers(graph: &mut Graph) -> Result<Log> {
    let mut log = Log::default();
    let ours = |tag: &str| tag.ends_with("/activation") || tag.ends_with("/weight_norm");
    if graph.collection(collections::SUMMARIES).any(|summary| ours(summary.name())) {
        return Ok(log);
    }
    let (patch, mut seen) = (Patch::new(graph), HashSet::default());
    for node in graph.nodes().filter(|node| node.scope() == ScopeId::MAIN) {
        let is_activation = matches!(node.kind(), OpKind::Relu | OpKind::Clip);
        if let Some(layer) = Layer::of(node).ok().filter(|layer| seen.insert(layer.weight_name())) {
            weight_norm(layer.weight_name(), patch.value(layer.weight));
        } else if let Some(output) = node.output(0).filter(|&output| is_activation && !output.is_static()) {
            hidden_layer(output.name(), patch.value(output));
        } else {
            continue;
        }
        log.fired("summarize-layer", 1);
    }
    graph.apply(patch)?;
    Ok(log)
}

/// Logs `value` under exactly this tag. The tag gets a node of its own, which no rewrite removes.
pub(crate) fn record(tag: &str, value: Expr<'_>) {
    value.builder().collect(collections::SUMMARIES, value.stop_gradient().named(tag));
}

pub(crate) fn clean(tag: &str) -> String {
    tag.trim_start_matches('/').replace(|c: char| !c.is_alphanumeric() && !"_-./".contains(c), "_")
}
