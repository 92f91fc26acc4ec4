//! Looking up several rows of a table for each sample, in standard ops.

use super::{Expr, Operand};
use crate::{OpKind, Tensor};

/// What the weighted sum of a sample's rows is divided by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Combiner {
    /// Nothing.
    Sum,
    /// The sum of the weights.
    #[default]
    Mean,
    /// The root of the sum of the weights' squares.
    SqrtN,
}

impl Expr<'_> {
    /// For each sample, the weighted rows of this table that its `ids` name, combined into one.
    ///
    /// `ids` and `weights` are `[batch, places]`, with the id -1 in each unused place. Any other id outside
    /// the table fails the run. Weights default to 1, and a sample without ids gives 0.
    pub fn embedding_lookup_sparse(self, ids: Self, weights: Option<Self>, combiner: Combiner) -> Self {
        let (zero, one, unused) = (0.0.beside(self), 1.0.beside(self), ids.equal(-1.0));
        let height = self.shape().apply_with(OpKind::Gather, Tensor::scalar(0i64)).cast(ids.dtype());
        // Gather would count a negative id from the end, so those are moved out of its reach.
        let rows = unused.select(0.0.beside(ids), ids.less(0.0).select(ids - height, ids));
        let row_axes: Vec<i64> = (2..=self.fact().rank().unwrap_or(1) as i64).collect();
        let weights = unused.select(zero, weights.unwrap_or(one)).unsqueeze(&row_axes);

        let sum = (self.apply_with(OpKind::Gather, rows) * weights).sum(&[1]);
        let total = match combiner {
            Combiner::Sum => return sum,
            Combiner::Mean => weights.sum(&[1]),
            Combiner::SqrtN => (weights * weights).sum(&[1]),
        };
        // Dividing by 0 on the side that is not taken would still put NaN into the gradient.
        let empty = total.equal(zero);
        let total = empty.select(one, total);
        empty.select(zero, sum / if combiner == Combiner::SqrtN { total.sqrt() } else { total })
    }
}
