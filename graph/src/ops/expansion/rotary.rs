//! Rotary position embeddings.

use super::arrays::{concat, gather, integer, range, size, slice, stack};
use super::heads::{join_heads, split_heads};
use super::{Operands, Result};
use crate::{Expr, OpError, require};

/// The angles by which pairs of a head's features are turned, as `[batch, sequence, pairs]`.
pub(super) struct Rotation<'b> {
    pub cos: Expr<'b>,
    pub sin: Expr<'b>,
    pub pairs: i64,
    /// Whether a pair are neighbours, or lie `pairs` apart.
    pub interleaved: bool,
}

impl<'b> Rotation<'b> {
    /// The rotation by the tables in `slot` and the one after it, at `positions` or else as they are.
    pub fn of(x: &Operands<'_, 'b>, slot: usize, positions: Option<Expr<'b>>, flag: &str) -> Result<Self> {
        let table = |slot| x.value(slot).map(|table| positions.map_or(table, |at| gather(table, 0, at)));
        let pairs = x.size_from_end(slot, 0)?;
        let turned = x.op.int("rotary_embedding_dim").filter(|&features| features != 0);
        require!(turned.is_none_or(|features| features / 2 == pairs), "its tables have {pairs} columns");
        Ok(Self { cos: table(slot)?, sin: table(slot + 1)?, pairs, interleaved: x.op.flag(flag) })
    }

    /// Turns the first features of each head of `[batch, heads, sequence, features]`.
    pub fn apply(&self, heads: Expr<'b>) -> Expr<'b> {
        let ([cos, sin], end) =
            ([self.cos, self.sin].map(|table| table.unsqueeze(&[1])), self.pairs.saturating_mul(2));
        let cuts = if self.interleaved {
            [[0, end, 2], [1, end, 2]]
        } else {
            [[0, self.pairs, 1], [self.pairs, end, 1]]
        };
        let [a, b] = cuts.map(|cut| slice(heads, 3, cut));
        let turned = [a * cos - b * sin, a * sin + b * cos];
        let turned =
            if self.interleaved { stack(4, turned).reshape(&[0, 0, 0, end]) } else { concat(3, turned) };
        concat(3, [turned, slice(heads, 3, [end, i64::MAX, 1])])
    }

    /// Turns input 0, whose heads may lie side by side in its last axis.
    fn apply_to_input(&self, x: &Operands<'_, 'b>) -> Result<Vec<Expr<'b>>> {
        if x.rank(0)? == 4 {
            return Ok(vec![self.apply(x.value(0)?)]);
        }
        let heads = match x.positive("num_heads") {
            Ok(heads) => heads as i64,
            Err(_) => x.size_from_end(0, 0)? / 2 / self.pairs.max(1),
        };
        Ok(vec![join_heads(self.apply(split_heads(x.value(0)?, heads)))])
    }
}

pub fn standard<'b>(x: &Operands<'_, 'b>) -> Result<Vec<Expr<'b>>> {
    Rotation::of(x, 1, x.given(3), "interleaved")?.apply_to_input(x)
}

pub fn microsoft<'b>(x: &Operands<'_, 'b>) -> Result<Vec<Expr<'b>>> {
    x.refuse(4, &["is_packed_batching"])?;
    if x.number("scale", 1.0) != 1.0 {
        return Err(OpError::Unsupported("the attribute `scale`".into()));
    }
    let positions = match x.rank(1)? {
        // A single number is the position of the first token.
        ..2 => (range(size(x.value(0)?, -2)) + integer(x.value(1)?)).unsqueeze(&[0]),
        _ => x.value(1)?,
    };
    Rotation::of(x, 2, Some(positions), "interleaved")?.apply_to_input(x)
}
