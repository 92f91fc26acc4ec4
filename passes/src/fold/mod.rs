//! Folding batch norms into the layers before them.
//!
//! With `σ = √(v + ε)` of the moving variance, the weight becomes `W·γ/σ` in every mode, so that a
//! quantizer sees the same weight in training as in inference.

mod affine;
mod backward;
mod forward;
mod norms;

use regraft_graph::ops::BatchNorm;
use regraft_graph::{Expr, Graph, Log, Node, OpKind, Operand, Outcome, Patch, Rule, Skip, Value};
use regraft_runtime::Statistics;

pub(crate) use backward::{affine_rule, bias_rule, fold_frozen_shift};
pub(crate) use forward::{forward_rule, is_spelled_out};
pub(crate) use norms::into_norm_rule;

use crate::training::{has_moving_statistics, reached, step};
use crate::{Layer, Result, rewrite};

const RULE: &str = "fold-batch-norm";

/// Folds each batch norm into the Conv, ConvTranspose, Gemm or MatMul before it.
///
/// Constant parameters are computed at once; masked or trainable ones keep that arithmetic as nodes. After
/// [`train_mode`](crate::train_mode), the folded graph has the outputs and gradients of the unfolded one.
pub fn fold_batch_norms(graph: &mut Graph) -> Result<Log> {
    fold_batch_norms_until(graph, None)
}

/// In a training graph, batch statistics are used up to the step before `freeze_delay`.
pub(crate) fn fold_batch_norms_until(graph: &mut Graph, freeze_delay: Option<u64>) -> Result<Log> {
    Ok(rewrite(graph, &[Rule::new(RULE, |node, patch| fold(node, patch, freeze_delay))])?)
}

pub(crate) fn batch_norm_rule() -> Rule<'static> {
    Rule::new(RULE, |node, patch| fold(node, patch, None))
}

fn fold(node: Node, patch: &Patch, freeze_delay: Option<u64>) -> Outcome {
    let norm: BatchNorm = node.view()?;
    let step = step(node.graph()).filter(|_| norm.training && has_moving_statistics(node));
    if norm.training && step.is_none() {
        return Err(Skip::because("it normalises by each batch's own statistics"));
    }
    let (layer, parameters) = normalised_layer(node, patch)?;
    if has_moving_statistics(node) {
        folds_in_both_modes(&layer)?;
    }
    if let Some(step) = step {
        return fold_training(node, &layer, parameters, reached(patch, step, freeze_delay), patch);
    }
    let [gamma, beta, mean, variance] = parameters;
    let scale = gamma / (variance + f64::from(norm.epsilon)).sqrt();
    let bias = beta + layer.effective_bias(patch).map_or(-mean, |bias| bias - mean) * scale;
    let folded = layer.rebuild(patch, layer.scaled_weight(patch, scale)?, Some(bias))?;
    patch.replace(node.output(0).ok_or(Skip::NoMatch)?, folded);
    Ok(())
}

/// State moves by name, so a training graph and its evaluation graph must fold the same batch norms.
fn folds_in_both_modes(layer: &Layer) -> Outcome {
    let along_channels = |shape: Vec<usize>| shape.iter().rev().skip(1).all(|&size| size == 1);
    if layer.bias.is_some_and(|bias| !bias.fact().sizes().is_some_and(along_channels)) {
        return Err(Skip::because(format!("the bias of `{}` is no vector", layer.node.label())));
    }
    layer.biased_op().map(drop)
}

/// The layer runs twice: as it was for the batch's statistics, and folded for the output, which is then
/// corrected from the moving σ to the batch's. Once `frozen`, the first run is not needed.
fn fold_training<'p>(
    node: Node,
    layer: &Layer,
    parameters: [Expr<'p>; 4],
    frozen: Expr<'p>,
    patch: &'p Patch,
) -> Outcome {
    let (norm, [gamma, beta, mean, variance]): (BatchNorm, _) = (node.view()?, parameters);
    let dtype = layer.output.fact().dtype();
    let batch = Statistics::of(unfolded_output(node, layer, patch).cast(layer.working_type()));
    let stem = node.output(0).ok_or(Skip::NoMatch)?.name();
    let named = |value: Expr<'p>, name: &str| value.named(&format!("{stem}/{name}"));
    let frozen = named(frozen, "frozen");
    let [sigma, batch_sigma] = [(variance, "sigma"), (batch.variance, "batch_sigma")]
        .map(|(variance, name)| named((variance + f64::from(norm.epsilon)).sqrt(), name));
    let bias = layer
        .effective_bias(patch)
        .map(|bias| if bias.fact().rank() > Some(1) { bias.reshape(&[-1]) } else { bias });
    let shift = |mean: Expr<'p>, sigma| beta + bias.map_or(-mean, |bias| bias - mean) * gamma / sigma;

    let filled = |number: f64| number.beside(gamma).apply_with(OpKind::Expand, gamma.shape());
    let correction = named(frozen.switch(filled(1.0), sigma / batch_sigma), "correction");
    let shift = named(frozen.switch(shift(mean, sigma), shift(batch.mean, batch_sigma)), "shift");
    let product = layer.rebuild(patch, layer.scaled_weight(patch, gamma / sigma)?, None)?;
    let inputs = [product, filled(0.0), correction, shift].map(|x| x.cast(dtype));
    let output = patch.rebuild(node, OpKind::ScaleShift.into(), inputs);

    let moved = [mean, variance]
        .into_iter()
        .zip(batch.moved([mean, variance], norm))
        .map(|(old, new)| frozen.switch(old, new));
    for (old, new) in node.outputs().zip([output].into_iter().chain(moved)) {
        let Some(old) = old else { continue };
        patch.replace(old, new.cast(old.fact().dtype()));
    }
    Ok(())
}

/// The output of `layer` as it was. Unless others read it, it moves to a twin, so that the folded layer
/// inherits the node's name as it does in evaluation: scopes and patterns go by that name.
fn unfolded_output<'p>(norm: Node, layer: &Layer, patch: &'p Patch) -> Expr<'p> {
    if norm.input(0).is_none_or(|input| Layer::sole_producer(norm, input).is_err()) {
        return patch.value(layer.output);
    }
    let twin = patch.op(layer.node.op().clone(), patch.inputs_of(layer.node));
    patch.replace(layer.output, twin);
    twin
}

/// The layer whose channels a batch norm scales, and the batch norm's parameters in that layer's working type.
fn normalised_layer<'g, 'p>(norm: Node<'g>, patch: &'p Patch) -> Outcome<(Layer<'g>, [Expr<'p>; 4])> {
    let [Some(input), Some(gamma), Some(beta), Some(mean), Some(variance)] =
        [0, 1, 2, 3, 4].map(|slot| norm.input(slot))
    else {
        return Err(Skip::NoMatch);
    };
    // Folding beside another reader runs the layer twice, which only quantization-aware training is worth.
    let layer = if has_moving_statistics(norm) {
        Layer::producer(norm, input)
    } else {
        Layer::sole_producer(norm, input)
    };
    let layer = layer.map_err(|skip| match skip {
        Skip::NoMatch => Skip::because("its input does not come from a layer with a weight"),
        reason => reason,
    })?;
    if layer.channel_axis() != Some(1) {
        return Err(Skip::because(format!("axis 1 is not the channel axis of `{}`", layer.node.label())));
    }
    let parameters: [Value; 4] = [gamma, beta, mean, variance];
    if let Some(changing) = parameters.into_iter().find(|&parameter| !parameter.is_static()) {
        return Err(Skip::because(format!("`{}` can change from run to run", changing.name())));
    }
    let parameters = parameters.map(|parameter| patch.value(parameter).cast(layer.working_type()));
    Ok((layer, parameters))
}
