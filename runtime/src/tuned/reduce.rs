//! Tuned reductions.

use regraft_graph::OpKind;
use regraft_graph::ops::{Reduce, View};
use regraft_kernels as kernels;

use super::{Layout, Site, Tuned, kernel};

/// The input as `[outer, reduced, inner]`, if the reduced axes are neighbours in `layout`.
fn split(shape: &[usize], axes: &[usize], layout: Layout) -> Option<[usize; 3]> {
    let marked: Vec<_> = shape.iter().enumerate().map(|(axis, &size)| (size, axes.contains(&axis))).collect();
    let (mut parts, mut part) = ([1; 3], 0);
    for (size, reduced) in layout.arrange(&marked).into_iter().filter(|&(size, _)| size > 1) {
        part += usize::from(reduced != (part == 1));
        *parts.get_mut(part)? *= size;
    }
    Some(parts)
}

pub(super) fn sum(site: &Site) -> Option<Tuned> {
    let (shape, Reduce { axes, keep_dims }) = (site.input(0)?, Reduce::of(site.call).ok()?);
    // Without its reduced axes the result has no channel axis to be last, unless the order is the same anyway.
    let kept: Vec<_> =
        (0..shape.len()).map(|axis| if axes.contains(&axis) { 1 } else { shape[axis] }).collect();
    let mut layouts = [site.layouts[0], Layout::Plain, Layout::ChannelsLast].into_iter();
    let (read, [outer, middle, inner]) = layouts.find_map(|layout| {
        let usable = layout == Layout::Plain || keep_dims || !Layout::matters(&kept);
        Some((layout, split(&shape, &axes, layout).filter(|_| usable)?))
    })?;
    let divisor = if *site.call.op.kind() == OpKind::ReduceSum { 1.0 } else { middle as f32 };
    let kernel = kernel(move |x, _, out| {
        kernels::sum_middle(outer, middle, inner, x[0], out);
        out.iter_mut().for_each(|sum| *sum /= divisor);
    });
    Some(Tuned { layout: if keep_dims { read } else { Layout::Plain }, ..Tuned::new(read, kernel) })
}

pub(super) fn extreme(site: &Site) -> Option<Tuned> {
    let (shape, Reduce { axes, .. }) = (site.input(0)?, Reduce::of(site.call).ok()?);
    let read = if site.shape.iter().all(|&size| size == 1) { site.layouts[0] } else { Layout::Plain };
    let [_, row, 1] = split(&shape, &axes, read)? else { return None };
    let least = *site.call.op.kind() == OpKind::ReduceMin;
    let kernel = kernel(move |x, _, out| {
        for (row, out) in x[0].chunks(row).zip(out) {
            let (min, max) = kernels::min_max(row);
            *out = if least { min } else { max };
        }
    });
    Some(Tuned { layout: Layout::Plain, ..Tuned::new(read, kernel) })
}
