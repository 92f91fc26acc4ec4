//! Evening out the channels of activations, where that lowers the noise.

use regraft_graph::{Graph, Log, NodeId};
use regraft_passes::{Layer, Scheme, Seam};

use super::channels::Channels;
use super::{Probe, Quantizer, simulated};
use crate::calibrate::{bypassing, watch};
use crate::data::Samples;
use crate::{Observer, Ranges, Result};

/// How many samples the sizes of the channels are taken from, or the probe's if those are more.
const SAMPLES: usize = 32;

/// By which factor a seam must promise to lower its layers' noise, and all such seams must lower the model's.
/// The first are for seams that add no node, and the second for those that add a Mul.
const GAINS: [(f32, f64); 2] = [(1.25, 1.05), (4.0, 1.25)];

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
    let (simulated, _) = simulated(float, scheme)?;
    let grid = |node: NodeId| Layer::of(simulated.node(node).ok()?).ok()?.quantizer()?.view().ok();
    let mut seams = Seam::all(float);
    seams.retain(|seam| seam.layers.iter().all(|&node| grid(node).is_some()));

    let names = seams
        .iter()
        .map(|seam| Ok(float.value(seam.value)?.name().to_owned()))
        .collect::<Result<Vec<_>>>()?;
    let mut seen = vec![Channels::default(); seams.len()];
    watch(float, &samples.first(SAMPLES.max(probe.samples().len())), &names, observer, |name, tensor| {
        if let Some(at) = names.iter().position(|own| own == name) {
            seen[at].add(tensor, seams[at].trailing);
        }
    })?;

    let noise = |graph: &Graph| activations_noise(graph, scheme, probe, observer);
    let mut least = None;
    for (free, (promised, required)) in [true, false].into_iter().zip(GAINS) {
        let (mut trial, mut scaled) = (float.copy(), 0);
        for (seam, channels) in seams.iter().zip(&seen).filter(|(seam, _)| seam.is_free() == free) {
            let layers =
                seam.layers.iter().filter_map(|&node| Layer::of(trial.node(node).ok()?).ok().zip(grid(node)));
            let (gain, factors) = channels.best_factors(&layers.collect::<Vec<_>>(), bits);
            if gain >= promised {
                seam.scale(&mut trial, &factors)?;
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
    let (graph, _) = Quantizer { ranges: Ranges::LeastError, ..quantizer }.quantize(scheme)?;
    probe.noise(&bypassing(&graph, |node| node.input(0).is_some_and(|x| x.constant().is_some()))?)
}
