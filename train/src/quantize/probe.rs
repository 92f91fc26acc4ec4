//! A few samples with the float model's outputs, to try choices on.

use std::collections::BTreeMap;

use regraft_graph::{Graph, ScopeId, Tensor, Value, ops};
use regraft_passes::Layer;
use regraft_runtime::{Interpreter, Tensors};

use crate::data::{DataError, Samples};
use crate::sampling::for_each_batch;
use crate::{Error, Result, Silent};

/// How many multiply-accumulates one try may take, and between how many samples that is to fall.
const MACS_OF_A_TRY: f64 = 2e10;
const FEWEST: usize = 4;
const MOST: usize = 128;

/// The outputs that are kept take no more than this, unless the fewest samples do.
const MOST_OUTPUT_BYTES: usize = 64 << 20;

/// Rounding in f32 leaves less noise than this. It also keeps exact results out of the logarithm.
const LEAST_NOISE: f64 = 1e-12;

/// Measures how far a graph is from the float one, in about the same time for any model.
pub struct Probe {
    samples: Samples,
    /// The inputs and outputs of each batch, and its number of samples.
    runs: Vec<(Tensors, Tensors, usize)>,
    /// The multiply-accumulates of each layer for one sample, by its label.
    pub(super) macs: BTreeMap<String, f64>,
}

impl Probe {
    /// Runs `float` on the first few of `samples`.
    pub fn new(float: &Graph, samples: &Samples) -> Result<Self> {
        let interpreter = Interpreter::new(float);
        let first = samples.batches(1).next().ok_or(Error::Data(DataError::Empty))??;
        let layers: Vec<_> = Layer::all(float).filter(|layer| layer.node.scope() == ScopeId::MAIN).collect();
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
        Self::on(float, samples.first(count.clamp(FEWEST, MOST)), macs)
    }

    fn on(float: &Graph, samples: Samples, macs: BTreeMap<String, f64>) -> Result<Self> {
        let (interpreter, mut runs) = (Interpreter::new(float), Vec::new());
        for_each_batch(&samples, "probing", &Silent, |batch| {
            let outputs = interpreter.run(&batch.inputs)?;
            runs.push((batch.inputs, outputs, samples.fixed_batch().unwrap_or(batch.len)));
            Ok(())
        })?;
        Ok(Self { samples, runs, macs })
    }

    /// The samples that it runs.
    pub fn samples(&self) -> &Samples {
        &self.samples
    }

    /// One with fewer samples, for a job of many tries.
    pub(super) fn for_tries(&self, float: &Graph, tries: usize) -> Result<Self> {
        let count = 10.0 * MACS_OF_A_TRY / (tries as f64 * self.macs.values().sum::<f64>());
        Self::on(float, self.samples.first((count as usize).max(2)), self.macs.clone())
    }

    /// The power of the error as a share of the signal's, for a typical sample.
    ///
    /// That is the geometric mean, so that one sample whose scores flip does not decide.
    pub(super) fn noise(&self, graph: &Graph) -> Result<f64> {
        let (interpreter, mut logarithms) = (Interpreter::new(graph), Vec::new());
        for (inputs, wanted, rows) in &self.runs {
            let mut noises = vec![LEAST_NOISE; *rows];
            for (want, got) in wanted.values().zip(interpreter.run(inputs)?.values()) {
                let (Ok(want), Ok(got)) = (want.as_slice::<f32>(), got.as_slice::<f32>()) else { continue };
                let each = want.len().div_ceil(*rows).max(1);
                for (noise, (want, got)) in noises.iter_mut().zip(want.chunks(each).zip(got.chunks(each))) {
                    *noise += relative_noise(want, got) / wanted.len() as f64;
                }
            }
            logarithms.extend(noises.into_iter().map(f64::ln));
        }
        Ok((logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp())
    }
}

/// At most 1, which is as bad as giving zeros. Masks are no signal.
fn relative_noise(want: &[f32], got: &[f32]) -> f64 {
    let pairs = want.iter().zip(got).filter(|(want, _)| want.abs() < 1e30);
    let (signal, noise) = pairs.fold((0.0, 0.0), |(signal, noise), (&want, &got)| {
        (signal + f64::from(want).powi(2), noise + f64::from(want - got).powi(2))
    });
    if noise == 0.0 { 0.0 } else { (noise / signal).min(1.0) }
}
