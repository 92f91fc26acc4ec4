//! The sizes of an activation's channels, and the factors that even them out best.

use std::iter::repeat_n;

use regraft_graph::Tensor;
use regraft_graph::ops::FakeQuant;
use regraft_passes::Layer;

use crate::linear::Product;

/// A channel that is small on those samples may not be on others, so none grows more than this.
const MOST_GROWTH: f32 = 32.0;

/// About this share of a weight's rounding noise is left once its errors make up for one another.
const UNCOMPENSATED: f32 = 0.5;

/// What has been seen of each channel of an activation.
#[derive(Clone, Default)]
pub(super) struct ChannelSizes {
    /// The least and the greatest element, and the sum of squares.
    each: Vec<[f32; 3]>,
    count: usize,
}

impl ChannelSizes {
    pub fn add(&mut self, tensor: &Tensor, trailing: usize) {
        let (Ok(elements), false) = (tensor.as_slice::<f32>(), tensor.is_empty()) else { return };
        let shape = &tensor.shape()[tensor.rank() - 1 - trailing..];
        self.each.resize(shape[0], [0.0; 3]);
        self.count += elements.len() / shape[0];
        for (run, channel) in elements.chunks(shape[1..].iter().product()).zip((0..shape[0]).cycle()) {
            let widen =
                |[least, greatest, sum]: [f32; 3], &x: &f32| [least.min(x), greatest.max(x), sum + x * x];
            self.each[channel] = run.iter().fold(self.each[channel], widen);
        }
    }

    /// The power of the channels' sizes that promises the least noise, and by which factor it lowers that.
    ///
    /// Each layer comes with its weight's quantizer, and `bits` are the activation's.
    pub fn best_factors(&self, layers: &[(Layer, FakeQuant)], bits: u32) -> (f32, Vec<f32>) {
        let sizes = || self.each.iter().map(|&[least, greatest, _]| greatest.max(-least));
        let largest = sizes().fold(0.0, f32::max);
        if !largest.is_normal() {
            return (1.0, Vec::new());
        }
        let candidates = [0.0, 0.25, 0.5, 0.75, 1.0].map(|power| {
            let factors: Vec<_> =
                sizes().map(|size| (size / largest).powf(power).max(MOST_GROWTH.recip())).collect();
            let noise = |(layer, grid): &(Layer, _)| self.noise(layer, *grid, &factors, bits);
            (layers.iter().filter_map(noise).sum::<f32>(), factors)
        });
        let unscaled = candidates[0].0;
        let best = candidates.into_iter().min_by(|a, b| a.0.total_cmp(&b.0));
        best.map_or((1.0, Vec::new()), |(noise, factors)| (unscaled / noise, factors))
    }

    /// The noise in a layer's outputs, if each rounding error is uniform and independent.
    fn noise(&self, layer: &Layer, grid: FakeQuant, factors: &[f32], bits: u32) -> Option<f32> {
        let (product, weight) = (Product::of(layer)?, layer.weight.constant()?.as_slice::<f32>().ok()?);
        let scaled = || self.each.iter().zip(factors);
        let end = |side: usize| scaled().map(|(seen, factor)| seen[side].abs() / factor).fold(0.0, f32::max);
        let input_step = (end(0) + end(1)) / (1 << bits) as f32;
        let powers: Vec<_> =
            scaled().map(|(seen, factor)| seen[2] / self.count as f32 / (factor * factor)).collect();

        let channels = product.features / product.taps;
        let input_powers: Vec<f32> =
            powers.chunks(channels).map(|group| group.iter().sum::<f32>() * product.taps as f32).collect();
        let peak_and_power = |output: usize| {
            let factors = factors[output / product.outputs * channels..][..channels].iter();
            let row = factors.flat_map(|factor| repeat_n(factor, product.taps)).enumerate();
            let row = row.map(|(k, factor)| weight[product.position(output, k)] * factor);
            row.fold((0f32, 0.0), |(peak, power), w| (peak.max(w.abs()), power + w * w))
        };
        let rows: Vec<_> = (0..layer.channels()).map(peak_and_power).collect();
        let shared_peak = grid.axis.is_none().then(|| rows.iter().map(|&(peak, _)| peak).fold(0.0, f32::max));
        let noises = rows.iter().enumerate().map(|(output, &(peak, power))| {
            let weight_step = 2.0 * shared_peak.unwrap_or(peak) / (1 << grid.bits) as f32;
            input_step.powi(2) * power
                + UNCOMPENSATED * weight_step.powi(2) * input_powers[output / product.outputs]
        });
        Some(noises.sum())
    }
}
