//! One node, as it is for operands whose axes are in another order.

use regraft_graph::ops::{Class, Concat, Pad, Reduce, Slice, Softmax, Split};
use regraft_graph::{Expr, Node, Op, OpKind, Outcome, Patch, Tensor, Value};

use super::{inverse, transposed};

/// The inputs of a node that come in its layout. Constants are transposed ahead of time, and settings have none.
pub(super) fn operands(node: Node<'_>) -> impl Iterator<Item = Value<'_>> {
    data(node).filter(|value| value.constant().is_none() && value.fact().rank() != Some(0))
}

fn data(node: Node<'_>) -> impl Iterator<Item = Value<'_>> {
    let takes_all =
        matches!(node.kind().class(), Class::Broadcast | Class::Compare) || *node.kind() == OpKind::Concat;
    node.inputs().take(if takes_all { usize::MAX } else { 1 }).flatten()
}

pub(super) struct Relaid<'g> {
    node: Node<'g>,
    op: Op,
    /// The lists that name axes or go by them, which are attributes or inputs as the opset has it.
    lists: Vec<(&'static str, Vec<i64>)>,
    /// Whether the result has fewer axes, which are in the same order either way.
    ends_region: bool,
}

impl<'g> Relaid<'g> {
    /// None unless the op works in any layout.
    pub fn of(node: Node<'g>, order: &[usize]) -> Option<Self> {
        let fits = |value: Value| value.fact().rank() == Some(order.len());
        (operands(node).next().is_some() && operands(node).all(fits)).then_some(())?;
        let (places, mut op, mut lists) = (inverse(order), node.op().clone(), Vec::new());
        let (place, mut ends_region) = (|axis: usize| places[axis] as i64, false);
        match (node.kind(), node.kind().class()) {
            (OpKind::CastLike | OpKind::Dropout | OpKind::ApplyMask, _) => return None,
            (_, Class::Unary | Class::Broadcast | Class::Compare) => {}
            (OpKind::Concat, _) => op = op.with("axis", place(node.view::<Concat>().ok()?.axis)),
            (OpKind::Split, _) => op = op.with("axis", place(node.view::<Split>().ok()?.axis)),
            (OpKind::Softmax | OpKind::LogSoftmax, _) if node.graph().opset() >= 13 => {
                op = op.with("axis", place(node.view::<Softmax>().ok()?.axes[0]));
            }
            (OpKind::Pad, _) if node.input(3).is_none() => {
                let pads = node.view::<Pad>().ok()?.pads;
                lists.push((
                    "pads",
                    [0, 1].map(|side| Vec::from_iter(order.iter().map(|&axis| pads[axis][side]))).concat(),
                ));
            }
            (OpKind::Slice, _) => {
                node.view::<Slice>().ok()?;
                let (call, rank) = (node.call(), order.len() as i64);
                let count = call.list("starts", 1).ok()??.len() as i64;
                let axes = call.list("axes", 3).ok()?.unwrap_or_else(|| (0..count).collect());
                lists.push(("axes", axes.iter().map(|axis| place(axis.rem_euclid(rank) as usize)).collect()));
            }
            (OpKind::GlobalAveragePool | OpKind::GlobalMaxPool, _) => return None,
            (_, Class::Reduce) => {
                let Reduce { axes, keep_dims, .. } = node.view().ok()?;
                let others_stay = order.iter().filter(|axis| !axes.contains(axis)).is_sorted();
                (!axes.is_empty() && (keep_dims || (others_stay && axes.len() < order.len())))
                    .then_some(())?;
                lists.push(("axes", axes.into_iter().map(place).collect()));
                ends_region = !keep_dims;
            }
            _ => return None,
        }
        let is_sound = node.outputs().all(|output| output.is_some_and(|output| ends_region || fits(output)));
        is_sound.then_some(Self { node, op, lists, ends_region })
    }

    /// The outputs that are in the new layout.
    pub fn results(&self) -> impl Iterator<Item = Value<'g>> {
        self.node.outputs().flatten().filter(|_| !self.ends_region)
    }

    /// Builds the node on the `relaid` operands, and returns its outputs.
    pub fn build<'p>(
        &self,
        patch: &'p Patch,
        order: &[usize],
        relaid: impl Fn(Value) -> Option<Expr<'p>>,
    ) -> Outcome<Vec<Expr<'p>>> {
        let (node, mut op, mut inputs) = (self.node, self.op.clone(), patch.inputs_of(self.node));
        for (input, value) in inputs.iter_mut().flatten().zip(data(node)) {
            *input = match (relaid(value), value.constant()) {
                (Some(operand), _) => operand,
                (None, Some(tensor)) if tensor.len() > 1 || tensor.rank() == order.len() => {
                    let shape = [&vec![1; order.len() - tensor.rank()], tensor.shape()].concat();
                    transposed(patch.constant(tensor.reshape(&shape)?), order.iter().copied())
                        .named(value.name())
                }
                _ => *input,
            };
        }
        for (name, list) in self.lists.clone() {
            let Some(slot) = node.kind().slot_of(name, node.graph().opset()) else {
                op = op.with(name, list);
                continue;
            };
            // The lists of a Slice must have one type.
            let list = patch.constant(Tensor::vector(list));
            inputs.resize(inputs.len().max(slot + 1), None);
            inputs[slot] = Some(inputs[1].map_or(list, |first| list.cast(first.dtype())));
        }
        let outputs = patch.rebuild_with_outputs(node, op, inputs, node.outputs().len());
        if self.ends_region {
            patch.replace_outputs(node, outputs.clone());
        }
        Ok(outputs)
    }
}
