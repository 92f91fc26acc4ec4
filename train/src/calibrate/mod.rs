//! Setting the ranges of activations from data.

mod histogram;
mod outliers;

use std::collections::BTreeMap;

use regraft_graph::ops::FakeQuant;
use regraft_graph::{Graph, Node, OpKind, Patch, Source, Tensor, Value};
use regraft_runtime::{Interpreter, Watched};

pub use histogram::Ranges;
pub use outliers::without_outliers;

use histogram::ActivationHistogram;

use crate::data::Samples;
use crate::sampling::for_each_batch;
use crate::{Error, Observer, Result};

/// Sets each activation's range to the least and greatest value that it takes on `samples`, and 0.
///
/// The values are those of the float model, so that one quantizer's range does not cut off the next one's.
/// Attention masks, such as -inf and -3e38, do not count.
pub fn calibrate(graph: &mut Graph, samples: &Samples, observer: &dyn Observer) -> Result<()> {
    let mut calibrator = Calibrator::of(graph);
    let names = calibrator.names();
    watch(&without_quantizers(graph)?, samples, &names, observer, |name, value| calibrator.add(name, value))?;
    calibrator.set_ranges(graph, Ranges::MinMax, false)
}

/// Runs `graph` on all samples, and shows these values to `see` as they are computed.
pub(crate) fn watch(
    graph: &Graph,
    samples: &Samples,
    names: &[String],
    observer: &dyn Observer,
    mut see: impl FnMut(&str, Watched) + Send,
) -> Result<()> {
    if names.is_empty() {
        return Ok(());
    }
    let (mut interpreter, mut len) = (Interpreter::new(graph), 0);
    for_each_batch(samples, "calibrating", observer, |batch| {
        // A last, short batch needs a plan of its own, whose packed weights can take the place of the old one's.
        if std::mem::replace(&mut len, batch.len) > batch.len {
            interpreter = Interpreter::new(graph);
        }
        Ok(interpreter
            .with()
            .fetch(&[""; 0])
            .watch_unordered(names, &mut see)
            .run(&batch.inputs)
            .map(drop)?)
    })
}

/// The histogram of each quantized activation, by its name.
#[derive(Default)]
pub(crate) struct Calibrator(BTreeMap<String, ActivationHistogram>);

impl Calibrator {
    /// Empty histograms for the activations that `graph` quantizes.
    pub fn of(graph: &Graph) -> Self {
        let inputs = graph.nodes().filter_map(Tracked::of).map(|quantizer| quantizer.input.name());
        Self(inputs.map(|name| (name.to_owned(), ActivationHistogram::new())).collect())
    }

    pub fn names(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }

    pub fn add(&mut self, name: &str, value: Watched) {
        if let Some(histogram) = self.0.get_mut(name) {
            histogram.add(value.unordered.as_slice().unwrap_or_default());
        }
    }

    /// Sets the ranges in `graph`, which may quantize fewer activations than were seen, and to other widths.
    pub fn set_ranges(&self, graph: &mut Graph, method: Ranges, symmetric: bool) -> Result<()> {
        let mut ends = Vec::new();
        for quantizer in graph.nodes().filter_map(Tracked::of).filter(Tracked::owns_range) {
            let name = quantizer.input.name();
            let floor = if method == Ranges::MinMax { f32::NEG_INFINITY } else { quantizer.floor() };
            let range = self.0.get(name).and_then(|histogram| histogram.range(method, quantizer.bits, floor));
            let (mut least, mut greatest) = range.ok_or_else(|| Error::NoRange(name.to_owned()))?;
            // Only on a narrow grid does an activation that is never negative need room below 0.
            if quantizer.is_narrow {
                greatest = greatest.max(-least);
                least = -greatest;
            } else if symmetric && least < 0.0 {
                let ratio = 1.0 - 2.0 / (1 << quantizer.bits) as f32;
                greatest = greatest.max(-least * ratio);
                least = -greatest / ratio;
            }
            ends.extend(quantizer.ends.map(Value::id).into_iter().zip([least, greatest]));
        }
        for (variable, end) in ends {
            graph.set_initial(variable, Tensor::scalar(end))?;
        }
        Ok(())
    }
}

/// A quantizer whose one range is stored in variables.
struct Tracked<'g> {
    node: Node<'g>,
    input: Value<'g>,
    ends: [Value<'g>; 2],
    bits: u32,
    is_narrow: bool,
}

impl<'g> Tracked<'g> {
    fn of(node: Node<'g>) -> Option<Self> {
        let settings = node.view::<FakeQuant>().ok().filter(|settings| settings.axis.is_none())?;
        let [min, max] = [1, 2].map(|slot| node.input(slot).filter(|end| end.source() == Source::Variable));
        Some(Self {
            node,
            input: node.input(0)?,
            ends: [min?, max?],
            bits: settings.bits,
            is_narrow: settings.narrow_range,
        })
    }

    /// Whether it is the first of the quantizers that share its range.
    fn owns_range(&self) -> bool {
        self.ends[1].consumers().find(|reader| reader.kind() == self.node.kind()) == Some(self.node)
    }

    /// The value below which all its readers give the same result.
    fn floor(&self) -> f32 {
        let mut readers = self.node.outputs().flatten().flat_map(Value::consumers);
        if readers.all(|reader| *reader.kind() == OpKind::HardSwish) { -3.0 } else { f32::NEG_INFINITY }
    }
}

/// The graph as it computes in float.
pub fn without_quantizers(graph: &Graph) -> Result<Graph> {
    bypassing(graph, |_| true)
}

/// The graph without the quantizers that `is_chosen`.
pub(crate) fn bypassing(graph: &Graph, is_chosen: impl Fn(Node) -> bool) -> Result<Graph> {
    let mut float = graph.copy();
    let patch = Patch::new(graph);
    // From the outputs back, since one quantizer may read another.
    for node in graph.nodes().rev().filter(|&node| node.view::<FakeQuant>().is_ok() && is_chosen(node)) {
        if let (Some(input), Some(output)) = (node.input(0), node.output(0)) {
            patch.replace(output, patch.value(input));
        }
    }
    float.apply(patch)?;
    Ok(float)
}
