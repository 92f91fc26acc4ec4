//! Tuned reductions.

use regraft_graph::OpKind;
use regraft_graph::ops::{Norm, Over, Reduce, Softmax, View};
use regraft_kernels as kernels;

use super::{CallSite, Layout, Merge, Tuned, kernel};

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

pub(super) fn sum(site: &CallSite) -> Option<Tuned> {
    summing(site, 0, &Reduce::of(site.call).ok()?.axes, *site.call.op.kind() != OpKind::ReduceSum)
}

/// Sums input `slot` over the axes along which the output would broadcast to it.
pub(super) fn unbroadcast(site: &CallSite, slot: usize) -> Option<Tuned> {
    let rank = site.input(slot)?.len();
    let missing = rank - site.shape.len();
    let is_summed = |&axis: &usize| axis < missing || site.shape[axis - missing] == 1;
    summing(site, slot, &(0..rank).filter(is_summed).collect::<Vec<_>>(), false)
}

fn summing(site: &CallSite, slot: usize, axes: &[usize], mean: bool) -> Option<Tuned> {
    let shape = site.input(slot)?;
    // A result of lower rank has its channels on another axis, so it must come out in the plain order.
    let same_rank = site.shape.len() == shape.len();
    let kept: Vec<_> =
        (0..shape.len()).map(|axis| if axes.contains(&axis) { 1 } else { shape[axis] }).collect();
    let mut layouts = [site.layouts[slot], Layout::Plain, Layout::ChannelsLast].into_iter();
    let (read, [outer, middle, inner]) = layouts.find_map(|layout| {
        let usable = layout == Layout::Plain || same_rank || !Layout::matters(&kept);
        Some((layout, split(&shape, axes, layout).filter(|_| usable)?))
    })?;
    let tuned = Tuned::new(if same_rank { read } else { Layout::Plain }, move |x, _, out| {
        kernels::sum_middle(out.len() / inner, x[0].len() / out.len(), inner, x[0], out);
        if mean {
            out.iter_mut().for_each(|sum| *sum /= middle as f32);
        }
    });
    let tuned = tuned.reading([(slot, read)]);
    Some(if outer > 1 {
        tuned.in_parts(outer)
    } else {
        tuned.in_parts(middle).merged(Merge::Sum).with_overhead(8 * inner)
    })
}

pub(super) fn moments(site: &CallSite) -> Option<Tuned> {
    let shape = site.input(0)?;
    let (channels, pixels) = (shape[1], shape.iter().product::<usize>() / shape[1]);
    let tuned = Tuned::new(Layout::Plain, move |x, _, out| {
        let (mean, variance) = out.split_at_mut(channels);
        kernels::moments(channels, x[0], mean, variance);
    });
    Some(tuned.reading([(0, Layout::ChannelsLast)]).in_parts(pixels).merged(Merge::Moments))
}

pub(super) fn extreme(site: &CallSite) -> Option<Tuned> {
    let (shape, Reduce { axes, .. }) = (site.input(0)?, Reduce::of(site.call).ok()?);
    let read = if site.len() == 1 { site.layouts[0] } else { Layout::Plain };
    let [rows, row, inner] = split(&shape, &axes, read)?;
    let least = *site.call.op.kind() == OpKind::ReduceMin;
    let tuned = Tuned::new(Layout::Plain, move |x, _, out| {
        for (slab, out) in x[0].chunks(x[0].len() / out.len() * inner).zip(out.chunks_mut(inner)) {
            kernels::extremes(least, slab, out);
        }
    });
    let (tuned, merge) = (tuned.reading([(0, read)]), if least { Merge::Min } else { Merge::Max });
    Some(if rows > 1 { tuned.in_parts(rows) } else { tuned.in_parts(row).merged(merge) })
}

pub(super) fn softmax(site: &CallSite) -> Option<Tuned> {
    let Softmax { axes, .. } = Softmax::of(site.call).ok()?;
    let (layout, row) =
        [site.layouts[0], Layout::Plain, Layout::ChannelsLast].into_iter().find_map(|layout| {
            if let [_, row, 1] = split(site.shape, &axes, layout)? { Some((layout, row)) } else { None }
        })?;
    Some(Tuned::new(layout, move |x, _, out| kernels::softmax(row, x[0], out)).in_parts(site.len() / row))
}

pub(super) fn norm(site: &CallSite) -> Option<Tuned> {
    let (norm, shape, scale) = (Norm::of(site.call).ok()?, site.input(0)?, site.input(1)?);
    let (row, count) = (norm.row(&shape), scale.iter().product::<usize>());
    let run = match norm.over {
        Over::AxesFrom(axis) => (scale == shape[axis..]).then_some(1)?,
        _ => shape[1..].iter().product::<usize>() / count,
    };
    site.call.optional(2).is_none_or(|_| site.input(2) == Some(scale)).then_some(())?;
    let norm = kernels::Normalization { row, run, centered: norm.centered, epsilon: norm.epsilon };
    let tuned = Tuned::prepared(Layout::Plain, site.given([1, 2]), move |settings| {
        let (scale, bias) =
            (settings[0].to_vec(), settings.get(1).map_or(vec![0.0; count], |bias| bias.to_vec()));
        Ok(kernel(move |x, _, out| norm.run(x[0], &scale, &bias, out)))
    });
    Some(tuned.in_parts(site.len() / (count * run)))
}
