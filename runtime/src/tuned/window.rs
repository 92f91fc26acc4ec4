//! Tuned convolution and pooling, over one or two spatial axes.

use regraft_graph::OpKind;
use regraft_graph::ops::{Axis, Pool, View};
use regraft_kernels::{self as kernels, Epilogue, Window};

use super::{Layout, Site, Tuned, kernel};

fn window(batch: usize, axes: &[Axis]) -> Option<Window> {
    const FLAT: Axis = Axis { input: 1, output: 1, kernel: 1, stride: 1, dilation: 1, pads: [0; 2] };
    let axes = match *axes {
        [width] => [FLAT, width],
        [height, width] => [height, width],
        _ => return None,
    };
    // The kernels copy the input with its padding, which a huge dilation would make huge.
    axes.iter().all(|axis| axis.pads[0] + axis.pads[1] <= 8 * axis.input + 64).then_some(())?;
    Some(Window {
        batch,
        input: axes.map(|axis| axis.input),
        output: axes.map(|axis| axis.output),
        kernel: axes.map(|axis| axis.kernel),
        strides: axes.map(|axis| axis.stride),
        dilations: axes.map(|axis| axis.dilation),
        pads: axes.map(|axis| axis.pads[0]),
    })
}

/// The convolution that a Conv is, or that a ConvTranspose is the transpose of.
pub(super) fn geometry(site: &Site) -> Option<kernels::Conv> {
    let (shape, weight) = (site.input(0)?, site.input(1)?);
    let (axes, groups) = site.call.convolution().ok()?;
    Some(kernels::Conv {
        window: window(shape[0], &axes)?,
        in_channels: weight[1] * groups,
        out_channels: weight[0],
        groups,
    })
}

pub(super) fn conv(site: &Site) -> Option<Tuned> {
    let conv = geometry(site)?;
    let packed = site.constant(1).map(|weight| conv.pack(weight));
    let kernel = kernel(move |x, epilogue, out| {
        let epilogue = Epilogue { bias: x.get(2).copied(), ..epilogue };
        match &packed {
            Some(filter) => conv.run(x[0], filter, epilogue, out),
            None => conv.run(x[0], &conv.pack(x[1]), epilogue, out),
        }
    });
    Some(
        Tuned::new(Layout::ChannelsLast, kernel)
            .reading([1])
            .reading(site.call.optional(2).map(|_| 2))
            .fusing(),
    )
}

pub(super) fn conv_transpose(site: &Site) -> Option<Tuned> {
    let conv = geometry(site)?;
    let kernel = kernel(move |x, _, out| {
        conv.input_grad(x[1], x[0], out);
        if let Some(bias) = x.get(2) {
            out.chunks_mut(bias.len())
                .for_each(|pixel| pixel.iter_mut().zip(*bias).for_each(|(out, bias)| *out += bias));
        }
    });
    Some(Tuned::new(Layout::ChannelsLast, kernel).reading([1]).reading(site.call.optional(2).map(|_| 2)))
}

/// The window of a pooling of input 0, its channels, and what each average divides by.
pub(super) fn pooling(site: &Site) -> Option<(Window, usize, Vec<f32>)> {
    let (pool, shape) = (Pool::of(site.call).ok()?, site.input(0)?);
    let axes = pool.axes(&shape).ok()?;
    Some((
        window(shape[0], &axes)?,
        shape[1],
        pool.divisors(&axes).into_iter().map(|count| count as f32).collect(),
    ))
}

pub(super) fn pool(site: &Site) -> Option<Tuned> {
    let (window, channels, divisors) = pooling(site)?;
    let kernel = match site.call.op.kind() {
        OpKind::MaxPool => kernel(move |x, _, out| kernels::max_pool(&window, channels, x[0], out)),
        _ => kernel(move |x, _, out| kernels::average_pool(&window, channels, &divisors, x[0], out)),
    };
    Some(Tuned::new(Layout::ChannelsLast, kernel))
}
