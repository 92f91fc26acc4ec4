//! The tuned kernels of Grad.

use regraft_graph::OpKind;
use regraft_graph::ops::{Clip, Grad, View};
use regraft_kernels as kernels;

use super::{CallSite, Layout, Merge, Tuned, kernel, quant, reduce, window};

pub(super) fn grad(site: &CallSite) -> Option<Tuned> {
    let grad = Grad::of(site.call).ok()?;
    let (forward, dy) = grad.split(site.call);
    let (shape, forward) = (site.input(dy)?, &CallSite { call: &forward, ..*site });
    match (grad.forward.kind(), grad.input) {
        (OpKind::Expand, 0) => reduce::unbroadcast(site, dy),
        (OpKind::Relu | OpKind::Clip, 0) => unclamped(forward, dy),
        (OpKind::Conv | OpKind::ConvTranspose, 0) => window::conv_input_grad(forward, dy),
        (OpKind::Conv | OpKind::ConvTranspose, 1) => window::conv_weight_grad(forward, dy),
        (OpKind::MaxPool | OpKind::AveragePool, 0) => window::pool_grad(forward, dy),
        (OpKind::ScaleShift, 2) => Some(of_scale(&shape, dy)),
        (OpKind::FakeQuant, 0) => quant::straight_through(forward, dy),
        (OpKind::FakeQuant, end) => quant::range_end(forward, dy, end == 2),
        _ => None,
    }
}

fn unclamped(forward: &CallSite, dy: usize) -> Option<Tuned> {
    let (bounds, layout) = (Clip::of(forward.call).ok()?, forward.layouts[0]);
    let (low, high) = ((bounds.min as f32).next_up(), (bounds.max as f32).next_down());
    let tuned = Tuned::new(layout, move |x, _, dx| kernels::pass_between(x[0], low, high, x[1], dx));
    Some(tuned.reading([(0, layout), (dy, layout)]).in_parts(forward.len()))
}

fn of_scale(shape: &[usize], dy: usize) -> Tuned {
    let tuned = Tuned::prepared(Layout::Plain, vec![1], |settings| {
        let center = settings[0].to_vec();
        Ok(kernel(move |x, _, dots| kernels::channel_dots(x[1], x[0], &center, dots)))
    });
    let pixels = shape.iter().product::<usize>() / shape[1];
    tuned.reading([0, dy].map(|slot| (slot, Layout::ChannelsLast))).in_parts(pixels).merged(Merge::Sum)
}
