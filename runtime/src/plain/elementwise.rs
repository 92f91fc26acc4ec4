//! Kernels that work on each element alone.

use std::cmp::Ordering;
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use regraft_graph::ops::{Activation, Call, Clip, Gelu, View};
use regraft_graph::{Fact, OpError, OpKind, Tensor, require};

use super::moves::expand;
use super::{Out, Result, floats, unsupported};

/// The greater of two numbers, or NaN if either is.
pub(super) fn max(a: f64, b: f64) -> f64 {
    if a > b || a.is_nan() { a } else { b }
}

pub(super) fn min(a: f64, b: f64) -> f64 {
    -max(-a, -b)
}

pub(super) fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

fn softplus(x: f64) -> f64 {
    max(x, 0.0) + (-x.abs()).exp().ln_1p()
}

/// The remainder that has the sign of the divisor.
fn floored_remainder(a: f64, b: f64) -> f64 {
    match a % b {
        0.0 => 0f64.copysign(b),
        rest if (rest < 0.0) != (b < 0.0) => rest + b,
        rest => rest,
    }
}

pub(super) fn classify(call: &Call, out: &Out) -> Result<Tensor> {
    let x = floats(call, 0)?;
    let [negative, positive] =
        ["detect_negative", "detect_positive"].map(|name| call.op.int(name) != Some(0));
    Ok(Tensor::from_fn(&out.shape, |i| match call.op.kind() {
        OpKind::IsNaN => x[i].is_nan(),
        _ => x[i].is_infinite() && if x[i] < 0.0 { negative } else { positive },
    }))
}

pub(super) fn unary(call: &Call, out: &Out) -> Result<Tensor> {
    if !out.dtype.is_float() {
        let f: fn(i128) -> i128 = match call.op.kind() {
            OpKind::Abs => i128::abs,
            OpKind::Neg => |x| -x,
            OpKind::Sign => i128::signum,
            OpKind::Not => |x| (x == 0).into(),
            _ => return Err(unsupported(out.dtype)),
        };
        return out.ints(call.tensor(0)?.to_ints()?.into_iter().map(f));
    }
    let f: fn(f64) -> f64 = match call.op.kind() {
        OpKind::Abs => f64::abs,
        OpKind::Neg => |x| -x,
        OpKind::Sqrt => f64::sqrt,
        OpKind::Exp => f64::exp,
        OpKind::Log => f64::ln,
        OpKind::Reciprocal => f64::recip,
        OpKind::Erf => libm::erf,
        OpKind::Tanh => f64::tanh,
        OpKind::Sigmoid => sigmoid,
        OpKind::Sin => f64::sin,
        OpKind::Cos => f64::cos,
        OpKind::Softplus => softplus,
        OpKind::Softsign => |x| x / (1.0 + x.abs()),
        OpKind::Mish => |x| x * softplus(x).tanh(),
        OpKind::Gelu if Gelu::of(call)?.tanh => {
            |x| x * sigmoid(2.0 * FRAC_2_PI.sqrt() * (x + 0.044_715 * x.powi(3)))
        }
        OpKind::Gelu => |x| x / 2.0 * libm::erfc(-x * FRAC_1_SQRT_2),
        OpKind::Floor => f64::floor,
        OpKind::Ceil => f64::ceil,
        OpKind::Round => f64::round_ties_even,
        OpKind::Sign => |x| if x == 0.0 { 0.0 } else { x.signum() },
        _ => return Err(unsupported(out.dtype)),
    };
    out.floats(floats(call, 0)?.into_iter().map(f))
}

pub(super) fn activation(call: &Call, out: &Out) -> Result<Tensor> {
    let Activation { alpha, beta, .. } = Activation::of(call)?;
    let gate = |x: f64| (f64::from(alpha) * x + f64::from(beta)).clamp(0.0, 1.0);
    out.floats(floats(call, 0)?.into_iter().map(|x| match call.op.kind() {
        OpKind::LeakyRelu if x < 0.0 => f64::from(alpha) * x,
        OpKind::LeakyRelu => x,
        OpKind::Elu | OpKind::Selu => {
            f64::from(beta) * if x < 0.0 { f64::from(alpha) * x.exp_m1() } else { x }
        }
        OpKind::HardSigmoid => gate(x),
        _ => x * gate(x),
    }))
}

pub(super) fn clip(call: &Call, out: &Out) -> Result<Tensor> {
    let bounds = Clip::of(call)?;
    if out.dtype.is_float() {
        return out.floats(floats(call, 0)?.into_iter().map(|x| min(max(x, bounds.min), bounds.max)));
    }
    // The view's bounds are floats, which cannot hold every i64.
    let exact = |slot, bound: f64| {
        call.tensor(slot).ok().and_then(|x| x.to_ints().ok()?.pop()).unwrap_or(bound as i128)
    };
    let (low, high) = (exact(1, bounds.min), exact(2, bounds.max));
    out.ints(call.tensor(0)?.to_ints()?.into_iter().map(|x| x.max(low).min(high)))
}

pub(super) fn dropout(call: &Call, mask: &Fact) -> Result<Vec<Tensor>> {
    if call.item_or(2, 0.0)? != 0.0 && call.item_or(1, 0.5)? != 0.0 {
        return Err(OpError::Unsupported("training mode".into()));
    }
    let x = call.tensor(0)?;
    Ok(vec![x.clone(), Tensor::full(mask.dtype(), x.shape(), 1.0)?])
}

/// The inputs, each broadcast to the output's shape.
fn operands(call: &Call, out: &Out) -> Result<Vec<Tensor>> {
    (0..call.inputs.len()).map(|slot| expand(call.tensor(slot)?, &out.shape)).collect()
}

/// Combines the operands from left to right, element by element.
fn fold<T: Copy>(
    operands: impl Iterator<Item = regraft_graph::Result<Vec<T>>>,
    f: fn(T, T) -> T,
) -> Result<Vec<T>> {
    let combined = operands.reduce(|a, b| Ok(a?.into_iter().zip(b?).map(|(a, b)| f(a, b)).collect()));
    Ok(combined.transpose()?.unwrap_or_default())
}

pub(super) fn arithmetic(call: &Call, out: &Out) -> Result<Tensor> {
    let (kind, operands) = (call.op.kind(), operands(call, out)?);
    let truncating = call.op.int("fmod") == Some(1);
    if operands.iter().any(|operand| operand.dtype().is_float()) {
        let f: fn(f64, f64) -> f64 = match kind {
            OpKind::Add | OpKind::Sum | OpKind::Mean => |a, b| a + b,
            OpKind::PRelu => |x, slope| if x < 0.0 { x * slope } else { x },
            OpKind::Sub => |a, b| a - b,
            OpKind::Mul | OpKind::ApplyMask => |a, b| a * b,
            OpKind::Div => |a, b| a / b,
            OpKind::Pow => f64::powf,
            OpKind::Mod if truncating => |a, b| a % b,
            OpKind::Mod => floored_remainder,
            OpKind::Min => min,
            OpKind::Max => max,
            _ => return Err(unsupported(out.dtype)),
        };
        let count = if *kind == OpKind::Mean { operands.len() as f64 } else { 1.0 };
        return out.floats(fold(operands.iter().map(Tensor::to_floats), f)?.into_iter().map(|x| x / count));
    }
    if matches!(kind, OpKind::Div | OpKind::Mod) {
        require!(!operands[1].to_ints()?.contains(&0), "it divides an integer by 0");
    }
    let f: fn(i128, i128) -> i128 = match kind {
        OpKind::Add | OpKind::Sum => |a, b| a + b,
        OpKind::Sub => |a, b| a - b,
        OpKind::Mul | OpKind::ApplyMask => i128::wrapping_mul,
        OpKind::Div => |a, b| a / b,
        OpKind::Pow => {
            |a, b| u32::try_from(b).map_or((a as f64).powf(b as f64) as i128, |b| a.wrapping_pow(b))
        }
        OpKind::Mod if truncating => |a, b| a % b,
        OpKind::Mod => |a, b| (a % b + b) % b,
        OpKind::Min | OpKind::And => i128::min,
        OpKind::Max | OpKind::Or => i128::max,
        OpKind::Xor => |a, b| a ^ b,
        OpKind::PRelu => |x, slope| if x < 0 { x * slope } else { x },
        _ => return Err(unsupported(out.dtype)),
    };
    out.ints(fold(operands.iter().map(Tensor::to_ints), f)?)
}

pub(super) fn comparison(call: &Call, out: &Out) -> Result<Tensor> {
    fn order<T: PartialOrd>(a: Vec<T>, b: Vec<T>) -> Vec<Option<Ordering>> {
        a.iter().zip(&b).map(|(a, b)| a.partial_cmp(b)).collect()
    }
    let holds = match call.op.kind() {
        OpKind::Less => Ordering::is_lt,
        OpKind::LessOrEqual => Ordering::is_le,
        OpKind::Greater => Ordering::is_gt,
        OpKind::GreaterOrEqual => Ordering::is_ge,
        _ => Ordering::is_eq,
    };
    let operands = operands(call, out)?;
    let (a, b) = (&operands[0], &operands[1]);
    let orders = if a.dtype().is_float() {
        order(a.to_floats()?, b.to_floats()?)
    } else {
        order(a.to_ints()?, b.to_ints()?)
    };
    Ok(Tensor::from_fn(&out.shape, |i| orders[i].is_some_and(holds)))
}
