//! The plain kernels of Grad. Each sends the upstream gradient back along what the forward kernel reads.

use regraft_graph::ops::{Call, Class, Clip, FakeQuant, Grad, Pool, Resize, Rounding, View};
use regraft_graph::{OpError, OpKind, Tensor};
use regraft_kernels::OUTSIDE;

use super::window::{Contacts, for_each_product, winners};
use super::{
    Out, Result, einsum, floats, gather, index, indices_along, norm, offsets, positions, resize, search,
    strides,
};

pub(super) fn grad(call: &Call, out: &Out) -> Result<Tensor> {
    let grad = Grad::of(call)?;
    let (forward, last) = grad.split(call);
    let (call, dy, dy_shape) = (&forward, floats(call, last)?, call.sizes(last)?);
    let (shape, mut dx) = (call.sizes(0)?, vec![0.0; out.len()]);
    let mut scatter = |positions: Vec<usize>| {
        let inside = positions.into_iter().zip(&dy).filter(|&(at, _)| at != OUTSIDE);
        inside.for_each(|(at, dy)| dx[at] += dy);
    };
    match (call.op.kind(), grad.input) {
        _ if dy.is_empty() => {}
        (kind, 0) if kind.class() == Class::Move => {
            scatter(positions(offsets(call, &strides(&shape), &dy_shape)?));
        }
        (OpKind::GatherElements | OpKind::GatherND, 0) => scatter(gather::named(call)?),
        (OpKind::TopK, 0) => scatter(search::best(call, dy.len())?),
        (OpKind::OneHot, 2) => scatter(index::hot(call, &dy_shape)?),
        (OpKind::Resize | OpKind::Upsample, 0) => {
            dx = resize::sweep(&Resize::of(call)?, dy, dy_shape, &shape, true)
        }
        (OpKind::LRN, 0) => norm::LocalResponse::of(call)?.backward(dy, &mut dx)?,
        (OpKind::Einsum, input) => einsum::Contraction::of(call)?.backward(call, input, &dy, &mut dx)?,
        (OpKind::Relu | OpKind::Clip, 0) => {
            let Clip { min, max, .. } = Clip::of(call)?;
            let passes = |(x, dy)| if min < x && x < max { dy } else { 0.0 };
            dx = floats(call, 0)?.into_iter().zip(dy).map(passes).collect();
        }
        (OpKind::Conv | OpKind::ConvTranspose, 0) => {
            let weight = floats(call, 1)?;
            for_each_product(call, |from, tap, to| dx[from] += dy[to] * weight[tap])?;
        }
        (OpKind::Conv | OpKind::ConvTranspose, 1) => {
            let x = floats(call, 0)?;
            for_each_product(call, |from, tap, to| dx[tap] += dy[to] * x[from])?;
        }
        (OpKind::MaxPool, 0) => {
            let winners = winners(&floats(call, 0)?, &shape, &Pool::of(call)?.axes(&shape)?, dy.len());
            scatter(winners.into_iter().map(|at| at.unwrap_or(OUTSIDE)).collect());
        }
        (OpKind::AveragePool, 0) => {
            let pool = Pool::of(call)?;
            let axes = pool.axes(&shape)?;
            let counts = pool.divisors(&axes);
            Contacts::new(&axes)
                .pool(&shape, |at| dx[at.input] += dy[at.output] / counts[at.output % counts.len()] as f64);
        }
        (OpKind::ScaleShift, 2) => {
            let (x, center) = (floats(call, 0)?, floats(call, 1)?);
            for ((x, dy), c) in x.iter().zip(dy).zip(indices_along(&shape, 1)) {
                dx[c] += dy * (x - center[c]);
            }
        }
        (OpKind::FakeQuant, input) => fake_quant(call, input, &dy, &mut dx)?,
        (kind, input) => {
            return Err(OpError::Unsupported(format!("the gradient of input {input} of {kind}")));
        }
    }
    out.floats(dx)
}

/// Straight through: rounding counts as the identity, and an end of the range as what it clamps to.
///
/// Under [`Rounding::HalfEven`] the ends also learn from the rounding error of the elements between them,
/// since they set the step size (LSQ). TensorFlow's rounding has no such term.
fn fake_quant(call: &Call, input: usize, dy: &[f64], grad: &mut [f64]) -> Result<()> {
    let settings = FakeQuant::of(call)?;
    let grids = settings.grids(call.tensor(1)?, call.tensor(2)?)?;
    // The scale's own rounding can leave the value that set it just past the last level.
    let slack = if settings.rounding == Rounding::HalfEven { 1.0 + 2.0 * f32::EPSILON } else { 1.0 };
    let elements = floats(call, 0)?.into_iter().zip((0..).map(settings.grid_at(&call.sizes(0)?)));
    for (at, ((x, channel), &dy)) in elements.zip(dy).enumerate() {
        let (x, grid) = (x as f32, grids[channel]);
        let (low, high) = grid.range();
        let inside = grid.scale == 0.0 || (low * slack <= x && x <= high * slack);
        match input {
            0 if inside => grad[at] = dy,
            1 | 2 if inside && grid.scale > 0.0 && settings.rounding == Rounding::HalfEven => {
                let slope = f64::from((grid.round(x, settings.rounding) - x) / (high - low));
                grad[channel] += if input == 1 { -dy * slope } else { dy * slope };
            }
            1 if !inside && x < low => grad[channel] += dy,
            2 if !inside && x > high => grad[channel] += dy,
            _ => {}
        }
    }
    Ok(())
}
