//! The sizes of an activation's channels, and the factors that even them out best.

use regraft_graph::ops::FakeQuant;
use regraft_passes::Layer;
use regraft_runtime::Watched;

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
    pub fn add(&mut self, value: Watched, trailing: usize) {
        let (shape, axis) = (value.unordered.shape(), value.unordered.rank() - 1 - trailing);
        let (tensor, run) = match value.is_channels_last && axis == 1 {
            true => (value.unordered.clone(), 1),
            false => (value.ordered(), shape[axis + 1..].iter().product()),
        };
        let Ok(elements @ [_, ..]) = tensor.as_slice::<f32>() else { return };
        self.count += elements.len() / shape[axis];
        // Each place in a row has its own at first, so that the loop is vectorised.
        let [mut least, mut greatest, mut sums] = [0; 3].map(|_| vec![0f32; shape[axis] * run]);
        for row in elements.chunks(sums.len()) {
            for ((&x, sum), (least, greatest)) in
                row.iter().zip(&mut sums).zip(least.iter_mut().zip(&mut greatest))
            {
                (*least, *greatest, *sum) = (least.min(x), greatest.max(x), *sum + x * x);
            }
        }
        self.each.resize(shape[axis], [0.0; 3]);
        for (at, sum) in sums.into_iter().enumerate() {
            let own = &mut self.each[at / run];
            *own = [own[0].min(least[at]), own[1].max(greatest[at]), own[2] + sum];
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
        let rows = |(layer, grid): &(Layer, FakeQuant)| {
            let product = Product::of(layer)?;
            Some((product, product.to_rows(layer.weight.constant()?.as_slice().ok()?), *grid))
        };
        let layers = Vec::from_iter(layers.iter().filter_map(rows));
        let candidates = [0.0, 0.25, 0.5, 0.75, 1.0].map(|power| {
            let factors: Vec<_> =
                sizes().map(|size| (size / largest).powf(power).max(MOST_GROWTH.recip())).collect();
            let noises =
                layers.iter().map(|(product, rows, grid)| self.noise(*product, rows, *grid, &factors, bits));
            (noises.sum::<f32>(), factors)
        });
        let unscaled = candidates[0].0;
        let best = candidates.into_iter().min_by(|a, b| a.0.total_cmp(&b.0));
        best.map_or((1.0, Vec::new()), |(noise, factors)| (unscaled / noise, factors))
    }

    /// The noise in a layer's outputs, if each rounding error is uniform and independent.
    fn noise(&self, product: Product, rows: &[f32], grid: FakeQuant, factors: &[f32], bits: u32) -> f32 {
        let scaled = || self.each.iter().zip(factors);
        let end = |side: usize| scaled().map(|(seen, factor)| seen[side].abs() / factor).fold(0.0, f32::max);
        let input_step = (end(0) + end(1)) / (1 << bits) as f32;
        let powers: Vec<_> =
            scaled().map(|(seen, factor)| seen[2] / self.count as f32 / (factor * factor)).collect();

        let channels = product.features / product.taps;
        let input_powers: Vec<f32> =
            powers.chunks(channels).map(|group| group.iter().sum::<f32>() * product.taps as f32).collect();
        let [mut peaks, mut squares] = [0; 2].map(|_| vec![0f32; product.groups * product.outputs]);
        for (feature, row) in rows.chunks(product.outputs).enumerate() {
            let (first, factor) =
                (feature / product.features * product.outputs, factors[feature / product.taps]);
            for ((peak, square), weight) in peaks[first..].iter_mut().zip(&mut squares[first..]).zip(row) {
                let weight = (weight * factor).abs();
                (*peak, *square) = (peak.max(weight), *square + weight * weight);
            }
        }
        let shared_peak = grid.axis.is_none().then(|| peaks.iter().copied().fold(0.0, f32::max));
        let noises = peaks.into_iter().zip(squares).enumerate().map(|(output, (peak, power))| {
            let weight_step = 2.0 * shared_peak.unwrap_or(peak) / (1 << grid.bits) as f32;
            input_step.powi(2) * power
                + UNCOMPENSATED * weight_step.powi(2) * input_powers[output / product.outputs]
        });
        noises.sum()
    }
}
