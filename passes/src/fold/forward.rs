//! Folding a batch norm, a scale or a shift into the layer after it.

use std::sync::LazyLock;

use regraft_graph::ops::{Conv, Gemm};
use regraft_graph::pattern::{Pattern, any, constant};
use regraft_graph::{Expr, Node, OpKind, Outcome, Patch, Rule, Skip, Value};

use super::affine::{Affine, finite};
use super::backward::is_cheap_to_change;
use crate::Layer;

/// A larger shift cancels most of the input, whose digits the layer would then lose in its sum.
const LARGEST_SHIFT: f64 = 32.0;

pub(crate) fn forward_rule() -> Rule<'static> {
    Rule::new("fold-into-next-layer", |node, patch| {
        let affine = Affine::of(node)?;
        // A scale or shift that stays is ordinary arithmetic, so only a batch norm gets a reason in the log.
        fold(affine, patch).map_err(|skip| if affine.is_batch_norm() { skip } else { Skip::NoMatch })
    })
}

fn fold(affine: Affine, patch: &Patch) -> Outcome {
    let next = affine.output.sole_consumer().filter(|next| next.scope() == affine.output.scope());
    let layer = Layer::of(next.ok_or(Skip::NoMatch)?)?;
    let fits = layer.input == affine.output
        && layer.weight.fact().dtype() == affine.working_type()
        && is_cheap_to_change(&layer);
    let axis = input_axis(&layer).filter(|_| fits && !is_spelled_out(affine.input)).ok_or(Skip::NoMatch)?;

    let (shape, groups) = (&layer.shape, layer.groups as i64);
    let inputs = shape[layer.input_axis] as i64;
    let vectors = affine.along(patch, axis, (groups * inputs) as usize)?;
    // As [groups, outputs, inputs, taps], or as [1, 1, inputs, outputs] if the inputs come first.
    let outputs_before = if layer.input_axis == 1 { shape[0] as i64 / groups } else { 1 };
    let weight = patch.value(layer.weight).reshape(&[groups, outputs_before, inputs, -1]);
    let spread = [groups, 1, inputs, 1];

    let mut bias = layer.effective_bias(patch);
    if let Some(shift) = vectors.shift {
        check_shift(layer.node, shift)?;
        let summed: &[i64] = if layer.input_axis == 1 { &[2, 3] } else { &[2] };
        let alpha = layer.node.view().map_or(1.0, |gemm: Gemm| f64::from(gemm.alpha));
        let added = (weight * shift.reshape(&spread)).sum(summed).reshape(&[-1]) * alpha;
        bias = Some(bias.map_or(added, |bias| bias + added));
    }
    let weight = match vectors.scale {
        Some(scale) => {
            let shape: Vec<_> = shape.iter().map(|&size| size as i64).collect();
            finite((weight * scale.reshape(&spread)).reshape(&shape))?.named(layer.weight_name())
        }
        None => patch.value(layer.weight),
    };
    patch.replace(layer.output, Layer { input: affine.input, ..layer.clone() }.rebuild(patch, weight, bias)?);
    Ok(())
}

/// Whether `value` is a Gelu or a layer norm in parts, but for its last factor or shift. In an opset without
/// the op, runtimes fuse those parts themselves, and only if all are there.
pub(crate) fn is_spelled_out(value: Value) -> bool {
    static PARTS: LazyLock<Pattern> = LazyLock::new(|| {
        let gate = any("x").apply(OpKind::Erf).or(any("x").apply(OpKind::Tanh)) + 1.0;
        let normalised = any("x") / (any("variance") + constant("epsilon")).apply(OpKind::Sqrt);
        (any("gated") * gate).or(normalised.clone() * constant("gamma")).or(normalised)
    });
    value.producer().is_some_and(|node| PARTS.matches(node).is_ok())
}

/// The axis of the layer's input that its weight sums over.
fn input_axis(layer: &Layer) -> Option<usize> {
    let rank = layer.input.fact().rank()?;
    match layer.node.kind() {
        OpKind::Conv => Some(1),
        OpKind::Gemm => {
            layer.node.view().is_ok_and(|gemm: Gemm| !gemm.trans_a).then(|| rank.checked_sub(1))?
        }
        OpKind::MatMul if layer.weight_slot() == 1 && layer.shape.len() == 2 => rank.checked_sub(1),
        _ => None,
    }
}

fn check_shift(layer: Node, shift: Expr) -> Outcome {
    let is_padded =
        |conv: Conv| conv.window.pads().is_none_or(|pads| pads.iter().any(|&pads| pads != [0; 2]));
    let label = layer.label();
    if layer.view().is_ok_and(is_padded) {
        return Err(Skip::because(format!("`{label}` pads with zeros, which the shift would change")));
    }
    if shift.constant().ok_or(Skip::NoMatch)?.to_floats()?.iter().any(|shift| shift.abs() > LARGEST_SHIFT) {
        return Err(Skip::because(format!("its shift is so large that `{label}` would lose digits")));
    }
    Ok(())
}
