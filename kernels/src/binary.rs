//! Functions of two elements, with numpy's broadcasting.
//!
//! A broadcast operand is expanded into the L1 cache a piece at a time, so the arithmetic always runs
//! over long slices of equal length, however short the last axis is.

use crate::buffer::Scratch;
use crate::isa::vectorize;
use crate::math;
use crate::parallel::{self, CHUNK};
use crate::unary::zip;

/// Elements of an operand that are expanded at once.
const PIECE: usize = 1024;
/// Pieces in a task.
const PIECES: usize = 2 * CHUNK / PIECE;

/// A function of two elements. Each gives NaN if either is NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    /// `a + b`.
    Add,
    /// `a − b`.
    Sub,
    /// `a · b`.
    Mul,
    /// `a / b`.
    Div,
    /// The smaller.
    Min,
    /// The larger.
    Max,
}

/// Applies `op` to `a` and `b`, broadcast against each other.
pub fn binary(op: Binary, a: &[f32], a_shape: &[usize], b: &[f32], b_shape: &[usize], out: &mut [f32]) {
    let shape: Vec<_> = (0..a_shape.len().max(b_shape.len()))
        .map(|axis| match (from_end(a_shape, axis), from_end(b_shape, axis)) {
            (1, len) | (len, 1) => len,
            (a, b) if a == b => a,
            _ => panic!("{a_shape:?} and {b_shape:?} do not broadcast"),
        })
        .collect();
    assert_eq!(out.len(), shape.iter().product());
    let (a, b) = (Broadcasted::new(a, a_shape, &shape), Broadcasted::new(b, b_shape, &shape));
    // An operand that is the same in each piece, such as a bias, is expanded once.
    let period = a.period().or(b.period()).map(|period| period << (4 - period.trailing_zeros().min(4)));
    let size =
        period.filter(|period| (1..=PIECE).contains(period)).map_or(PIECE, |period| PIECE / period * period);
    parallel::for_each(out.len(), out.chunks_mut(size * PIECES).enumerate(), |(chunk, out)| {
        let mut scratch = Scratch::new(2 * PIECE);
        let (a_scratch, b_scratch) = scratch.split_at_mut(PIECE);
        let (mut a, mut b) = (a.reader(a_scratch), b.reader(b_scratch));
        for (piece, out) in out.chunks_mut(size).enumerate() {
            let (start, len) = (chunk * size * PIECES + piece * size, out.len());
            op.apply(a.read(start, len), b.read(start, len), out);
        }
    });
}

fn from_end(shape: &[usize], axis: usize) -> usize {
    shape.iter().rev().nth(axis).copied().unwrap_or(1)
}

impl Binary {
    fn apply(self, a: &[f32], b: &[f32], out: &mut [f32]) {
        vectorize(
            #[inline(always)]
            || match self {
                Self::Add => zip(a, b, out, |a, b| a + b),
                Self::Sub => zip(a, b, out, |a, b| a - b),
                Self::Mul => zip(a, b, out, |a, b| a * b),
                Self::Div => zip(a, b, out, |a, b| a / b),
                Self::Min => zip(a, b, out, math::min),
                Self::Max => zip(a, b, out, math::max),
            },
        );
    }
}

/// Neighbouring axes of the result, along all of which an operand either varies or repeats.
struct AxisRun {
    repeats: bool,
    /// The elements in one step, of the result and of the operand.
    step: usize,
    own_step: usize,
}

struct Broadcasted<'a> {
    data: &'a [f32],
    /// From the innermost out.
    axes: Vec<AxisRun>,
}

impl<'a> Broadcasted<'a> {
    /// `result` is the broadcast shape, from the last axis to the first.
    fn new(data: &'a [f32], shape: &[usize], result: &[usize]) -> Self {
        assert_eq!(data.len(), shape.iter().product());
        let mut axes: Vec<AxisRun> = Vec::new();
        let (mut step, mut own_step) = (1, 1);
        for (axis, &len) in result.iter().enumerate().filter(|&(_, &len)| len != 1) {
            let repeats = from_end(shape, axis) == 1;
            if axes.last().is_none_or(|inner| inner.repeats != repeats) {
                axes.push(AxisRun { repeats, step, own_step });
            }
            step *= len;
            own_step *= from_end(shape, axis);
        }
        Self { data, axes }
    }

    /// After how many elements of the result it starts again, if it does.
    fn period(&self) -> Option<usize> {
        self.axes.last().filter(|outer| outer.repeats).map(|outer| outer.step)
    }

    fn reader<'b>(&'b self, scratch: &'b mut [f32]) -> Expander<'b> {
        Expander { operand: self, scratch, phase: None }
    }
}

struct Expander<'a> {
    operand: &'a Broadcasted<'a>,
    scratch: &'a mut [f32],
    /// Where within the operand's period the contents of `scratch` start.
    phase: Option<usize>,
}

impl Expander<'_> {
    /// `len` broadcast elements from `start` on. No read is longer than the one before.
    fn read(&mut self, start: usize, len: usize) -> &[f32] {
        let Broadcasted { data, axes } = self.operand;
        if axes.iter().all(|axis| !axis.repeats) {
            return &data[start..][..len];
        }
        let phase = self.operand.period().map(|period| start % period);
        if phase.is_none() || phase != self.phase {
            expand(axes, data, start, &mut self.scratch[..len]);
            self.phase = phase;
        }
        &self.scratch[..len]
    }
}

/// Fills `out` with the elements of `x`, broadcast along `axes`, from `start` on.
fn expand(axes: &[AxisRun], x: &[f32], start: usize, out: &mut [f32]) {
    match axes {
        [] | [AxisRun { repeats: true, .. }] => out.fill(x[0]),
        [_] => out.copy_from_slice(&x[start..][..out.len()]),
        [inner @ .., axis] => {
            // Along an axis that repeats, one step is expanded and the others are copied from it.
            let fresh = if axis.repeats { axis.step.min(out.len()) } else { out.len() };
            let (mut index, mut start, mut done) = (start / axis.step, start % axis.step, 0);
            while done < fresh {
                let len = (axis.step - start).min(fresh - done);
                let x = if axis.repeats { x } else { &x[index * axis.own_step..] };
                expand(inner, x, start, &mut out[done..][..len]);
                (index, start, done) = (index + 1, 0, done + len);
            }
            while done < out.len() {
                let len = done.min(out.len() - done);
                out.copy_within(..len, done);
                done += len;
            }
        }
    }
}
