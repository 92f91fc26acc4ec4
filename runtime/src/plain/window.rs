//! Convolution and pooling, over any number of spatial axes.

use regraft_graph::ops::{Axis, Call, Pool, View};
use regraft_graph::{OpKind, Tensor};

use super::{Out, Result, centered_levels, floats, floats_or, indices_along, strides};

/// A tap of the window that lies on the input, by row-major positions within one channel.
#[derive(Clone, Copy, Default)]
pub(super) struct Contact {
    pub input: usize,
    pub tap: usize,
    pub output: usize,
}

/// All contacts of a window, and how many inputs, taps and outputs one channel has.
pub(super) struct Contacts {
    list: Vec<Contact>,
    sizes: Contact,
}

impl Contacts {
    pub fn new(axes: &[Axis]) -> Self {
        let start = Self { list: vec![Contact::default()], sizes: Contact { input: 1, tap: 1, output: 1 } };
        axes.iter().fold(start, |outer, axis| {
            let pairs = (0..axis.output).flat_map(|output| (0..axis.kernel).map(move |tap| (output, tap)));
            let own: Vec<_> = pairs
                .filter_map(|(output, tap)| Some(Contact { input: axis.source(output, tap)?, tap, output }))
                .collect();
            let nest = |a: Contact, b: Contact| Contact {
                input: a.input * axis.input + b.input,
                tap: a.tap * axis.kernel + b.tap,
                output: a.output * axis.output + b.output,
            };
            let list = outer.list.iter().flat_map(|&a| own.iter().map(move |&b| nest(a, b))).collect();
            Self { list, sizes: nest(outer.sizes, Contact::default()) }
        })
    }

    /// Visits each contact of the input, weight and output channel with these indices, by whole positions.
    fn visit(&self, channel: Contact, visit: &mut impl FnMut(Contact)) {
        for contact in &self.list {
            visit(Contact {
                input: channel.input * self.sizes.input + contact.input,
                tap: channel.tap * self.sizes.tap + contact.tap,
                output: channel.output * self.sizes.output + contact.output,
            });
        }
    }

    /// Visits every product of a convolution that has a weight of this shape.
    fn convolve(&self, batch: usize, weight: &[usize], groups: usize, mut visit: impl FnMut(Contact)) {
        let (outputs, inputs) = (weight[0], weight[1]);
        for output in 0..batch * outputs {
            let group = output / (outputs / groups);
            for i in 0..inputs {
                let channel =
                    Contact { input: group * inputs + i, tap: output % outputs * inputs + i, output };
                self.visit(channel, &mut visit);
            }
        }
    }

    /// Visits every element that a pooling of a tensor of this shape reads.
    pub fn pool(&self, shape: &[usize], mut visit: impl FnMut(Contact)) {
        (0..shape[0] * shape[1])
            .for_each(|plane| self.visit(Contact { input: plane, tap: 0, output: plane }, &mut visit));
    }
}

/// Visits each product of a Conv or a ConvTranspose: the positions in its input, its weight and its output.
pub(super) fn for_each_product(call: &Call, mut visit: impl FnMut(usize, usize, usize)) -> Result<()> {
    let ((axes, groups), transposed) = (call.convolution()?, *call.op.kind() == OpKind::ConvTranspose);
    Contacts::new(&axes).convolve(call.sizes(0)?[0], &call.sizes(1)?, groups, |at| match transposed {
        true => visit(at.output, at.tap, at.input),
        false => visit(at.input, at.tap, at.output),
    });
    Ok(())
}

pub(super) fn conv(call: &Call, out: &Out) -> Result<Tensor> {
    let mut y = vec![0.0; out.len()];
    let (x, weight) = if *call.op.kind() == OpKind::ConvInteger {
        (centered_levels(call, 0)?.to_floats()?, centered_levels(call, 1)?.to_floats()?)
    } else {
        let bias = floats_or(call, 2, 0.0, out.shape[1])?;
        y.iter_mut().zip(indices_along(&out.shape, 1)).for_each(|(y, channel)| *y = bias[channel]);
        (floats(call, 0)?, floats(call, 1)?)
    };
    for_each_product(call, |from, tap, to| y[to] += x[from] * weight[tap])?;
    out.floats(y)
}

/// For each of the `count` windows, the position of its first maximum, unless it covers only padding.
pub(super) fn winners(x: &[f64], shape: &[usize], axes: &[Axis], count: usize) -> Vec<Option<usize>> {
    let mut winners = vec![None; count];
    Contacts::new(axes).pool(shape, |at| {
        if winners[at.output].is_none_or(|best: usize| x[at.input] > x[best] || x[at.input].is_nan()) {
            winners[at.output] = Some(at.input);
        }
    });
    winners
}

pub(super) fn max_pool(call: &Call, out: &Out) -> Result<Vec<Tensor>> {
    let (x, shape) = (floats(call, 0)?, call.sizes(0)?);
    let winners = winners(&x, &shape, &Pool::of(call)?.axes(&shape)?, out.len());
    let values = out.floats(winners.iter().map(|winner| winner.map_or(f64::NEG_INFINITY, |at| x[at])))?;
    let strides = strides(&shape);
    let index = |at: usize| match call.op.int("storage_order") {
        // Column-major within a channel.
        Some(1) => (2..shape.len())
            .rfold(at / strides[1], |index, axis| index * shape[axis] + at / strides[axis] % shape[axis]),
        _ => at,
    };
    Ok(vec![values, Tensor::from_fn(&out.shape, |i| winners[i].map_or(-1, |at| index(at) as i64))])
}

pub(super) fn average_pool(call: &Call, out: &Out) -> Result<Tensor> {
    let (pool, x, shape) = (Pool::of(call)?, floats(call, 0)?, call.sizes(0)?);
    let (axes, mut sums) = (pool.axes(&shape)?, vec![0.0; out.len()]);
    Contacts::new(&axes).pool(&shape, |at| sums[at.output] += x[at.input]);
    out.floats(sums.iter().zip(pool.divisors(&axes).iter().cycle()).map(|(sum, &count)| sum / count as f64))
}
