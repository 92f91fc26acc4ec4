//! Tuned convolution and pooling, over one or two spatial axes.

use regraft_graph::ops::{Axis, Call, Pool, View};
use regraft_graph::{OpKind, Tensor};
use regraft_kernels::{self as kernels, Conv2d, Epilogue, Window2d};

use super::{CallSite, Layout, Merge, Tuned, kernel, packs};
use crate::plain::centered_levels;

const LAST: Layout = Layout::ChannelsLast;

fn window(batch: usize, axes: &[Axis]) -> Option<Window2d> {
    const FLAT: Axis = Axis { input: 1, output: 1, kernel: 1, stride: 1, dilation: 1, pads: [0; 2] };
    let axes = match *axes {
        [width] => [FLAT, width],
        [height, width] => [height, width],
        _ => return None,
    };
    // The kernels copy the input with its padding, which a huge dilation would make huge.
    axes.iter().all(|axis| axis.pads[0] + axis.pads[1] <= 8 * axis.input + 64).then_some(())?;
    Some(Window2d {
        batch,
        input: axes.map(|axis| axis.input),
        output: axes.map(|axis| axis.output),
        kernel: axes.map(|axis| axis.kernel),
        strides: axes.map(|axis| axis.stride),
        dilations: axes.map(|axis| axis.dilation),
        pads: axes.map(|axis| axis.pads[0]),
    })
}

fn is_pointwise(window: &Window2d) -> bool {
    (window.kernel, window.strides, window.pads, window.input) == ([1, 1], [1, 1], [0, 0], window.output)
}

/// Into how many parts a window's work falls: its images, or its pixels if it sees one at a time.
pub(super) fn parts(window: &Window2d) -> usize {
    window.batch * if is_pointwise(window) { window.input[0] * window.input[1] } else { 1 }
}

/// The window over as many [`parts`] as give this many output pixels.
pub(super) fn piece(window: Window2d, pixels: usize) -> Window2d {
    match is_pointwise(&window) {
        true => Window2d { batch: 1, input: [1, pixels], output: [1, pixels], ..window },
        false => Window2d { batch: pixels / (window.output[0] * window.output[1]), ..window },
    }
}

fn conv_piece(conv: Conv2d, output: &[f32]) -> Conv2d {
    Conv2d { window: piece(conv.window, output.len() / conv.out_channels), ..conv }
}

/// The convolution that a Conv is, or that a ConvTranspose is the transpose of.
pub(super) fn geometry(site: &CallSite) -> Option<Conv2d> {
    let (shape, weight) = (site.input(0)?, site.input(1)?);
    let (axes, groups) = site.call.convolution().ok()?;
    let window = window(shape[0], &axes)?;
    Some(Conv2d { window, in_channels: weight[1] * groups, out_channels: weight[0], groups })
}

/// Convolves input `slot`, or with `transposed` goes the other way. `settings` are the weight and any bias.
fn convolve(site: &CallSite, transposed: bool, slot: usize, settings: Vec<usize>) -> Option<Tuned> {
    let (conv, stored) = (geometry(site)?, site.weight.filter(|_| !transposed).cloned());
    let tuned = Tuned::prepared(LAST, settings, move |settings| {
        let filter = packs::shared(stored.as_ref(), &[conv.groups, conv.filter_len()], || {
            if transposed { conv.pack_transposed(settings[0]) } else { conv.pack(settings[0]) }
        });
        let bias = settings.get(1).map(|bias| bias.to_vec());
        Ok(kernel(move |x, epilogue, out| {
            let epilogue = epilogue.with_bias(bias.as_deref());
            match transposed {
                true => conv_piece(conv, x[0]).input_grad(x[0], &filter, epilogue, out),
                false => conv_piece(conv, out).run(x[0], &filter, epilogue, out),
            }
        }))
    });
    Some(
        tuned.reading([(slot, LAST)]).fusing().in_parts(parts(&conv.window)).with_overhead(conv.filter_len()),
    )
}

fn is_transposed(site: &CallSite) -> bool {
    *site.call.op.kind() == OpKind::ConvTranspose
}

pub(super) fn conv(site: &CallSite) -> Option<Tuned> {
    convolve(site, is_transposed(site), 0, site.given([1, 2]))
}

/// A ConvInteger, as f32 convolutions over so few channels that they are exact.
pub(super) fn conv_integer(call: &Call, shape: &[usize]) -> Option<Tensor> {
    let (x, weight) = (centered_levels(call, 0).ok()?, centered_levels(call, 1).ok()?);
    let (axes, groups) =
        call.convolution().ok().filter(|_| x.len() * weight.len() > 0 && !shape.contains(&0))?;
    let (window, [outs, ins]) = (window(shape[0], &axes)?, [0, 1].map(|axis| weight.shape()[axis]));
    let (taps, most) = (weight.len() / outs / ins, super::linear::MOST_TERMS);
    let (mut pixels, mut part) = (vec![0.0; x.len()], vec![0.0; shape.iter().product()]);
    kernels::transpose(
        shape[0],
        ins * groups,
        x.len() / shape[0] / ins / groups,
        x.as_slice().ok()?,
        &mut pixels,
    );

    let (mut sums, mut turned) = (vec![0i32; part.len()], part.clone());
    for channels in kernels::pieces(0..ins, Some(most / taps).filter(|&size| size > 0)?) {
        let only = |all: &[f32], each: usize| {
            Vec::from_iter(all.chunks(ins * each).map(|own| &own[channels.start * each..channels.end * each]))
                .concat()
        };
        let conv = Conv2d { window, in_channels: channels.len() * groups, out_channels: outs, groups };
        conv.run(
            &only(&pixels, 1),
            &conv.pack_direct(&only(weight.as_slice().ok()?, taps)),
            Epilogue::default(),
            &mut part,
        );
        kernels::transpose(shape[0], part.len() / shape[0] / outs, outs, &part, &mut turned);
        sums.iter_mut().zip(&turned).for_each(|(sum, &part)| *sum = sum.wrapping_add(part as i32));
    }
    Tensor::new(shape, sums).ok()
}

pub(super) fn conv_input_grad(forward: &CallSite, dy: usize) -> Option<Tuned> {
    convolve(forward, !is_transposed(forward), dy, vec![1])
}

pub(super) fn conv_weight_grad(forward: &CallSite, dy: usize) -> Option<Tuned> {
    let conv = geometry(forward)?;
    let slots = if is_transposed(forward) { [dy, 0] } else { [0, dy] };
    let tuned = Tuned::new(Layout::Plain, move |x, _, dw| conv_piece(conv, x[1]).weight_grad(x[0], x[1], dw));
    let tuned = tuned.reading(slots.map(|slot| (slot, LAST))).in_parts(parts(&conv.window));
    Some(tuned.merged(Merge::Sum).with_overhead(2 * conv.filter_len()))
}

/// The window of a pooling of input 0, its channels, and what each average divides by.
pub(super) fn pooling(site: &CallSite) -> Option<(Window2d, usize, Vec<f32>)> {
    let (pool, shape) = (Pool::of(site.call).ok()?, site.input(0)?);
    let axes = pool.axes(&shape).ok()?;
    let divisors = pool.divisors(&axes).into_iter().map(|count| count as f32);
    Some((window(shape[0], &axes)?, shape[1], divisors.collect()))
}

pub(super) fn images(window: Window2d, channels: usize, output: &[f32]) -> Window2d {
    Window2d { batch: output.len() / (channels * window.output[0] * window.output[1]), ..window }
}

pub(super) fn pool(site: &CallSite) -> Option<Tuned> {
    let ((window, channels, divisors), max) = (pooling(site)?, *site.call.op.kind() == OpKind::MaxPool);
    let tuned = Tuned::new(LAST, move |x, _, out| match max {
        true => kernels::max_pool(&images(window, channels, out), channels, x[0], out),
        false => kernels::average_pool(&images(window, channels, out), channels, &divisors, x[0], out),
    });
    Some(tuned.in_parts(window.batch))
}

pub(super) fn pool_grad(forward: &CallSite, dy: usize) -> Option<Tuned> {
    let ((window, channels, divisors), max) = (pooling(forward)?, *forward.call.op.kind() == OpKind::MaxPool);
    let tuned = Tuned::new(LAST, move |x, _, dx| match max {
        true => kernels::max_pool_grad(&images(window, channels, x[0]), channels, x[1], x[0], dx),
        false => kernels::average_pool_grad(&images(window, channels, x[0]), channels, &divisors, x[0], dx),
    });
    Some(tuned.reading([(dy, LAST)].into_iter().chain(max.then_some((0, LAST)))).in_parts(window.batch))
}
