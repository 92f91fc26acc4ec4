//! Work that a Conv or a Gemm can do on the side.

use regraft_graph::ops::{Conv, Pad, PadMode, Transpose};
use regraft_graph::pattern::{any, constant, op, op_with_more};
use regraft_graph::{Node, OpKind, Outcome, Patch, Rule, Skip, Value};

use super::identities::fits_within;

/// Larger amounts are left in their Pad, so that their sum with a Conv's own cannot overflow.
const LARGEST_PAD: i64 = 1 << 24;

pub(super) fn rules() -> Vec<Rule<'static>> {
    [pad_into_conv(), gemm(), Rule::new("fold-transpose", transpose_into_gemm)].map(Rule::quiet).into()
}

fn pad_into_conv() -> Rule<'static> {
    let padded = op_with_more(OpKind::Pad, [any("x")]).named("padded").shared();
    Rule::replacing("fold-pad", op_with_more(OpKind::Conv, [padded]), |found, patch| {
        let (conv, pad): (_, Pad) = (found.node(), found.producer("padded")?.view()?);
        let (own, (outer, spatial)) =
            (conv.view::<Conv>()?.window.pads(), pad.pads.split_at(pad.pads.len().min(2)));
        let adds_zeros = (pad.mode, pad.value) == (PadMode::Constant, Some(0.0))
            && outer == [[0; 2]; 2]
            && spatial.as_flattened().iter().all(|amount| (0..LARGEST_PAD).contains(amount));
        let own = &own.filter(|_| adds_zeros).ok_or(Skip::NoMatch)?;
        let side =
            |side: usize| spatial.iter().zip(own).map(move |(added, own)| added[side] + own[side] as i64);
        let op =
            conv.op().clone().without("auto_pad").with("pads", side(0).chain(side(1)).collect::<Vec<_>>());
        let mut inputs = patch.inputs_of(conv);
        inputs[0] = Some(patch.value(found["x"]));
        Ok(patch.rebuild(conv, op, inputs))
    })
}

fn gemm() -> Rule<'static> {
    let is_matrix = |value: Value| value.fact().rank() == Some(2) && value.fact().dtype().is_float();
    let product = op(OpKind::MatMul, ["a", "b"].map(|name| any(name).when("a float matrix", is_matrix)));
    Rule::replacing("fuse-gemm", product.named("product") + constant("bias"), |found, patch| {
        let bias = found["bias"].constant().filter(|bias| fits_within(bias, found["product"].fact()));
        bias.ok_or(Skip::NoMatch)?;
        let inputs = ["a", "b", "bias"].map(|name| patch.value(found[name]));
        Ok(patch.rebuild(found.producer("product")?, OpKind::Gemm.into(), inputs))
    })
}

fn transpose_into_gemm(node: Node, patch: &Patch) -> Outcome {
    let transposed = [(0, "transA"), (1, "transB")].into_iter().find_map(|(slot, flag)| {
        let transpose = node.input(slot).filter(|_| *node.kind() == OpKind::Gemm)?.producer()?;
        let swaps = transpose.view().is_ok_and(|Transpose { perm, .. }| perm == [1, 0]);
        Some((slot, flag, transpose.input(0).filter(|_| swaps)?))
    });
    let (slot, flag, source) = transposed.ok_or(Skip::NoMatch)?;
    let mut inputs = patch.inputs_of(node);
    inputs[slot] = Some(patch.value(source));
    patch.redefine(node, node.op().clone().with(flag, node.op().int(flag).unwrap_or(0) == 0), inputs);
    Ok(())
}
