//! The share of zeros in tensors, as a function and as an op.

use crate::{Builder, Error, Expr, OpKind, Result, Tensor};

/// A tensor or an expression, or lists and pairs of them to any depth.
pub trait Nested<T> {
    /// The tensors or expressions, in order.
    fn leaves(&self) -> Vec<T>;
}

impl Nested<Self> for Tensor {
    fn leaves(&self) -> Vec<Self> {
        vec![self.clone()]
    }
}

impl Nested<Self> for Expr<'_> {
    fn leaves(&self) -> Vec<Self> {
        vec![*self]
    }
}

impl<T, N: Nested<T>> Nested<T> for [N] {
    fn leaves(&self) -> Vec<T> {
        self.iter().flat_map(N::leaves).collect()
    }
}

impl<T, N: Nested<T>, const LEN: usize> Nested<T> for [N; LEN] {
    fn leaves(&self) -> Vec<T> {
        self[..].leaves()
    }
}

impl<T, N: Nested<T>> Nested<T> for Vec<N> {
    fn leaves(&self) -> Vec<T> {
        self[..].leaves()
    }
}

impl<T, A: Nested<T>, B: Nested<T>> Nested<T> for (A, B) {
    fn leaves(&self) -> Vec<T> {
        self.0.leaves().into_iter().chain(self.1.leaves()).collect()
    }
}

/// The share of zeros among all elements of `tensors`; NaN if they are empty. There must be a tensor.
///
/// ```
/// # use regraft_graph::{Tensor, zero_fraction};
/// let (a, b) = (Tensor::vector([-0f32, 1.0]), Tensor::vector([0i8, 0, 7]));
/// assert_eq!(zero_fraction(&a)?, 0.5);
/// assert_eq!(zero_fraction(&(a, [[b.clone()], [b]]))?, 0.625);
/// # Ok::<(), regraft_graph::Error>(())
/// ```
pub fn zero_fraction(tensors: &(impl Nested<Tensor> + ?Sized)) -> Result<f32> {
    let tensors = tensors.leaves();
    if tensors.is_empty() {
        return Err(Error::NoTensors);
    }
    let zeros = tensors.iter().map(Tensor::count_zeros).sum::<Result<usize>>()?;
    Ok(zeros as f32 / tensors.iter().map(Tensor::len).sum::<usize>() as f32)
}

impl Builder {
    /// The [`zero_fraction`] of `values` in each run, as an f32 scalar.
    pub fn zero_fraction<'b>(&'b self, values: &(impl Nested<Expr<'b>> + ?Sized)) -> Expr<'b> {
        self.op(OpKind::ZeroFraction, values.leaves())
    }
}
