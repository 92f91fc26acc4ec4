//! Tuned kernels that only move elements, in whichever layout those are.

use regraft_graph::ops::{Call, Concat, Resize, Transpose, View};
use regraft_graph::{Element, OpError, OpKind, Tensor};
use regraft_kernels as kernels;

use super::{CallSite, Layout, Tuned};
use crate::plain::{broadcast, filler, offsets, strides};

/// The fewest floats that are worth a call of their own.
const SAMPLE: usize = 1024;

/// A Transpose that swaps two runs of axes at the end, as a matrix transpose does.
pub(super) fn transpose(site: &CallSite) -> Option<Tuned> {
    let (shape, Transpose { perm, .. }) = (site.input(0)?, Transpose::of(site.call).ok()?);
    let fixed = (0..perm.len()).find(|&axis| perm[axis] != axis)?;
    let cut = perm[fixed];
    perm[fixed..].iter().copied().eq((cut..perm.len()).chain(fixed..cut)).then_some(())?;
    let [batch, rows, cols] =
        [&shape[..fixed], &shape[fixed..cut], &shape[cut..]].map(|part| part.iter().product());
    Some(transposing(batch, rows, cols))
}

pub(super) fn transposing(batch: usize, rows: usize, cols: usize) -> Tuned {
    let tuned = Tuned::new(Layout::Plain, move |x, _, out| {
        kernels::transpose(out.len() / (rows * cols).max(1), rows, cols, x[0], out)
    });
    tuned.in_parts(batch)
}

/// An op that has a table of [`offsets`].
pub(super) fn pick(site: &CallSite) -> Option<Tuned> {
    let (call, shape) = (site.call, site.input(0)?);
    let layout = match call.op.kind() {
        OpKind::Resize | OpKind::Upsample if !Resize::of(call).ok()?.is_nearest() => return None,
        OpKind::Transpose => Layout::Plain,
        _ => site.layouts[0],
    };
    // How far apart neighbours lie in memory, for each axis in the order of the shape.
    let mut strides = strides(&layout.arrange(&shape));
    if layout == Layout::ChannelsLast && strides.len() > 2 {
        strides[1..].rotate_right(1);
    }
    let axes = layout.arrange(&offsets(call, &strides, site.shape).ok()?);
    let fill =
        filler(call, call.input(0).ok()?.dtype()).ok()?.map_or(Ok(0.0), |fill| fill.item()).ok()? as f32;
    // If the first axis stays as it is, each sample is picked on its own.
    let stays = |first: &Vec<usize>| {
        site.len() / shape[0] >= SAMPLE && first.iter().copied().eq((0..shape[0]).map(|i| i * strides[0]))
    };
    let (parts, skipped) = if axes.first().is_some_and(stays) { (shape[0], 1) } else { (1, 0) };
    let (from, to) = (shape.iter().product::<usize>() / parts, site.len() / parts);
    let tuned = Tuned::new(layout, move |x, _, out| {
        x[0].chunks(from)
            .zip(out.chunks_mut(to))
            .for_each(|(x, out)| kernels::pick(x, &axes[skipped..], fill, out))
    });
    Some(tuned.in_parts(parts))
}

pub(super) fn concat(site: &CallSite) -> Option<Tuned> {
    let (Concat { axis, .. }, slots) = (Concat::of(site.call).ok()?, 0..site.call.inputs.len());
    slots.clone().try_for_each(|slot| site.input(slot).map(drop))?;
    let layout =
        if site.layouts.contains(&Layout::ChannelsLast) { Layout::ChannelsLast } else { Layout::Plain };
    let order = layout.arrange(&(0..site.shape.len()).collect::<Vec<_>>());
    let rows: usize =
        order.iter().take_while(|&&other| other != axis).map(|&other| site.shape[other]).product();
    let width = site.len() / rows;
    let tuned = Tuned::new(layout, move |inputs, _, out| {
        let rows = out.len() / width;
        for (row, mut out) in out.chunks_mut(width).enumerate() {
            for input in inputs {
                let own = input.len() / rows;
                let piece = out.split_off_mut(..own).expect("the inputs fill the output");
                piece.copy_from_slice(&input[row * own..][..own]);
            }
        }
    });
    Some(tuned.reading(slots.map(|slot| (slot, layout))).in_parts(rows))
}

/// A Where of floats.
pub(super) fn choose(call: &Call, shape: &[usize]) -> Result<Tensor, OpError> {
    fn spread<T: Element + Default>(x: &Tensor, shape: &[usize]) -> Result<Vec<T>, OpError> {
        let mut out = vec![T::default(); shape.iter().product()];
        kernels::pick(x.as_slice()?, &broadcast(x.shape(), shape), T::default(), &mut out);
        Ok(out)
    }
    let (conditions, mut chosen) =
        (spread::<bool>(call.tensor(0)?, shape)?, spread::<f32>(call.tensor(1)?, shape)?);
    for ((chosen, holds), other) in chosen.iter_mut().zip(conditions).zip(spread(call.tensor(2)?, shape)?) {
        *chosen = if holds { *chosen } else { other };
    }
    Ok(Tensor::new(shape, chosen)?)
}
