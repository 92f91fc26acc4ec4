//! Folding a constant scale or shift of each channel into the layer before it.

use regraft_graph::{Node, OpKind, Outcome, Patch, Rule, Skip, Tensor, Value};

use crate::Layer;

pub(crate) fn affine_rule() -> Rule<'static> {
    Rule::new("fold-scale-or-shift", fold_scale_or_shift)
}

/// Moves a bias that stands between a layer and its batch norm into the layer, so that the two can fold.
pub(crate) fn bias_rule() -> Rule<'static> {
    Rule::new("fold-bias", |node, patch| {
        let reader = node.output(0).and_then(Value::sole_consumer).map(Node::kind);
        match (node.kind(), reader) {
            (OpKind::Add, Some(OpKind::BatchNormalization)) => fold_scale_or_shift(node, patch),
            _ => Err(Skip::NoMatch),
        }
    })
}

/// Makes a bias of the ScaleShift that a folded batch norm leaves once it is frozen.
pub(crate) fn fold_frozen_shift(node: Node, patch: &Patch) -> Outcome {
    let (OpKind::ScaleShift, Some(input), Some(output)) = (node.kind(), node.input(0), node.output(0)) else {
        return Err(Skip::NoMatch);
    };
    if node.call().tensor(2)?.to_floats()?.iter().any(|&scale| scale != 1.0) {
        return Err(Skip::NoMatch);
    }
    let layer = Layer::sole_producer(node, input)?;
    let shift = (patch.input_of(node, 3)? - patch.input_of(node, 1)?).cast(layer.working_type());
    let bias = layer.added(patch).map_or(shift, |bias| bias + shift);
    patch.replace(output, layer.rebuild(patch, patch.value(layer.weight), Some(bias))?);
    Ok(())
}

/// Folds a Mul or an Add by one constant for each channel: a bias or a batch norm that is spelled out.
fn fold_scale_or_shift(node: Node, patch: &Patch) -> Outcome {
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
