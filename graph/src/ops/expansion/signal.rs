//! Fourier transforms, as products with matrices of sines and cosines, and their windows.

use std::f64::consts::TAU;

use super::arrays::{gather, integer, pick, range, size, stack, widened};
use super::{Operands, Result};
use crate::ops::call::axis;
use crate::ops::output_type;
use crate::{DType, Expr, OpKind, require};

/// `a − b·cos(t) + c·cos(2t)`, for one turn of `t`.
pub fn window<'b>(x: &Operands<'_, 'b>) -> Result<Vec<Expr<'b>>> {
    let [a, b, c] = match x.op.kind() {
        OpKind::HannWindow => [0.5, 0.5, 0.0],
        OpKind::BlackmanWindow => [0.42, 0.5, 0.08],
        _ if x.opset < 29 => [25.0 / 46.0, 21.0 / 46.0, 0.0],
        _ => [x.number("alpha", 0.54), x.number("beta", 0.46), 0.0],
    };
    let count = integer(x.value(0)?);
    let period = if x.op.int("periodic") == Some(0) { count - 1.0 } else { count };
    let angles = range(count).cast(DType::F64) * TAU / period.cast(DType::F64);
    let window = a - angles.apply(OpKind::Cos) * b + (angles * 2.0).apply(OpKind::Cos) * c;
    Ok(vec![window.cast(output_type(x, 0))])
}

pub fn dft<'b>(x: &Operands<'_, 'b>) -> Result<Vec<Expr<'b>>> {
    let (rank, default) = (x.rank(0)?, x.op.int("axis").unwrap_or(if x.opset < 20 { 1 } else { -2 }));
    let along = axis(x.item_or(2, default as f64)? as i64, rank)?;
    require!(along + 1 < rank, "its last axis holds the parts of complex numbers");
    let mut swap: Vec<_> = (0..rank as i64).collect();
    swap.swap(along, rank - 2);
    let transform = Transform { inverse: x.op.flag("inverse"), onesided: x.op.flag("onesided") };
    let signal = x.float(0)?.transpose(&swap);
    Ok(vec![transform.apply(signal, x.size_from_end(0, 0)?, x.given(1).map(integer))?.transpose(&swap)])
}

pub fn stft<'b>(x: &Operands<'_, 'b>) -> Result<Vec<Expr<'b>>> {
    // PyTorch leaves out the last axis of a real signal.
    let (signal, parts) = match x.rank(0)? {
        2 => (x.float(0)?.unsqueeze(&[2]), 1),
        _ => (x.float(0)?, x.size_from_end(0, 0)?),
    };
    let (step, window) = (integer(x.value(1)?), x.given(2));
    let length = x.given(3).map(integer).or(window.map(|window| size(window, 0))).unwrap_or(size(signal, 1));
    let starts = range((size(signal, 1) - length) / step + 1.0) * step;
    let frames = gather(signal, 1, starts.unsqueeze(&[1]) + range(length));
    let frames = window.map_or(frames, |window| frames * window.unsqueeze(&[1]));
    let transform = Transform { inverse: false, onesided: x.op.int("onesided") != Some(0) };
    Ok(vec![transform.apply(frames, parts, Some(length))?])
}

#[derive(Clone, Copy)]
struct Transform {
    inverse: bool,
    /// Whether the spectrum leaves out the half that mirrors the other, the signal being real.
    onesided: bool,
}

impl Transform {
    /// Transforms `[.., points, parts]`, cut or padded with zeros to `length` points.
    fn apply<'b>(self, input: Expr<'b>, parts: i64, length: Option<Expr<'b>>) -> Result<Expr<'b>> {
        require!(parts == 1 || parts == 2, "its last axis has {parts} elements, not 1 or 2");
        let (wide, points, to_real) = (widened(input), size(input, -2), self.inverse && self.onesided);
        let length = length.unwrap_or(if to_real { (points - 1.0) * 2.0 } else { points });
        let outputs = if self.onesided && !self.inverse { length / 2.0 + 1.0 } else { length };
        let (rows, float) = (range(points).unsqueeze(&[1]), |x: Expr<'b>| x.cast(DType::F64));

        let counts = match to_real {
            // A point of half a spectrum counts for its mirror image too, unless it is that itself.
            true => {
                float((rows * 2.0).less(length + 1.0)) + float((rows * 2.0).less(length))
                    - float(rows.equal(0.0))
            }
            false => float(rows.less(length)),
        };
        let (turn, weights) = if self.inverse { (TAU, counts / float(length)) } else { (-TAU, counts) };
        let angles = float(rows) * float(range(outputs)) * (turn / float(length));
        let [cos, sin] =
            [OpKind::Cos, OpKind::Sin].map(|wave| (angles.apply(wave) * weights).cast(wide.dtype()));

        let first = pick(wide, -1, 0);
        let (mut real, mut imaginary) = (first.matmul(cos), first.matmul(sin));
        if parts == 2 {
            let second = pick(wide, -1, 1);
            (real, imaginary) = (real - second.matmul(sin), imaginary + second.matmul(cos));
        }
        Ok(if to_real { real.unsqueeze(&[-1]) } else { stack(-1, [real, imaginary]) }.cast(input.dtype()))
    }
}
