//! Carrying open axes through the nodes that keep elements in their order.

use regraft_graph::ops::{Call, Gather};
use regraft_graph::{Dim, Fact, Node, Op, OpKind, Outcome, Patch, Skip, Tensor, Value};
use regraft_runtime::evaluate;

use super::Before;
use super::factors::{Factor, Factors, product};

pub(super) fn reshape(node: Node, patch: &Patch, before: &Before, factors: &mut Factors) -> Outcome {
    let (input, output) = node.input(0).zip(node.output(0)).ok_or(Skip::NoMatch)?;
    let from = factors.of(input, before)?;
    if *node.kind() == OpKind::Flatten {
        let (front, back) = from.split_at(flattened_at(node, from.len()));
        factors.merge(&front.concat());
        factors.merge(&back.concat());
        return Err(Skip::NoMatch);
    }
    let to = regroup(&from, &before.sizes(output)?)?;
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

/// The factors of each axis once elements with the axes `from` take the shape that had the sizes `to`.
fn regroup(from: &[Vec<Factor>], to: &[usize]) -> Outcome<Vec<Vec<Factor>>> {
    if to.contains(&0) {
        return Err(Skip::NoMatch);
    }
    // Axis j of the result holds what lies between `bounds[j]` and `bounds[j + 1]` outer elements.
    let bounds: Vec<usize> = (0..=to.len()).map(|axis| to[..axis].iter().product()).collect();
    let (mut axes, mut filled) = (vec![Vec::new(); to.len()], bounds.clone());
    let (mut outer, mut units) = (1, 0);
    for factor in from.iter().flatten() {
        if factor.is_open() {
            let axis = place(outer, factor.was, units, &bounds)
                .ok_or_else(|| Skip::because("its shape has no place for the open axis"))?;
            // Where the axis is split, its outermost part stays open.
            let was = factor.was.min(bounds[axis + 1] / outer);
            let dim = if was == factor.was { factor.dim.clone() } else { Dim::Unknown };
            axes[axis].extend([Factor::fixed(outer / filled[axis]), Factor { dim, was }]);
            filled[axis] = outer * was;
        }
        (outer, units) = (outer * factor.was, if factor.was == 1 { units + 1 } else { 0 });
    }
    for (axis, factors) in axes.iter_mut().enumerate() {
        factors.push(Factor::fixed(bounds[axis + 1] / filled[axis]));
        factors.retain(|factor| *factor != Factor::fixed(1));
    }
    Ok(axes)
}

/// The axis for a factor of `size` that follows `outer` elements, and then `units` axes of size 1.
fn place(outer: usize, size: usize, units: usize, bounds: &[usize]) -> Option<usize> {
    let rank = bounds.len() - 1;
    let holds = |&axis: &usize| {
        let (start, end) = (bounds[axis], bounds[axis + 1]);
        let is_split = end > outer && end.is_multiple_of(outer) && (outer * size).is_multiple_of(end);
        outer.is_multiple_of(start) && (end.is_multiple_of(outer * size) || is_split)
    };
    // Only a factor of size 1 has a choice: an axis of its own, or either of the two that it lies between.
    let (own, shared): (Vec<_>, Vec<_>) =
        (0..rank).filter(holds).partition(|&axis| bounds[axis] == bounds[axis + 1]);
    match shared[..] {
        _ if !own.is_empty() => Some(own[units.min(own.len() - 1)]),
        // The last axis holds features, which keep their number.
        [earlier, later] if later == rank - 1 => Some(earlier),
        _ => shared.last().copied(),
    }
}

/// Makes `node` a Reshape to these axes.
fn redefine(node: Node, patch: &Patch, to: &[Vec<Factor>], factors: &Factors) -> Outcome {
    let input = patch.input_of(node, 0)?;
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
    let target = match entries.iter().copied().collect::<Option<Vec<_>>>() {
        Some(numbers) => patch.constant(numbers),
        None => {
            let part = |(entry, axis): (&Option<i64>, &Vec<Factor>)| match *entry {
                Some(number) => Ok(patch.constant([number])),
                None => factors.size(axis, node, patch),
            };
            let parts = entries.iter().zip(to).map(part).collect::<Outcome<Vec<_>>>()?;
            patch.op(Op::new(OpKind::Concat).with("axis", 0), parts)
        }
    };
    patch.redefine(node, OpKind::Reshape.into(), [input, target]);
    Ok(())
}
