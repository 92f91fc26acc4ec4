//! Setting the ranges of activations from data.

use std::collections::BTreeMap;

use regraft_graph::ops::FakeQuant;
use regraft_graph::{Graph, Node, Patch, Source, Tensor, ValueId};
use regraft_runtime::Interpreter;

use crate::data::Samples;
use crate::sampling::for_each_batch;
use crate::{Error, Observer, Result};

/// A quantizer's range, and what has been seen of its input.
struct Range {
    variables: [ValueId; 2],
    seen: (f32, f32),
}

/// Sets each activation's range to the least and greatest value that it takes on `samples`, and 0.
///
/// The values are those of the float model, so that one quantizer's range does not cut off the next one's.
pub fn calibrate(graph: &mut Graph, samples: &Samples, observer: &dyn Observer) -> Result<()> {
    let mut ranges = BTreeMap::new();
    for (input, variables) in graph.nodes().filter_map(tracked) {
        let shared: &mut Vec<Range> = ranges.entry(input).or_default();
        shared.push(Range { variables, seen: (0.0, 0.0) });
    }
    let names: Vec<String> = ranges.keys().cloned().collect();
    if names.is_empty() {
        return Ok(());
    }
    let interpreter = Interpreter::new(&without_quantizers(graph)?);
    for_each_batch(samples, "calibrating", observer, |batch| {
        let observe = |name: &str, tensor: &Tensor| {
            let (least, greatest) = regraft_kernels::min_max(tensor.as_slice().unwrap_or_default());
            let greatest = if greatest.is_nan() { f32::INFINITY } else { greatest };
            for Range { seen, .. } in ranges.get_mut(name).into_iter().flatten() {
                *seen = (seen.0.min(least), seen.1.max(greatest));
            }
        };
        Ok(interpreter.with().fetch(&[""; 0]).watch(&names, observe).run(&batch.inputs).map(drop)?)
    })?;

    for (name, Range { variables, seen }) in
        ranges.iter().flat_map(|(name, shared)| shared.iter().map(move |range| (name, range)))
    {
        if !(seen.1 - seen.0).is_finite() {
            return Err(Error::NoRange(name.clone()));
        }
        graph.set_initial(variables[0], Tensor::scalar(seen.0))?;
        graph.set_initial(variables[1], Tensor::scalar(seen.1))?;
    }
    Ok(())
}

/// The input's name and the variables of a quantizer that owns one range. Others may share it.
fn tracked(node: Node) -> Option<(String, [ValueId; 2])> {
    node.view::<FakeQuant>().ok().filter(|settings| settings.axis.is_none())?;
    let [min, max] = [1, 2].map(|slot| node.input(slot).filter(|end| end.source() == Source::Variable));
    let owner = max?.consumers().find(|reader| reader.kind() == node.kind())?;
    (owner == node).then_some((node.input(0)?.name().to_owned(), [min?.id(), max?.id()]))
}

/// The graph as it computes in float.
pub fn without_quantizers(graph: &Graph) -> Result<Graph> {
    let mut float = graph.copy();
    let patch = Patch::new(graph);
    // From the outputs back, since one quantizer may read another.
    for node in graph.nodes().rev().filter(|node| node.view::<FakeQuant>().is_ok()) {
        node.input(0)
            .zip(node.output(0))
            .inspect(|&(input, output)| patch.replace(output, patch.value(input)));
    }
    float.apply(patch)?;
    Ok(float)
}
