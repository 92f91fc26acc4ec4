//! Scaled dot-product attention over `[batch, heads, sequence, features]`, which every attention op comes down to.

use super::arrays::{concat, gather, range, size, widened};
use super::{Operands, Result};
use crate::{DType, Expr, OpKind, Operand, Tensor};

/// From `[batch, sequence, heads · features]` to a head in each index of axis 1.
pub(super) fn split_heads(x: Expr<'_>, heads: i64) -> Expr<'_> {
    x.reshape(&[0, 0, heads, -1]).transpose(&[0, 2, 1, 3])
}

pub(super) fn join_heads(x: Expr<'_>) -> Expr<'_> {
    x.transpose(&[0, 2, 1, 3]).reshape(&[0, 0, -1])
}

/// The keys or values of earlier tokens, if there are any, and then the new ones.
pub(super) fn appended<'b>(past: Option<Expr<'b>>, new: Expr<'b>) -> Expr<'b> {
    past.map_or(new, |past| concat(2, [past, new]))
}

/// The keys or values for each head of `queries`, of which several in a row may share theirs.
fn for_each_head<'b>(shared: Expr<'b>, queries: Expr<'b>) -> Expr<'b> {
    let [own, wanted] = [shared, queries].map(|x| size(x, 1));
    if own.constant().is_some() && own.constant() == wanted.constant() {
        return shared;
    }
    gather(shared, 1, range(wanted) * own / wanted)
}

/// How well each query fits each key, with the op's `scale` and `softcap` applied, and with the first alone.
pub(super) struct Scores<'b> {
    pub scaled: Expr<'b>,
    pub capped: Expr<'b>,
}

impl<'b> Scores<'b> {
    pub fn of(x: &Operands, queries: Expr<'b>, keys: Expr<'b>) -> Result<Self> {
        let (queries, keys) = (widened(queries), widened(for_each_head(keys, queries)));
        let product = queries.matmul(keys.transpose(&[0, 1, 3, 2]));
        let scaled = match x.number("scale", 0.0) {
            0.0 => product / size(queries, 3).cast(x.float(0).map(widened)?.dtype()).sqrt(),
            scale => product * scale,
        };
        let cap = x.number("softcap", 0.0);
        Ok(Self { scaled, capped: if cap > 0.0 { (scaled / cap).tanh() * cap } else { scaled } })
    }
}

/// What is added to the scores: a sum of biases and masks that broadcast to them.
#[derive(Clone, Copy)]
pub(super) struct Bias<'b>(pub Option<Expr<'b>>, DType);

impl<'b> Bias<'b> {
    pub fn for_scores(scores: Expr<'b>) -> Self {
        Self(None, scores.dtype())
    }

    pub fn add(&mut self, term: Expr<'b>) {
        let term = term.cast(self.1);
        self.0 = Some(self.0.map_or(term, |sum| sum + term));
    }

    /// Adds `penalty` wherever `allowed` is false.
    pub fn mask(&mut self, allowed: Expr<'b>, penalty: f64) {
        let zero = allowed.builder().constant(Tensor::scalar(0f32));
        self.add(allowed.select(zero, penalty));
    }

    /// Hides the keys whose `distance` after a query is greater than `most`.
    pub fn limit(&mut self, distance: Expr<'b>, most: i64) {
        let most = Tensor::scalar(most).beside(distance);
        self.mask(distance.apply_with(OpKind::LessOrEqual, most), f64::NEG_INFINITY);
    }

    /// The softmax of the biased scores. A query that may see no key gets zeros.
    pub fn weights(self, scores: Expr<'b>) -> Expr<'b> {
        let Some(bias) = self.0 else { return scores.softmax() };
        let sees = bias.reduce(OpKind::ReduceMax, &[-1], true).greater(f64::NEG_INFINITY);
        (scores + sees.select(bias, 0.0)).softmax() * sees.cast(self.1)
    }
}

/// How far each key lies after each query, if the first query has the position `first`.
pub(super) fn distances<'b>(scores: Expr<'b>, first: Option<Expr<'b>>) -> Expr<'b> {
    let distances = range(size(scores, 3)) - range(size(scores, 2)).unsqueeze(&[1]);
    first.map_or(distances, |first| distances - first)
}

/// The weighted sums of the values, in their type.
pub(super) fn attend<'b>(weights: Expr<'b>, values: Expr<'b>) -> Expr<'b> {
    weights.matmul(widened(for_each_head(values, weights))).cast(values.dtype())
}
