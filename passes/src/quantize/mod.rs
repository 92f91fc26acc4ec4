//! Fake quantization: FakeQuant nodes where a [`Scheme`] wants them.

mod onnxruntime;
mod scheme;

use foldhash::HashMap;
use regraft_graph::ops::FakeQuant;
use regraft_graph::{
    DType, Expr, Graph, Log, NodeId, OpKind, Outcome, Patch, ScopeId, Skip, Tensor, ValueId,
};

pub use scheme::Scheme;

use crate::select::Selection;
use crate::{Error, Layer, Result};

const RULE: &str = "insert-fake-quant";

/// One quantizer to insert.
struct Site {
    value: ValueId,
    settings: FakeQuant,
    range: Range,
    /// The nodes that are to read the quantized value; `None` for all that read the value.
    readers: Option<Vec<NodeId>>,
}

/// Where a quantizer's range comes from.
enum Range {
    /// From the weight itself: as far to each side as its largest magnitude.
    OfWeight,
    /// From two variables, with these initial values.
    Variables([f32; 2]),
    /// From the quantizer of this earlier value, on whose grid the elements lie already.
    SameAs(ValueId),
}

/// Inserts FakeQuant nodes on weights and activations. Fold batch norms first, and calibrate after.
///
/// An activation `x` gets the variables `x/min` and `x/max`, and its readers get `x/quant`. Nothing is
/// quantized twice, so a second call adds nothing.
pub fn insert_fake_quant(graph: &mut Graph, scheme: &Scheme) -> Result<Log> {
    scheme.check()?;
    if let Some(node) =
        graph.nodes().find(|node| matches!(node.kind(), OpKind::QuantizeLinear | OpKind::DequantizeLinear))
    {
        return Err(Error::AlreadyQuantized(node.label().to_owned()));
    }
    let mut log = Log::default();
    let kept = Selection::new(&scheme.keep_float, graph)?;
    let mut layers = Vec::new();
    for node in graph.nodes() {
        match Layer::of(node).and_then(|layer| quantizable(&layer, &kept).map(|()| layer)) {
            Ok(layer) => layers.push(layer),
            Err(Skip::Because(reason)) => log.skip(RULE, node.label(), reason),
            Err(_) => {}
        }
    }
    if let Some(layer) = layers.iter().find(|layer| layer.weight.constant().is_some_and(|x| !x.is_finite())) {
        return Err(Error::NotFinite(layer.weight.name().to_owned()));
    }
    let sites = onnxruntime::sites(graph, &layers, scheme);
    log.fired(RULE, sites.len());
    let mut ranges = HashMap::default();
    for site in sites {
        let (patch, range) = quantizer(graph, &site, &ranges)?;
        graph.apply(patch)?;
        ranges.insert(site.value, range);
    }
    Ok(log)
}

fn quantizable(layer: &Layer, kept: &Selection) -> Outcome {
    let reason = match layer.weight.fact().dtype() {
        _ if layer.weight.producer().is_some_and(|node| *node.kind() == OpKind::FakeQuant) => {
            return Err(Skip::NoMatch);
        }
        _ if let Some(pattern) = kept.find(layer) => format!("it matches `{pattern}`"),
        _ if layer.node.scope() != ScopeId::MAIN => {
            "it lies in a subgraph, where ranges cannot be calibrated".into()
        }
        DType::F32 => return Ok(()),
        other => format!("its weight is {other}, not f32"),
    };
    Err(Skip::Because(reason))
}

/// The patch for one site, and the ids that the ends of its range will have.
fn quantizer(
    graph: &Graph,
    site: &Site,
    ranges: &HashMap<ValueId, [ValueId; 2]>,
) -> Result<(Patch, [ValueId; 2])> {
    let value = graph.value(site.value)?;
    let patch = Patch::beside(value).evaluating(regraft_runtime::evaluate);
    let x = patch.value(value);
    let [min, max] = match site.range {
        Range::SameAs(other) => {
            [graph.value(ranges[&other][0])?, graph.value(ranges[&other][1])?].map(|end| patch.value(end))
        }
        Range::OfWeight => patch.scope(value.name(), || weight_range(x, site.settings.axis)),
        Range::Variables([min, max]) => patch.scope(value.name(), || {
            [patch.variable("min", Tensor::scalar(min)), patch.variable("max", Tensor::scalar(max))]
        }),
    };
    let quantized = patch.op(site.settings, [x, min, max]).named(&format!("{}/quant", value.name()));
    match &site.readers {
        None => patch.insert_after(value, quantized),
        Some(readers) => {
            for &reader in readers {
                let reader = graph.node(reader)?;
                let slots = reader.inputs().enumerate().filter(|&(_, input)| input == Some(value));
                slots.for_each(|(slot, _)| patch.rewire(reader, slot, quantized));
            }
        }
    }
    let range = [min.id(), max.id()];
    Ok((patch, range))
}

fn weight_range(weight: Expr<'_>, axis: Option<usize>) -> [Expr<'_>; 2] {
    let rank = weight.fact().rank().unwrap_or_default();
    let others: Vec<i64> = (0..rank).filter(|&each| Some(each) != axis).map(|each| each as i64).collect();
    let extreme = |kind| weight.reduce(kind, &others, false);
    let max = extreme(OpKind::ReduceMax).max(-extreme(OpKind::ReduceMin)).named("max");
    [(-max).named("min"), max]
}
