//! Integer kernels for nodes whose inputs are rounded to 8 bits. They read words of levels in place of floats.

use regraft_graph::ops::{Gemm, View};
use regraft_graph::{OpKind, Tensor};
use regraft_kernels::{self as kernels, ByteGrid, ByteOutput, ByteWeight, Conv2d, Scratch, WORD};

use super::{ByteLevels, CallSite, Layout, Tuned, packs, window};

/// What a node reads and writes in 8 bits.
#[derive(Clone, Copy)]
pub(crate) struct Operands<'a> {
    /// The grids of its activations, of which a dynamic one is none.
    pub inputs: &'a [Option<ByteGrid>],
    /// With the tensor of their source.
    pub weight: Option<(&'a ByteLevels<'a>, &'a Tensor)>,
    pub output: ByteOutput,
}

pub(crate) fn select(site: &CallSite, operands: Operands) -> Option<Tuned> {
    match (site.call.op.kind(), operands.inputs, operands.output) {
        (OpKind::Conv, ..) => layer(site, window::geometry(site)?, 0, operands),
        (OpKind::Gemm | OpKind::MatMul, ..) => {
            let (conv, axis) = product(site)?;
            Some(Tuned { layout: Layout::Plain, ..layer(site, conv, axis, operands)? })
        }
        (OpKind::Add, &[Some(a), Some(b)], ByteOutput::Words(sum)) if site.input(0)? == site.input(1)? => {
            let layout = site.layouts[0];
            let tuned = Tuned::new(layout, move |x, epilogue, out| {
                sum.add([(x[0], a), (x[1], b)], epilogue.clamp, out)
            });
            Some(tuned.in_parts(pixels(site.shape, layout)))
        }
        (OpKind::MaxPool, &[Some(input)], ByteOutput::Words(output)) if input == output => {
            let (window, channels, _) = window::pooling(site)?;
            let tuned = Tuned::new(Layout::ChannelsLast, move |x, _, out| {
                let window = window::images(window, channels.div_ceil(WORD), out);
                kernels::max_pool_bytes(&window, channels, x[0], out);
            });
            Some(tuned.in_parts(window.batch))
        }
        _ => None,
    }
}

/// The convolution that a product with a matrix is, and the axis of the matrix that has the outputs.
fn product(site: &CallSite) -> Option<(Conv2d, usize)> {
    let axis = match Gemm::of(site.call) {
        _ if *site.call.op.kind() == OpKind::MatMul => 1,
        Ok(Gemm { alpha: 1.0, beta: 1.0, trans_a: false, trans_b, .. }) => usize::from(!trans_b),
        _ => return None,
    };
    let shape: [usize; 2] = site.input(1)?.try_into().ok()?;
    Some((Conv2d::product(site.len() / shape[axis], shape[1 - axis], shape[axis]), axis))
}

fn layer(site: &CallSite, conv: Conv2d, axis: usize, operands: Operands) -> Option<Tuned> {
    let Operands { inputs: &[input], weight: Some((weight, source)), output } = operands else { return None };
    conv.gives(output).then_some(())?;
    let bias = match site.input(2).as_deref() {
        None => None,
        Some(&([len] | [1, len])) if len == conv.out_channels => {
            Some(site.call.tensor(2).ok()?.as_slice().ok()?.to_vec())
        }
        Some(_) => return None,
    };
    let axis = axis ^ usize::from(weight.is_turned);
    (weight.scales.len() == 1 || weight.axis == Some(axis)).then_some(())?;
    let filter = packs::shared(Some(source), &[weight.form(), vec![axis, conv.groups]].concat(), || {
        let scales = Vec::from_iter(weight.scales.iter().copied().cycle().take(conv.out_channels));
        let levels = weight.bytes(source);
        conv.pack_bytes(ByteWeight { levels: &levels, scales: &scales, transposed: axis == 1 })
    });

    let floats_of_pixel = conv.out_channels.div_ceil(output.in_float());
    let tuned = Tuned::new(Layout::ChannelsLast, move |x, epilogue, out| {
        let conv = Conv2d { window: window::piece(conv.window, out.len() / floats_of_pixel), ..conv };
        let epilogue = epilogue.with_bias(bias.as_deref());
        match input {
            Some(grid) => conv.run_bytes((x[0], grid), &filter, epilogue, (out, output)),
            None => {
                let (grid, channels) = (ByteGrid::covering(x[0]), conv.in_channels);
                let mut words = Scratch::new(x[0].len() / channels * channels.div_ceil(WORD));
                grid.quantize(channels, x[0], &mut words);
                conv.run_bytes((&words, grid), &filter, epilogue, (out, output));
            }
        }
    });
    let parts = input.map_or(1, |_| window::parts(&conv.window));
    Some(tuned.fusing_product(site).in_parts(parts).with_overhead(source.len() / WORD))
}

/// The number of channels that a tensor of this shape has side by side in `layout`.
fn channels(shape: &[usize], layout: Layout) -> usize {
    layout.arrange(shape).last().copied().unwrap_or(1)
}

fn pixels(shape: &[usize], layout: Layout) -> usize {
    shape.iter().product::<usize>() / channels(shape, layout)
}

/// The shape of the words of such a tensor.
pub(crate) fn words(shape: &[usize], layout: Layout) -> Vec<usize> {
    vec![pixels(shape, layout), channels(shape, layout).div_ceil(WORD)]
}

/// The kernel that makes words of floats.
pub(crate) fn quantizing(grid: ByteGrid, shape: &[usize], layout: Layout) -> Tuned {
    let channels = channels(shape, layout);
    Tuned::new(layout, move |x, _, out| grid.quantize(channels, x[0], out)).in_parts(pixels(shape, layout))
}

/// The kernel that makes floats of words.
pub(crate) fn dequantizing(grid: ByteGrid, shape: &[usize], layout: Layout) -> Tuned {
    let channels = channels(shape, layout);
    Tuned::new(layout, move |x, _, out| grid.dequantize(channels, x[0], out)).in_parts(pixels(shape, layout))
}
