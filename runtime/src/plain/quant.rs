//! Quantizers. They compute in f32, since a wider type would round some values the other way.

use regraft_graph::ops::{Call, FakeQuant, Quantize, View};
use regraft_graph::{DType, OpKind, Tensor, require};

use super::moves::expand;
use super::{Out, Result, floats, floats_or, unsupported};

/// Applies `f` to each element with its scale and zero point.
fn with_parameters(call: &Call, out: &Out, f: impl Fn(f64, f32, f64) -> f64) -> Result<Tensor> {
    let scales = floats(call, 1)?;
    let zero_points = floats_or(call, 2, 0.0, scales.len())?;
    let parameters = (0..).map(Quantize::of(call)?.parameter_at(&out.shape));
    let elements = floats(call, 0)?.into_iter().zip(parameters);
    out.floats(elements.map(|(x, at)| f(x, scales[at] as f32, zero_points[at])))
}

pub(super) fn quantize(call: &Call, out: &Out) -> Result<Tensor> {
    let (least, greatest) = out.dtype.int_range().ok_or_else(|| unsupported(out.dtype))?;
    with_parameters(call, out, |x, scale, zero_point| {
        (f64::from((x as f32 / scale).round_ties_even()) + zero_point).clamp(least as f64, greatest as f64)
    })
}

pub(super) fn dequantize(call: &Call, out: &Out) -> Result<Tensor> {
    with_parameters(call, out, |level, scale, zero_point| f64::from((level - zero_point) as f32 * scale))
}

pub(super) fn dynamic(call: &Call, outs: &[Out]) -> Result<Vec<Tensor>> {
    let x = call.tensor(0)?.as_slice::<f32>()?;
    let (least, greatest) =
        x.iter().fold((0f32, 0f32), |(least, greatest), &x| (least.min(x), greatest.max(x)));
    let scale = if least == greatest { 1.0 } else { (greatest - least) / 255.0 };
    let zero_point = (-least / scale).round_ties_even();
    let levels = Tensor::from_fn(&outs[0].shape, |i| ((x[i] / scale).round_ties_even() + zero_point) as u8);
    Ok(vec![levels, Tensor::scalar(scale), Tensor::scalar(zero_point as u8)])
}

/// An operand of a MatMulInteger or a ConvInteger less its zero point, as f32, which holds that exactly.
pub(crate) fn centered_levels(call: &Call, slot: usize) -> Result<Tensor> {
    let x = call.tensor(slot)?;
    require!(matches!(x.dtype(), DType::U8 | DType::I8), "input {slot} is {}, not 8-bit integers", x.dtype());
    let none = Tensor::full(x.dtype(), &[], 0.0)?;
    let zero_point = call.tensor(slot + 2).unwrap_or(&none);
    // A vector has a zero point for each row of a left factor, or for each filter.
    let trailing = match (call.op.kind(), slot) {
        (OpKind::ConvInteger, 1) => x.rank() - 1,
        (_, 0) => 1,
        _ => 0,
    };
    let shape = match zero_point.shape() {
        _ if zero_point.len() == 1 => Vec::new(),
        &[len] => [vec![len], vec![1; trailing]].concat(),
        shape => shape.to_vec(),
    };
    let mut pairs = shape.iter().rev().zip(x.shape().iter().rev());
    let fits = shape.len() <= x.rank() && pairs.all(|(&own, &size)| own == 1 || own == size);
    require!(
        fits && zero_point.dtype() == x.dtype(),
        "the zero point {zero_point:?} does not fit input {slot}"
    );

    let (zero_points, signed) = (expand(&zero_point.reshape(&shape)?, x.shape())?, x.dtype() == DType::I8);
    let level = |byte: u8| if signed { f32::from(byte as i8) } else { f32::from(byte) };
    let levels = x.bytes().iter().zip(zero_points.bytes()).map(|(&x, &zero)| level(x) - level(zero));
    Ok(Tensor::new(x.shape(), levels.collect())?)
}

pub(super) fn fake_quant(call: &Call, out: &Out) -> Result<Tensor> {
    let settings = FakeQuant::of(call)?;
    let grids = settings.grids(call.tensor(1)?, call.tensor(2)?)?;
    let elements = floats(call, 0)?.into_iter().zip((0..).map(settings.grid_at(&out.shape)));
    out.floats(elements.map(|(x, channel)| grids[channel].round(x as f32, settings.rounding).into()))
}
