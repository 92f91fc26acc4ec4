//! Masks that keep the largest magnitudes.

use regraft_graph::{Result, Tensor};

/// The mask that prunes this share of `weight`, and the least magnitude that it keeps.
///
/// Exactly the count asked for goes, ties or not: among equals, the lower index stays.
pub(super) fn mask(weight: &Tensor, sparsity: f32) -> Result<(Tensor, Tensor)> {
    let magnitudes: Vec<f64> = weight.to_floats()?.into_iter().map(f64::abs).collect();
    let kept = kept(magnitudes.len(), sparsity);
    let threshold = *magnitudes.clone().select_nth_unstable_by(kept - 1, |a, b| b.total_cmp(a)).1;

    let mut ties = kept - magnitudes.iter().filter(|&&magnitude| magnitude > threshold).count();
    let mask = Tensor::from_fn(weight.shape(), |i| {
        let tie_stays = magnitudes[i] == threshold && ties > 0;
        ties -= usize::from(tie_stays);
        f32::from(magnitudes[i] > threshold || tie_stays)
    });
    Ok((mask.cast(weight.dtype())?, Tensor::full(weight.dtype(), &[], threshold)?))
}

/// How many of `count` elements stay. The arithmetic is TensorFlow's, in f32.
fn kept(count: usize, sparsity: f32) -> usize {
    if sparsity == 0.0 {
        count
    } else {
        ((count as f32 * (1.0 - sparsity)).round_ties_even() as usize).clamp(1, count)
    }
}
