//! Folding a scale or a shift into the layer before it.

use regraft_graph::{DType, Expr, Node, OpKind, Outcome, Patch, Rule, Skip, Value};

use super::affine::Affine;
use crate::Layer;
use crate::simplify::MOST_GROWTH;

/// A smaller factor may push the weights of an f16 layer among the subnormal numbers, which have few digits.
const LEAST_F16_SCALE: f64 = 1.0 / 64.0;

/// The rule gives no reasons, since most scales and shifts that stay are ordinary arithmetic.
pub(crate) fn affine_rule() -> Rule<'static> {
    Rule::new("fold-scale-or-shift", fold_scale_or_shift).quiet()
}

/// Moves a bias that stands between a layer and its batch norm into the layer, so that the two can fold.
pub(crate) fn bias_rule() -> Rule<'static> {
    let rule = Rule::new("fold-bias", |node, patch| {
        let reader = node.output(0).and_then(Value::sole_consumer).map(Node::kind);
        match (node.kind(), reader) {
            (OpKind::Add, Some(OpKind::BatchNormalization)) => fold_scale_or_shift(node, patch),
            _ => Err(Skip::NoMatch),
        }
    });
    rule.quiet()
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
    let bias = layer.effective_bias(patch).map_or(shift, |bias| bias + shift);
    patch.replace(output, layer.rebuild(patch, patch.value(layer.weight), Some(bias))?);
    Ok(())
}

fn fold_scale_or_shift(node: Node, patch: &Patch) -> Outcome {
    let affine = Affine::of(node).ok().filter(|affine| !affine.is_batch_norm()).ok_or(Skip::NoMatch)?;
    let layer = Layer::sole_producer(node, affine.input)?;
    let vectors = affine.along(patch, layer.channel_axis().ok_or(Skip::NoMatch)?, layer.channels())?;
    let weight = match vectors.scale {
        _ if layer.quantizer().is_some() => return Err(Skip::NoMatch),
        Some(_) if !is_cheap_to_change(&layer) => return Err(Skip::NoMatch),
        Some(scale) if underflows(&layer, scale) => return Err(Skip::NoMatch),
        Some(scale) => layer.scaled_weight(patch, scale)?,
        None => patch.value(layer.weight),
    };
    patch.replace(affine.output, layer.rebuild(patch, weight, vectors.apply(layer.effective_bias(patch)))?);
    Ok(())
}

fn underflows(layer: &Layer, scale: Expr) -> bool {
    let factors = scale.constant().and_then(|scale| scale.to_floats().ok()).unwrap_or_default();
    layer.weight.fact().dtype() == DType::F16 && factors.iter().all(|factor| factor.abs() < LEAST_F16_SCALE)
}

/// Whether the weight can change with no large copy of it stored, or computed in every run.
pub(super) fn is_cheap_to_change(layer: &Layer) -> bool {
    let Some(weight) = layer.weight.constant() else { return false };
    layer.weight.uses() == 1 || weight.bytes().len() <= MOST_GROWTH
}
