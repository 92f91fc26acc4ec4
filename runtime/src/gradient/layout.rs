//! Gradients of the ops that move or combine elements along axes.

use regraft_graph::ops::{Concat, CumSum, Reduce, Softmax, Transpose};
use regraft_graph::{Expr, Op, OpError, OpKind, Tensor};

use super::GradStep;

fn signed(axes: &[usize]) -> Vec<i64> {
    axes.iter().map(|&axis| axis as i64).collect()
}

pub(super) fn transpose<'p>(step: &GradStep<'_, 'p>) -> Result<Expr<'p>, OpError> {
    let Transpose { perm, .. } = step.node.view()?;
    let mut inverse: Vec<usize> = (0..perm.len()).collect();
    inverse.sort_by_key(|&axis| perm[axis]);
    Ok(step.dy.transpose(&signed(&inverse)))
}

pub(super) fn concat<'p>(step: &GradStep<'_, 'p>, slot: usize) -> Result<Expr<'p>, OpError> {
    let Concat { axis, .. } = step.node.view()?;
    let axis = step.patch.constant(Tensor::vector([axis as i64]));
    let size = |part: &Expr<'p>| part.shape().apply_with(Op::new(OpKind::Gather), axis);
    let zero = step.patch.constant(Tensor::vector([0i64]));
    let start = step.inputs[..slot].iter().flatten().fold(zero, |start, part| start + size(part));
    let part = step.patch.op(OpKind::Slice, [step.dy, start, start + size(&step.x(slot)?), axis]);
    // With open sizes the slice's shape is unknown, but it is the input's.
    Ok(super::reshape_like(part, step.x(slot)?))
}

pub(super) fn reduce<'p>(step: &GradStep<'_, 'p>) -> Result<Expr<'p>, OpError> {
    let (Reduce { axes, keep_dims, .. }, x) = (step.node.view()?, step.x(0)?);
    let axes = signed(&axes);
    let [y, dy] = [step.y, step.dy].map(|reduced| if keep_dims { reduced } else { reduced.unsqueeze(&axes) });
    let spread = |reduced: Expr<'p>| reduced.apply_with(OpKind::Expand, x.shape());
    Ok(match step.node.kind() {
        OpKind::ReduceL1 => dy * x.apply(OpKind::Sign),
        OpKind::ReduceSumSquare => dy * 2.0 * x,
        OpKind::ReduceL2 => dy / split_zeros(y).0 * x,
        OpKind::ReduceLogSumExp => dy * (x - y).exp(),
        _ if axes.is_empty() => dy,
        OpKind::ReduceSum => spread(dy),
        // The product of all other elements, without dividing by 0.
        OpKind::ReduceProd => {
            let (factor, is_zero) = split_zeros(x);
            let others = factor.reduce(OpKind::ReduceProd, &axes, true) / factor;
            is_zero.reduce(OpKind::ReduceSum, &axes, true).equal(is_zero).select(dy * others, 0.0)
        }
        OpKind::ReduceMean | OpKind::GlobalAveragePool => {
            spread(dy / (x.apply(OpKind::Size) / y.apply(OpKind::Size).max(1.0)).cast(x.dtype()))
        }
        // Elements that tie for the extreme share its gradient.
        _ => {
            let winners = x.equal(y).cast(x.dtype());
            winners * (dy / winners.reduce(OpKind::ReduceSum, &axes, true))
        }
    })
}

/// `x` with 1 in place of each 0, and 1 in just those places.
pub(super) fn split_zeros(x: Expr<'_>) -> (Expr<'_>, Expr<'_>) {
    let is_zero = x.equal(0.0).cast(x.dtype());
    (x + is_zero, is_zero)
}

pub(super) fn cum_sum<'p>(step: &GradStep<'_, 'p>) -> Result<Expr<'p>, OpError> {
    let CumSum { reverse, .. } = step.node.view()?;
    Ok(step.dy.apply_with(step.node.op().clone().with("reverse", !reverse), step.x(1)?))
}

/// The gradient of the start or of the step.
pub(super) fn range<'p>(step: &GradStep<'_, 'p>, slot: usize) -> Result<Expr<'p>, OpError> {
    let each = if slot == 0 { step.dy } else { step.dy * (step.y - step.x(0)?) / step.x(2)? };
    Ok(super::reshape_like(each.sum(&[]), step.x(slot)?))
}

pub(super) fn softmax<'p>(step: &GradStep<'_, 'p>) -> Result<Expr<'p>, OpError> {
    let (Softmax { axes, .. }, y, dy) = (step.node.view()?, step.y, step.dy);
    let sum = |x: Expr<'p>| x.reduce(OpKind::ReduceSum, &signed(&axes), true);
    Ok(if *step.node.kind() == OpKind::Softmax { y * (dy - sum(dy * y)) } else { dy - y.exp() * sum(dy) })
}
