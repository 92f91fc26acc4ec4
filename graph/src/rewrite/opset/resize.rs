//! The forms of Resize that later opsets have no attribute for.

use super::Raised;
use crate::{DType, Expr, Node, OpKind, Operand, Outcome, Skip, Tensor};

const MAPPING: &str = "coordinate_transformation_mode";

/// Before opset 11 the nearest neighbour was the one below when enlarging, and above when shrinking.
pub(super) fn raise_to_11(node: Node, Raised { patch, op, inputs }: Raised) -> Outcome {
    let [Some(x), Some(scales)] = inputs[..] else { return Err(Skip::because("it has no scales")) };
    let has_one_rounding =
        *op.kind() == OpKind::Upsample || op.string("mode").is_some_and(|mode| mode != "nearest");
    let op = op.with_kind(OpKind::Resize).with(MAPPING, "asymmetric");
    let rounding = |mode| op.clone().with("nearest_mode", mode);
    let (known, crop) = (
        scales.constant().map(|all| all.to_floats()).transpose()?,
        patch.constant(Tensor::vector([0f32; 0])),
    );
    let all = |holds: fn(&f64) -> bool| known.as_ref().is_some_and(|scales| scales.iter().all(holds));
    if has_one_rounding || all(|&scale| scale >= 1.0) {
        patch.redefine(node, rounding("floor"), [x, crop, scales]);
    } else if all(|&scale| scale <= 1.0) {
        patch.redefine(node, rounding("ceil"), [x, crop, scales]);
    } else {
        let shrunk = patch.op(rounding("ceil"), [x, crop, scales.min(1.0)]);
        patch.redefine(node, rounding("floor"), [shrunk, crop, scales.max(1.0)]);
    }
    Ok(())
}

/// Opset 13 dropped `tf_half_pixel_for_nn`, which samples half a pixel after `half_pixel` does.
pub(super) fn raise_to_13(node: Node, Raised { patch, op, mut inputs }: Raised) -> Outcome {
    // An empty tensor no longer stands for scales that are left out.
    let is_given = |input: &Expr| input.fact().sizes() != Some(vec![0]);
    let dropped = inputs.get_mut(2).and_then(|scales| scales.take_if(|scales| !is_given(scales)));
    if op.string(MAPPING) != Some("tf_half_pixel_for_nn") {
        return dropped.map(|_| patch.redefine(node, op, inputs)).ok_or(Skip::NoMatch);
    }
    let same_rounding = match (op.string("mode").unwrap_or("nearest"), op.string("nearest_mode")) {
        ("nearest", Some("floor")) => Some("round_prefer_ceil"),
        ("nearest", Some("round_prefer_floor") | None) => Some("ceil"),
        _ => None,
    };
    if let Some(rounding) = same_rounding {
        patch.redefine(node, op.with(MAPPING, "half_pixel").with("nearest_mode", rounding), inputs);
        return Ok(());
    }

    // The same places are every second one of a result that is twice as fine.
    let x = patch.input_of(node, 0)?;
    let (slot, unchanged) = match inputs.get(3).copied().flatten().filter(is_given) {
        Some(sizes) => (3, sizes.equal(x.shape())),
        None => (2, patch.input_of(node, 2)?.equal(1.0)),
    };
    let starts = unchanged.apply(OpKind::Not).cast(DType::I64);
    let (steps, target) = (starts + 1.0, patch.input_of(node, slot)?);
    inputs[slot] = Some(target * steps.cast(target.dtype()));
    let fine = patch.rebuild(node, op.with(MAPPING, "asymmetric"), inputs);
    let ends = Tensor::scalar(i64::MAX).beside(x).apply_with(OpKind::Expand, starts.shape());
    patch.replace_outputs(
        node,
        [patch.op(OpKind::Slice, [Some(fine), Some(starts), Some(ends), None, Some(steps)])],
    );
    Ok(())
}
