//! Biases as 32-bit integers.

use regraft_graph::ops::Grid;
use regraft_graph::{Node, Op, OpKind, Patch, Tensor};

use super::qdq::{LEAST_SCALE, StaticQuantizer};
use crate::target::BiasStorage;
use crate::{Layer, Target};

/// The largest integer bias. It leaves half of an i32 for the products that are added to it.
const MOST_BIAS: f32 = (1 << 30) as f32;

/// The bias of a layer whose input and weight are quantized, to be stored as an i32.
pub(super) struct Bias<'g> {
    /// The node that adds it, and in which slot.
    reader: (Node<'g>, usize),
    name: &'g str,
    values: Vec<f32>,
    /// The input's scale, if the bias goes on the grid of the products.
    input_scale: Option<f32>,
}

impl<'g> Bias<'g> {
    pub fn of(node: Node<'g>, weight: &StaticQuantizer, target: &dyn Target) -> Option<Self> {
        let layer = Layer::of(node).ok().filter(|layer| layer.weight == weight.output)?;
        let input = StaticQuantizer::of(layer.input.producer()?, target).ok()?;
        let input_scale = match target.bias(&layer, input.settings, weight.settings) {
            BiasStorage::Float => return None,
            BiasStorage::OnProducts => Some(input.grids[0].scale),
            BiasStorage::Fine => None,
        };
        let (reader, slot) = layer.shift()?;
        let bias = reader.input(slot)?;
        let tensor = bias.constant().filter(|tensor| tensor.is_finite())?;
        // A Gemm's bias may be one number, or vary along the rows too.
        let along_channels = tensor.len() == 1 || tensor.shape().last() == Some(&tensor.len());
        let values = tensor.as_slice::<f32>().ok().filter(|_| along_channels)?.iter().copied().cycle();
        Some(Self {
            reader: (reader, slot),
            name: bias.name(),
            values: values.take(layer.channels()).collect(),
            input_scale,
        })
    }

    /// Widens the grid of each channel whose bias would overflow. Such weights hardly count beside it.
    pub fn make_room(&self, grids: &mut [Grid]) {
        let Some(input_scale) = self.input_scale else { return };
        for (channel, value) in self.values.iter().enumerate() {
            let grid = &mut grids[channel % grids.len()];
            grid.scale = grid.scale.max(value.abs() / MOST_BIAS / input_scale);
        }
    }

    pub fn store(&self, patch: &Patch, grids: &[Grid]) {
        let shape = (grids.len() > 1 || self.values.len() == 1).then_some(self.values.len());
        let fine = self.values.iter().map(|value| value.abs() / MOST_BIAS).fold(LEAST_SCALE, f32::max);
        let scale = |c: usize| self.input_scale.map_or(fine, |input| input * grids[c % grids.len()].scale);
        let levels =
            Tensor::from_fn(&[self.values.len()], |c| (self.values[c] / scale(c)).round_ties_even() as i32);
        let levels = patch.constant(levels).named(self.name);
        let dequantized = patch.scope(self.name, || {
            let scales = patch.constant(Tensor::from_fn(shape.as_slice(), scale)).named("scale");
            patch.op(Op::new(OpKind::DequantizeLinear).with("axis", 0), [levels, scales]).named("dequantized")
        });
        patch.rewire(self.reader.0, self.reader.1, dequantized);
    }
}
