//! Kernels that choose which elements become 0, in time linear in their number.

use ndarray::Axis;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use regraft_graph::ops::{Call, DropoutMask, SelectMByN, SelectMask, View};
use regraft_graph::{Tensor, require};

use super::arrays::along;
use super::{Out, Result, floats};

fn inputs(call: &Call, from: usize) -> Result<Vec<Tensor>> {
    (from..call.inputs.len()).map(|slot| call.tensor(slot).cloned()).collect()
}

/// The threshold, and then a mask for each tensor of scores.
pub(super) fn select(call: &Call, out: &Out) -> Result<Vec<Tensor>> {
    let (SelectMask { decay, keep_ties }, tensors) = (SelectMask::of(call)?, inputs(call, 2)?);
    let (sparsity, old) = (call.tensor(0)?.item()? as f32, call.tensor(1)?.item()? as f32);
    require!((0.0..=1.0).contains(&sparsity), "the sparsity {sparsity} is not between 0 and 1");
    require!(tensors.iter().all(Tensor::is_finite), "a weight holds NaN or infinity");
    let mut scores = Vec::new();
    tensors.iter().try_for_each(|tensor| tensor.to_floats().map(|more| scores.extend(more)))?;
    require!(!scores.is_empty(), "there is nothing to select from");

    let kept = kept(scores.len(), sparsity);
    let (above, &mut cut, _) = scores.select_nth_unstable_by(kept - 1, |a, b| b.total_cmp(a));
    let threshold = match decay {
        0.0 => cut,
        _ => f64::from(cut as f32 * (1.0 - decay) as f32 + old * decay as f32),
    };
    let mut ties = match keep_ties || threshold != cut {
        true => usize::MAX,
        false => kept - above.iter().filter(|&&score| score > cut).count(),
    };
    let masks = tensors.iter().map(|tensor| {
        let mut mask = tensor.to_floats()?;
        for score in &mut mask {
            let tie_stays = *score == threshold && ties > 0;
            ties -= usize::from(tie_stays);
            *score = f64::from(*score > threshold || tie_stays);
        }
        Ok(Tensor::from_floats(tensor.dtype(), tensor.shape(), &mask)?)
    });
    std::iter::once(out.floats([threshold])).chain(masks).collect()
}

/// How many of `count` elements stay. The arithmetic is TensorFlow's, in f32.
fn kept(count: usize, sparsity: f32) -> usize {
    match sparsity {
        0.0 => count,
        _ => ((count as f32 * (1.0 - sparsity)).round_ties_even() as usize).clamp(1, count),
    }
}

pub(super) fn m_by_n(call: &Call, out: &Out) -> Result<Tensor> {
    let (SelectMByN { m, n, axis }, mut mask) = (SelectMByN::of(call)?, floats(call, 0)?);
    require!(call.tensor(0)?.is_finite(), "a weight holds NaN or infinity");
    for mut lane in along(axis..=axis, &out.shape, &mut mask)?.lanes_mut(Axis(1)) {
        let mut scores: Vec<(f64, usize)> = lane.iter().copied().zip(0..).collect();
        lane.fill(1.0);
        for group in scores.chunks_mut(n).filter(|group| group.len() > n - m) {
            group.select_nth_unstable_by(n - m, |a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
            group[n - m..].iter().for_each(|&(_, index)| lane[index] = 0.0);
        }
    }
    out.floats(mask)
}

pub(super) fn dropout(call: &Call, out: &Out) -> Result<Tensor> {
    let (DropoutMask { rate, seed }, step) = (DropoutMask::of(call)?, call.tensor(1)?.item()? as u64);
    // Scrambled first, or neighbouring seeds would give the same masks one step apart.
    let stream: u64 = Xoshiro256PlusPlus::seed_from_u64(seed).random();
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(stream.wrapping_add(step));
    let scale = 1.0 / (1.0 - f64::from(rate));
    out.floats((0..out.len()).map(|_| if rng.random::<f32>() < rate { 0.0 } else { scale }))
}

pub(super) fn zero_fraction(call: &Call) -> Result<Tensor> {
    Ok(Tensor::scalar(regraft_graph::zero_fraction(&inputs(call, 0)?)?))
}
