//! Lowering the last product of an attention to one kernel. The steps that would have made its scores then go unread.

use regraft_graph::ops::{Softmax, Transpose, View};
use regraft_graph::{Node, OpKind, Value};

use super::lower::Lowering;
use crate::tuned::{Attention, Layout};

impl<'a> Lowering<'a> {
    pub(super) fn attention(&mut self, node: Node<'a>) -> Option<()> {
        let (shares, values) = node.input(0).zip(node.input(1)).filter(|_| *node.kind() == OpKind::MatMul)?;
        let (softmax, shape) = (self.inner(shares, OpKind::Softmax)?, self.analysis.fact(shares).sizes()?);
        let Softmax { axes, .. } = Softmax::of(&self.analysis.call(softmax)).ok()?;
        axes.into_iter().eq([shape.len() - 1]).then_some(())?;

        let is_whole = |value: Value<'a>| self.analysis.fact(value).sizes().as_ref() == Some(&shape);
        let scores = softmax.input(0)?;
        let ((product, scale), mask) = match self.inner(scores, OpKind::Add) {
            Some(add) => [0, 1]
                .into_iter()
                .find_map(|slot| Some((self.scaled(add.input(slot)?)?, add.input(1 - slot))))?,
            None => (self.scaled(scores)?, None),
        };
        let (queries, keys) = product.input(0).zip(product.input(1))?;
        let shapes = [queries, keys, values].into_iter().chain(mask).map(|input| self.shape_of(input));
        let shapes = shapes.collect::<Option<Vec<_>>>()?;
        let unturned = self.unturned(keys);
        let (inputs, repeats) =
            match [unturned.unwrap_or(keys), values].map(|own| (own, self.unrepeated(own))) {
                [(_, Some((keys, repeats))), (_, Some((values, same)))] if repeats == same => {
                    ([keys, values], repeats)
                }
                own => (own.map(|(value, _)| value), 1),
            };
        let form = Attention { scale, repeats, are_keys_rows: unturned.is_some() };
        let tuned = form.tuned(&shapes).filter(|_| product.output(0).is_some_and(is_whole))?;
        let inputs = [queries].into_iter().chain(inputs).chain(mask);
        let slots = inputs.map(|input| self.elements(input, Layout::Plain)).collect();
        self.store(node, node.output(0)?, tuned, slots, 0)
    }

    /// What `value` is, with its last two axes swapped.
    fn unturned(&self, value: Value<'a>) -> Option<Value<'a>> {
        let node = self.inner(value, OpKind::Transpose)?;
        let Transpose { perm, .. } = Transpose::of(&self.analysis.call(node)).ok()?;
        let last = perm.len().checked_sub(1).filter(|&last| last > 0)?;
        node.input(0).filter(|_| perm.into_iter().eq((0..last - 1).chain([last, last - 1])))
    }

    /// The matrices that `value` repeats for several heads in a row, and how often.
    fn unrepeated(&self, value: Value<'a>) -> Option<(Value<'a>, usize)> {
        let repeated = self.inner(value, OpKind::Reshape)?.input(0)?;
        let source = self.inner(repeated, OpKind::Expand)?.input(0)?;
        match [&self.shape_of(source)?[..], &self.shape_of(repeated)?, &self.shape_of(value)?] {
            [[groups @ .., 1, rows, cols], [heads @ .., repeats, a, b], [.., c, d]]
                if groups == heads && [a, b, c, d] == [rows, cols, rows, cols] =>
            {
                Some((source, *repeats))
            }
            _ => None,
        }
    }

    /// The product that `scores` is a multiple of, and that factor.
    fn scaled(&self, scores: Value<'a>) -> Option<(Node<'a>, f32)> {
        let Some(node) = self.inner(scores, OpKind::Mul).or(self.inner(scores, OpKind::Div)) else {
            return Some((self.inner(scores, OpKind::MatMul)?, 1.0));
        };
        let factor = self.analysis.fact(node.input(1)?).constant()?.item().ok()? as f32;
        let product = self.inner(node.input(0)?, OpKind::MatMul)?;
        Some((product, if *node.kind() == OpKind::Div { factor.recip() } else { factor }))
    }

    /// The node of this kind that computes `value`, if that has just one reader and is still to be had.
    fn inner(&self, value: Value<'a>, kind: OpKind) -> Option<Node<'a>> {
        let is_inner = self.analysis.sole_reader(value).is_some() && !self.analysis.is_fed(value);
        value.producer().filter(|&node| *node.kind() == kind && is_inner && self.analysis.runs(node))
    }
}
