//! Kernels that normalise by statistics of their own input.

use std::ops::{AddAssign, Range, SubAssign};

use ndarray::{Array3, Axis, s};
use regraft_graph::Tensor;
use regraft_graph::ops::{Call, Lrn, Norm, Over, View};

use super::arrays::along;
use super::moves::expand;
use super::{Out, Result, floats};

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

/// An LRN's input as `[batch, channels, pixels]`, with what each element is divided by a power of.
pub(super) struct LocalResponse {
    lrn: Lrn,
    x: Array3<f64>,
    bases: Array3<f64>,
}

impl LocalResponse {
    pub fn of(call: &Call) -> Result<Self> {
        let (lrn, x) = (Lrn::of(call)?, along(1..=1, &call.sizes(0)?, &mut floats(call, 0)?)?.to_owned());
        let mut bases = Array3::zeros(x.raw_dim());
        for (channel, mut base) in bases.axis_iter_mut(Axis(1)).enumerate() {
            let near = x.slice(s![.., neighbours(lrn, channel, x.dim().1), ..]);
            let energy = near.fold_axis(Axis(1), 0.0, |sum, x| sum + x.powi(2));
            base.assign(&(f64::from(lrn.bias) + f64::from(lrn.alpha) / lrn.size as f64 * energy));
        }
        Ok(Self { lrn, x, bases })
    }

    pub fn forward(self) -> Array3<f64> {
        self.x / self.bases.powf(self.lrn.beta.into())
    }

    pub fn backward(self, mut dy: Vec<f64>, dx: &mut [f64]) -> Result<()> {
        let (Self { lrn, x, bases }, beta) = (&self, f64::from(self.lrn.beta));
        let direct = &along(1..=1, x.shape(), &mut dy)? / bases.powf(beta);
        let through_base = 2.0 * beta * (f64::from(lrn.alpha) / lrn.size as f64) * &direct * x / bases;
        let mut dx = along(1..=1, x.shape(), dx)?;
        for channel in 0..x.dim().1 {
            let (own, near) =
                (s![.., channel..=channel, ..], s![.., neighbours(*lrn, channel, x.dim().1), ..]);
            dx.slice_mut(own).add_assign(&direct.slice(own));
            dx.slice_mut(near).sub_assign(&(&through_base.slice(own) * &x.slice(near)));
        }
        Ok(())
    }
}

fn neighbours(lrn: Lrn, channel: usize, channels: usize) -> Range<usize> {
    channel.saturating_sub((lrn.size - 1) / 2)..channels.min(channel + lrn.size / 2 + 1)
}
