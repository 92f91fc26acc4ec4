//! Several functions of each element in a row, on so few elements at a time that those stay in the L1 cache.

use std::iter::repeat;

use crate::parallel::{CHUNK, for_each_chunk};
use crate::{Binary, Unary, math};

const BLOCK: usize = 512;

/// What is done to the result so far.
#[derive(Clone, Copy, Debug)]
pub enum Operation {
    /// A function of it alone.
    Unary(Unary),
    /// A function with it as the first operand.
    Binary(Binary, Term),
    /// A function with it as the second.
    Swapped(Binary, Term),
}

/// The other operand of an [`Operation`].
#[derive(Clone, Copy, Debug)]
pub enum Term {
    /// The input with this index.
    Input(usize),
    /// The same for each element.
    Number(f32),
}

/// Writes what the `operations` make of input 0. All inputs are as long as `out`.
pub fn formula(operations: &[Operation], inputs: &[&[f32]], out: &mut [f32]) {
    assert!(inputs.iter().all(|input| input.len() == out.len()));
    for_each_chunk(
        out,
        CHUNK,
        #[inline(always)]
        |range, out| {
            for (start, out) in range.step_by(BLOCK).zip(out.chunks_mut(BLOCK)) {
                out.copy_from_slice(&inputs[0][start..][..out.len()]);
                for operation in operations {
                    let is_swapped = matches!(operation, Operation::Swapped(..));
                    match *operation {
                        Operation::Unary(op) => op.apply(out),
                        Operation::Binary(op, term) | Operation::Swapped(op, term) => match term {
                            Term::Input(at) => {
                                combine(op, is_swapped, out, inputs[at][start..].iter().copied())
                            }
                            Term::Number(number) => combine(op, is_swapped, out, repeat(number)),
                        },
                    }
                }
            }
        },
    );
}

#[inline(always)]
fn combine(op: Binary, is_swapped: bool, all: &mut [f32], others: impl Iterator<Item = f32>) {
    match (op, is_swapped) {
        (Binary::Add, _) => change(all, others, |x, other| x + other),
        (Binary::Mul, _) => change(all, others, |x, other| x * other),
        (Binary::Min, _) => change(all, others, math::min),
        (Binary::Max, _) => change(all, others, math::max),
        (Binary::Sub, false) => change(all, others, |x, other| x - other),
        (Binary::Sub, true) => change(all, others, |x, other| other - x),
        (Binary::Div, false) => change(all, others, |x, other| x / other),
        (Binary::Div, true) => change(all, others, |x, other| other / x),
    }
}

#[inline(always)]
fn change(all: &mut [f32], others: impl Iterator<Item = f32>, f: impl Fn(f32, f32) -> f32) {
    for (x, other) in all.iter_mut().zip(others) {
        *x = f(*x, other);
    }
}
