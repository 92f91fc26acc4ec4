//! Kernels that draw numbers. What they draw follows from the attribute `seed` alone.

use std::f64::consts::TAU;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use regraft_graph::ops::Call;
use regraft_graph::{OpKind, Tensor};

use super::{Out, Result, floats};

pub(super) fn draw(call: &Call, out: &Out) -> Result<Tensor> {
    let setting = |name, default| call.op.float(name).map_or(default, f64::from);
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(setting("seed", 0.0).to_bits());
    let mut uniform = move || rng.random::<f64>();
    match call.op.kind() {
        OpKind::Bernoulli => {
            out.floats(floats(call, 0)?.into_iter().map(|chance| f64::from(uniform() < chance)))
        }
        OpKind::Multinomial => {
            let logits = floats(call, 0)?;
            let rows =
                logits.chunks(call.sizes(0)?[1]).flat_map(|row| std::iter::repeat_n(row, out.shape[1]));
            // With Gumbel noise added, each logit is the largest as often as its softmax says.
            out.ints(rows.map(|row| {
                let noisy = row.iter().map(|logit| logit - (-uniform().ln()).ln());
                noisy.zip(0..).max_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |(_, class)| class)
            }))
        }
        OpKind::RandomUniform | OpKind::RandomUniformLike => {
            let (low, high) = (setting("low", 0.0), setting("high", 1.0));
            out.floats((0..out.len()).map(|_| low + (high - low) * uniform()))
        }
        _ => {
            let (mean, scale) = (setting("mean", 0.0), setting("scale", 1.0));
            // Box and Muller's transform.
            let mut normal = || (-2.0 * (1.0 - uniform()).ln()).sqrt() * (TAU * uniform()).cos();
            out.floats((0..out.len()).map(|_| mean + scale * normal()))
        }
    }
}
