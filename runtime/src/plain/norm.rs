//! Kernels that normalise by statistics of their own input.

use regraft_graph::Tensor;
use regraft_graph::ops::{Call, Lrn, Norm, Over, View};

use super::moves::expand;
use super::{Out, Result, floats, strides};

pub(super) fn norm(call: &Call, outs: &[Out]) -> Result<Vec<Tensor>> {
    let (norm, mut x, shape) = (Norm::of(call)?, floats(call, 0)?, &outs[0].shape);
    let (row, mut means, mut factors) = (norm.row(shape), Vec::new(), Vec::new());
    for row in x.chunks_mut(row.max(1)) {
        let mean = if norm.centered { row.iter().sum::<f64>() / row.len() as f64 } else { 0.0 };
        let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / row.len() as f64;
        let factor = (variance + f64::from(norm.epsilon)).sqrt().recip();
        row.iter_mut().for_each(|x| *x = (*x - mean) * factor);
        means.push(mean);
        factors.push(factor);
    }
    let spread = |slot, default| -> Result<Vec<f64>> {
        let Ok(parameter) = call.tensor(slot) else { return Ok(vec![default; x.len()]) };
        let spread = match (norm.over, parameter.len()) {
            (Over::AxesFrom(_), _) => expand(parameter, shape)?,
            (_, len) => expand(&parameter.reshape(&[len, 1])?, &[shape[0], len, x.len() / shape[0] / len])?,
        };
        Ok(spread.to_floats()?)
    };
    let y = x.iter().zip(spread(1, 1.0)?).zip(spread(2, 0.0)?).map(|((x, scale), bias)| x * scale + bias);
    outs.iter().zip([y.collect(), means, factors]).map(|(out, values)| out.floats(values)).collect()
}

/// An LRN's input, with what each element is divided by a power of.
pub(super) struct Responses {
    lrn: Lrn,
    x: Vec<f64>,
    bases: Vec<f64>,
    channels: usize,
    inner: usize,
}

impl Responses {
    pub fn of(call: &Call) -> Result<Self> {
        let (lrn, x, shape) = (Lrn::of(call)?, floats(call, 0)?, call.sizes(0)?);
        let all = Self { lrn, x, bases: Vec::new(), channels: shape[1], inner: strides(&shape)[1] };
        let energy = |at| all.neighbours(at).map(|other| all.x[other].powi(2)).sum::<f64>();
        let bases = (0..all.x.len()).map(|at| f64::from(lrn.bias) + all.share() * energy(at)).collect();
        Ok(Self { bases, ..all })
    }

    fn share(&self) -> f64 {
        f64::from(self.lrn.alpha) / self.lrn.size as f64
    }

    fn neighbours(&self, at: usize) -> impl Iterator<Item = usize> + use<> {
        let (inner, size, channel) = (self.inner, self.lrn.size, at / self.inner % self.channels);
        let near = channel.saturating_sub((size - 1) / 2)..self.channels.min(channel + size / 2 + 1);
        near.map(move |other| at - channel * inner + other * inner)
    }

    pub fn forward(&self) -> impl Iterator<Item = f64> {
        self.x.iter().zip(&self.bases).map(|(x, base)| x / base.powf(self.lrn.beta.into()))
    }

    pub fn backward(&self, dy: &[f64], dx: &mut [f64]) {
        let beta = f64::from(self.lrn.beta);
        for (at, (dy, base)) in dy.iter().zip(&self.bases).enumerate() {
            let direct = dy / base.powf(beta);
            dx[at] += direct;
            let through_base = 2.0 * beta * self.share() * direct * self.x[at] / base;
            self.neighbours(at).for_each(|other| dx[other] -= through_base * self.x[other]);
        }
    }
}
