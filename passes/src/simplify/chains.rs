//! Two nodes in a row that one can do.

use regraft_graph::ops::{Concat, Gather, Pad, PadMode, Slice, Transpose};
use regraft_graph::pattern::{Match, Pattern, any, constant, op, op_with_more};
use regraft_graph::{DType, Expr, Node, Op, OpKind, Outcome, Patch, Rule, Skip, Tensor, Value};

use super::shapes::same_shape;
use crate::fold::is_spelled_out;

pub(super) fn rules() -> Vec<Rule<'static>> {
    let picked = op(OpKind::Gather, [any("x"), constant("index")]).named("inner");
    let rectified = any("x").apply(OpKind::Relu).named("inner").shared();
    let rules = [
        Rule::replacing("merge-casts", twice(OpKind::Cast).shared(), merge_casts),
        Rule::replacing("merge-transposes", twice(OpKind::Transpose).shared(), merge_transposes),
        Rule::replacing("merge-slices", twice(OpKind::Slice), merge_slices),
        Rule::replacing("merge-pads", twice(OpKind::Pad), merge_pads),
        Rule::replacing("merge-expands", twice(OpKind::Expand), merge_expands),
        Rule::replacing("merge-relus", rectified.apply(OpKind::Relu), |found, patch| {
            Ok(patch.value(found["inner"]))
        }),
        Rule::replacing("keep-gathered-axis", op_with_more(OpKind::Unsqueeze, [picked]), keep_gathered_axis),
        Rule::new("merge-concats", merge_concats),
    ];
    rules.map(Rule::quiet).into()
}

/// Two factors as one. Those of 16-bit floats stay apart, since their order may be what avoids an overflow.
pub(super) fn scales() -> Rule<'static> {
    let scaled = |x: Pattern, factor| (x.clone() * constant(factor)).or(x / constant(factor));
    let x = any("x").when("a wide float", |x| matches!(x.fact().dtype(), DType::F32 | DType::F64));
    let x = x.when("no part of what a runtime fuses", |x| !is_spelled_out(x));
    let pattern = scaled(scaled(x, "first").named("inner"), "second");
    let rule = Rule::replacing("merge-scales", pattern, |found, patch| {
        let apply =
            |factor, node: Node, name| patch.op(node.op().clone(), [factor, patch.value(found[name])]);
        let (first, second) = (found["first"].constant(), found["second"].constant());
        first.zip(second).filter(|(a, b)| a.len().min(b.len()) == 1).ok_or(Skip::NoMatch)?;
        let one = patch.constant(Tensor::full(found["x"].fact().dtype(), &[], 1.0)?);
        let factor = apply(apply(one, found.producer("inner")?, "first"), found.node(), "second");
        let numbers = factor.constant().ok_or(Skip::NoMatch)?.to_floats()?;
        let is_sound = numbers.iter().all(|&number| (number as f32).is_normal());
        is_sound.then(|| patch.value(found["x"]) * factor).ok_or(Skip::NoMatch)
    });
    rule.quiet()
}

fn twice(kind: OpKind) -> Pattern {
    op_with_more(kind.clone(), [op_with_more(kind, [any("x")]).named("inner")])
}

/// The outer node again, on the inner one's input.
fn bypassed<'p>(found: &Match, patch: &'p Patch) -> Expr<'p> {
    let mut inputs = patch.inputs_of(found.node());
    inputs[0] = Some(patch.value(found["x"]));
    patch.rebuild(found.node(), found.node().op().clone(), inputs)
}

fn merge_casts<'p>(found: &Match, patch: &'p Patch) -> Outcome<Expr<'p>> {
    let [from, through, to] = [found["x"], found["inner"], found.output()].map(|value| value.fact().dtype());
    (holds_every(from, through) && to != DType::String).then(|| bypassed(found, patch)).ok_or(Skip::NoMatch)
}

/// Whether `wide` holds every value of `narrow` exactly.
fn holds_every(narrow: DType, wide: DType) -> bool {
    use DType::{BF16, Bool, F16, F32, F64};
    let digits = [(BF16, 8), (F16, 11), (F32, 24), (F64, 53)].into_iter().find(|&(float, _)| float == wide);
    let whole_numbers = digits.map(|(_, digits)| (-(1 << digits), 1 << digits)).or(wide.int_range());
    let range = if narrow == Bool { Some((0, 1)) } else { narrow.int_range() };
    matches!((narrow, wide), (F16 | BF16, F32 | F64) | (F32, F64))
        || range.zip(whole_numbers).is_some_and(|((low, high), (least, most))| least <= low && high <= most)
}

fn merge_transposes<'p>(found: &Match, patch: &'p Patch) -> Outcome<Expr<'p>> {
    let (first, second): (Transpose, Transpose) = (found.producer("inner")?.view()?, found.node().view()?);
    let perm: Vec<i64> = second.perm.iter().map(|&axis| first.perm[axis] as i64).collect();
    Ok(patch.rebuild(found.node(), Op::new(OpKind::Transpose).with("perm", perm), [patch.value(found["x"])]))
}

fn merge_slices<'p>(found: &Match, patch: &'p Patch) -> Outcome<Expr<'p>> {
    let (first, second): (Slice, Slice) = (found.producer("inner")?.view()?, found.node().view()?);
    let mut lists = [const { Vec::new() }; 4];
    for (axis, cuts) in (0..).zip(first.cuts.into_iter().zip(second.cuts)) {
        let [start, end, step] = match cuts {
            (None, None) => continue,
            (Some(cut), None) | (None, Some(cut)) => cut,
            (Some([offset @ (0..), limit @ (0..), 1]), Some([start @ (0..), end @ (0..), step @ (1..)])) => {
                [offset.saturating_add(start), offset.saturating_add(end).min(limit), step]
            }
            _ => return Err(Skip::NoMatch),
        };
        lists.iter_mut().zip([start, end, axis, step]).for_each(|(list, entry)| list.push(entry));
    }
    let (x, op) = (patch.value(found["x"]), Op::new(OpKind::Slice));
    if OpKind::Slice.slot_of("starts", found.node().graph().opset()).is_none() {
        let [starts, ends, axes, _] = lists;
        return Ok(x.apply(op.with("starts", starts).with("ends", ends).with("axes", axes)));
    }
    let lists = lists.map(|list| patch.constant(Tensor::vector(list)));
    Ok(patch.rebuild(found.node(), op, [x].into_iter().chain(lists)))
}

fn merge_pads<'p>(found: &Match, patch: &'p Patch) -> Outcome<Expr<'p>> {
    let node = found.node();
    let (first, second): (Pad, Pad) = (found.producer("inner")?.view()?, node.view()?);
    let only_adds =
        |pad: &Pad| pad.mode == PadMode::Constant && pad.pads.as_flattened().iter().all(|&n| n >= 0);
    if !(only_adds(&first) && only_adds(&second) && first.value.is_some() && first.value == second.value) {
        return Err(Skip::NoMatch);
    }
    let side =
        |side: usize| first.pads.iter().zip(&second.pads).map(move |(a, b)| a[side].saturating_add(b[side]));
    let (x, pads) = (patch.value(found["x"]), side(0).chain(side(1)).collect::<Vec<_>>());
    if OpKind::Pad.slot_of("pads", node.graph().opset()).is_none() {
        return Ok(x.apply(node.op().clone().with("pads", pads)));
    }
    let inputs = [Some(x), Some(patch.constant(Tensor::vector(pads))), patch.input_of(node, 2).ok()];
    Ok(patch.rebuild(node, node.op().clone(), inputs))
}

fn merge_expands<'p>(found: &Match, patch: &'p Patch) -> Outcome<Expr<'p>> {
    let merged = bypassed(found, patch);
    same_shape(&merged.fact(), found.output().fact()).then_some(merged).ok_or(Skip::NoMatch)
}

/// Exporters pick a size from a shape as a scalar, only to make a list of it again.
fn keep_gathered_axis<'p>(found: &Match, patch: &'p Patch) -> Outcome<Expr<'p>> {
    let gather = found.producer("inner")?;
    gather.view::<Gather>()?;
    if [found["x"], found["index"], found.output()].map(|value| value.fact().rank()) != [1, 0, 1].map(Some) {
        return Err(Skip::NoMatch);
    }
    let inputs = [patch.value(found["x"]), patch.value(found["index"]).reshape(&[1])];
    Ok(patch.rebuild(gather, gather.op().clone(), inputs))
}

/// Takes in the parts of a Concat along the same axis, and leaves out parts that are empty.
fn merge_concats(node: Node, patch: &Patch) -> Outcome {
    let concat: Concat = node.view()?;
    let is_empty =
        |part: &Value| part.fact().shape().and_then(|dims| dims.get(concat.axis)?.size()) == Some(0);
    let mut parts = Vec::new();
    for part in node.inputs().flatten().filter(|part| !is_empty(part)) {
        match part.producer().filter(|inner| part.uses() == 1 && inner.view() == Ok(concat)) {
            Some(inner) => parts.extend(inner.inputs().flatten()),
            None => parts.push(part),
        }
    }
    if parts.is_empty() || parts.iter().copied().eq(node.inputs().flatten()) {
        return Err(Skip::NoMatch);
    }
    patch.redefine(node, node.op().clone(), parts.into_iter().map(|part| patch.value(part)));
    Ok(())
}
