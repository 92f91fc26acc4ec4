//! Fitting the layers that lost inputs to what they gave before, by least squares.

use regraft_graph::{Graph, Patch, Tensor};
use regraft_passes::{Channels, Layer, Removal};
use regraft_runtime::Interpreter;

use crate::data::Samples;
use crate::linear::{Cholesky, Hessian, Product, add_products, scattered};
use crate::{Observer, Progress, Result};

/// Solving takes cubic time in the features of a group, so a wider layer keeps its weights.
const MOST_FEATURES: usize = 4608;
const MOST_SAMPLES: usize = 1024;
const FEWEST_SAMPLES: usize = 32;
const BATCH: usize = 8;

/// How many places are wanted for each unknown.
const PLACES_PER_FEATURE: usize = 16;
const FEWEST_PLACES: usize = 4096;

/// The ridge, as a share of the Hessian's mean diagonal, with one place for each feature and at the least.
const RIDGE: f32 = 0.1;
const LEAST_RIDGE: f32 = 1e-3;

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
    let mut equations = NormalEquations::new(product);
    let wanted = (PLACES_PER_FEATURE * product.features).max(FEWEST_PLACES);
    let per_batch = wanted * BATCH / samples.len().clamp(BATCH, FEWEST_SAMPLES);

    for batch in samples.batches(BATCH) {
        let inputs = batch?.inputs;
        let (now, then) = (smaller.fetch(&inputs, &names)?, original.fetch(&inputs, &names[1..])?);
        let mut places = Vec::new();
        let choose = |all| {
            places = scattered(all, per_batch, equations.places);
            places.clone()
        };
        let Some(features) = product.columns(layer, &now[names[0]], choose) else { return Ok(None) };
        let [now, then] = [&now, &then].map(|run| sampler(&run[names[1]], axis));
        let (now, then) = (&now?, &then?);
        let error =
            |(own, &theirs): (usize, &usize)| places.iter().map(move |&at| then(theirs, at) - now(own, at));
        equations.add(&features, &outputs.iter().enumerate().flat_map(error).collect::<Vec<_>>());
        if equations.places >= wanted {
            break;
        }
    }

    let alpha = layer.node.op().float("alpha").unwrap_or(1.0);
    let mut weight = weight.to_vec();
    for group in 0..product.groups {
        for (at, change) in equations.solve(group).unwrap_or_default().into_iter().enumerate() {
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

/// For each group, the Hessian of its features, and those features times the errors of its outputs.
struct NormalEquations {
    product: Product,
    groups: Vec<(Hessian, Vec<f32>)>,
    places: usize,
}

impl NormalEquations {
    fn new(product: Product) -> Self {
        let Product { groups, features, outputs, .. } = product;
        let zeros = |_| (Hessian::new(features, features), vec![0.0; features * outputs]);
        Self { product, groups: (0..groups).map(zeros).collect(), places: 0 }
    }

    /// Both have a row for each feature or output of each group, and a column for each place.
    fn add(&mut self, features: &[f32], errors: &[f32]) {
        let Product { groups, features: width, outputs, .. } = self.product;
        let places @ 1.. = features.len() / (groups * width) else { return };
        self.places += places;
        let batches = features.chunks(width * places).zip(errors.chunks(outputs * places));
        for ((hessian, right_side), (features, errors)) in self.groups.iter_mut().zip(batches) {
            hessian.add(features);
            add_products(right_side, features, errors, places);
        }
    }

    /// The change of a group's weights, with a row for each feature. With few places, the ridge keeps it small.
    fn solve(&self, group: usize) -> Option<Vec<f32>> {
        let (size, (hessian, right_side)) = (self.product.features, &self.groups[group]);
        let mean = (0..size).map(|i| hessian.get(i, i)).sum::<f32>() / size as f32;
        let ridge = mean * (RIDGE * size as f32 / self.places as f32).max(LEAST_RIDGE);
        let factor = Cholesky::new(size, |i, j| hessian.get(i, j) + if i == j { ridge } else { 0.0 })?;
        Some(factor.solve(right_side.clone()))
    }
}
