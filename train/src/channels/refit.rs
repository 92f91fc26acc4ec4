//! Fitting the layers that lost inputs to what they gave before, by least squares.

use regraft_graph::{Graph, Patch, Tensor};
use regraft_kernels::{Epilogue, Matrix, Packed, matmul};
use regraft_passes::{Channels, Layer, Removal};
use regraft_runtime::Interpreter;

use crate::data::Samples;
use crate::linear::{Factor, Product, scattered};
use crate::{Observer, Progress, Result};

/// Solving takes cubic time in the features of a group, so a wider layer keeps its weights.
const MOST_FEATURES: usize = 4608;
const MOST_SAMPLES: usize = 1024;
const FEWEST_SAMPLES: usize = 32;

/// How many places are wanted for each unknown.
const PLACES_PER_FEATURE: usize = 16;

/// Changes the weights of `smaller`, which is what `removal` has cut from the graph of `channels`.
///
/// The layers take their turns from the inputs on, so each also makes up for the errors of those before it.
pub fn refit(
    smaller: &mut Graph,
    channels: &Channels,
    removal: &Removal,
    samples: &Samples,
    observer: &dyn Observer,
) -> Result<()> {
    let (original, samples) = (Interpreter::new(channels.graph()), samples.first(MOST_SAMPLES));
    let has_lost = |layer: &&Layer| removal.kept(layer.input).is_some_and(|kept| kept.contains(&false));
    let readers: Vec<_> = channels.readers().filter(has_lost).collect();
    for (done, reader) in readers.iter().enumerate() {
        let Ok(layer) = Layer::of(smaller.node(reader.node.id())?) else { continue };
        let kept = removal.kept(reader.output).unwrap_or_else(|| vec![true; reader.channels()]);
        let outputs: Vec<_> = (0..kept.len()).filter(|&output| kept[output]).collect();
        if let Some(weight) = fitted(&layer, &original, &outputs, &samples)? {
            let patch = Patch::at(layer.node);
            patch.rewire(layer.node, 1, patch.constant(weight).named(layer.weight.name()));
            smaller.apply(patch)?;
        }
        Progress::new("refitting", done + 1, readers.len()).report(observer)?;
    }
    Ok(())
}

/// The weight that brings `layer` closest to these `outputs` of its namesake in `original`.
fn fitted(
    layer: &Layer,
    original: &Interpreter,
    outputs: &[usize],
    samples: &Samples,
) -> Result<Option<Tensor>> {
    let product = Product::of(layer).filter(|product| product.features <= MOST_FEATURES);
    let weight = layer.weight.constant().and_then(|weight| weight.as_slice::<f32>().ok());
    let (Some(product), Some(weight), Some(axis)) = (product, weight, layer.channel_axis()) else {
        return Ok(None);
    };
    let (names, smaller) = ([layer.input.name(), layer.output.name()], Interpreter::new(layer.node.graph()));
    let (mut sums, wanted) = (Sums::new(product), (PLACES_PER_FEATURE * product.features).max(4096));

    for batch in samples.batches(8) {
        let inputs = batch?.inputs;
        let (now, then) = (smaller.fetch(&inputs, &names)?, original.fetch(&inputs, &names[1..])?);
        let mut places = Vec::new();
        let choose = |all| {
            places = scattered(all, wanted * 8 / FEWEST_SAMPLES.min(samples.len()).max(8), sums.places);
            places.clone()
        };
        let Some(features) = product.columns(layer, &now[names[0]], choose) else { return Ok(None) };
        let [now, then] = [&now, &then].map(|run| sampler(&run[names[1]], axis));
        let (now, then) = (&now?, &then?);
        let error =
            |(own, &theirs): (usize, &usize)| places.iter().map(move |&at| then(theirs, at) - now(own, at));
        sums.add(&features, &outputs.iter().enumerate().flat_map(error).collect::<Vec<_>>());
        if sums.places >= wanted {
            break;
        }
    }

    let alpha = layer.node.op().float("alpha").unwrap_or(1.0);
    let mut weight = weight.to_vec();
    for group in 0..product.groups {
        for (at, change) in sums.solve(group).unwrap_or_default().into_iter().enumerate() {
            let (feature, output) = (at / product.outputs, group * product.outputs + at % product.outputs);
            weight[product.position(output, feature)] += change / alpha;
        }
    }
    Ok(Some(Tensor::new(&layer.shape, weight)?).filter(Tensor::is_finite))
}

/// Reads a layer's output by channel and place.
fn sampler(output: &Tensor, axis: usize) -> Result<impl Fn(usize, usize) -> f32> {
    let (channels, inner) = (output.shape()[axis], output.shape()[axis + 1..].iter().product::<usize>());
    let elements = output.as_slice::<f32>()?;
    Ok(move |channel, place| elements[(place / inner * channels + channel) * inner + place % inner])
}

/// The normal equations of each group: its features times its features, and times its errors.
struct Sums {
    product: Product,
    squares: Vec<Vec<f32>>,
    errors: Vec<Vec<f32>>,
    places: usize,
}

impl Sums {
    fn new(product: Product) -> Self {
        let zeros = |columns| vec![vec![0.0; product.features * columns]; product.groups];
        Self { product, squares: zeros(product.features), errors: zeros(product.outputs), places: 0 }
    }

    /// Both have a row for each feature or output of each group, and a column for each place.
    fn add(&mut self, features: &[f32], errors: &[f32]) {
        let Product { groups, features: width, outputs, .. } = self.product;
        let places @ 1.. = features.len() / (groups * width) else { return };
        self.places += places;
        for (group, (features, errors)) in
            features.chunks(width * places).zip(errors.chunks(outputs * places)).enumerate()
        {
            let left = Matrix { data: features, rows: width, cols: places, transposed: false };
            for (data, sums) in [(features, &mut self.squares[group]), (errors, &mut self.errors[group])] {
                let right =
                    Packed::new(Matrix { data, rows: places, cols: data.len() / places, transposed: true });
                let before = sums.clone();
                matmul(left, &right, Epilogue { residual: Some(&before), ..Epilogue::default() }, sums);
            }
        }
    }

    /// The change of a group's weights, with a row for each feature. Few places hold it close to 0.
    fn solve(&self, group: usize) -> Option<Vec<f32>> {
        let (size, squares) = (self.product.features, &self.squares[group]);
        let mean = squares.iter().step_by(size + 1).sum::<f32>() / size as f32;
        let ridge = mean * (0.1 * size as f32 / self.places as f32).max(1e-3);
        let factor = Factor::new(size, |i, j| squares[i * size + j] + if i == j { ridge } else { 0.0 })?;
        Some(factor.solve(self.errors[group].clone()))
    }
}
