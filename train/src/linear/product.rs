//! A layer as the matrix product that it is.

use regraft_graph::ops::{Axis, Call, Gemm};
use regraft_graph::{Fact, OpKind};
use regraft_kernels::{Scratch, transpose};
use regraft_passes::Layer;
use regraft_runtime::Watched;

/// In each group, every output is a weighted sum of the same `features`: channels times taps.
#[derive(Clone, Copy)]
pub(crate) struct Product {
    pub groups: usize,
    /// Of one group.
    pub outputs: usize,
    /// Of one group.
    pub features: usize,
    /// The features that one channel gives.
    pub taps: usize,
    /// Whether the weight is stored with the features first.
    pub transposed: bool,
}

impl Product {
    pub fn of(layer: &Layer) -> Option<Self> {
        match layer.node.kind() {
            OpKind::Conv => {}
            OpKind::Gemm if !layer.node.view::<Gemm>().ok()?.trans_a => {}
            OpKind::MatMul if layer.shape.len() == 2 && layer.weight_slot() == 1 => {}
            _ => return None,
        }
        let (groups, taps) = (layer.groups, layer.shape[2..].iter().product());
        let (outputs, features) = (layer.channels() / groups, layer.shape[layer.input_axis] * taps);
        Some(Self { groups, outputs, features, taps, transposed: layer.output_axis == 1 })
    }

    /// Where the weight of an output, counted across groups, and of a feature of its group is stored.
    pub fn position(&self, output: usize, feature: usize) -> usize {
        if self.transposed { feature * self.outputs + output } else { output * self.features + feature }
    }

    /// A stored weight with a row for each feature of each group, and a column for each output of that group.
    pub fn to_rows(self, stored: &[f32]) -> Vec<f32> {
        self.turned(stored, [self.outputs, self.features])
    }

    /// Such rows as the weight is stored.
    pub fn to_stored(self, rows: &[f32]) -> Vec<f32> {
        self.turned(rows, [self.features, self.outputs])
    }

    fn turned(self, weight: &[f32], [rows, columns]: [usize; 2]) -> Vec<f32> {
        let mut turned = weight.to_vec();
        if !self.transposed {
            transpose(self.groups, rows, columns, weight, &mut turned);
        }
        turned
    }

    /// What the layer multiplies at some of the places of `input`: a row for each feature of each group, and
    /// a column for each place. `choose` is given the number of places.
    pub fn columns(
        &self,
        layer: &Layer,
        input: Watched,
        choose: impl FnOnce(usize) -> Vec<usize>,
    ) -> Option<Vec<f32>> {
        let features = self.groups * self.features;
        if *layer.node.kind() != OpKind::Conv {
            let input = input.ordered();
            let x = input.as_slice::<f32>().ok()?;
            return Some(gathered(x, features, choose(x.len() / features).into_iter().map(Some)));
        }
        let Watched { unordered: input, is_channels_last } = input;
        let x = input.as_slice::<f32>().ok()?;
        let (fact, own) = (Fact::like(input), layer.node.call());
        let (axes, _) = Call { inputs: vec![Some(&fact), own.inputs[1]], ..own }.convolution().ok()?;
        let [pixels, per_sample]: [usize; 2] =
            [axes.iter().map(|axis| axis.input).product(), axes.iter().map(|axis| axis.output).product()];
        let (channels, places) = (features / self.taps, choose(input.shape()[0] * per_sample));
        if is_channels_last {
            let row = |place: usize, tap| Some(place / per_sample * pixels + pixel(&axes, place, tap)?);
            let rows = (0..self.taps).flat_map(|tap| places.iter().map(move |&place| row(place, tap)));
            return Some(gathered(x, channels, rows));
        }
        let start =
            |place: usize, tap| Some(place / per_sample * channels * pixels + pixel(&axes, place, tap)?);
        let starts: Vec<_> =
            (0..self.taps).flat_map(|tap| places.iter().map(move |&place| start(place, tap))).collect();
        let mut columns = Vec::with_capacity(channels * starts.len());
        for channel in 0..channels {
            columns.extend(starts.iter().map(|start| start.map_or(0.0, |start| x[start + channel * pixels])));
        }
        Some(columns)
    }
}

/// Some rows of a matrix of this `width`, or zeros, as columns.
fn gathered(matrix: &[f32], width: usize, rows: impl Iterator<Item = Option<usize>>) -> Vec<f32> {
    let rows = Vec::from_iter(rows);
    let (mut own, mut columns) = (Scratch::new(rows.len() * width), vec![0.0; rows.len() * width]);
    for (own, row) in own.chunks_mut(width).zip(&rows) {
        match row {
            Some(row) => own.copy_from_slice(&matrix[row * width..][..width]),
            None => own.fill(0.0),
        }
    }
    transpose(1, rows.len(), width, &own, &mut columns);
    columns
}

/// The pixel under a tap of the window at `place`, unless that is padding.
fn pixel(axes: &[Axis], mut place: usize, mut tap: usize) -> Option<usize> {
    let (mut pixel, mut stride) = (0, 1);
    for axis in axes.iter().rev() {
        pixel += stride * axis.source(place % axis.output, tap % axis.kernel)?;
        (place, tap, stride) = (place / axis.output, tap / axis.kernel, stride * axis.input);
    }
    Some(pixel)
}
