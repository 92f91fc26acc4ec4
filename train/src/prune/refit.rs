//! Fitting pruned layers to what they gave before, by least squares.
//!
//! The layers take their turns from the inputs on, so each also makes up for the errors of those before it.

use regraft_graph::{DType, Graph, Log, Node, NodeId, OpKind, Patch, ScopeId, Tensor, Value};
use regraft_passes::{Channels, Layer, MaskPattern, Pruning, Removal, computed};

use super::equations::NormalEquations;
use super::influence::Influence;
use super::thinning::thinned;
use crate::data::Samples;
use crate::linear::Product;
use crate::sampling::batch_size;
use crate::sweep::{Front, Halt};
use crate::{Computable, Observer, Progress, Result};

const RULE: &str = "refit";

/// Solving takes cubic time in the features of a group, so a wider layer keeps its weights.
const MOST_FEATURES: usize = 16384;

/// What the activations of each of the two models may take.
const MOST_BYTES: usize = 1 << 30;

/// A backward pass holds all activations of a batch.
const LARGEST_BATCH: usize = 16;

/// How many places are wanted for each unknown.
const PLACES_PER_FEATURE: usize = 16;
const FEWEST_PLACES: usize = 8192;

/// The ridge, as a share of the Hessian's mean diagonal, with one place for each feature and at the least.
const RIDGE: f32 = 0.1;
const LEAST_RIDGE: f32 = 1e-3;

/// With more than this share of zeros, the solution has to reckon with them.
const SPARSE: f64 = 0.01;

/// A layer that is to be fitted.
struct Fit<'a> {
    layer: NodeId,
    /// Which of the original's outputs it has.
    outputs: Vec<usize>,
    weight: Freedom<'a>,
}

/// How a weight may change. A bias always may.
enum Freedom<'a> {
    Free,
    Masked(&'a MaskPattern),
    Fixed,
}

/// Changes the layers of `smaller` that lost inputs when `removal` cut it from the graph of `channels`.
pub fn refit_channels(
    smaller: &mut Graph,
    channels: &Channels,
    removal: &Removal,
    samples: &Samples,
    observer: &dyn Observer,
) -> Result<Log> {
    let has_lost = |layer: &&Layer| removal.kept(layer.input).is_some_and(|kept| kept.contains(&false));
    let fits = channels.readers().filter(|layer| has_lost(layer) && !layer.is_depthwise()).map(|reader| {
        let (layer, kept) = (reader.node.id(), removal.kept(reader.output));
        let outputs = (0..reader.channels()).filter(|&output| kept.as_ref().is_none_or(|kept| kept[output]));
        let weight = if removal.emptied.contains(&layer) { Freedom::Fixed } else { Freedom::Free };
        Fit { layer, outputs: outputs.collect(), weight }
    });
    refit(smaller, channels.graph(), &Vec::from_iter(fits), samples, observer)
}

/// Gives weights the zeros that `pruning` asks for, where they cost least. The masks that follow then find those.
pub fn refit_masks(
    graph: &mut Graph,
    pruning: &Pruning,
    samples: &Samples,
    observer: &dyn Observer,
) -> Result<Log> {
    let (original, patterns) = (graph.copy(), MaskPattern::all(graph, pruning)?);
    let fits = patterns.iter().map(|pattern| {
        let channels = original.node(pattern.layer).ok().and_then(|node| Layer::of(node).ok());
        let outputs = (0..channels.map_or(0, |layer| layer.channels())).collect();
        Fit { layer: pattern.layer, outputs, weight: Freedom::Masked(pattern) }
    });
    refit(graph, &original, &Vec::from_iter(fits), samples, observer)
}

fn refit(
    graph: &mut Graph,
    original: &Graph,
    fits: &[Fit],
    samples: &Samples,
    observer: &dyn Observer,
) -> Result<Log> {
    let (computable, mut log) = (Computable::of(original), Log::default());
    let (mut turns, mut own_halts, mut their_halts) = (Vec::new(), Vec::new(), Vec::new());
    for node in graph.nodes() {
        let Some(fit) = fits.iter().find(|fit| fit.layer == node.id()) else { continue };
        match Layer::of(node)
            .ok()
            .ok_or("it is no convolution or product")
            .and_then(|own| fit.check(own, &computable))
        {
            Ok(layer) => {
                let (own, theirs) = (aim(&layer), original.value(aim(&layer).id())?);
                own_halts.push(Halt { node, passes: false, shown: vec![layer.input, own] });
                their_halts.extend(theirs.producer().map(|node| Halt {
                    node,
                    passes: true,
                    shown: vec![theirs],
                }));
                turns.push(fit);
            }
            Err(reason) => log.skip(RULE, node.label(), reason),
        }
    }
    let batch_size = batch_size(samples).min(LARGEST_BATCH);
    let aims = own_halts.iter().map(|halt| (halt.shown[1].name(), *halt.node.kind() == OpKind::Conv));
    let influence = Influence::of(original, &Vec::from_iter(aims), samples, batch_size, observer)?;
    let mut own = Front::new(graph, &own_halts, samples, batch_size, MOST_BYTES);
    let mut theirs = Front::new(original, &their_halts, samples, batch_size, MOST_BYTES);

    for (done, fit) in (1..).zip(&turns) {
        let mut targets = Vec::new();
        theirs.advance(original, |shown| {
            targets.push(shown[0].clone());
            Ok(true)
        })?;
        let Ok(layer) = Layer::of(graph.node(fit.layer)?) else { continue };
        match fit
            .equations(&layer, &mut own, &targets, (&influence, done - 1))?
            .map(|sums| fit.solve(&layer, &sums))
            .transpose()?
            .flatten()
        {
            Some(patch) => graph.apply(patch).map(|()| log.fired(RULE, 1))?,
            None => log.skip(RULE, layer.node.label(), "the samples tell nothing of its inputs"),
        }
        Progress::new("refitting", done, turns.len()).report(observer)?;
    }
    Ok(log)
}

/// The value that a layer is to get right: its result with all that is added to it, a residual too.
fn aim<'g>(layer: &Layer<'g>) -> Value<'g> {
    let next = |value: Value<'g>| {
        let node = value.sole_consumer().filter(|node| node.scope() == ScopeId::MAIN)?;
        let (before, after) = value.fact().shape().zip(node.output(0)?.fact().shape())?;
        let keeps_order = match node.kind() {
            OpKind::Add => before == after,
            OpKind::Reshape => *layer.node.kind() != OpKind::Conv && before.last() == after.last(),
            _ => false,
        };
        node.output(0).filter(|_| keeps_order)
    };
    std::iter::successors(Some(layer.output), |&value| next(value)).last().unwrap_or(layer.output)
}

/// The node and the slot of a constant that shifts each of a layer's channels, and by which factor.
fn offset<'g>(layer: &Layer<'g>) -> Option<(Node<'g>, usize, f32)> {
    let norm = layer.output.sole_consumer().filter(|node| *node.kind() == OpKind::BatchNormalization);
    let found = layer.shift().map(|(node, slot)| (node, slot, 1.0)).or(norm.map(|node| (node, 3, -1.0)));
    found.filter(|&(node, slot, _)| {
        node.input(slot).and_then(Value::constant).is_some_and(|own| own.shape() == [layer.channels()])
    })
}

impl Fit<'_> {
    /// The layer, or why it cannot be fitted.
    fn check<'g>(&self, layer: Layer<'g>, computable: &Computable) -> Result<Layer<'g>, &'static str> {
        let is_shared = layer.source().uses() > 1 || layer.weight.uses() > 1;
        match Product::of(&layer) {
            None => Err("it does not multiply rows or windows of its input by a matrix"),
            Some(product) if product.features > MOST_FEATURES => Err("it has too many inputs to solve for"),
            _ if layer.node.scope() != ScopeId::MAIN => Err("it lies in a subgraph"),
            _ if !computable.contains(aim(&layer).name()) => Err("it lies behind an unknown op"),
            _ if layer.source().constant().is_none() => Err("its weight is no constant"),
            _ if is_shared && matches!(self.weight, Freedom::Masked(_)) => Err("its weight is shared"),
            _ => Ok(layer),
        }
    }

    /// Moves `front` up to the layer. `targets` has what the original gives there for each batch.
    fn equations(
        &self,
        layer: &Layer,
        front: &mut Front,
        targets: &[Tensor],
        (influence, turn): (&Influence, usize),
    ) -> Result<Option<NormalEquations>> {
        let Some(product) = Product::of(layer) else { return Ok(None) };
        let (mut equations, mut batches) =
            (NormalEquations::new(product, offset(layer).is_some()), targets.iter());
        let per_batch =
            (PLACES_PER_FEATURE * product.features).max(FEWEST_PLACES).div_ceil(targets.len().max(1));
        front.advance(layer.node.graph(), |shown| {
            let Some(target) = batches.next() else { return Ok(false) };
            let [input, now, then] = [shown[0], shown[1], target].map(|tensor| tensor.cast(DType::F32));
            let mut places = Vec::new();
            let choose = |all| {
                places = influence.places(turn, targets.len() - batches.len() - 1, all, per_batch);
                places.clone()
            };
            if let Some(features) = product.columns(layer, (&input?).into(), choose) {
                let (now, then) = (now?, then?);
                let (now, then) = (&sampler(layer, &now)?, &sampler(layer, &then)?);
                let errors =
                    self.outputs.iter().enumerate().flat_map(|(own, &theirs)| {
                        places.iter().map(move |&at| then(theirs, at) - now(own, at))
                    });
                equations.add(&features, &Vec::from_iter(errors));
            }
            Ok(batches.len() > 0)
        })?;
        Ok((equations.places > 0).then_some(equations))
    }

    fn solve(&self, layer: &Layer, equations: &NormalEquations) -> Result<Option<Patch>> {
        let (product, alpha) = (equations.product, layer.node.op().float("alpha").unwrap_or(1.0));
        let Ok(stored) = computed(layer.weight) else { return Ok(None) };
        let to_rows =
            |tensor: &Tensor| Ok::<_, crate::Error>(product.to_rows(tensor.cast(DType::F32)?.as_slice()?));
        let from_rows = |rows: &[f32]| Tensor::new(&layer.shape, product.to_stored(rows));
        let old = Vec::from_iter(to_rows(&stored)?.into_iter().map(|x| alpha * x));
        let zeros = old.iter().filter(|&&x| x == 0.0).count() as f64;
        let new = match self.weight {
            Freedom::Free if zeros > SPARSE * old.len() as f64 => {
                thinned(equations, &old, |scores, _| Ok(vec![1.0; scores.len()]))?
            }
            Freedom::Free => solution(equations, &old),
            Freedom::Masked(pattern) => thinned(equations, &old, |scores, progress| {
                to_rows(&pattern.select(from_rows(&scores)?, progress)?)
            })?,
            Freedom::Fixed => Some(old.clone()),
        };
        let Some(new) = new.filter(|new| new.iter().all(|x| x.is_finite())) else { return Ok(None) };

        let patch = Patch::at(layer.node).evaluating(regraft_runtime::evaluate);
        if let Some((node, slot, factor)) = offset(layer)
            && let Some(bias) = node.input(slot)
        {
            let errors =
                equations.mean_errors(&Vec::from_iter(new.iter().zip(&old).map(|(new, old)| new - old)));
            let errors = (patch.constant(Tensor::vector(errors)) * factor).cast(bias.fact().dtype());
            patch.rewire(node, slot, (patch.value(bias) + errors).named(bias.name()));
        }
        let weight = from_rows(&Vec::from_iter(new.iter().map(|x| x / alpha)))?;
        Ok(layer.replace_weight(&patch, weight).ok().map(|()| patch))
    }
}

/// The weight with the least error. With few places, the ridge keeps it near the `old` one, whose zeros stay.
fn solution(equations: &NormalEquations, old: &[f32]) -> Option<Vec<f32>> {
    let (features, mut changes) = (equations.product.features as f32, Vec::new());
    for group in 0..equations.product.groups {
        let mean = equations.powers(group).iter().sum::<f32>() / features;
        let ridge = mean * (RIDGE * features / equations.places as f32).max(LEAST_RIDGE);
        changes.extend(equations.factor(group, |_| ridge)?.solve(equations.right_side(group)));
    }
    Some(old.iter().zip(changes).map(|(&x, change)| if x == 0.0 { x } else { x + change }).collect())
}

/// Reads a layer's output by channel and place.
fn sampler<'t>(layer: &Layer, output: &'t Tensor) -> Result<impl Fn(usize, usize) -> f32 + use<'t>> {
    let axis = if *layer.node.kind() == OpKind::Conv { 1 } else { output.rank() - 1 };
    let (channels, inner) = (output.shape()[axis], output.shape()[axis + 1..].iter().product::<usize>());
    let elements = output.as_slice::<f32>()?;
    Ok(move |channel, place| elements[(place / inner * channels + channel) * inner + place % inner])
}
