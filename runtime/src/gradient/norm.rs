//! Gradients of the ops that normalise by statistics of their own input.

use regraft_graph::ops::{Norm, Over};
use regraft_graph::{Expr, Op, OpError, OpKind};

use super::{GradStep, reshape_like, unbroadcast};

pub(super) fn norm<'p>(step: &GradStep<'_, 'p>, slot: usize) -> Result<Expr<'p>, OpError> {
    let (Norm { over, centered, epsilon, .. }, x, scale) = (step.node.view()?, step.x(0)?, step.x(1)?);
    // Two views of a tensor like x: with what is normalised together as the last axis, and as the scale
    // broadcasts to it.
    let rows = |like_x: Expr<'p>| match over {
        Over::AxesFrom(axis) => like_x.apply(Op::new(OpKind::Flatten).with("axis", axis as i64)),
        Over::Groups(groups) => like_x.reshape(&[0, groups as i64, -1]),
        Over::Channels => like_x.reshape(&[0, 0, -1]),
    };
    let by_channel = !matches!(over, Over::AxesFrom(_));
    let count = if by_channel { step.node.call().sizes(1)?.iter().product::<usize>() } else { 0 };
    let spread = |like_x: Expr<'p>| if by_channel { like_x.reshape(&[0, count as i64, -1]) } else { like_x };
    let column = |vector: Expr<'p>| if by_channel { vector.unsqueeze(&[1]) } else { vector }.cast(x.dtype());

    let mean = |rows: Expr<'p>| rows.reduce(OpKind::ReduceMean, &[-1], true);
    let center = |rows: Expr<'p>| if centered { rows - mean(rows) } else { rows };
    let deviation = center(rows(x));
    let factor = 1.0 / (mean(deviation * deviation) + f64::from(epsilon)).sqrt();
    let (unit, dy, input) = (deviation * factor, spread(step.dy.cast(x.dtype())), step.x(slot)?);
    let gradient = match slot {
        0 => {
            let scaled = rows(reshape_like(dy * column(scale), x));
            (center(scaled) - unit * mean(scaled * unit)) * factor
        }
        1 => unbroadcast(dy * spread(reshape_like(unit, x)), column(input)),
        _ => unbroadcast(dy, column(input)),
    };
    Ok(reshape_like(gradient, input).cast(input.dtype()))
}
