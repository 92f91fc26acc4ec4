//! Quantizing without training: ranges from histograms, and weights rounded so that their errors cancel.

mod channels;
mod damage;
mod equalize;
mod inputs;
mod probe;
mod rounding;

use std::collections::BTreeMap;

use regraft_graph::{Graph, Log};
use regraft_passes::{Layer, Promotions, Scheme, insert_fake_quant, insert_promoted, leave_headroom};

pub use damage::{Damage, POOR_DB, ranked_promotions};
pub use equalize::equalize;
pub use probe::Probe;

use inputs::InputStatistics;
use rounding::Rounded;

use crate::calibrate::{Calibrator, watch};
use crate::data::Samples;
use crate::{Observer, Progress, Ranges, Result};

/// What a float graph needs of the data to be quantized, to one scheme, with any of its layers promoted.
pub struct Quantizer {
    float: Graph,
    scheme: Scheme,
    calibrator: Calibrator,
    /// By the layer's label. Other weights are rounded to the nearest level.
    rounded: BTreeMap<String, Rounded>,
    /// How ranges are chosen.
    pub ranges: Ranges,
}

impl Quantizer {
    /// One that takes min/max ranges, and rounds each weight to the nearest level.
    pub fn nearest(
        float: &Graph,
        scheme: &Scheme,
        samples: &Samples,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let mut calibrator = Calibrator::of(&simulated(float, scheme)?);
        watch(float, samples, &calibrator.names(), observer, |name, tensor| calibrator.add(name, tensor))?;
        Ok(Self {
            float: float.copy(),
            scheme: scheme.clone(),
            calibrator,
            rounded: BTreeMap::new(),
            ranges: Ranges::MinMax,
        })
    }

    /// One that rounds each layer's weights so that its outputs change least.
    pub fn compensating(
        float: &Graph,
        scheme: &Scheme,
        samples: &Samples,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let mut graph = simulated(float, scheme)?;
        leave_headroom(&mut graph, scheme.target())?;
        let mut calibrator = Calibrator::of(&graph);
        let mut inputs = InputStatistics::of_layers(&graph, samples.len());
        let mut names = calibrator.names();
        names.extend(inputs.iter().map(|each| each.input.to_owned()));
        names.sort_unstable();
        names.dedup();
        watch(float, samples, &names, observer, |name, tensor| {
            calibrator.add(name, tensor);
            inputs.iter_mut().filter(|each| each.input == name).for_each(|each| each.add(tensor));
        })?;

        let (mut rounded, total) = (BTreeMap::new(), inputs.len());
        for (done, inputs) in (1..).zip(inputs) {
            let label = inputs.layer.node.label().to_owned();
            rounded.extend(Rounded::new(&inputs)?.map(|weight| (label, weight)));
            Progress::new("rounding", done, total).report(observer)?;
        }
        Ok(Self {
            float: float.copy(),
            scheme: scheme.clone(),
            calibrator,
            rounded,
            ranges: Ranges::LeastError,
        })
    }

    /// The graph with calibrated FakeQuant nodes where the scheme wants them.
    pub fn quantize(&self, promotions: &Promotions) -> Result<(Graph, Log)> {
        let mut graph = self.float.copy();
        let mut log = insert_promoted(&mut graph, &self.scheme, promotions)?;
        log.extend(leave_headroom(&mut graph, self.scheme.target())?);
        self.calibrator.set_ranges(&mut graph, self.ranges, self.scheme.is_symmetric())?;
        let patches =
            Layer::all(&graph).filter_map(|layer| self.rounded.get(layer.node.label())?.patch(&layer));
        for patch in patches.collect::<Vec<_>>() {
            graph.apply(patch)?;
            log.fired("compensate-rounding", 1);
        }
        Ok((graph, log))
    }

    /// Takes the way of choosing ranges that leaves the least noise.
    pub fn choose_ranges(&mut self, probe: &Probe, observer: &dyn Observer) -> Result<()> {
        const METHODS: [Ranges; 3] = [Ranges::LeastError, Ranges::Percentile, Ranges::MinMax];
        if self.scheme.widths().1.is_none() {
            return Ok(());
        }
        let mut best = (f64::INFINITY, self.ranges);
        for (done, method) in (1..).zip(METHODS) {
            self.ranges = method;
            let noise = self.noise(&Promotions::default(), probe)?;
            best = if noise < best.0 { (noise, method) } else { best };
            Progress::new("trying ranges", done, METHODS.len()).report(observer)?;
        }
        self.ranges = best.1;
        Ok(())
    }

    fn noise(&self, promotions: &Promotions, probe: &Probe) -> Result<f64> {
        probe.noise(&self.scheme.target().as_run(&self.quantize(promotions)?.0)?)
    }
}

/// A copy of `float` with FakeQuant nodes that have no ranges yet.
fn simulated(float: &Graph, scheme: &Scheme) -> Result<Graph> {
    let mut graph = float.copy();
    insert_fake_quant(&mut graph, scheme)?;
    Ok(graph)
}
