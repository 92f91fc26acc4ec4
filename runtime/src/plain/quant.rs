//! Quantizers. They compute in f32, since a wider type would round some values the other way.

use regraft_graph::ops::{Call, FakeQuant, Quantize, View};
use regraft_graph::{OpError, Tensor};

use super::{Out, Result, floats, indices_along};

/// Applies `f` to each element with its scale and zero point.
fn with_parameters(call: &Call, out: &Out, f: impl Fn(f64, f32, f64) -> f64) -> Result<Tensor> {
    let scales = floats(call, 1)?;
    let zero_points = call.optional(2).map_or(Ok(vec![0.0; scales.len()]), |_| floats(call, 2))?;
    let channels = indices_along(&out.shape, Quantize::of(call)?.axis);
    out.floats(
        floats(call, 0)?.into_iter().zip(channels).map(|(x, c)| f(x, scales[c] as f32, zero_points[c])),
    )
}

pub(super) fn quantize(call: &Call, out: &Out) -> Result<Tensor> {
    let unsupported = || OpError::Unsupported(format!("the element type {}", out.dtype));
    let (least, greatest) = out.dtype.int_range().ok_or_else(unsupported)?;
    with_parameters(call, out, |x, scale, zero_point| {
        (f64::from((x as f32 / scale).round_ties_even()) + zero_point).clamp(least as f64, greatest as f64)
    })
}

pub(super) fn dequantize(call: &Call, out: &Out) -> Result<Tensor> {
    with_parameters(call, out, |level, scale, zero_point| f64::from((level - zero_point) as f32 * scale))
}

pub(super) fn fake_quant(call: &Call, out: &Out) -> Result<Tensor> {
    let settings = FakeQuant::of(call)?;
    let grids = settings.grids(call.tensor(1)?, call.tensor(2)?)?;
    let elements = floats(call, 0)?.into_iter().zip(indices_along(&out.shape, settings.axis));
    out.floats(elements.map(|(x, channel)| grids[channel].round(x as f32, settings.rounding).into()))
}
