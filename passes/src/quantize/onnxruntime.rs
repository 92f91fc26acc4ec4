//! Where quantizers go so that onnxruntime's CPU provider runs integer kernels.
//!
//! It fuses an op whose inputs all come from a DequantizeLinear and whose output goes to one
//! QuantizeLinear alone. Gemm and MatMul also fuse with a float output, so theirs get no quantizer.

use foldhash::{HashMap, HashSet};
use regraft_graph::ops::{Clip, FakeQuant, Rounding};
use regraft_graph::{Graph, Node, NodeId, OpKind, Reader, Value, ValueId};

use super::{Range, Scheme, Site, Tracker, is_quantized, is_twin};
use crate::Layer;

pub(super) fn sites(graph: &Graph, layers: &[Layer], scheme: &Scheme) -> Vec<Site> {
    let ends = first_and_last(graph);
    let width = |layer: &Layer, bits: u32| if ends.contains(&layer.node.id()) { bits.max(8) } else { bits };
    let mut sites = per_reader(
        scheme,
        layers.iter().map(|layer| {
            (layer.weight, layer.node, width(layer, scheme.weight_bits), Some(layer.output_axis))
        }),
    );
    if scheme.activation_bits == 8 && (5..=8).contains(&scheme.weight_bits) {
        sites.extend(integer_activations(graph, layers, scheme));
    } else {
        // No integer kernel takes these widths, so rounding anything but the layers' inputs only does harm.
        let inputs = layers.iter().flat_map(|layer| {
            let bits = width(layer, scheme.activation_bits);
            with_twin(layer).map(move |reader| (layer.input, reader, bits, None))
        });
        sites.extend(per_reader(scheme, inputs));
    }
    sites
}

/// A layer's node and that of its unfolded twin, whose statistics must be those of the same input.
fn with_twin<'g>(layer: &Layer<'g>) -> impl Iterator<Item = Node<'g>> {
    let siblings = layer.input.consumers().filter_map(|node| Layer::of(node).ok());
    let twins = siblings.filter(|other| is_twin(other) && other.weight_name() == layer.weight_name());
    twins.map(|twin| twin.node).chain([layer.node])
}

/// One site for each value, width and axis, read by the nodes that asked for it. Weights have an axis.
fn per_reader<'g>(
    scheme: &Scheme,
    wanted: impl Iterator<Item = (Value<'g>, Node<'g>, u32, Option<usize>)>,
) -> Vec<Site> {
    let (mut sites, mut places) = (Vec::new(), HashMap::default());
    for (value, reader, bits, axis) in wanted.filter(|&(value, ..)| !is_quantized(value)) {
        let place = *places.entry((value.id(), bits, axis)).or_insert(sites.len());
        if place == sites.len() {
            sites.push(match axis {
                None => activation(value, bits, scheme),
                Some(_) => {
                    // onnxruntime's integer MatMul takes several scales only for the columns of one matrix.
                    let columns = value.fact().rank() == Some(2) && reader.input(1) == Some(value);
                    let axis =
                        axis.filter(|_| scheme.per_channel && (columns || *reader.kind() != OpKind::MatMul));
                    let settings = FakeQuant { bits, narrow_range: true, axis, rounding: Rounding::HalfEven };
                    Site { value: value.id(), role: "quant", settings, range: Range::OfWeight, readers: None }
                }
            });
        }
        sites[place].readers.get_or_insert_default().push(reader.id());
    }
    sites
}

fn activation(value: Value, bits: u32, scheme: &Scheme) -> Site {
    let settings = FakeQuant { bits, narrow_range: false, axis: None, rounding: Rounding::HalfEven };
    let least = if value.producer().is_some_and(is_rectifier) { 0.0 } else { -6.0 };
    let tracker =
        Tracker { initial: [least, 6.0], decay: Some(scheme.ema_decay), symmetric: scheme.symmetric };
    // With few levels it pays to cut off the largest values, and only the loss can tell how many.
    let range = if bits < 8 { Range::Learned(tracker) } else { Range::Tracked(tracker) };
    Site { value: value.id(), role: "quant", settings, range, readers: None }
}

/// The layers' inputs, and the outputs of the ops that are integer only with a quantizer after them.
fn integer_activations(graph: &Graph, layers: &[Layer], scheme: &Scheme) -> Vec<Site> {
    let convs = layers.iter().filter(|layer| *layer.node.kind() == OpKind::Conv);
    let values = layers.iter().map(|layer| layer.input).chain(convs.filter_map(|conv| result(conv.output)));
    let mut wanted: HashSet<ValueId> = values.map(Value::id).collect();

    // For each value that lies on a grid, the value whose quantizer has that grid's range.
    let mut grids: HashMap<ValueId, ValueId> = HashMap::default();
    let mut sites = Vec::new();
    let sources = graph.values().filter(|value| value.producer().is_none());
    for value in sources.chain(graph.nodes().flat_map(Node::outputs).flatten()) {
        let grid_of = |slot| grids.get(&value.producer()?.input(slot)?.id()).copied();
        let inherited = match value.producer().map(Node::kind) {
            Some(OpKind::Add) if grid_of(0).and(grid_of(1)).is_some() => {
                wanted.extend(result(value).map(Value::id));
                None
            }
            Some(
                OpKind::MaxPool
                | OpKind::Reshape
                | OpKind::Flatten
                | OpKind::Squeeze
                | OpKind::Unsqueeze
                | OpKind::Transpose,
            ) => grid_of(0),
            _ => None,
        };
        if wanted.contains(&value.id()) && !is_quantized(value) {
            // Outputs stay in float, so only nodes move to the quantizer.
            let readers = Some(value.consumers().map(Node::id).collect());
            let site = Site { readers, ..activation(value, 8, scheme) };
            sites.push(Site { range: inherited.map_or(site.range, Range::SameAs), ..site });
            grids.insert(value.id(), inherited.unwrap_or(value.id()));
        } else if let Some(grid) = inherited {
            grids.insert(value.id(), grid);
        }
    }
    sites
}

/// Where an op's result is quantized: after the batch norm and the rectifier that it will absorb.
/// A result that leaves the graph stays in float.
fn result<'g>(output: Value<'g>) -> Option<Value<'g>> {
    let past = |value: Value<'g>, absorbed: fn(Node) -> bool| {
        value.sole_consumer().filter(|&node| absorbed(node)).and_then(|node| node.output(0)).unwrap_or(value)
    };
    let normalised =
        past(output, |node| matches!(node.kind(), OpKind::BatchNormalization | OpKind::ScaleShift));
    Some(past(normalised, is_rectifier))
        .filter(|value| !value.readers().any(|reader| matches!(reader, Reader::Output(_))))
}

fn is_rectifier(node: Node) -> bool {
    node.view::<Clip>().is_ok_and(|bounds| bounds.min == 0.0)
}

/// The layers with no layer before them, or none after.
fn first_and_last(graph: &Graph) -> HashSet<NodeId> {
    let layers: HashSet<NodeId> = Layer::all(graph).map(|layer| layer.node.id()).collect();
    let (mut after_layer, mut before_layer) = (HashSet::default(), HashSet::default());
    let mut ends = HashSet::default();
    let mut spread = |marked: &mut HashSet<ValueId>, node: Node, from: Vec<Value>, to: Vec<Value>| {
        let (reached, is_layer) =
            (from.iter().any(|value| marked.contains(&value.id())), layers.contains(&node.id()));
        ends.extend((is_layer && !reached).then(|| node.id()));
        marked.extend(to.iter().filter(|_| reached || is_layer).map(|value| value.id()));
    };
    for node in graph.nodes() {
        spread(&mut after_layer, node, node.inputs().flatten().collect(), node.outputs().flatten().collect());
    }
    for node in graph.nodes().rev() {
        spread(
            &mut before_layer,
            node,
            node.outputs().flatten().collect(),
            node.inputs().flatten().collect(),
        );
    }
    ends
}
