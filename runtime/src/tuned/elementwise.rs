//! Tuned kernels that work on each element alone.

use regraft_graph::ops::{Activation, Call, Clip, FakeQuant, Gelu, Grid, Rounding, View};
use regraft_graph::{OpError, OpKind};
use regraft_kernels::{self as kernels, Binary, Unary};

use super::{Kernel, Layout, Site, Tuned, kernel};

pub(super) fn unary(site: &Site) -> Option<Tuned> {
    let call = site.call;
    let op = match call.op.kind() {
        OpKind::Neg => Unary::Neg,
        OpKind::Abs => Unary::Abs,
        OpKind::Sqrt => Unary::Sqrt,
        OpKind::Reciprocal => Unary::Reciprocal,
        OpKind::Gelu if Gelu::of(call).ok()?.tanh => Unary::GeluTanh,
        OpKind::Gelu => Unary::Gelu,
        OpKind::Pow if site.input(0)? == site.shape => match call.tensor(1).ok()?.item().ok()? {
            1.0 => Unary::Clamp(f32::NEG_INFINITY, f32::INFINITY),
            2.0 => Unary::Square,
            3.0 => Unary::Cube,
            _ => return None,
        },
        OpKind::Exp => Unary::Exp,
        OpKind::Sigmoid => Unary::Sigmoid,
        OpKind::Tanh => Unary::Tanh,
        OpKind::Erf => Unary::Erf,
        OpKind::HardSwish => Unary::HardSwish,
        OpKind::LeakyRelu => Unary::LeakyRelu(Activation::of(call).ok()?.alpha),
        OpKind::HardSigmoid => {
            Activation::of(call).map(|gate| Unary::HardSigmoid(gate.alpha, gate.beta)).ok()?
        }
        OpKind::Relu | OpKind::Clip => {
            let bounds = Clip::of(call).ok().filter(|bounds| bounds.min <= bounds.max)?;
            Unary::Clamp(bounds.min as f32, bounds.max as f32)
        }
        _ => return None,
    };
    Some(Tuned::new(site.layouts[0], kernel(move |x, _, out| kernels::unary(op, x[0], out))))
}

pub(super) fn binary(site: &Site) -> Option<Tuned> {
    let op = match site.call.op.kind() {
        _ if site.call.inputs.len() != 2 => return None,
        OpKind::Add => Binary::Add,
        OpKind::Sub => Binary::Sub,
        OpKind::Div => Binary::Div,
        OpKind::Min => Binary::Min,
        OpKind::Max => Binary::Max,
        _ => Binary::Mul,
    };
    let rank = site.shape.len();
    let shapes = [site.input(0)?, site.input(1)?];
    let padded = shapes.each_ref().map(|shape| [&vec![1; rank - shape.len()], shape.as_slice()].concat());
    // An operand of lower rank has its channels on another axis, so it cannot be converted.
    let convertible = (0..2).all(|slot| shapes[slot].len() == rank || !Layout::matters(&padded[slot]));
    let layout = match convertible && site.layouts.contains(&Layout::ChannelsLast) {
        true => Layout::ChannelsLast,
        false => Layout::Plain,
    };
    let reads =
        (0..2).map(|slot| (slot, if shapes[slot].len() == rank { layout } else { Layout::Plain })).collect();
    let [a, b] = padded.map(|shape| layout.arrange(&shape));
    Some(Tuned {
        reads,
        ..Tuned::new(layout, kernel(move |x, _, out| kernels::binary(op, x[0], &a, x[1], &b, out)))
    })
}

/// An Expand, as a product with ones along the axes that grow.
pub(super) fn expand(site: &Site) -> Option<Tuned> {
    let own = site.input(0)?;
    let padded = [vec![1; site.shape.len() - own.len()], own].concat();
    // One value for each channel is the gradient of a global pooling, which goes on into a convolution.
    let by_channel = padded.len() > 2 && padded[1] > 1 && !Layout::matters(&padded);
    let layout = if by_channel { Layout::ChannelsLast } else { Layout::Plain };
    let grown: Vec<_> = site.shape.iter().zip(&padded).map(|(to, from)| to / from).collect();
    let ones = vec![1.0; grown.iter().product()];
    let [from, grown] = [padded, grown].map(|shape| layout.arrange(&shape));
    let kernel = kernel(move |x, _, out| kernels::binary(Binary::Mul, x[0], &from, &ones, &grown, out));
    Some(Tuned { layout, ..Tuned::new(Layout::Plain, kernel) })
}

pub(super) fn kernel_grid(Grid { scale, zero_point, min, max }: Grid, rounding: Rounding) -> kernels::Grid {
    let rounding =
        if rounding == Rounding::HalfUp { kernels::Rounding::HalfUp } else { kernels::Rounding::HalfEven };
    kernels::Grid { scale, zero_point, min, max, rounding }
}

/// The layout to read a FakeQuant's input in, and the length of the runs of elements that share a grid.
pub(super) fn grid_runs(site: &Site, settings: FakeQuant) -> Option<(Layout, usize)> {
    let shape = site.input(0).filter(|_| settings.block.is_none())?;
    site.input(1).and(site.input(2))?;
    Some(match settings.axis {
        None => (site.layouts[0], shape.iter().product()),
        Some(axis) => (Layout::Plain, shape[axis + 1..].iter().product()),
    })
}

pub(super) fn grids(settings: FakeQuant, min: &[f32], max: &[f32]) -> Result<Vec<Grid>, OpError> {
    min.iter().zip(max).map(|(&min, &max)| settings.grid(min, max)).collect()
}

pub(super) fn fake_quant(site: &Site) -> Option<Tuned> {
    let settings = FakeQuant::of(site.call).ok()?;
    let (layout, run) = grid_runs(site, settings)?;
    let kernel = Box::new(move |x: &[&[f32]], _: kernels::Epilogue, out: &mut [f32]| {
        let grids = grids(settings, x[1], x[2])?;
        for ((x, out), &grid) in x[0].chunks(run).zip(out.chunks_mut(run)).zip(grids.iter().cycle()) {
            match x {
                [x] => out[0] = grid.round(*x, settings.rounding),
                _ if grid.scale == 0.0 => out.fill(0.0),
                _ => kernels::fake_quant(x, kernel_grid(grid, settings.rounding), out),
            }
        }
        Ok(())
    });
    Some(Tuned::new(layout, kernel).reading([1, 2]))
}

/// The kernel of a QuantizeLinear followed by a DequantizeLinear, if both have the same one scale.
pub(crate) fn round_trip(quantize: &Call, dequantize: &Call) -> Option<Box<Kernel>> {
    let parameters = |call: &Call| {
        let zero_point = call.optional(2).map_or(Some(0.0), |_| call.tensor(2).ok()?.item().ok())?;
        Some((call.tensor(1).ok()?.item().ok()? as f32, zero_point as f32))
    };
    let (scale, zero_point) = parameters(quantize).filter(|&own| Some(own) == parameters(dequantize))?;
    let (min, max) = dequantize.input(0).ok()?.dtype().int_range().filter(|&(_, max)| max < 1 << 16)?;
    let grid = kernel_grid(Grid { scale, zero_point, min: min as f32, max: max as f32 }, Rounding::HalfEven);
    Some(kernel(move |x, _, out| kernels::fake_quant(x[0], grid, out)))
}
