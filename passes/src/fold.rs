//! Folding what follows a layer into its weight and bias.

use regraft_graph::ops::BatchNorm;
use regraft_graph::{Expr, Graph, Log, Node, OpKind, Outcome, Patch, Rule, Skip, Tensor, Value};

use crate::layer::is_static;
use crate::{Layer, Result, rewrite};

/// Folds each inference batch norm into the Conv, ConvTranspose, Gemm or MatMul before it.
///
/// With `σ = √(variance + ε)`, the weight becomes `W·γ/σ` and the bias `β + (b − mean)·γ/σ`. Constant
/// parameters are computed at once. Masked or trainable ones keep that arithmetic as nodes.
pub fn fold_batch_norms(graph: &mut Graph) -> Result<Log> {
    Ok(rewrite(graph, &[batch_norm_rule()])?)
}

pub(crate) fn batch_norm_rule() -> Rule<'static> {
    Rule::new("fold-batch-norm", fold_batch_norm)
}

fn fold_batch_norm(node: Node, patch: &Patch) -> Outcome {
    let norm: BatchNorm = node.view()?;
    if norm.training {
        return Err(Skip::because("it normalises by each batch's own statistics"));
    }
    let (layer, [gamma, beta, mean, variance]) = normalised_layer(node, patch)?;
    let scale = gamma / (variance + f64::from(norm.epsilon)).sqrt();
    let bias = beta + layer.added(patch).map_or(-mean, |bias| bias - mean) * scale;
    let folded = layer.rebuild(patch, layer.scaled_weight(patch, scale)?, Some(bias))?;
    patch.replace(node.output(0).ok_or(Skip::NoMatch)?, folded);
    Ok(())
}

/// The layer whose channels a batch norm scales, and the batch norm's parameters in that layer's working type.
fn normalised_layer<'g, 'p>(norm: Node<'g>, patch: &'p Patch) -> Outcome<(Layer<'g>, [Expr<'p>; 4])> {
    let [Some(input), Some(gamma), Some(beta), Some(mean), Some(variance)] =
        [0, 1, 2, 3, 4].map(|slot| norm.input(slot))
    else {
        return Err(Skip::NoMatch);
    };
    let layer = Layer::sole_producer(norm, input).map_err(|skip| match skip {
        Skip::NoMatch => Skip::because("its input does not come from a layer with a weight"),
        reason => reason,
    })?;
    if layer.channel_axis() != Some(1) {
        return Err(Skip::because(format!("axis 1 is not the channel axis of `{}`", layer.node.label())));
    }
    let parameters = [gamma, beta, mean, variance];
    if let Some(changing) = parameters.into_iter().find(|&parameter| !is_static(parameter)) {
        return Err(Skip::because(format!("`{}` can change from run to run", changing.name())));
    }
    let parameters = parameters.map(|parameter| patch.value(parameter).cast(layer.working_type()));
    Ok((layer, parameters))
}

/// Folds a Mul or an Add by one constant for each channel: a bias or a batch norm that is spelled out.
pub(crate) fn fold_scale_or_shift(node: Node, patch: &Patch) -> Outcome {
    let (OpKind::Mul | OpKind::Add, Some(output)) = (node.kind(), node.output(0)) else {
        return Err(Skip::NoMatch);
    };
    let (input, operand) = match (node.input(0), node.input(1)) {
        (Some(a), Some(b)) if b.constant().is_some() => (a, b),
        (Some(a), Some(b)) if a.constant().is_some() => (b, a),
        _ => return Err(Skip::NoMatch),
    };
    let fold = || {
        let layer = Layer::sole_producer(node, input)?;
        let vector =
            patch.constant(per_channel(&layer, operand).ok_or(Skip::NoMatch)?).cast(layer.working_type());
        let added = layer.added(patch);
        match node.kind() {
            _ if layer.quantizer().is_some() => Err(Skip::NoMatch),
            OpKind::Mul => {
                layer.rebuild(patch, layer.scaled_weight(patch, vector)?, added.map(|bias| bias * vector))
            }
            _ => layer.rebuild(
                patch,
                patch.value(layer.weight),
                Some(added.map_or(vector, |bias| bias + vector)),
            ),
        }
    };
    // Most of these nodes are ordinary arithmetic, so that one stays is no news.
    patch.replace(output, fold().map_err(|_| Skip::NoMatch)?);
    Ok(())
}

/// A constant as a vector over the layer's channels, if it is the same along every other axis of the output.
fn per_channel(layer: &Layer, operand: Value) -> Option<Tensor> {
    let (tensor, channels) = (operand.constant()?, layer.channels());
    let missing = layer.output.fact().rank()?.checked_sub(tensor.rank())?;
    let along_channels =
        layer.channel_axis()?.checked_sub(missing).is_some_and(|axis| tensor.shape()[axis] == channels);
    match tensor.len() {
        1 => tensor.take(&[channels], &vec![0; channels]).ok(),
        len if len == channels && along_channels => tensor.reshape(&[channels]).ok(),
        _ => None,
    }
}
