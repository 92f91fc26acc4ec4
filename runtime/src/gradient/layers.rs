//! Gradients of matrix products, normalisation and dequantization.

use regraft_graph::ops::{BatchNorm, Gemm, Grad, Quantize};
use regraft_graph::{Expr, Op, OpError, OpKind};

use super::{GradStep, filled, no_rule, rank, reshape_like, unbroadcast};
use crate::batch_norm::{count_per_channel, row};

/// The sum over every axis but `kept`.
fn sum_except(x: Expr<'_>, kept: Option<usize>) -> Result<Expr<'_>, OpError> {
    let others: Vec<i64> = (0..rank(x)?).filter(|&axis| Some(axis) != kept).map(|axis| axis as i64).collect();
    Ok(if others.is_empty() { x } else { x.sum(&others) })
}

pub(super) fn channel_sum(x: Expr<'_>) -> Result<Expr<'_>, OpError> {
    sum_except(x, Some(1))
}

fn product<'p>(alpha: f32, (a, trans_a): (Expr<'p>, bool), (b, trans_b): (Expr<'p>, bool)) -> Expr<'p> {
    let product = a.apply_with(Op::new(OpKind::Gemm).with("transA", trans_a).with("transB", trans_b), b);
    if alpha == 1.0 { product } else { product * f64::from(alpha) }
}

pub(super) fn gemm<'p>(step: &GradStep<'_, 'p>, slot: usize) -> Result<Expr<'p>, OpError> {
    let (Gemm { alpha, beta, trans_a, trans_b, .. }, a, b, dy) =
        (step.node.view()?, step.x(0)?, step.x(1)?, step.dy);
    Ok(match slot {
        0 | 1 if rank(a)? != 2 => {
            let turned = [trans_a && rank(a)? > 1, trans_b];
            let turn = |slot: usize, x| if turned[slot] { swapped(x) } else { Ok(x) };
            turn(slot, of_factor([turn(0, a)?, turn(1, b)?], slot, dy)?)? * f64::from(alpha)
        }
        0 if trans_a => product(alpha, (b, trans_b), (dy, true)),
        0 => product(alpha, (dy, false), (b, !trans_b)),
        1 if trans_b => product(alpha, (dy, true), (a, trans_a)),
        1 => product(alpha, (a, !trans_a), (dy, false)),
        _ => unbroadcast(dy, step.x(slot)?) * f64::from(beta),
    })
}

pub(super) fn matmul<'p>(step: &GradStep<'_, 'p>, slot: usize) -> Result<Expr<'p>, OpError> {
    of_factor([step.x(0)?, step.x(1)?], slot, step.dy)
}

fn swapped(x: Expr<'_>) -> Result<Expr<'_>, OpError> {
    let last = rank(x)? as i64 - 1;
    Ok(x.transpose(&(0..last - 1).chain([last, last - 1]).collect::<Vec<_>>()))
}

/// The gradient of one of the factors of a matrix product.
fn of_factor<'p>(factors: [Expr<'p>; 2], slot: usize, mut dy: Expr<'p>) -> Result<Expr<'p>, OpError> {
    let [mut a, mut b] = factors;
    if rank(b)? == 1 {
        (b, dy) = (b.unsqueeze(&[1]), dy.unsqueeze(&[-1]));
    }
    if rank(a)? == 1 {
        (a, dy) = (a.unsqueeze(&[0]), dy.unsqueeze(&[-2]));
    }
    let rows = |x: Expr<'p>| x.apply(Op::new(OpKind::Flatten).with("axis", -1));
    let gradient = match slot {
        0 => unbroadcast(dy.matmul(swapped(b)?), a),
        // One product over all rows, in place of one for each matrix of the batch and their sum.
        _ if rank(b)? == 2 => product(1.0, (rows(a), true), (rows(dy), false)),
        _ => unbroadcast(swapped(a)?.matmul(dy), b),
    };
    Ok(if rank(factors[slot])? == 1 { reshape_like(gradient, factors[slot]) } else { gradient })
}

/// The gradient of an input of `(x − center)·scale + shift`.
fn affine<'p>(inputs: [Expr<'p>; 4], slot: usize, dy: Expr<'p>) -> Result<Expr<'p>, OpError> {
    let (builder, scale) = (dy.builder(), inputs[2]);
    Ok(match slot {
        0 => builder.op(OpKind::ScaleShift, [dy, filled(scale, 0.0), scale, filled(scale, 0.0)]),
        1 => -scale * channel_sum(dy)?,
        2 => {
            builder.op(Grad { forward: OpKind::ScaleShift.into(), input: 2 }, inputs.into_iter().chain([dy]))
        }
        _ => channel_sum(dy)?,
    })
}

pub(super) fn scale_shift<'p>(step: &GradStep<'_, 'p>, slot: usize) -> Result<Expr<'p>, OpError> {
    affine([step.x(0)?, step.x(1)?, step.x(2)?, step.x(3)?], slot, step.dy)
}

pub(super) fn batch_norm<'p>(step: &GradStep<'_, 'p>, slot: usize) -> Result<Expr<'p>, OpError> {
    let (norm, x): (BatchNorm, _) = (step.node.view()?, step.x(0)?);
    if norm.training {
        return Err(no_rule());
    }
    let parameter = |slot| step.x(slot).map(|parameter| parameter.cast(x.dtype()));
    let squared = parameter(4)? + f64::from(norm.epsilon);
    let scale = parameter(1)? / squared.sqrt();
    let of = |slot| affine([x, parameter(3)?, scale, parameter(2)?], slot, step.dy);
    let gradient = match slot {
        0 => of(0)?,
        1 => of(2)? / squared.sqrt(),
        2 => of(3)?,
        3 => of(1)?,
        _ => of(2)? * scale / (-2.0 * squared),
    };
    Ok(gradient.cast(step.x(slot)?.dtype()))
}

/// `(dmean + 2·dvariance·(x − mean)) / count`.
pub(super) fn moments<'p>(step: &GradStep<'_, 'p>) -> Result<Expr<'p>, OpError> {
    let x = step.x(0)?;
    let share = step.dy / count_per_channel(x).cast(x.dtype());
    Ok(step.patch.op(OpKind::ScaleShift, [x, row(step.y, 0), row(share, 1) * 2.0, row(share, 0)]))
}

pub(super) fn dequantize_scale<'p>(step: &GradStep<'_, 'p>) -> Result<Expr<'p>, OpError> {
    let (Quantize { axis, block }, scale) = (step.node.view()?, step.x(1)?);
    if block.is_some() {
        return Err(no_rule());
    }
    Ok(sum_except(step.dy * step.y, axis)?.cast(scale.dtype()) / scale)
}
