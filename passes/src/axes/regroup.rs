//! Where an open axis goes when elements take another shape.

use regraft_graph::{Dim, Outcome, Skip};

use super::factors::Factor;

/// The factors of each axis once elements with the axes `from` take the shape that had the sizes `to`.
pub(super) fn regroup(from: &[Vec<Factor>], to: &[usize]) -> Outcome<Vec<Vec<Factor>>> {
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

/// Optimizers write a Transpose that moves only an axis of size 1 as a Reshape. If one has moved an open axis
/// past others, this gives its old place and its new one.
pub(super) fn moved_axis(from: &[Vec<Factor>], to: &[usize]) -> Option<(usize, usize)> {
    // Each axis of size 1, with the number of elements that the axes before it hold.
    let units = |sizes: &[usize]| -> Vec<(usize, usize)> {
        let axes = (0..sizes.len()).filter(|&axis| sizes[axis] == 1);
        axes.map(|axis| (axis, sizes[..axis].iter().product())).collect()
    };
    let sizes = Vec::from_iter(from.iter().map(|axis| axis.iter().map(|factor| factor.was).product()));
    let (mut gone, mut come) = (units(&sizes), units(to));
    let stayed: Vec<_> =
        gone.iter().map(|unit| unit.1).filter(|&at| come.iter().any(|unit| unit.1 == at)).collect();
    gone.retain(|&(axis, at)| from[axis].iter().any(Factor::is_open) && !stayed.contains(&at));
    come.retain(|(_, at)| !stayed.contains(at));
    match (&gone[..], &come[..]) {
        ([(old, _)], [(new, _)]) => Some((*old, *new)),
        _ => None,
    }
}
