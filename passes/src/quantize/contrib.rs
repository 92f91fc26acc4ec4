//! Where TensorFlow's contrib.quantize puts quantizers.
//!
//! Each layer takes the first pattern that fits. Brackets are optional, and a bypass needs a bias before it.
//!
//! 1. layer → \[bias\] → \[bypass Add\] → activation → \[post-bypass Add\]
//! 2. layer → bias, whose output stands in for the activation
//! 3. layer → another layer, as in a separable convolution

use foldhash::HashSet;
use regraft_graph::ops::{Clip, FakeQuant, Rounding};
use regraft_graph::{Node, OpKind, Value, ValueId};

use super::{RangeSource, Request, Scheme, Site, Tracker, is_quantized};
use crate::Layer;
use crate::layer::chain;

/// The values that a layer's pattern quantizes, besides its weight.
struct Placed<'g> {
    activation: Value<'g>,
    /// The bias's output, and the bypass Add that reads it.
    bypass: Option<(Value<'g>, Node<'g>)>,
    post_bypass: Option<Value<'g>>,
}

pub(super) fn sites(Request { graph, layers, scheme, .. }: &Request) -> Vec<Site> {
    let mut sites = Sites { scheme, list: Vec::new(), taken: HashSet::default() };
    let biased: HashSet<ValueId> = layers.iter().filter_map(biased).map(Value::id).collect();
    // The Adds of a pattern get no quantizer of their own in the last pass.
    let mut matched = biased.clone();
    for (layer, found) in layers.iter().filter_map(|layer| Some((layer, pattern(layer, &biased)?))) {
        sites.weight(layer);
        sites.activation(found.activation, "act_quant", 0.0, scheme.symmetric);
        if let Some((bias, add)) = found.bypass {
            sites.activation(bias, "conv_quant", -6.0, scheme.symmetric);
            matched.extend(add.output(0).map(Value::id));
        }
        if let Some(sum) = found.post_bypass.filter(|sum| !sum.consumers().any(is_relu)) {
            sites.activation(sum, "post_activation_bypass_quant", -6.0, scheme.symmetric);
        }
    }
    for (node, output) in graph.nodes().filter_map(|node| Some((node, node.output(0)?))) {
        let role = match node.kind() {
            OpKind::Add => "activation_Add_quant",
            OpKind::Mul => "activation_Mul_quant",
            _ => continue,
        };
        let after_quantizer = node.inputs().flatten().any(|input| sites.feeds(input));
        if after_quantizer && !matched.contains(&output.id()) && !output.sole_consumer().is_some_and(is_relu)
        {
            sites.activation(output, role, -6.0, false);
        }
    }
    sites.list
}

fn pattern<'g>(layer: &Layer<'g>, all_biased: &HashSet<ValueId>) -> Option<Placed<'g>> {
    let activated = |value: Value<'g>| {
        value.consumers().find(|&node| is_relu(node) || *node.kind() == OpKind::Identity)?.output(0)
    };
    let bias = biased(layer);
    let through_bypass = bias.and_then(|bias| {
        // Where two layers meet in one Add, the first operand has the bypass.
        let is_ours =
            |add: &Node| add.input(0).is_some_and(|first| first == bias || !all_biased.contains(&first.id()));
        adds(bias).filter(is_ours).find_map(|add| Some((activated(add.output(0)?)?, Some((bias, add)))))
    });
    let direct =
        || bias.and_then(activated).or_else(|| activated(layer.output)).map(|activation| (activation, None));
    if let Some((activation, bypass)) = through_bypass.or_else(direct) {
        return Some(Placed {
            activation,
            bypass,
            post_bypass: adds(activation).find_map(|add| add.output(0)),
        });
    }
    let separable = layer.output.consumers().any(|next| Layer::of(next).is_ok()).then_some(layer.output);
    Some(Placed { activation: bias.or(separable)?, bypass: None, post_bypass: None })
}

/// The layer's output with its bias: its own, a folded batch norm, or else any Add right after it.
fn biased<'g>(layer: &Layer<'g>) -> Option<Value<'g>> {
    if layer.bias.is_some() {
        return Some(layer.output);
    }
    layer.output.consumers().find(|node| matches!(node.kind(), OpKind::ScaleShift | OpKind::Add))?.output(0)
}

fn adds(value: Value<'_>) -> impl Iterator<Item = Node<'_>> {
    value.consumers().filter(|node| *node.kind() == OpKind::Add)
}

fn is_relu(node: Node) -> bool {
    node.view::<Clip>().is_ok_and(|bounds| bounds.min == 0.0 && [6.0, f64::INFINITY].contains(&bounds.max))
}

struct Sites<'s> {
    scheme: &'s Scheme,
    list: Vec<Site>,
    taken: HashSet<ValueId>,
}

impl Sites<'_> {
    fn weight(&mut self, layer: &Layer) {
        let axis = self.scheme.per_channel.then_some(layer.output_axis);
        let settings = FakeQuant {
            bits: self.scheme.weight_bits,
            narrow_range: true,
            axis,
            block: None,
            rounding: Rounding::HalfUp,
        };
        let tracker = Tracker { initial: [-6.0, 6.0], decay: None, symmetric: self.scheme.symmetric };
        // Calibration sets only single ranges, and no training step moves those of a constant.
        let range = match axis.and(layer.weight.constant()) {
            Some(_) if self.scheme.symmetric => RangeSource::OfWeight,
            Some(_) => RangeSource::Extremes,
            None => RangeSource::Tracked(tracker),
        };
        self.add(layer.weight, "weights_quant", settings, range);
    }

    fn activation(&mut self, value: Value, role: &'static str, least: f32, symmetric: bool) {
        let settings = FakeQuant {
            bits: self.scheme.activation_bits,
            narrow_range: false,
            axis: None,
            block: None,
            rounding: Rounding::HalfUp,
        };
        if value.producer().is_some_and(|node| self.scheme.covers(node)) {
            let tracker = Tracker { initial: [least, 6.0], decay: Some(self.scheme.ema_decay), symmetric };
            self.add(value, role, settings, RangeSource::Tracked(tracker));
        }
    }

    fn add(&mut self, value: Value, role: &'static str, settings: FakeQuant, range: RangeSource) {
        if !is_quantized(value) && self.taken.insert(value.id()) {
            self.list.push(Site { value: value.id(), role, settings, range, readers: None, expands: false });
        }
    }

    /// Whether `value` will come from a quantizer, directly or through ops that keep a grid.
    fn feeds(&self, value: Value) -> bool {
        let keeps_grid = |kind: &OpKind| {
            matches!(kind, OpKind::Reshape | OpKind::Identity | OpKind::MaxPool | OpKind::ReduceMax)
        };
        chain(value, keeps_grid).any(|value| self.taken.contains(&value.id()))
    }
}
