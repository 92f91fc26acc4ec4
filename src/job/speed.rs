//! Whether a quantized model will be slower than its original.

use regraft_graph::ops::macs;
use regraft_passes::Layer;

use crate::report::figures::{MOST_NAMED, some_of};
use crate::{Graph, Note, NoteKind, Result, Samples, Scheme};

/// The estimate is rough, so a smaller loss of speed than this is not foretold.
const NOTICEABLY_SLOWER: f64 = 1.05;

/// How many rows a layer is taken to multiply if that depends on the data.
const USUAL_ROWS: u64 = 64;

/// A warning if the layers of `graph` will take longer for one of the `samples` than they did in float.
pub(super) fn warning(graph: &Graph, scheme: &Scheme, samples: Option<&Samples>) -> Result<Option<Note>> {
    let mut sized = graph.copy();
    let first = samples.and_then(|samples| samples.batches(1).next()).transpose()?;
    for (name, input) in first.iter().flat_map(|batch| &batch.inputs) {
        // An input that cannot be fixed leaves some sizes open, which the estimate can do without.
        let _ = sized.set_input_shape(name, input.shape());
    }
    let (mut before, mut losses) = (0.0, Vec::new());
    for layer in Layer::all(graph) {
        let usual = || USUAL_ROWS * layer.shape.iter().product::<usize>() as u64;
        let macs =
            macs(sized.node(layer.node.id())?, |value| value.fact().sizes()).unwrap_or_else(usual) as f64;
        let time = scheme.target().time(&layer, macs);
        before += time.in_float;
        losses.push((time.as_written - time.in_float, layer.node.label()));
    }
    let ratio = 1.0 + losses.iter().map(|(loss, _)| loss).sum::<f64>() / before;
    losses.sort_by(|a, b| b.0.total_cmp(&a.0));
    let slower: Vec<_> = losses.iter().filter(|(loss, _)| *loss > 0.0).map(|&(_, label)| label).collect();
    Ok((ratio > NOTICEABLY_SLOWER).then(|| {
        NoteKind::Slower.warns(format!(
            "the result will likely be slower than the original, since what has no integer kernel is \
             dequantized in every run: {}. If speed matters more than size, keep those layers in float{}.",
            some_of(&slower, MOST_NAMED),
            if scheme.widths() == (8, Some(8)) { "" } else { ", or use 8 bits for weights and activations" }
        ))
    }))
}
