//! Quantizing without training: ranges from histograms, and weights rounded so that their errors cancel.

mod channels;
mod damage;
mod dynamic;
mod equalize;
mod estimate;
mod gains;
mod inputs;
mod matrices;
mod matrix;
mod probe;
mod rounding;
mod unchanged;

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use regraft_graph::{Graph, Log, ScopeId};
use regraft_passes::{
    Layer, Matrix, Precision, Promotion, Promotions, Scheme, freeze_variables, insert_promoted,
    leave_headroom, localize,
};

pub use damage::{Damage, POOR_DB, ranked_promotions};
pub use equalize::equalize;
pub use estimate::estimate_damage;
pub(crate) use estimate::softmax_noise;
pub use probe::Probe;

use inputs::InputStatistics;
use matrices::Matrices;
use rounding::Rounded;

use crate::calibrate::{Calibrator, watch};
use crate::data::Samples;
use crate::{Computable, Observer, Progress, Ranges, Result};

const LAYERS_AT_ONCE: usize = 2;

/// What a float graph needs of the data to be quantized, to one scheme, with any of its layers promoted.
pub struct Quantizer {
    float: Graph,
    scheme: Scheme,
    calibrator: Calibrator,
    /// By the layer's label. Other weights are rounded to the nearest level.
    rounded: BTreeMap<String, Rounded>,
    /// None if weights are to stay floats behind a FakeQuant, so that they can be trained.
    matrices: Option<Matrices>,
    /// What holds in every try, whatever else is promoted.
    settled: Vec<Promotion>,
    /// How ranges are chosen.
    pub ranges: Ranges,
}

impl Quantizer {
    fn new(float: &Graph, scheme: &Scheme, ranges: Ranges) -> Result<Self> {
        let mut float = float.copy();
        localize(&mut float)?;
        // What is found out goes by name, and two branches often use the same ones.
        float.make_names_unique();
        let (calibrator, rounded, matrices, settled) = Default::default();
        Ok(Self { float, scheme: scheme.clone(), calibrator, rounded, matrices, settled, ranges })
    }

    /// One that has seen no data, and so quantizes no activation that needs a range.
    ///
    /// Unless it is `fast`, it searches for the grids that suit each matrix.
    pub fn without_data(float: &Graph, scheme: &Scheme, fast: bool, observer: &dyn Observer) -> Result<Self> {
        let mut quantizer = Self::new(float, scheme, Ranges::MinMax)?;
        let float = &quantizer.float;
        quantizer.matrices = Some(if fast {
            Matrices::nearest(float, scheme)?
        } else {
            Matrices::careful(float, scheme, None, observer)?
        });
        quantizer.settled = uncalibrated(Layer::all(&quantizer.float));
        Ok(quantizer)
    }

    /// One that takes min/max ranges, and rounds each weight to the nearest level.
    pub fn nearest(
        float: &Graph,
        scheme: &Scheme,
        samples: &Samples,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let mut quantizer = Self::new(float, scheme, Ranges::MinMax)?;
        quantizer.matrices = Some(Matrices::nearest(&quantizer.float, scheme)?);
        quantizer.observe(&quantizer.simulated()?, &mut [], samples, observer)?;
        Ok(quantizer)
    }

    /// One that rounds each layer's weights so that its outputs change least.
    pub fn compensating(
        float: &Graph,
        scheme: &Scheme,
        samples: &Samples,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let mut quantizer = Self::new(float, scheme, Ranges::LeastError)?;
        quantizer.matrices = Some(Matrices::careful(&quantizer.float, scheme, Some(samples), observer)?);
        quantizer.compensate(samples, observer)
    }

    /// The same, but every weight of its results can still be trained.
    pub fn trainable(
        float: &Graph,
        scheme: &Scheme,
        samples: &Samples,
        observer: &dyn Observer,
    ) -> Result<Self> {
        Self::new(float, scheme, Ranges::LeastError)?.compensate(samples, observer)
    }

    fn compensate(mut self, samples: &Samples, observer: &dyn Observer) -> Result<Self> {
        let mut graph = self.simulated()?;
        leave_headroom(&mut graph, self.scheme.target())?;
        let mut inputs = InputStatistics::of_layers(&graph, samples.len());
        self.observe(&graph, &mut inputs, samples, observer)?;
        inputs.iter_mut().for_each(InputStatistics::settle);

        // Much of the work on a layer takes one thread, and neighbours are about as large.
        let total = inputs.len();
        while !inputs.is_empty() {
            let few = inputs.split_off(inputs.len().saturating_sub(LAYERS_AT_ONCE));
            let rounded: Vec<_> = few.par_iter().with_max_len(1).map(Rounded::new).collect::<Result<_>>()?;
            let labels = few.iter().map(|inputs| inputs.layer.node.label().to_owned());
            self.rounded.extend(labels.zip(rounded).filter_map(|(label, weight)| Some((label, weight?))));
            Progress::new("rounding", total - inputs.len(), total).report(observer)?;
        }
        Ok(self)
    }

    /// Runs the float graph for what the quantizers of `simulated` and the `inputs` of layers need to see.
    fn observe(
        &mut self,
        simulated: &Graph,
        inputs: &mut [InputStatistics],
        samples: &Samples,
        observer: &dyn Observer,
    ) -> Result<()> {
        let computable = Computable::of(simulated);
        // A layer in a subgraph may never run, which shows by its result.
        let is_swept = |layer: &Layer| self.swept().iter().any(|name| name == layer.weight_name());
        let inner =
            Layer::all(&self.float).filter(|layer| layer.node.scope() != ScopeId::MAIN && !is_swept(layer));
        let mut unseen: BTreeSet<_> = inner.map(|layer| layer.output.name()).collect();

        self.calibrator = Calibrator::of(simulated);
        let mut names = self.calibrator.names();
        names.extend(inputs.iter().map(|each| each.input).chain(unseen.iter().copied()).map(str::to_owned));
        names.retain(|name| computable.contains(name));
        names.sort_unstable();
        names.dedup();
        watch(&self.float, samples, &names, observer, |name, value| {
            unseen.remove(name);
            let readers = inputs.iter_mut().filter(|each| each.input == name);
            rayon::join(|| self.calibrator.add(name, value), || readers.for_each(|each| each.add(value)));
        })?;
        let is_unseen = |name| unseen.contains(name) || !computable.contains(name);
        self.settled = uncalibrated(Layer::all(&self.float).filter(|layer| is_unseen(layer.output.name())));
        Ok(())
    }

    /// The labels of the layers that no sample has reached.
    pub fn unreached(&self) -> impl Iterator<Item = &str> {
        let unreached = self.settled.iter().filter(|(_, precision)| *precision == Precision::Uncalibrated);
        unreached.map(|(label, _)| label.as_str())
    }

    /// The graph with calibrated FakeQuant nodes where the scheme wants them.
    pub fn quantize(&self, promotions: &Promotions) -> Result<(Graph, Log)> {
        let (mut graph, mut promotions) = (self.float.copy(), promotions.clone());
        promotions.extend(self.settled.iter().cloned());
        promotions.share_across_branches(&graph);
        let mut log = self.insert(&mut graph, &promotions)?;
        log.fired("compensate-rounding", self.swept().len());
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
        let (mut best, (mut graph, _)) =
            ((f64::INFINITY, self.ranges), self.quantize(&Promotions::default())?);
        for (done, method) in (1..).zip(METHODS) {
            self.calibrator.set_ranges(&mut graph, method, self.scheme.is_symmetric())?;
            let noise = self.noise_of(graph.copy(), probe)?;
            best = if noise < best.0 { (noise, method) } else { best };
            Progress::new("trying ranges", done, METHODS.len()).report(observer)?;
        }
        self.ranges = best.1;
        Ok(())
    }

    fn noise(&self, promotions: &Promotions, probe: &Probe) -> Result<f64> {
        self.noise_of(self.quantize(promotions)?.0, probe)
    }

    fn noise_of(&self, mut graph: Graph, probe: &Probe) -> Result<f64> {
        let target = self.scheme.target();
        // Integer kernels need constant ranges.
        freeze_variables(&mut graph)?;
        // Matrices are integers already, and get their kernels by how the nodes around them are laid out.
        if self.scheme.widths().1.is_none() {
            target.shield(&mut graph)?;
        }
        probe.noise(&target.as_run(&graph)?)
    }

    /// The graph with FakeQuant nodes that have no ranges yet.
    fn simulated(&self) -> Result<Graph> {
        let mut graph = self.float.copy();
        self.insert(&mut graph, &Promotions::default())?;
        Ok(graph)
    }

    fn insert(&self, graph: &mut Graph, promotions: &Promotions) -> Result<Log> {
        let round = self.matrices.as_ref().map(|matrices| |matrix: &Matrix| matrices.levels(matrix));
        Ok(insert_promoted(graph, &self.scheme, promotions, round)?)
    }

    fn swept(&self) -> &[String] {
        self.matrices.as_ref().map_or(&[], |matrices| &matrices.swept)
    }

    /// The graph that it quantizes, whose names those of its results are.
    pub fn float(&self) -> &Graph {
        &self.float
    }
}

fn uncalibrated<'g>(layers: impl Iterator<Item = Layer<'g>>) -> Vec<Promotion> {
    layers.map(|layer| (layer.node.label().to_owned(), Precision::Uncalibrated)).collect()
}
