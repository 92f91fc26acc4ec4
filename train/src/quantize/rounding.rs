//! Rounding a layer's weight so that its outputs, rather than its elements, change least, as GPTQ does.

use regraft_graph::ops::{FakeQuant, Grid};
use regraft_graph::{Patch, Tensor, Value};
use regraft_passes::Layer;

use super::inputs::{Block, InputStatistics};
use crate::Result;
use crate::linear::{Compensation, Product};

/// From this many bits on, a grid is fine enough that clipping the largest weights gains nothing.
pub(super) const UNCLIPPED_BITS: u32 = 7;

/// A share of a weight that is far below any grid's first level.
const TRACE: f32 = 1e-6;

/// A weight on the levels of its grids, with the ends of those, and the bias that makes up for its mean error.
pub(super) struct Rounded {
    settings: FakeQuant,
    weight: Tensor,
    ends: [Tensor; 2],
    bias: Option<Tensor>,
}

impl Rounded {
    /// None if the layer's ranges are not constant, or it has seen nothing.
    pub fn new(inputs: &InputStatistics) -> Result<Option<Self>> {
        let InputStatistics { layer, product, .. } = inputs;
        let Some(node) = layer.quantizer().filter(|_| inputs.places() > 0) else { return Ok(None) };
        let constants = [0, 1, 2].map(|slot| node.input(slot).and_then(Value::constant));
        let ([Some(weight), Some(min), Some(max)], Ok(settings)) = (constants, node.view()) else {
            return Ok(None);
        };
        let bias = layer.shift().and_then(|(node, slot)| node.input(slot)?.constant());
        let bias = bias.filter(|bias| bias.shape() == [layer.channels()]);

        let floats = product.to_rows(&weight.floats_once(0..weight.len())?);
        let mut rounder = Rounder {
            inputs,
            settings,
            weight: &floats,
            centred: bias.is_some(),
            grids: Vec::new(),
            grid_at: settings.grid_at(weight.shape()),
        };
        let ends = rounder.ranges(min.as_slice()?, max.as_slice()?);
        rounder.grids = ends
            .iter()
            .map(|&[min, max]| settings.grid(min, max))
            .collect::<Result<_, _>>()
            .map_err(|cause| node.error(cause))?;
        let mut rounded = floats.clone();
        inputs.blocks.iter().for_each(|block| rounder.round(block, &mut rounded));

        let bias = bias.map(Tensor::as_slice::<f32>).transpose()?.map(|bias| {
            let errors = rounder.mean_errors(&rounded);
            Tensor::from_fn(&[bias.len()], |output| bias[output] + errors[output])
        });
        let ends = [0, 1].map(|end| Tensor::from_fn(min.shape(), |grid| ends[grid][end]));
        Ok(Some(Self {
            settings,
            weight: Tensor::new(weight.shape(), product.to_stored(&rounded))?,
            ends,
            bias: bias.filter(Tensor::is_finite),
        }))
    }

    /// Puts it in place of the layer's weight, if that is still to be rounded to the same grids.
    pub fn patch(&self, layer: &Layer) -> Option<Patch> {
        let quantizer =
            layer.quantizer().filter(|node| node.view().is_ok_and(|own: FakeQuant| own == self.settings))?;
        let patch = Patch::at(quantizer);
        let quantizing = [&self.weight, &self.ends[0], &self.ends[1]]
            .into_iter()
            .zip(0..)
            .map(|(new, slot)| (new, (quantizer, slot)));
        for (tensor, (node, slot)) in quantizing.chain(self.bias.as_ref().zip(layer.shift())) {
            patch.rewire(node, slot, patch.constant(tensor.clone()).named(node.input(slot)?.name()));
        }
        Some(patch)
    }
}

struct Rounder<'a, F> {
    inputs: &'a InputStatistics<'a>,
    settings: FakeQuant,
    /// With a row for each feature of each group.
    weight: &'a [f32],
    /// Whether a bias takes the mean error, so that only the rest is left to make up for.
    centred: bool,
    grids: Vec<Grid>,
    grid_at: F,
}

impl<F: Fn(usize) -> usize> Rounder<'_, F> {
    /// The weights that a feature is multiplied with.
    fn row(&self, feature: usize) -> &[f32] {
        &self.weight[feature * self.inputs.product.outputs..][..self.inputs.product.outputs]
    }

    /// Makes `own` the grids of that row. Most rows have those of the one before.
    fn find_grids(&self, feature: usize, own: &mut Vec<usize>) {
        let product @ Product { outputs, features, .. } = self.inputs.product;
        let grid = |output| {
            (self.grid_at)(product.position(feature / features * outputs + output, feature % features))
        };
        if own.first() != Some(&grid(0)) {
            *own = (0..outputs).map(grid).collect();
        }
    }

    /// Each grid's range. With few levels it pays to cut off the largest weights.
    fn ranges(&self, min: &[f32], max: &[f32]) -> Vec<[f32; 2]> {
        let mut best = vec![(f32::INFINITY, 1.0); min.len()];
        for share in
            (0..12).map(|step| 1.0 - 0.05 * step as f32).filter(|_| self.settings.bits < UNCLIPPED_BITS)
        {
            let grids = min.iter().zip(max).map(|(min, max)| self.settings.grid(share * min, share * max));
            let Ok(grids) = grids.collect::<Result<Vec<_>, _>>() else { continue };
            for (best, error) in best.iter_mut().zip(self.errors(&grids)) {
                *best = if error < best.0 { (error, share) } else { *best };
            }
        }
        best.iter()
            .zip(min.iter().zip(max))
            .map(|((_, share), (min, max))| [share * min, share * max])
            .collect()
    }

    /// What rounding to the nearest level costs on each grid.
    fn errors(&self, grids: &[Grid]) -> Vec<f32> {
        let (mut own, mut errors) = (Vec::new(), vec![0.0; grids.len()]);
        for block in &self.inputs.blocks {
            for (at, feature) in block.features.clone().enumerate() {
                let power = block.hessian.get(at, at);
                self.find_grids(feature, &mut own);
                for (&x, &grid) in self.row(feature).iter().zip(&own) {
                    errors[grid] += power * (x - grids[grid].round(x, self.settings.rounding)).powi(2);
                }
            }
        }
        errors
    }

    /// What each output loses on average with the `rounded` weight.
    fn mean_errors(&self, rounded: &[f32]) -> Vec<f32> {
        let Product { groups, outputs, features, .. } = self.inputs.product;
        let mut errors = vec![0.0; groups * outputs];
        for (feature, rounded) in rounded.chunks(outputs).enumerate() {
            let (own, mean) = (&mut errors[feature / features * outputs..], self.inputs.mean(feature));
            for (error, (was, is)) in own.iter_mut().zip(self.row(feature).iter().zip(rounded)) {
                *error += (was - is) * mean;
            }
        }
        errors
    }

    /// Rounds a block's weights into `rounded`. If its features have no covariance, they stay as they are.
    fn round(&self, block: &Block, rounded: &mut [f32]) {
        let inputs = self.inputs;
        let means: Vec<_> =
            block.features.clone().map(|k| if self.centred { inputs.mean(k) } else { 0.0 }).collect();
        let compensation = Compensation::new(&means, inputs.places(), &block.hessian);
        let Some(Compensation { order, factor }) = compensation else { return };

        let (features, mut own) =
            (Vec::from_iter(order.iter().map(|k| block.features.start + k)), Vec::new());
        let mut weights = Vec::from_iter(features.iter().map(|&feature| self.row(feature))).concat();
        factor.round(&mut weights, |k, row| {
            self.find_grids(features[k], &mut own);
            let rounded = &mut rounded[features[k] * row.len()..][..row.len()];
            for (((x, &original), &grid), rounded) in
                row.iter_mut().zip(self.row(features[k])).zip(&own).zip(rounded)
            {
                // A pruned weight stays 0.
                *x = if original == 0.0 { 0.0 } else { self.grids[grid].round(*x, self.settings.rounding) };
                // A weight that only rounds to 0 must not pass for a pruned one, which training would leave at 0.
                *rounded = if *x == 0.0 { original * TRACE } else { *x };
            }
        });
    }
}
