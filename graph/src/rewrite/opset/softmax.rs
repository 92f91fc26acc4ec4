//! Softmax, LogSoftmax and Hardmax, which before opset 13 took all axes from `axis` on as one.

use crate::{Dim, Expr, Node, Op, OpKind, Outcome, Patch, Skip};

pub(super) fn raise(node: Node, patch: &Patch) -> Outcome {
    let (x, output) = (patch.input_of(node, 0)?, node.output(0).ok_or(Skip::NoMatch)?);
    let (axis, along_last) = (node.op().int("axis").unwrap_or(1), node.op().clone().with("axis", -1));
    if axis == -1 || x.fact().rank().is_some_and(|rank| rank as i64 - 1 == axis) {
        patch.redefine(node, along_last, [x]);
        return Ok(());
    }
    // A Reshape takes a size of 0 for one to copy. That is right for the first axis alone.
    let fact = x.fact();
    let is_filled = |dim: &Dim| dim.size().is_some_and(|size| size > 0);
    let may_miscopy = fact.shape().is_none_or(|dims| !dims.iter().skip(usize::from(axis > 0)).all(is_filled));
    let back = match (may_miscopy, node.graph().opset()) {
        (true, 14..) => Op::new(OpKind::Reshape).with("allowzero", true),
        (true, _) if let Some(result) = spelled_out(node.kind(), x, axis) => {
            patch.replace(output, result);
            return Ok(());
        }
        _ => OpKind::Reshape.into(),
    };
    let rows = x.apply(Op::new(OpKind::Flatten).with("axis", axis));
    patch.replace(output, patch.rebuild(node, along_last, [rows]).apply_with(back, x.shape()));
    Ok(())
}

/// The same result without a Reshape.
fn spelled_out<'p>(kind: &OpKind, x: Expr<'p>, axis: i64) -> Option<Expr<'p>> {
    let rank = x.fact().rank().filter(|_| matches!(kind, OpKind::Softmax | OpKind::LogSoftmax))? as i64;
    let axes: Vec<_> = (axis.checked_rem_euclid(rank)?..rank).collect();
    let shifted = x - x.reduce(OpKind::ReduceMax, &axes, true);
    let powers = shifted.exp();
    let sum = powers.reduce(OpKind::ReduceSum, &axes, true);
    Some(if *kind == OpKind::Softmax { powers / sum } else { shifted - sum.log() })
}
