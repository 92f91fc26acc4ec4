//! Fake quantization: FakeQuant nodes where a [`Scheme`] wants them.

mod contrib;
mod embedding;
mod ends;
mod equalizing;
mod headroom;
mod promotions;
mod range;
mod request;
mod scheme;
mod subgraphs;

use foldhash::HashMap;
use regraft_graph::ops::FakeQuant;
use regraft_graph::{
    DType, Expr, Graph, Log, Node, NodeId, Op, OpKind, Patch, Reader, ScopeId, Value, ValueId,
};

pub use embedding::Embedding;
pub(crate) use ends::Ends;
pub use equalizing::EqualizingSite;
pub use headroom::leave_headroom;
pub use promotions::{Precision, Promotion, Promotions};
pub use range::Tracker;
pub(crate) use request::Request;
pub use scheme::{Activations, Scheme};
pub use subgraphs::localize;

use scheme::Placement;

use crate::collections::RANGES;
use crate::layer::behind;
use crate::training::{reached, step};
use crate::{Error, Layer, Result};

const RULE: &str = "insert-fake-quant";

/// The attribute of a weight's FakeQuant that says to write it so that the runtime expands it to float once, on loading.
pub(crate) const EXPAND: &str = "expand";

/// One quantizer to insert.
pub struct Site {
    pub value: ValueId,
    /// The last part of the quantized value's name.
    pub role: &'static str,
    pub settings: FakeQuant,
    pub range: RangeSource,
    /// The nodes that are to read the quantized value; `None` for all that read the value.
    pub readers: Option<Vec<NodeId>>,
    /// Whether the value is a weight that no integer kernel will take, and is to become float as the model loads.
    pub expands: bool,
}

/// Where a quantizer's range comes from.
pub enum RangeSource {
    /// From the weight itself: as far to each side as its largest magnitude. Below 8 bits, a weight that can
    /// change learns which share of that to cover.
    OfWeight,
    /// From the least and the greatest element that the value has in each run, and 0.
    Extremes,
    /// From two variables, which follow the input in a training graph.
    Tracked(Tracker),
    /// From two variables, which learn by their gradients.
    Learned(Tracker),
    /// From the quantizer of this earlier value, on whose grid the elements lie already.
    SameAs(ValueId),
}

/// Inserts FakeQuant nodes on weights and activations. Fold batch norms first, and calibrate after.
///
/// An activation `x` gets the variables `x/min` and `x/max`, which each step of a training graph moves.
/// Nothing is quantized twice, so a second call adds nothing. In subgraphs, which calibration may not reach, only
/// weights are quantized.
pub fn insert_fake_quant(graph: &mut Graph, scheme: &Scheme) -> Result<Log> {
    let inner = Layer::all(graph).filter(|layer| layer.node.scope() != ScopeId::MAIN);
    let promotions = inner.map(|layer| (layer.node.label().to_owned(), Precision::Uncalibrated)).collect();
    insert_promoted(graph, scheme, &promotions)
}

/// As [`insert_fake_quant`], with some layers at a higher precision.
pub fn insert_promoted(graph: &mut Graph, scheme: &Scheme, promotions: &Promotions) -> Result<Log> {
    scheme.check(graph)?;
    if let Some(node) =
        graph.nodes().find(|node| matches!(node.kind(), OpKind::QuantizeLinear | OpKind::DequantizeLinear))
    {
        return Err(Error::AlreadyQuantized(node.label().to_owned()));
    }
    let mut log = Log::default();
    let request = Request::new(graph, scheme, promotions, &mut log)?;
    let sites = match scheme.placement {
        Placement::Contrib => contrib::sites(&request),
        _ => scheme.target().sites(&request),
    };
    log.fired(RULE, sites.len());
    let mut ranges = HashMap::default();
    for site in sites {
        let (patch, range) = quantizer(graph, &site, scheme, promotions, &ranges)?;
        graph.apply(patch)?;
        ranges.insert(site.value, range);
    }
    Ok(log)
}

/// Whether `layer` is the unfolded twin of a folded one: it gives batch statistics, or is only there to be looked at.
pub(crate) fn is_twin(layer: &Layer) -> bool {
    layer.is_linear() && layer.output.readers().all(|reader| {
        matches!(reader, Reader::Node(node, _) if matches!(node.kind(), OpKind::Moments | OpKind::Size | OpKind::Shape))
    })
}

/// Whether the layer of `quantizer` is to be a float one, with a weight that is stored small.
pub(crate) fn is_expanded_on_loading(quantizer: Node) -> bool {
    quantizer.op().int(EXPAND).is_some()
}

/// Whether `value` comes out of a quantizer or goes into one.
pub(crate) fn is_quantized(value: Value) -> bool {
    let is_quantizer = |node: Node| *node.kind() == OpKind::FakeQuant;
    behind(value, |kind| *kind == OpKind::Switch).producer().is_some_and(is_quantizer)
        || value.consumers().any(|node| is_quantizer(node) && node.input(0) == Some(value))
}

/// The patch for one site, and the ids that the ends of its range will have.
fn quantizer(
    graph: &Graph,
    site: &Site,
    scheme: &Scheme,
    promotions: &Promotions,
    ranges: &HashMap<ValueId, [ValueId; 2]>,
) -> Result<(Patch, [ValueId; 2])> {
    let (value, step) = (graph.value(site.value)?, step(graph));
    let patch = Patch::beside(value).evaluating(regraft_runtime::evaluate);
    // Behind an unknown op, only the layer shows that its input is a float.
    let x = if value.fact().dtype() == DType::Unknown {
        patch.value(value).cast(DType::F32)
    } else {
        patch.value(value)
    };
    let [min, max] = match site.range {
        RangeSource::SameAs(other) => {
            [graph.value(ranges[&other][0])?, graph.value(ranges[&other][1])?].map(|end| patch.value(end))
        }
        _ => patch.scope(value.name(), || own_range(x, site, step.is_some())),
    };
    let name = format!("{}/{}", value.name(), site.role);
    let mut op = Op::from(site.settings);
    if site.expands || value.consumers().any(|reader| promotions.gives(reader.label(), Precision::FloatInput))
    {
        op = op.with(EXPAND, true);
    }
    let mut quantized = patch.op(op, [x, min, max]).named(&name);
    if let Some(step) = step.filter(|_| scheme.quant_delay > 1) {
        quantized =
            patch.scope(&name, || reached(&patch, step, Some(scheme.quant_delay)).switch(quantized, x));
    }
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

fn own_range<'p>(x: Expr<'p>, site: &Site, training: bool) -> [Expr<'p>; 2] {
    let (builder, settings) = (x.builder(), site.settings);
    match site.range {
        RangeSource::Tracked(tracker) if training => tracker.tracked(x, settings),
        RangeSource::Tracked(tracker) => tracker.stored(x, settings),
        RangeSource::Learned(tracker) => {
            let ends = tracker.stored(x, settings);
            // A rectifier's range starts at 0 for good.
            ends.into_iter()
                .skip(usize::from(tracker.initial[0] == 0.0))
                .for_each(|end| builder.collect(RANGES, end));
            ends
        }
        RangeSource::Extremes => {
            let [least, greatest] = range::extremes(if training { x.stop_gradient() } else { x }, settings);
            [least.min(0.0).named("min"), greatest.max(0.0).named("max")]
        }
        RangeSource::OfWeight | RangeSource::SameAs(_) => {
            let [least, greatest] = range::extremes(if training { x.stop_gradient() } else { x }, settings);
            let mut max = greatest.max(-least);
            if settings.bits < 8 && settings.block.is_none() && x.constant().is_none() {
                let share = range::variable(x, settings, "share", 1.0);
                builder.collect(RANGES, share);
                max = max * share;
            }
            [(-max).named("min"), max.named("max")]
        }
    }
}
