//! Evening out the channels of activations, where that lowers the noise.

use regraft_graph::{Graph, Log, NodeId};
use regraft_passes::{EqualizingSite, Layer, Promotions, Scheme};

use super::channels::ChannelSizes;
use super::{Probe, Quantizer};
use crate::calibrate::{bypassing, watch};
use crate::data::Samples;
use crate::{Observer, Ranges, Result};

/// How many samples the sizes of the channels are taken from, or the probe's if those are more.
const SAMPLES: usize = 32;

/// The sites of one kind, and by which factors they must lower the noise to be worth it.
struct Round {
    /// Whether they add no node. The others add a Mul.
    free: bool,
    /// What each must promise for its own layers.
    promised: f32,
    /// What all together must do for the model.
    required: f64,
}

const ROUNDS: [Round; 2] = [
    Round { free: true, promised: 1.25, required: 1.05 },
    Round { free: false, promised: 4.0, required: 1.25 },
];

/// Moves scale from activations into weights. It is exact, and is kept only if the quantized model gains.
pub fn equalize(
    float: &mut Graph,
    scheme: &Scheme,
    samples: &Samples,
    probe: &Probe,
    observer: &dyn Observer,
) -> Result<Log> {
    let mut log = Log::default();
    let (_, Some(bits)) = scheme.widths() else { return Ok(log) };
    let simulated = Quantizer::new(float, scheme, Ranges::MinMax)?.simulated()?;
    let grid = |node: NodeId| Layer::of(simulated.node(node).ok()?).ok()?.quantizer()?.view().ok();
    let mut sites = EqualizingSite::all(float, scheme.target());
    sites.retain(|site| site.layers.iter().all(|&node| grid(node).is_some()));
    sites.retain(|site| float.value(site.value).is_ok_and(|value| probe.computable.contains(value.name())));

    let names = sites
        .iter()
        .map(|site| Ok(float.value(site.value)?.name().to_owned()))
        .collect::<Result<Vec<_>>>()?;
    let mut seen = vec![ChannelSizes::default(); sites.len()];
    watch(float, &samples.first(SAMPLES.max(probe.samples().len())), &names, observer, |name, value| {
        if let Some(at) = names.iter().position(|own| own == name) {
            seen[at].add(value, sites[at].trailing);
        }
    })?;

    let noise = |graph: &Graph| activations_noise(graph, scheme, probe, observer);
    let mut least = None;
    for Round { free, promised, required } in ROUNDS {
        let (mut trial, mut scaled) = (float.copy(), 0);
        for (site, channels) in sites.iter().zip(&seen).filter(|(site, _)| site.is_free() == free) {
            let layers =
                site.layers.iter().filter_map(|&node| Layer::of(trial.node(node).ok()?).ok().zip(grid(node)));
            let (gain, factors) = channels.best_factors(&layers.collect::<Vec<_>>(), bits);
            if gain >= promised {
                site.scale(&mut trial, &factors)?;
                scaled += 1;
            }
        }
        if scaled > 0 {
            let (before, after) = (least.map_or_else(|| noise(float), Ok)?, noise(&trial)?);
            least = Some(before);
            if after * required <= before {
                (*float, least) = (trial, Some(after));
                log.fired("equalize", scaled);
            }
        }
    }
    Ok(log)
}

/// The noise with weights in float. Rounded to nearest, they would add far more than they will in the end.
fn activations_noise(float: &Graph, scheme: &Scheme, probe: &Probe, observer: &dyn Observer) -> Result<f64> {
    let quantizer = Quantizer::nearest(float, scheme, probe.samples(), observer)?;
    let (graph, _) = Quantizer { ranges: Ranges::LeastError, ..quantizer }.quantize(&Promotions::default())?;
    probe.noise(&bypassing(&graph, |node| node.input(0).is_some_and(|x| x.constant().is_some()))?)
}
