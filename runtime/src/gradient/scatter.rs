//! Gradients of the ops that write elements at given indices.

use regraft_graph::ops::Scatter;
use regraft_graph::{Expr, OpError, OpKind};

use super::layout::split_zeros;
use super::{GradStep, filled};

pub(super) fn scatter<'p>(step: &GradStep<'_, 'p>, slot: usize) -> Result<Expr<'p>, OpError> {
    let (data, indices, updates, dy) = (step.x(0)?, step.x(1)?, step.x(2)?, step.dy);
    let op = step.node.op();
    let reader = if *op.kind() == OpKind::ScatterND { OpKind::GatherND } else { OpKind::GatherElements };
    let read =
        |all: Expr<'p>| all.apply_with(op.clone().without("reduction").with_kind(reader.clone()), indices);
    let write =
        |how: &str, data, updates| step.patch.op(op.clone().with("reduction", how), [data, indices, updates]);
    // For each element of this input, something of the result's element that it goes into.
    let own = |all| if slot == 0 { all } else { read(all) };
    Ok(match step.node.view()? {
        Scatter::Replace if slot == 0 => write("none", dy, filled(updates, 0.0)),
        Scatter::Replace | Scatter::Add => own(dy),
        Scatter::Mean => own(dy / write("add", filled(data, 1.0), filled(updates, 1.0))),
        // Those that tie for the extreme share its gradient.
        Scatter::Max | Scatter::Min => {
            let wins = [data.equal(step.y), updates.equal(read(step.y))].map(|wins| wins.cast(dy.dtype()));
            wins[slot / 2] * own(dy / write("add", wins[0], wins[1]))
        }
        Scatter::Mul => {
            let parts = [data, updates].map(split_zeros);
            let (product, zeros) =
                (write("mul", parts[0].0, parts[1].0), write("add", parts[0].1, parts[1].1));
            let (factor, is_zero) = parts[slot / 2];
            own(zeros).equal(is_zero).select(own(dy * product) / factor, 0.0)
        }
    })
}
