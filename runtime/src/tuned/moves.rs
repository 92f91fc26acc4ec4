//! Tuned kernels that only move elements, in whichever layout those are.

use regraft_graph::OpKind;
use regraft_graph::ops::{Concat, Resize, View};
use regraft_kernels as kernels;

use super::{Layout, Site, Tuned, kernel};
use crate::plain::{filler, offsets, strides};

/// An op that has a table of [`offsets`].
pub(super) fn pick(site: &Site) -> Option<Tuned> {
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
    Some(Tuned::new(layout, kernel(move |x, _, out| kernels::pick(x[0], &axes, fill, out))))
}

pub(super) fn concat(site: &Site) -> Option<Tuned> {
    let (Concat { axis }, slots) = (Concat::of(site.call).ok()?, 0..site.call.inputs.len());
    slots.clone().try_for_each(|slot| site.input(slot).map(drop))?;
    let layout =
        if site.layouts.contains(&Layout::ChannelsLast) { Layout::ChannelsLast } else { Layout::Plain };
    let order = layout.arrange(&(0..site.shape.len()).collect::<Vec<_>>());
    let rows: usize =
        order.iter().take_while(|&&other| other != axis).map(|&other| site.shape[other]).product();
    let kernel = kernel(move |parts, _, mut out| {
        for row in 0..rows {
            for part in parts {
                let (width, rest) = (part.len() / rows, std::mem::take(&mut out));
                let (piece, rest) = rest.split_at_mut(width);
                piece.copy_from_slice(&part[row * width..][..width]);
                out = rest;
            }
        }
    });
    Some(Tuned { reads: slots.map(|slot| (slot, layout)).collect(), ..Tuned::new(layout, kernel) })
}
