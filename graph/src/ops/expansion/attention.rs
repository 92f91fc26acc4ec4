//! The standard's Attention, and onnxruntime's three.

use super::arrays::{concat, gather, gather_by_sample, integer, pick, plus, range, size, stack, thirds};
use super::heads::{Bias, Scores, appended, attend, distances, join_heads, split_heads};
use super::rotary::Rotation;
use super::{Operands, Result};
use crate::{DType, Dim, Expr, Op, OpError, OpKind, Operand, Tensor, require};

/// One number for each sample, in a shape that broadcasts to the scores.
fn by_sample(numbers: Expr<'_>) -> Expr<'_> {
    numbers.cast(DType::I64).reshape(&[-1, 1, 1, 1])
}

/// An input as `[batch, heads, sequence, features]`, which it may be already.
fn heads<'b>(x: &Operands, input: Expr<'b>, count: &str) -> Result<Expr<'b>> {
    match input.fact().rank() {
        Some(4) => Ok(input),
        Some(3) => Ok(split_heads(input, x.positive(count)? as i64)),
        Some(rank) => Err(OpError::Unsupported(format!("an input of rank {rank}"))),
        None => Err(OpError::Unknown("the rank of an input".into())),
    }
}

pub fn standard<'b>(x: &Operands<'_, 'b>) -> Result<Vec<Expr<'b>>> {
    let queries = heads(x, x.float(0)?, "q_num_heads")?;
    let keys = appended(x.given(4), heads(x, x.float(1)?, "kv_num_heads")?);
    let values = appended(x.given(5), heads(x, x.float(2)?, "kv_num_heads")?);
    let Scores { scaled, capped } = Scores::of(x, queries, keys)?;

    let mut bias = Bias::for_scores(capped);
    if let Some(mask) = x.given(3) {
        // A mask hides the keys that it is too short for.
        let (places, length) = (range(size(keys, 2)), size(mask, -1));
        let mask = gather(mask, -1, places.min(length - 1.0));
        bias.mask(places.less(length), f64::NEG_INFINITY);
        match mask.dtype() {
            DType::Unknown => return Err(OpError::Unknown("the type of its mask".into())),
            DType::Bool => bias.mask(mask, f64::NEG_INFINITY),
            _ => bias.add(mask),
        }
    }
    let lengths = x.given(6).map(by_sample);
    if let Some(lengths) = lengths {
        bias.limit(range(size(keys, 2)) - lengths, -1);
    }
    let first = x.given(4).map(|past| size(past, 2)).or(lengths.map(|lengths| lengths - size(queries, 2)));
    let (after, window) = (distances(capped, first), |name| x.op.int(name).filter(|&size| size >= 0));
    if let Some(most) = if x.op.flag("is_causal") { Some(0) } else { window("right_window_size") } {
        bias.limit(after, most);
    }
    if let Some(most) = window("left_window_size") {
        bias.limit(-after, most);
    }

    let weights = bias.weights(capped);
    let shown = match x.op.int("qk_matmul_output_mode").unwrap_or(0) {
        0 => scaled,
        1 => capped,
        2 => plus(capped, bias.0),
        _ => weights,
    };
    let result = attend(weights, values).cast(queries.dtype());
    Ok(vec![
        if x.rank(0)? == 3 { join_heads(result) } else { result },
        keys,
        values,
        shown.cast(queries.dtype()),
    ])
}

pub fn multi_head<'b>(x: &Operands<'_, 'b>) -> Result<Vec<Expr<'b>>> {
    x.refuse(8, &[])?;
    if x.given(1).and(x.given(2)).is_none() {
        return Err(OpError::Unsupported("packed queries, keys and values".into()));
    }
    let width = size(x.value(0)?, 2);
    let projected = |slot: usize| -> Result<Expr<'b>> {
        let input = x.float(slot)?;
        // Keys and values that are split into heads have their bias already.
        let bias = x.given(3).filter(|_| input.fact().rank() == Some(3));
        let own = bias.map(|bias| gather(bias, 0, range(size(input, 2)) + width * slot as f64));
        heads(x, plus(input, own), "num_heads")
    };
    let (keys, values) = (appended(x.given(6), projected(1)?), appended(x.given(7), projected(2)?));
    let scores = Scores::of(x, projected(0)?, keys)?.capped;

    let mut bias = Bias::for_scores(scores);
    if let Some(mask) = x.given(4) {
        let allowed = match x.rank(4)? {
            1 => range(size(keys, 2)).less(by_sample(mask)),
            2 => mask.greater(0.0).unsqueeze(&[1, 2]),
            _ => mask.greater(0.0).unsqueeze(&[1]),
        };
        bias.mask(allowed, x.number("mask_filter_value", -10000.0));
    }
    if let Some(term) = x.given(5) {
        bias.add(term);
    }
    if x.op.flag("unidirectional") {
        bias.limit(distances(scores, x.given(6).map(|past| size(past, 2))), 0);
    }
    Ok(vec![join_heads(attend(plus(scores, bias.0).softmax(), values)), keys, values])
}

/// onnxruntime's Attention: one layer for the queries, keys and values, and then its MultiHeadAttention.
pub fn projecting<'b>(x: &Operands<'_, 'b>) -> Result<Vec<Expr<'b>>> {
    x.refuse(6, &["do_rotary", "past_present_share_buffer"])?;
    let (input, past) = (x.value(0)?, x.given(4));
    let sizes = match x.op.ints("qkv_hidden_sizes") {
        Some(&[queries, keys, values]) => [queries, keys, values],
        _ => [x.size_from_end(1, 0)? / 3; 3],
    };
    let [queries, keys, values] = thirds(plus(input.matmul(x.value(1)?), x.given(2)), sizes).map(Some);
    let mask = match x.given(3) {
        Some(_) if x.rank(3)? > 3 => return Err(OpError::Unsupported("a mask of rank 4".into())),
        Some(bounds) if x.rank(3)? == 1 && !has_one_for_each_sample(x.shape(3)?, x.shape(0)?) => {
            Some(between(bounds, size(input, 0), plus(size(input, 1), past.map(|past| size(past, 3)))))
        }
        mask => mask,
    };
    let kept = x.op.attrs().filter(|(name, _)| {
        OpKind::MultiHeadAttention.row().is_some_and(|row| row.attribute(name).is_some())
    });
    let op = kept.fold(Op::new(OpKind::MultiHeadAttention), |op, (name, value)| op.with(name, value.clone()));
    let [past_keys, past_values] = [0, 1].map(|index| past.map(|past| pick(past, 0, index)));
    let inputs = [queries, keys, values, None, mask, x.given(5), past_keys, past_values];
    Ok(match input.builder().op_with_outputs(op, inputs, if x.outputs > 1 { 3 } else { 1 })[..] {
        [result, keys, values] => vec![result, stack(0, [keys, values])],
        ref result => result.to_vec(),
    })
}

fn has_one_for_each_sample(list: &[Dim], input: &[Dim]) -> bool {
    list.first() == input.first() && list[0] != Dim::Unknown
}

/// The mask of `[batch, keys]` for `bounds` that list where each sample ends, and then perhaps where each starts.
fn between<'b>(bounds: Expr<'b>, batch: Expr<'b>, keys: Expr<'b>) -> Expr<'b> {
    let (bounds, places) = (concat(0, [bounds, bounds * 0.0]).cast(DType::I64), range(keys));
    let [ends, starts] = [range(batch), range(batch) + batch].map(|at| gather(bounds, 0, at).unsqueeze(&[1]));
    places.less(ends).apply_with(OpKind::And, places.less(starts).apply(OpKind::Not)).cast(DType::I32)
}

pub fn group_query<'b>(x: &Operands<'_, 'b>) -> Result<Vec<Expr<'b>>> {
    x.refuse(12, &["qk_output"])?;
    let counts = [x.positive("num_heads")?, x.positive("kv_num_heads")?, x.positive("kv_num_heads")?];
    let counts = counts.map(|count| count as i64);
    require!(counts[0] % counts[1] == 0, "its {} heads do not form {} groups", counts[0], counts[1]);
    let inputs = if x.given(1).is_some() {
        [x.float(0)?, x.float(1)?, x.float(2)?]
    } else {
        let features = x.size_from_end(0, 0)? / counts.iter().sum::<i64>();
        thirds(x.float(0)?, counts.map(|count| count * features))
    };
    let [mut queries, mut keys, values] = [0, 1, 2].map(|slot| split_heads(inputs[slot], counts[slot]));

    // Each sample has its own number of earlier tokens. A first prompt has none, and is padded at its end.
    let (new, total, lengths) =
        (size(queries, 2), integer(x.value(6)?), x.value(5)?.cast(DType::I64).reshape(&[-1, 1]) + 1.0);
    let earlier = (lengths - new).max(0.0) * new.less(total).cast(DType::I64);
    if x.op.flag("do_rotary") {
        let positions = x.given(9).unwrap_or_else(|| earlier + range(new));
        let rotation = Rotation::of(x, 7, Some(positions), "rotary_interleaved")?;
        (queries, keys) = (rotation.apply(queries), rotation.apply(keys));
    }
    let [keys, values] =
        [(3, keys), (4, values)].map(|(slot, new)| cached(x.given(slot), new, earlier, total));
    let scores = Scores::of(x, queries, keys)?.capped;

    let (mut bias, after) = (Bias::for_scores(scores), distances(scores, Some(by_sample(earlier))));
    bias.limit(range(size(keys, 2)) - by_sample(lengths), -1);
    if x.op.int("causal") != Some(0) {
        bias.limit(after, 0);
    }
    if let Some(window) = x.op.int("local_window_size").filter(|&window| window > 0) {
        bias.limit(-after, window - 1);
    }
    if let Some(term) = x.given(10) {
        bias.add(gather(term, 3, range(size(keys, 2)).min(size(term, 3) - 1.0)));
    }
    let mut weights = bias.weights(scores);
    // A sink is one more score in the softmax, which belongs to no key.
    let smooth = (x.op.int("smooth_softmax") == Some(1)).then(|| Tensor::scalar(0f32).beside(scores));
    if let Some(sink) = x.given(11).or(smooth) {
        let rest = plus(scores, bias.0).reduce(OpKind::ReduceLogSumExp, &[3], true);
        weights = weights * (rest - sink.cast(scores.dtype()).reshape(&[-1, 1, 1])).sigmoid();
    }
    Ok(vec![join_heads(attend(weights, values)), keys, values])
}

/// A cache of at least `total` places: each sample's `earlier` ones of `past`, then the `new` ones, then zeros.
fn cached<'b>(past: Option<Expr<'b>>, new: Expr<'b>, earlier: Expr<'b>, total: Expr<'b>) -> Expr<'b> {
    let (all, count) = (appended(past, new), size(new, 2));
    let offset = size(all, 2) - count;
    let places = range(total.max(offset));
    let sources = places.less(earlier).select(places, places - earlier + offset).min(size(all, 2) - 1.0);
    let cache = gather_by_sample(all.transpose(&[0, 2, 1, 3]), sources);
    places.less(earlier + count).unsqueeze(&[2, 3]).select(cache, 0.0).transpose(&[0, 2, 1, 3])
}
