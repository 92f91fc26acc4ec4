//! What an open axis is made of. A size such as `12*batch` does not say whether the batch is outside or inside.

use foldhash::HashMap;
use regraft_graph::{Dim, Expr, Node, Op, OpKind, Outcome, Patch, Skip, Tensor, Value, ValueId};

use super::Before;

/// An axis, or a part of one that a reshape has merged with others.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Factor {
    pub dim: Dim,
    /// Its size before any axis was opened.
    pub was: usize,
}

impl Factor {
    pub fn fixed(size: usize) -> Self {
        Self { dim: size.into(), was: size }
    }

    pub fn is_open(&self) -> bool {
        self.dim.size().is_none()
    }
}

pub(super) fn product(factors: &[Factor]) -> Dim {
    Dim::product(factors.iter().map(|factor| &factor.dim))
}

/// What is known of the open sizes that were met so far.
#[derive(Default)]
pub(super) struct Factors {
    /// Those that the latest merge to this size put together, outermost first.
    merged: HashMap<Dim, Vec<Factor>>,
    /// The values that have an axis of this size, oldest first.
    sources: HashMap<Dim, Vec<(ValueId, usize)>>,
}

impl Factors {
    pub fn meet(&mut self, value: Value) {
        for (axis, dim) in value.fact().shape().unwrap_or_default().iter().enumerate() {
            if dim.size().is_none() && *dim != Dim::Unknown {
                self.sources.entry(dim.clone()).or_default().push((value.id(), axis));
            }
        }
    }

    pub fn merge(&mut self, factors: &[Factor]) {
        if factors.len() > 1 && factors.iter().any(Factor::is_open) {
            self.merged.insert(product(factors), factors.to_vec());
        }
    }

    /// The factors of each axis of `value`.
    pub fn of(&self, value: Value, before: &Before) -> Outcome<Vec<Vec<Factor>>> {
        let axes = value.fact().shape().ok_or(Skip::NoMatch)?.iter().zip(before.sizes(value)?);
        let whole = |dim: &Dim, was| vec![Factor { dim: dim.clone(), was }];
        Ok(axes.map(|(dim, was)| self.merged.get(dim).cloned().unwrap_or_else(|| whole(dim, was))).collect())
    }

    /// The product of `factors` at run time, as a vector of one element that `near` can read.
    pub fn size<'p>(&self, factors: &[Factor], near: Node, patch: &'p Patch) -> Outcome<Expr<'p>> {
        let (open, fixed): (Vec<_>, Vec<_>) = factors.iter().partition(|factor| factor.is_open());
        let number = fixed.iter().map(|factor| factor.was as i64).product::<i64>();
        let mut size = (number != 1 || open.is_empty()).then(|| patch.constant([number]));
        for Factor { dim, .. } in open {
            let sources = self.sources.get(dim).into_iter().flatten();
            let mut sources =
                sources.filter_map(|&(value, axis)| Some((near.graph().value(value).ok()?, axis)));
            let source = sources.find(|(value, _)| value.is_visible_in(near.scope()));
            let (value, axis) =
                source.ok_or_else(|| Skip::because("an open axis would be split in several"))?;
            let read =
                patch.value(value).shape().apply_with(Op::new(OpKind::Gather), Tensor::vector([axis as i64]));
            size = Some(size.map_or(read, |size| size * read));
        }
        size.ok_or(Skip::NoMatch)
    }
}
