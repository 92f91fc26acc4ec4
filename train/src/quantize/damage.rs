//! What each layer adds to the error, and which layers to raise first.

use regraft_graph::ops::FakeQuant;
use regraft_graph::{Graph, Node};
use regraft_passes::{Embedding, Layer, Precision, Scheme};

use super::{Probe, Quantizer};
use crate::{Observer, Progress, Result};

/// A result whose signal-to-noise ratio is below this is poor.
pub const POOR_DB: f64 = 20.0;

/// To repair a poor result, layers stay in float that have at most these shares of the work and of the weights.
const MOST_REPAIRED: [f64; 2] = [0.2, 0.02];

/// What quantizing one layer does, and what not quantizing it costs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Damage {
    /// The layer's label.
    pub layer: String,
    /// The power of the error in the outputs as a share of the signal's, if only this layer is quantized.
    pub noise: f64,
    /// Its shares of the multiply-accumulates and of the weights.
    shares: [f64; 2],
    /// The fewer of its weight's and its input's bits.
    bits: u32,
}

/// A layer's label, and the precision to give it.
pub type Raise = (String, Precision);

impl Quantizer {
    /// Quantizes each layer alone, with its input and its result, and measures the outputs.
    pub fn damage(&self, scheme: &Scheme, probe: &Probe, observer: &dyn Observer) -> Result<Vec<Damage>> {
        let layers = quantized_layers(&self.quantize(scheme)?.0);
        let few = probe.for_tries(&self.float, layers.len())?;
        let all_macs = probe.macs.values().sum::<f64>().max(1.0);
        let all_weights = layers.iter().map(|(_, weights, _)| weights).sum::<usize>() as f64;
        let mut damages = Vec::new();
        for (layer, weights, bits) in &layers {
            let others = layers.iter().filter(|(other, ..)| other != layer);
            let alone =
                others.fold(scheme.clone(), |scheme, (other, ..)| scheme.raise(other, Precision::Float));
            let shares =
                [probe.macs.get(layer).map_or(0.0, |macs| macs / all_macs), *weights as f64 / all_weights];
            damages.push(Damage {
                layer: layer.clone(),
                noise: self.noise(&alone, &few)?,
                shares,
                bits: *bits,
            });
            Progress::new("sensitivity", damages.len(), layers.len()).report(observer)?;
        }
        Ok(damages)
    }

    /// `scheme`, with a few small layers left in float if the result is poor and they are to blame.
    pub fn repair(&self, scheme: &Scheme, damages: &[Damage], probe: &Probe) -> Result<Scheme> {
        let (poor, total) =
            (10f64.powf(-POOR_DB / 10.0), damages.iter().map(|damage| damage.noise).sum::<f64>());
        // The layers' noises about add up, which spares most models a run.
        let before = if total < poor / 2.0 { total } else { self.noise(scheme, probe)? };
        let mut blamed: Vec<_> =
            damages.iter().filter(|damage| before > poor && damage.worth() > total / 2.0).collect();
        blamed.sort_by(|a, b| b.worth().total_cmp(&a.worth()));
        let (mut repaired, mut spent) = (scheme.clone(), [0.0; 2]);
        for damage in blamed {
            let with = [0, 1].map(|i| spent[i] + damage.shares[i]);
            if with.iter().zip(MOST_REPAIRED).all(|(&share, most)| share <= most) {
                (repaired, spent) = (repaired.raise(&damage.layer, Precision::Float), with);
            }
        }
        // Less than a decibel is not worth a slower model.
        let helps = repaired != *scheme && self.noise(&repaired, probe)? < 0.8 * before;
        Ok(if helps { repaired } else { scheme.clone() })
    }
}

impl Damage {
    /// The noise that raising the layer removes for what it costs. Even the smallest layer costs something.
    fn worth(&self) -> f64 {
        self.noise / (self.shares[0] + self.shares[1] + 0.01)
    }
}

/// Every way to raise a layer of `scheme`, those first that remove the most noise for their cost.
pub fn ladder(scheme: &Scheme, damages: &[Damage]) -> Vec<Raise> {
    let (weights, activations) = scheme.widths();
    let (fewest, mut rungs) = (weights.min(activations.unwrap_or(weights)), Vec::new());
    for damage in damages {
        // A reduced range is no width to raise. Each bit takes three quarters of the noise away.
        let bits = if damage.bits == fewest { fewest.min(8) as i32 } else { 8 };
        let left_at_eight = 4f64.powi(bits - 8);
        if bits < 8 {
            rungs.push((
                damage.worth() * (1.0 - left_at_eight) / f64::from(8 - bits),
                damage,
                Precision::Eight,
            ));
        }
        rungs.push((damage.worth() * left_at_eight / f64::from(32 - 8), damage, Precision::Float));
    }
    rungs.sort_by(|a, b| b.0.total_cmp(&a.0));
    rungs.into_iter().map(|(_, damage, precision)| (damage.layer.clone(), precision)).collect()
}

/// The label of each node that reads a quantized weight, the weight's elements, and the layer's fewest bits.
fn quantized_layers(graph: &Graph) -> Vec<(String, usize, u32)> {
    let bits = |quantizer: Node| quantizer.view().ok().map(|settings: FakeQuant| settings.bits);
    let describe = |node: Node| {
        let (quantizer, input) = match Layer::of(node) {
            Ok(layer) => (layer.quantizer()?, layer.input.producer()),
            Err(_) => (Embedding::of(node)?.table.producer()?, None),
        };
        let elements = quantizer.input(0)?.fact().sizes()?.iter().product();
        Some((
            node.label().to_owned(),
            elements,
            bits(quantizer)?.min(input.and_then(bits).unwrap_or(u32::MAX)),
        ))
    };
    graph.nodes().filter_map(describe).collect()
}
