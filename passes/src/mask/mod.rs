//! Pruning: a mask on each weight, as a variable of the graph.

mod magnitude;

use foldhash::HashSet;
use regraft_graph::{Graph, Log, OpKind, Outcome, Patch, ScopeId, Skip, Tensor, Value, ValueId};

use crate::select::Selection;
use crate::{Error, Layer, Result, collections};

const RULE: &str = "insert-mask";

/// Which weights to prune, and how far. The default masks every weight and prunes nothing yet.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Pruning {
    sparsity: f32,
    skip: Vec<String>,
}

impl Pruning {
    /// Prunes this share of each weight, in [0, 1): the elements of least magnitude.
    pub fn sparsity(self, sparsity: f32) -> Self {
        Self { sparsity, ..self }
    }

    /// Leaves alone each layer in whose node name or weight name this regular expression is found.
    pub fn skip(mut self, pattern: &str) -> Self {
        self.skip.push(pattern.to_owned());
        self
    }
}

/// Puts a mask on the weight of every layer but the depthwise ones.
///
/// A weight `w` gets the variables `w/mask` and `w/threshold`, and its readers get `w/masked`. All three
/// join their [`collections`]. Layers that share a weight share its mask.
pub fn insert_masks(graph: &mut Graph, pruning: &Pruning) -> Result<Log> {
    if !(0.0..1.0).contains(&pruning.sparsity) {
        let value = pruning.sparsity.to_string();
        return Err(Error::Setting { setting: "the sparsity", value, expected: "at least 0 and below 1" });
    }
    let mut log = Log::default();
    let mut masks = Vec::new();
    for weight in prunable_weights(graph, pruning, &mut log)? {
        let weight = graph.value(weight)?;
        let Some(tensor) = weight.constant().or(weight.stored()) else { continue };
        if !tensor.is_finite() {
            return Err(Error::NotFinite(weight.name().to_owned()));
        }
        masks.push((weight.id(), magnitude::mask(tensor, pruning.sparsity)?));
    }
    log.fired(RULE, masks.len());
    for (weight, (mask, threshold)) in masks {
        graph.apply(apply_mask(graph.value(weight)?, mask, threshold))?;
    }
    Ok(log)
}

/// The stored weights to mask, each once. One that any of its layers wants left alone is left alone.
fn prunable_weights(graph: &Graph, pruning: &Pruning, log: &mut Log) -> Result<Vec<ValueId>> {
    let skipped = Selection::new(&pruning.skip, graph)?;
    let (mut weights, mut passed) = (Vec::new(), HashSet::default());
    for node in graph.nodes() {
        let verdict = Layer::of(node).and_then(|layer| {
            let verdict = prunable(&layer, &skipped);
            if verdict.is_ok() {
                weights.push(layer.source().id())
            } else {
                passed.extend([layer.source().id()])
            }
            verdict
        });
        if let Err(Skip::Because(reason)) = verdict {
            log.skip(RULE, node.label(), reason);
        }
    }
    weights.retain(|&weight| passed.insert(weight));
    Ok(weights)
}

fn prunable(layer: &Layer, skipped: &Selection) -> Outcome {
    let source = layer.source();
    let reason = match source.producer().map(|node| node.kind()) {
        Some(OpKind::ApplyMask) => return Err(Skip::NoMatch),
        _ if let Some(pattern) = skipped.find(layer) => format!("it matches `{pattern}`"),
        _ if layer.is_depthwise() => "depthwise weights are few, and each matters".to_owned(),
        Some(kind) if source.constant().is_none() => format!("its weight is computed by a {kind}"),
        _ if !source.fact().dtype().is_float() => format!("its weight is {}", source.fact().dtype()),
        _ => return Ok(()),
    };
    Err(Skip::Because(reason))
}

fn apply_mask(weight: Value, mask: Tensor, threshold: Tensor) -> Patch {
    let patch = Patch::beside(weight);
    patch.scope(weight.name(), || {
        let (mask, threshold) = (patch.variable("mask", mask), patch.variable("threshold", threshold));
        let masked = patch.value(weight).apply_with(OpKind::ApplyMask, mask).named("masked");
        patch.insert_after(weight, masked);
        patch.collect(collections::MASKS, mask);
        patch.collect(collections::THRESHOLDS, threshold);
        // Collections hold values of the main scope alone.
        if weight.scope() == ScopeId::MAIN {
            patch.collect(collections::MASKED_WEIGHTS, masked);
        }
    });
    patch
}
