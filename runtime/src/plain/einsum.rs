//! Einstein summation, as one loop over the result and one over the labels that are summed.

use regraft_graph::ops::{Call, Einsum, View};
use regraft_graph::{Fact, OpError, Tensor};

use super::{Out, Result, floats, positions, steps, strides};
use crate::checked_shape;

/// Many operands can ask for more products than would ever finish.
const MOST_PRODUCTS: usize = 1 << 38;

/// Where each operand's factor lies, for each element of the result and each term of its sum.
pub(super) struct Contraction {
    starts: Vec<Vec<usize>>,
    offsets: Vec<Vec<usize>>,
}

impl Contraction {
    pub fn of(call: &Call) -> Result<Self> {
        let Einsum { inputs, output, sizes } = Einsum::of(call)?;
        let summed: Vec<_> = sizes.keys().copied().filter(|label| !output.contains(label)).collect();
        let walk = |labels: &[i64]| -> Result<Vec<Vec<usize>>> {
            let counts =
                checked_shape(&Fact::new(Default::default(), labels.iter().map(|at| sizes[at].clone())))?;
            let of_operand = |(slot, own): (usize, &Vec<i64>)| {
                let shape = call.sizes(slot)?;
                let strides = strides(&shape);
                // A label that an operand has twice walks its diagonal.
                let stride = |label| {
                    (0..own.len()).filter(|&i| own[i] == label && shape[i] > 1).map(|i| strides[i]).sum()
                };
                Ok(positions(labels.iter().zip(&counts).map(|(&label, &count)| steps(count, stride(label)))))
            };
            inputs.iter().enumerate().map(of_operand).collect()
        };
        let terms = Self { starts: walk(&output)?, offsets: walk(&summed)? };
        match terms.starts[0].len() * terms.offsets[0].len() {
            ..=MOST_PRODUCTS => Ok(terms),
            count => Err(OpError::Unsupported(format!("a sum of {count} products"))),
        }
    }

    /// Multiplies each term of the result's element `at` by the factor of operand `slot`.
    fn multiply<T: Copy>(&self, at: usize, slot: usize, x: &[T], terms: &mut [T], times: impl Fn(T, T) -> T) {
        let start = self.starts[slot][at];
        for (term, offset) in terms.iter_mut().zip(&self.offsets[slot]) {
            *term = times(*term, x[start + offset]);
        }
    }

    fn sums<T: Copy>(
        &self,
        operands: &[Vec<T>],
        one: T,
        times: impl Fn(T, T) -> T,
        sum: fn(&[T]) -> T,
    ) -> Vec<T> {
        let mut terms = vec![one; self.offsets[0].len()];
        let element = |at| {
            terms.fill(one);
            operands.iter().zip(0..).for_each(|(x, slot)| self.multiply(at, slot, x, &mut terms, &times));
            sum(&terms)
        };
        (0..self.starts[0].len()).map(element).collect()
    }

    pub fn backward(&self, call: &Call, input: usize, dy: &[f64], dx: &mut [f64]) -> Result<()> {
        let others = (0..call.inputs.len()).filter(|&slot| slot != input);
        let others = others.map(|slot| Ok((slot, floats(call, slot)?))).collect::<Result<Vec<_>>>()?;
        let mut terms = vec![0.0; self.offsets[0].len()];
        for (at, &dy) in dy.iter().enumerate() {
            terms.fill(dy);
            others.iter().for_each(|(slot, x)| self.multiply(at, *slot, x, &mut terms, |a, b| a * b));
            let start = self.starts[input][at];
            terms.iter().zip(&self.offsets[input]).for_each(|(term, offset)| dx[start + offset] += term);
        }
        Ok(())
    }
}

pub(super) fn einsum(call: &Call, out: &Out) -> Result<Tensor> {
    let (terms, slots) = (Contraction::of(call)?, 0..call.inputs.len());
    if out.dtype.is_float() {
        let operands = slots.map(|slot| floats(call, slot)).collect::<Result<Vec<_>>>()?;
        return out.floats(terms.sums(&operands, 1.0, |a, b| a * b, |terms| terms.iter().sum()));
    }
    let operands = slots.map(|slot| Ok(call.tensor(slot)?.to_ints()?)).collect::<Result<Vec<_>>>()?;
    let sum = |terms: &[i128]| terms.iter().copied().fold(0, i128::wrapping_add);
    out.ints(terms.sums(&operands, 1, i128::wrapping_mul, sum))
}
