//! A few samples with the float model's outputs, to try choices on.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use regraft_graph::{DType, Graph, Tensor, Value, ops};
use regraft_passes::Layer;
use regraft_runtime::{Interpreter, Tensors};

use super::unchanged::last_unchanged;
use crate::data::{DataError, Samples};
use crate::fidelity::{Parts, part_at};
use crate::sampling::for_each_batch;
use crate::{Computable, Error, Result, Silent};

/// How many multiply-accumulates one try may take, and between how many samples that is to fall.
const MACS_OF_A_TRY: f64 = 2e10;
const FEWEST: usize = 4;
const MOST: usize = 128;

/// The outputs that are kept take no more than this, unless the fewest samples do.
const MOST_OUTPUT_BYTES: usize = 64 << 20;

/// Rounding in f32 leaves less noise than this. It also keeps exact results out of the logarithm.
const LEAST_NOISE: f64 = 1e-12;

/// An element of this magnitude or more is a mask.
const LEAST_MASK: f32 = 1e30;

/// Measures how far a graph is from the float one, in about the same time for any model.
pub struct Probe {
    samples: Samples,
    /// What of the model it measures.
    pub(super) computable: Computable,
    runs: Vec<FloatRun>,
    /// The float model. While it is there, the tries share the weights that it has packed.
    float: Parts,
    /// The float model too, for finding where tries start. Those many plans would push the whole one out of the other.
    stepping: Interpreter,
    /// The multiply-accumulates of each layer for one sample, by its label.
    pub(super) macs: BTreeMap<String, f64>,
}

/// One batch, and what the float model makes of it.
struct FloatRun {
    inputs: Tensors,
    samples: usize,
    outputs: Tensors,
    /// For each output in order, the part of each element.
    indices: Vec<Tensor>,
    /// The activations that the latest try started from.
    start: Mutex<Tensors>,
}

impl FloatRun {
    /// The inputs and these activations. Tries go from layer to layer, so the last one's are seldom far behind.
    fn feeds(&self, float: &Interpreter, activations: &[String]) -> Result<Tensors> {
        let lock = || self.start.lock().unwrap_or_else(PoisonError::into_inner);
        let with_inputs = |others: Tensors| self.inputs.clone().into_iter().chain(others).collect();
        let last = std::mem::take(&mut *lock());
        let start = float.fetch(&with_inputs(last), activations)?;
        lock().clone_from(&start);
        Ok(with_inputs(start))
    }
}

impl Probe {
    /// Runs `float` on the first few of `samples`.
    pub fn new(float: &Graph, samples: &Samples) -> Result<Self> {
        let computable = Computable::of(float);
        let mut part = computable.part(float)?.into_owned();
        part.make_names_unique();
        let interpreter = Interpreter::new(&part);
        let first = samples.batches(1).next().ok_or(Error::Data(DataError::Empty))??;
        let layers: Vec<_> = Layer::all(&part).collect();
        let names: Vec<_> =
            layers.iter().flat_map(|layer| [layer.input.name(), layer.output.name()]).collect();
        let mut seen = BTreeMap::new();
        let see = |name: &str, tensor: &Tensor| seen.extend([(name.to_owned(), tensor.shape().to_vec())]);
        let outputs = interpreter.with().watch(&names, see).run(&first.inputs)?;
        let rows = samples.fixed_batch().unwrap_or(1);
        let sizes = |value: Value| seen.get(value.name()).cloned().or_else(|| value.fact().sizes());
        let macs = layers.iter().map(|layer| {
            (layer.node.label().to_owned(), ops::macs(layer.node, sizes).unwrap_or(0) as f64 / rows as f64)
        });
        let macs: BTreeMap<_, _> = macs.collect();
        let bytes = outputs.values().map(|output| output.bytes().len() / rows).sum::<usize>()
            + samples.sample_bytes();
        let count = ((MACS_OF_A_TRY / macs.values().sum::<f64>()) as usize).min(MOST_OUTPUT_BYTES / bytes);
        Self::on(float, computable, samples.first(count.clamp(FEWEST, MOST)), macs)
    }

    fn on(
        float: &Graph,
        computable: Computable,
        samples: Samples,
        macs: BTreeMap<String, f64>,
    ) -> Result<Self> {
        let (parts, mut runs) = (Parts::of(&*computable.part(float)?)?, Vec::new());
        for_each_batch(&samples, "probing", &Silent, |batch| {
            let (outputs, indices) = parts.run(&batch.inputs)?;
            let samples = samples.fixed_batch().unwrap_or(batch.len);
            runs.push(FloatRun { inputs: batch.inputs, samples, outputs, indices, start: Mutex::default() });
            Ok(())
        })?;
        let stepping = Interpreter::lean(parts.interpreter.graph());
        Ok(Self { samples, computable, runs, float: parts, stepping, macs })
    }

    /// The samples that it runs.
    pub fn samples(&self) -> &Samples {
        &self.samples
    }

    /// One with fewer samples, for a job of many tries.
    pub(crate) fn for_tries(&self, float: &Graph, tries: usize) -> Result<Self> {
        let count = 10.0 * MACS_OF_A_TRY / (tries as f64 * self.macs.values().sum::<f64>());
        Self::on(float, Computable::of(float), self.samples.first((count as usize).max(2)), self.macs.clone())
    }

    /// The power of the error as a share of the signal's, for a typical sample. Each part of an output counts alike.
    ///
    /// That is the geometric mean, so that one sample whose scores flip does not decide.
    pub(crate) fn noise(&self, graph: &Graph) -> Result<f64> {
        let graph = self.computable.part(graph)?;
        let (interpreter, mut logarithms) = (Interpreter::new(&graph), Vec::new());
        let (float, counts) = (&self.stepping, self.float.counts());
        let start = last_unchanged(float.graph(), interpreter.graph());
        let all_parts = counts.iter().sum::<usize>() as f64;
        for run in &self.runs {
            let (mut noises, found) =
                (vec![LEAST_NOISE; run.samples], interpreter.run(&run.feeds(float, &start)?)?);
            for ((output, indices), &parts) in graph.outputs().zip(&run.indices).zip(&counts) {
                let [want, got] = [&run.outputs, &found].map(|tensors| &tensors[output.name]);
                if !want.dtype().is_float() {
                    continue;
                }
                let (want, got) = (want.cast(DType::F32)?, got.cast(DType::F32)?);
                let (want, got, indices) =
                    (want.as_slice::<f32>()?, got.as_slice::<f32>()?, indices.as_slice()?);
                let each = want.len().div_ceil(run.samples).max(1);
                for (noise, start) in noises.iter_mut().zip((0..).step_by(each)) {
                    let sample = start..want.len().min(got.len()).min(start + each);
                    *noise +=
                        relative_noise(parts, sample.map(|at| (part_at(indices, at), want[at], got[at])))
                            / all_parts;
                }
            }
            logarithms.extend(noises.into_iter().map(f64::ln));
        }
        Ok((logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp())
    }
}

/// The sum over so many parts, given each element's part, float value and new value.
///
/// A part counts at most 1, which is as bad as giving zeros. Masks are no signal.
fn relative_noise(parts: usize, elements: impl Iterator<Item = (usize, f32, f32)>) -> f64 {
    let mut powers = vec![(0.0, 0.0); parts];
    for (part, want, got) in elements.filter(|(_, want, _)| want.abs() < LEAST_MASK) {
        let (signal, noise) = &mut powers[part];
        *signal += f64::from(want).powi(2);
        *noise += f64::from(want - got).powi(2);
    }
    powers
        .into_iter()
        .filter(|&(_, noise)| noise != 0.0)
        .map(|(signal, noise)| f64::min(noise / signal, 1.0))
        .sum()
}
