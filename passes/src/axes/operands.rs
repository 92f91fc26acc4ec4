//! Operands that have the old size where their fellows are open, such as a class token or a first state.

use regraft_graph::ops::{Class, Concat};
use regraft_graph::{Expr, Node, Op, OpKind, Outcome, Patch, Skip, Tensor, Value};

use super::Before;
use super::factors::{Factor, Factors};

/// Two axes, each as a slot and an axis of that input, whose sizes must fit.
struct Tie {
    open: (usize, usize),
    fixed: (usize, usize),
    /// Whether a size of 1 fits any.
    broadcasts: bool,
}

/// Cuts such operands down to what they repeat, and repeats that as often as the open axis needs.
pub(super) fn follow(node: Node, patch: &Patch, before: &Before, factors: &Factors) -> Outcome {
    let (mut inputs, mut done) = (patch.inputs_of(node), Vec::new());
    for Tie { open, fixed: (slot, axis), broadcasts } in ties(node) {
        let (Some(leader), Some(operand), Some(mut value)) =
            (node.input(open.0), node.input(slot), inputs[slot])
        else {
            continue;
        };
        let Some(size) = before.opened(leader, open.1) else { continue };
        let dims = operand.fact().shape().unwrap_or_default();
        let is_fixed = dims.get(axis).is_some_and(|dim| dim.size() == Some(size));
        if !is_fixed || (broadcasts && size == 1) || done.contains(&(slot, axis)) {
            continue;
        }
        // What follows the last open factor is the same for each of its indices.
        let mut repeats = factors.of(leader, before)?.swap_remove(open.1);
        let inner = repeats.split_off(repeats.iter().rposition(Factor::is_open).map_or(0, |last| last + 1));
        let period = inner.iter().map(|factor| factor.was).product();
        if period < size {
            value = first_period(operand, value, axis, period, before)?;
        }
        if period > 1 || !broadcasts {
            let times = |each| factors.size(if each == axis { &repeats } else { &[] }, node, patch);
            let times = (0..dims.len()).map(times).collect::<Outcome<Vec<_>>>()?;
            value = value.apply_with(OpKind::Tile, patch.op(Op::new(OpKind::Concat).with("axis", 0), times));
        }
        inputs[slot] = Some(value);
        done.push((slot, axis));
    }
    if done.is_empty() {
        return Err(Skip::NoMatch);
    }
    patch.redefine(node, node.op().clone(), inputs);
    Ok(())
}

fn ties(node: Node) -> Vec<Tie> {
    let rank = |slot| node.input(slot).and_then(|input| input.fact().rank()).unwrap_or(0);
    let slots = 0..node.inputs().len();
    let pairs = slots.clone().flat_map(|open| slots.clone().map(move |fixed| (open, fixed)));
    let from_the_back = |skipped: usize| {
        let ties = pairs.clone().flat_map(|(a, b)| {
            (skipped + 1..=rank(a).min(rank(b))).map(move |back| Tie {
                open: (a, rank(a) - back),
                fixed: (b, rank(b) - back),
                broadcasts: true,
            })
        });
        ties.collect()
    };
    match (node.kind(), node.kind().class()) {
        (OpKind::Where, _) | (_, Class::Broadcast | Class::Compare) => from_the_back(0),
        (OpKind::MatMul, _) => from_the_back(2),
        (OpKind::Gemm, _) if rank(2) == 2 => vec![Tie { open: (0, 0), fixed: (2, 0), broadcasts: true }],
        (OpKind::LSTM | OpKind::GRU, _) => {
            let batch = usize::from(node.op().int("layout") != Some(1));
            let states = [(4, 0), (5, batch), (6, batch)];
            states.map(|fixed| Tie { open: (0, batch), fixed, broadcasts: false }).into()
        }
        _ if let Ok(Concat { axis: joined, .. }) = node.view() => {
            let axes = (0..rank(0)).filter(|&axis| axis != joined);
            let tie = |axis| move |(a, b)| Tie { open: (a, axis), fixed: (b, axis), broadcasts: false };
            axes.flat_map(|axis| pairs.clone().map(tie(axis))).collect()
        }
        _ => Vec::new(),
    }
}

/// The first `period` indices of an axis of `value`, if `operand`, which it stands for, only repeats those.
fn first_period<'p>(
    operand: Value,
    value: Expr<'p>,
    axis: usize,
    period: usize,
    before: &Before,
) -> Outcome<Expr<'p>> {
    let tensor = before.tensor(operand)?;
    let (size, inner) = (tensor.shape()[axis], tensor.shape()[axis + 1..].iter().product::<usize>());
    let first = |place: usize| place - place / inner % size / period * period * inner;
    if tensor.take(tensor.shape(), &Vec::from_iter((0..tensor.len()).map(first)))? != tensor {
        let name = operand.name();
        return Err(Skip::because(format!(
            "its operand `{name}` differs along the {size} indices that the axis had"
        )));
    }
    let indices = Tensor::from_fn(&[period], |index| index as i64);
    Ok(value.apply_with(Op::new(OpKind::Gather).with("axis", axis as i64), indices))
}
