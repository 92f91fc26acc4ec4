//! Carrying open axes through the nodes that keep elements in their order.

use regraft_graph::ops::{Call, Gather};
use regraft_graph::{Dim, Expr, Fact, Node, Op, OpKind, Outcome, Patch, Skip, Tensor, Value};
use regraft_runtime::evaluate;

use super::Before;
use super::factors::{Factor, Factors, product};
use super::regroup::{moved_axis, regroup};

pub(super) fn reshape(node: Node, patch: &Patch, before: &Before, factors: &mut Factors) -> Outcome {
    let (input, output) = node.input(0).zip(node.output(0)).ok_or(Skip::NoMatch)?;
    let from = factors.of(input, before)?;
    if *node.kind() == OpKind::Flatten {
        let (front, back) = from.split_at(flattened_at(node, from.len()));
        factors.merge(&front.concat());
        factors.merge(&back.concat());
        return Err(Skip::NoMatch);
    }
    let sizes = before.sizes(output)?;
    if *node.kind() == OpKind::Reshape
        && !follows_input(node, before)
        && let Some((old, new)) = moved_axis(&from, &sizes)
    {
        let (front, to) = (moved(&from, old, 0), moved(&sizes, new, 0));
        let order = |rank: usize, from, to| moved(&Vec::from_iter(0..rank as i64), from, to);
        let to = regroup(&front, &to)?;
        to.iter().for_each(|axis| factors.merge(axis));
        let input = patch.value(input).transpose(&order(from.len(), old, 0));
        let reshaped = input.apply_with(Op::new(OpKind::Reshape), target(input, &to, node, patch, factors)?);
        patch.replace(output, reshaped.transpose(&order(to.len(), 0, new)));
        return Ok(());
    }
    let to = regroup(&from, &sizes)?;
    to.iter().for_each(|axis| factors.merge(axis));
    let is_right = match node.kind() {
        OpKind::Reshape => has_shape(output, &to) || follows_input(node, before),
        OpKind::Squeeze
            if open_axes(&to) < open_axes(&from) || to.iter().any(|axis| is_merged(axis, &from)) =>
        {
            return Err(Skip::because("it drops the axis"));
        }
        OpKind::Squeeze => has_shape(output, &to),
        _ => true,
    };
    if is_right { Err(Skip::NoMatch) } else { redefine(node, patch, &to, factors) }
}

/// Exporters write `x[arange(batch)]` with the indices spelled out. If those take all in order, it is a reshape.
pub(super) fn gather(node: Node, patch: &Patch, before: &Before, factors: &mut Factors) -> Outcome {
    let [Some(input), Some(indices), Some(output)] = [node.input(0), node.input(1), node.output(0)] else {
        return Err(Skip::NoMatch);
    };
    let mut indexed = match node.view() {
        Ok(Gather { axis, .. }) => axis..axis + 1,
        Err(_) => {
            0..node.op().int("batch_dims").unwrap_or(0) as usize + before.sizes(indices)?.pop().unwrap_or(0)
        }
    };
    if !indexed.any(|axis| before.opened(input, axis).is_some())
        || !before.fixed.value(indices.id())?.is_static()
    {
        return Err(Skip::NoMatch);
    }
    let places = Tensor::from_fn(&before.sizes(input)?, |place| place as i64);
    let facts = [places.clone(), before.tensor(indices)?].map(Fact::from);
    let taken = evaluate(&Call { inputs: facts.iter().map(Some).collect(), ..node.call() })?.remove(0);
    if taken.bytes() != places.bytes() {
        return Err(Skip::NoMatch);
    } else if taken.rank() < places.rank() {
        return Err(Skip::because("it picks from the axis by a fixed index"));
    }
    let to = regroup(&factors.of(input, before)?, &before.sizes(output)?)?;
    to.iter().for_each(|axis| factors.merge(axis));
    redefine(node, patch, &to, factors)
}

fn moved<T: Clone>(items: &[T], from: usize, to: usize) -> Vec<T> {
    let mut items = items.to_vec();
    let item = items.remove(from);
    items.insert(to, item);
    items
}

fn flattened_at(node: Node, rank: usize) -> usize {
    let axis = node.op().int("axis").unwrap_or(1);
    (if axis < 0 { axis + rank as i64 } else { axis }).clamp(0, rank as i64) as usize
}

fn open_axes(axes: &[Vec<Factor>]) -> usize {
    axes.iter().filter(|axis| axis.iter().any(Factor::is_open)).count()
}

fn is_merged(axis: &[Factor], from: &[Vec<Factor>]) -> bool {
    axis.iter().any(Factor::is_open) && from.iter().all(|old| product(old) != product(axis))
}

fn has_shape(value: Value, axes: &[Vec<Factor>]) -> bool {
    value.fact().shape().is_some_and(|dims| dims.iter().cloned().eq(axes.iter().map(|axis| product(axis))))
}

/// Whether the export computes the target from the opened axes, and so knows better where they go.
fn follows_input(reshape: Node, before: &Before) -> bool {
    let open_entries = |target: Value| {
        target.fact().elements().map(|entries| {
            entries.iter().filter(|entry| entry.size().is_none() && **entry != Dim::Fixed(-1)).count()
        })
    };
    let (Some(input), Some(target), Some(output)) = (reshape.input(0), reshape.input(1), reshape.output(0))
    else {
        return false;
    };
    let total = |value: Value| value.fact().shape().map(Dim::product);
    open_entries(target) > before.graph.value(target.id()).ok().and_then(open_entries)
        && total(input) == total(output)
}

/// Makes `node` a Reshape to these axes.
fn redefine(node: Node, patch: &Patch, to: &[Vec<Factor>], factors: &Factors) -> Outcome {
    let input = patch.input_of(node, 0)?;
    patch.redefine(node, OpKind::Reshape.into(), [input, target(input, to, node, patch, factors)?]);
    Ok(())
}

/// What a Reshape in the place of `node` needs to give `input` these axes.
fn target<'p>(
    input: Expr,
    to: &[Vec<Factor>],
    node: Node,
    patch: &'p Patch,
    factors: &Factors,
) -> Outcome<Expr<'p>> {
    let from = input.fact();
    let entry = |(axis, dim): (usize, Dim)| match dim.size() {
        Some(size) => Some(size as i64),
        None => (dim != Dim::Unknown && from.shape()?.get(axis) == Some(&dim)).then_some(0),
    };
    let mut entries: Vec<_> = to.iter().map(|axis| product(axis)).enumerate().map(entry).collect();
    // One size can be left to the runtime, and that is best one that nothing else has.
    let open = (0..to.len()).filter(|&axis| entries[axis].is_none());
    if let Some(axis) = open.max_by_key(|&axis| product(&to[axis]) == Dim::Unknown) {
        entries[axis] = Some(-1);
    }
    Ok(match entries.iter().copied().collect::<Option<Vec<_>>>() {
        Some(numbers) => patch.constant(numbers),
        None => {
            let part = |(entry, axis): (&Option<i64>, &Vec<Factor>)| match *entry {
                Some(number) => Ok(patch.constant([number])),
                None => factors.size(axis, node, patch),
            };
            let parts = entries.iter().zip(to).map(part).collect::<Outcome<Vec<_>>>()?;
            patch.op(Op::new(OpKind::Concat).with("axis", 0), parts)
        }
    })
}
