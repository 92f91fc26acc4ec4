//! The one notion of a layer with a weight. Folding, masking and quantizing all go through it.

mod origin;
mod others;
mod rebuild;
mod tables;
mod weight;

use regraft_graph::ops::{Conv, ConvTranspose, FakeQuant, Gemm};
use regraft_graph::{Graph, Node, OpKind, Outcome, Reader, Skip, Value};

pub use origin::behind;
pub(crate) use origin::chain;
pub(crate) use rebuild::working_type;
pub use weight::computed;

/// An op such as a Conv, Gemm or MatMul that has a weight: an operand which no input of the graph affects.
///
/// It is found whether that weight is a constant, or transposed, masked, trainable or quantized.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Layer<'g> {
    /// The node.
    pub node: Node<'g>,
    /// What flows in.
    pub input: Value<'g>,
    /// The weight as the node reads it, perhaps masked, folded or quantized.
    pub weight: Value<'g>,
    /// The node's own bias.
    pub bias: Option<Value<'g>>,
    /// What flows out.
    pub output: Value<'g>,
    /// The weight's shape.
    pub shape: Vec<usize>,
    /// The weight's axis of input channels.
    pub input_axis: usize,
    /// The weight's axis of output channels. In a grouped ConvTranspose it counts within a group.
    pub output_axis: usize,
    /// The number of groups.
    pub groups: usize,
    pub(crate) slot: usize,
}

impl<'g> Layer<'g> {
    /// The layer that `node` is, if it is a Conv, a ConvTranspose, a Gemm or a MatMul.
    pub fn of(node: Node<'g>) -> Outcome<Self> {
        let (weight_slot, groups) = match node.kind() {
            OpKind::Conv => (1, node.view::<Conv>()?.groups),
            OpKind::ConvTranspose => (1, node.view::<ConvTranspose>()?.groups),
            OpKind::Gemm => (1, 1),
            OpKind::MatMul => (usize::from(node.input(1).is_some_and(Value::is_static)), 1),
            _ => return Err(Skip::NoMatch),
        };
        let slots = (node.input(1 - weight_slot), node.input(weight_slot), node.output(0));
        let (Some(input), Some(weight), Some(output)) = slots else { return Err(Skip::NoMatch) };
        if !weight.is_static() {
            let plain_product =
                matches!(node.kind(), OpKind::MatMul | OpKind::Gemm) && weight.stored().is_none();
            let reason = format!("the weight `{}` can change from run to run", weight.name());
            return Err(if plain_product { Skip::NoMatch } else { Skip::Because(reason) });
        }
        let shape = weight
            .fact()
            .sizes()
            .filter(|shape| shape.len() >= 2 && !shape.contains(&0))
            .ok_or(Skip::NoMatch)?;
        let (rows, cols) = (shape.len() - 2, shape.len() - 1);
        let (input_axis, output_axis) = match node.kind() {
            OpKind::Conv => (1, 0),
            OpKind::ConvTranspose => (0, 1),
            OpKind::Gemm if node.view::<Gemm>()?.trans_b => (cols, rows),
            _ if weight_slot == 0 => (cols, rows),
            _ => (rows, cols),
        };
        let bias = node.input(2);
        Ok(Self {
            node,
            input,
            weight,
            bias,
            output,
            shape,
            input_axis,
            output_axis,
            groups,
            slot: weight_slot,
        })
    }

    /// Every layer of a graph, in order. An Einsum with a weight is one too, and an LSTM or a GRU is two.
    pub fn all(graph: &'g Graph) -> impl Iterator<Item = Self> {
        graph.nodes().flat_map(|node| Self::within(node).unwrap_or_default())
    }

    /// The layer that computes `value` for `reader`, perhaps through Identity nodes.
    pub(crate) fn producer(reader: Node<'g>, value: Value<'g>) -> Outcome<Self> {
        let layer =
            Self::of(behind(value, |kind| *kind == OpKind::Identity).producer().ok_or(Skip::NoMatch)?)?;
        if layer.node.scope() != reader.scope() {
            return Err(Skip::because(format!("`{}` lies outside its subgraph", layer.node.label())));
        }
        Ok(layer)
    }

    /// The layer that computes `value` for `reader` alone.
    pub fn sole_producer(reader: Node<'g>, value: Value<'g>) -> Outcome<Self> {
        let layer = Self::producer(reader, value)?;
        let mut reader = Some(reader);
        for value in chain(value, |kind| *kind == OpKind::Identity) {
            if let Some(other) =
                value.readers().find(|&other| !matches!(other, Reader::Node(node, _) if Some(node) == reader))
            {
                return Err(Skip::because(format!(
                    "the output of `{}` is also read by {other}",
                    layer.node.label()
                )));
            }
            reader = value.producer();
        }
        Ok(layer)
    }

    /// The slot in which the node reads its weight.
    #[doc(hidden)]
    pub fn weight_slot(&self) -> usize {
        self.slot
    }

    /// The node and the slot of the value that is added to the product as it is: the layer's own bias,
    /// or a vector that is added to a MatMul.
    #[doc(hidden)]
    pub fn shift(&self) -> Option<(Node<'g>, usize)> {
        if *self.node.kind() != OpKind::MatMul {
            let scaled = self.node.view::<Gemm>().is_ok_and(|gemm| (gemm.alpha, gemm.beta) != (1.0, 1.0));
            return self.bias.filter(|_| !scaled).map(|_| (self.node, 2));
        }
        let add = self.output.sole_consumer().filter(|node| *node.kind() == OpKind::Add)?;
        let slot = usize::from(add.input(0) == Some(self.output));
        (self.weight_slot() == 1 && add.input(slot)?.constant()?.shape() == [self.channels()])
            .then_some((add, slot))
    }

    /// Whether each input channel is convolved on its own.
    pub fn is_depthwise(&self) -> bool {
        let inputs =
            if *self.node.kind() == OpKind::Conv { self.shape[1] * self.groups } else { self.shape[0] };
        self.groups > 1 && inputs == self.groups
    }

    /// The number of output channels.
    pub fn channels(&self) -> usize {
        self.shape[self.output_axis]
            * if *self.node.kind() == OpKind::ConvTranspose { self.groups } else { 1 }
    }

    /// The axis of the output on which its channels lie.
    pub fn channel_axis(&self) -> Option<usize> {
        match self.node.kind() {
            _ if !self.is_linear() => None,
            OpKind::MatMul if self.input.fact().rank()? < 2 => None,
            OpKind::MatMul => self.output.fact().rank()?.checked_sub(2 - self.weight_slot()),
            // From opset 29 on, a Gemm may have more than one axis of rows.
            OpKind::Gemm => self.output.fact().rank().unwrap_or(2).checked_sub(1),
            _ => Some(1),
        }
    }

    /// The weight before any Identity, Transpose or Cast, behind which raw exports hide most weights.
    #[doc(hidden)]
    pub fn source(&self) -> Value<'g> {
        behind(self.weight, |kind| matches!(kind, OpKind::Identity | OpKind::Transpose | OpKind::Cast))
    }

    /// The bits in which an element of the weight is stored, or will be once the graph is finalized.
    pub fn weight_bits(&self) -> usize {
        let origin = behind(self.weight, |_| true);
        let stored = match self.quantizer() {
            Some(node) if let Ok(settings) = node.view::<FakeQuant>() => return settings.bits as usize,
            Some(node) => node.input(0),
            // Integers may also be scaled by plain ops.
            None => origin.fact().dtype().int_range().map(|_| origin),
        };
        stored.unwrap_or(self.source()).fact().dtype().bits()
    }

    /// The name of the stored tensor that the weight is computed from.
    pub fn weight_name(&self) -> &'g str {
        behind(self.weight, |_| true).name()
    }

    /// The last node that quantizes or dequantizes the weight on its way to the layer.
    #[doc(hidden)]
    pub fn quantizer(&self) -> Option<Node<'g>> {
        behind(self.weight, |kind| !kind.is_quantizer()).producer().filter(|node| node.kind().is_quantizer())
    }
}
