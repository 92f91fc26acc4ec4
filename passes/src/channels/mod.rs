//! Removing whole channels, so that a model is really smaller and faster.
//!
//! Each output channel of a layer gets a number, which follows it through the graph until other layers sum over
//! it. Channels that meet, as in a residual Add, are tied and go together. Removing a channel gives what zeroing
//! its weights in those other layers gives, whatever happened to it on the way.

mod axes;
mod bundles;
mod choice;
mod energy;
mod flow;
mod layers;
mod shares;
mod surgery;
mod trace;

use regraft_graph::{Graph, Log, Tensor, Value};

pub use surgery::Removal;
use trace::Trace;

use crate::{Layer, Pruning, Result, simplify};

const RULE: &str = "remove-channels";

/// Simplifies the graph, and removes the share of its channels that `pruning` asks for: those of least magnitude.
///
/// The log has the reason for each group of channels that is left whole.
pub fn remove_channels(graph: &mut Graph, pruning: &Pruning) -> Result<Log> {
    let mut simple = graph.copy();
    let mut log = simplify(&mut simple)?;
    let channels = Channels::of(&simple);
    let removal = channels.choose(pruning, &channels.magnitudes()?)?;
    *graph = removal.cut()?;
    log.extend(removal.log);
    Ok(log)
}

/// The channels of a graph, and which of them must go together. Scores are vectors with an entry for each.
pub struct Channels<'g>(Trace<'g>);

impl<'g> Channels<'g> {
    /// Follows the channels of a simplified graph.
    pub fn of(graph: &'g Graph) -> Self {
        Self(Trace::of(graph))
    }

    /// The graph.
    pub fn graph(&self) -> &'g Graph {
        self.0.graph
    }

    /// The layers that sum over channels which might go.
    pub fn readers(&self) -> impl Iterator<Item = &Layer<'g>> {
        self.0.readers.iter().map(|(layer, _)| layer)
    }

    /// How much each channel adds to the layers that read it, as far as the weights tell.
    pub fn magnitudes(&self) -> Result<Vec<f64>> {
        let mut scores = vec![0.0; self.0.count()];
        for (layer, lane) in &self.0.readers {
            let squares = energy::by_input(layer, &layers::weight(layer), &layers::weight(layer))?;
            let shares: Vec<f64> =
                squares.iter().zip(&lane.energy).map(|(square, energy)| square * energy).collect();
            let total = shares.iter().sum::<f64>().max(f64::MIN_POSITIVE);
            for (&channel, share) in lane.channels.iter().zip(shares) {
                scores[self.0.root(channel)] += share / total;
            }
        }
        Ok(scores)
    }

    /// To first order, how a loss changes without each channel, given its gradient for the weight of each reader.
    pub fn effects<'t>(&self, gradient: impl Fn(Value) -> &'t Tensor) -> Result<Vec<f64>> {
        let mut effects = vec![0.0; self.0.count()];
        for (layer, lane) in &self.0.readers {
            let products = energy::by_input(layer, &layers::weight(layer), gradient(layer.weight))?;
            lane.channels.iter().zip(products).for_each(|(&channel, x)| effects[self.0.root(channel)] -= x);
        }
        Ok(effects)
    }

    /// Picks the channels with the lowest scores in each group.
    pub fn choose(&self, pruning: &Pruning, scores: &[f64]) -> Result<Removal<'_>> {
        choice::choose(&self.0, pruning, scores)
    }
}
