//! The one notion of a layer with a weight. Folding, masking and quantizing all go through it.

use regraft_graph::ops::{Conv, ConvTranspose, FakeQuant, Gemm, Rounding};
use regraft_graph::{DType, Expr, Graph, Node, Op, OpKind, Outcome, Patch, Reader, Skip, Source, Value};

/// A Conv, ConvTranspose, Gemm or MatMul that has a weight: an operand which no input of the graph affects.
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
}

impl<'g> Layer<'g> {
    /// The layer that `node` is.
    pub fn of(node: Node<'g>) -> Outcome<Self> {
        let (weight_slot, groups) = match node.kind() {
            OpKind::Conv => (1, node.view::<Conv>()?.groups),
            OpKind::ConvTranspose => (1, node.view::<ConvTranspose>()?.groups),
            OpKind::Gemm => (1, 1),
            OpKind::MatMul => (usize::from(node.input(1).is_some_and(is_static)), 1),
            _ => return Err(Skip::NoMatch),
        };
        let slots = (node.input(1 - weight_slot), node.input(weight_slot), node.output(0));
        let (Some(input), Some(weight), Some(output)) = slots else { return Err(Skip::NoMatch) };
        if !is_static(weight) {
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
        Ok(Self { node, input, weight, bias: node.input(2), output, shape, input_axis, output_axis, groups })
    }

    /// Every layer of a graph, in order.
    pub fn all(graph: &'g Graph) -> impl Iterator<Item = Self> {
        graph.nodes().filter_map(|node| Self::of(node).ok())
    }

    /// The layer that computes `value` for `reader`, perhaps through Identity nodes.
    pub fn producer(reader: Node<'g>, value: Value<'g>) -> Outcome<Self> {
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
    pub fn weight_slot(&self) -> usize {
        usize::from(self.node.input(1) == Some(self.weight))
    }

    /// The node and the slot of the value that is added to the product as it is: the layer's own bias,
    /// or a vector that is added to a MatMul.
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
            OpKind::MatMul if self.input.fact().rank()? < 2 => None,
            OpKind::MatMul => self.output.fact().rank()?.checked_sub(2 - self.weight_slot()),
            // From opset 29 on, a Gemm may have more than one axis of rows.
            OpKind::Gemm => self.output.fact().rank().unwrap_or(2).checked_sub(1),
            _ => Some(1),
        }
    }

    /// The weight before any Identity, Transpose or Cast, behind which raw exports hide most weights.
    pub fn source(&self) -> Value<'g> {
        behind(self.weight, |kind| matches!(kind, OpKind::Identity | OpKind::Transpose | OpKind::Cast))
    }

    /// The name of the stored tensor that the weight is computed from.
    pub fn weight_name(&self) -> &'g str {
        behind(self.weight, |_| true).name()
    }

    /// The last node that quantizes or dequantizes the weight on its way to the layer.
    pub fn quantizer(&self) -> Option<Node<'g>> {
        behind(self.weight, |kind| !kind.is_quantizer()).producer().filter(|node| node.kind().is_quantizer())
    }

    /// The type to do arithmetic on its parameters in.
    pub(crate) fn working_type(&self) -> DType {
        if self.weight.fact().dtype() == DType::F64 { DType::F64 } else { DType::F32 }
    }

    /// What the layer adds to its product, in the working type.
    pub(crate) fn added<'p>(&self, patch: &'p Patch) -> Option<Expr<'p>> {
        let bias = patch.value(self.bias?).cast(self.working_type());
        Some(match self.node.view::<Gemm>() {
            Ok(Gemm { beta, .. }) if beta != 1.0 => bias * f64::from(beta),
            _ => bias,
        })
    }

    /// The weight with each output channel multiplied by its entry of the vector `scale`.
    pub(crate) fn scaled_weight<'p>(&self, patch: &'p Patch, scale: Expr<'p>) -> Outcome<Expr<'p>> {
        let Some(quantizer) = self.quantizer() else { return self.scaled(patch.value(self.weight), scale) };
        // A symmetric grid for each channel scales with its channel, so rounding and scaling commute.
        let commutes = |settings: FakeQuant| {
            let ends =
                [1, 2].map(|slot| quantizer.input(slot).and_then(|end| end.constant()?.to_floats().ok()));
            let symmetric =
                matches!(&ends, [Some(min), Some(max)] if min.iter().zip(max).all(|(min, max)| -min == *max));
            (settings.narrow_range, settings.axis, settings.rounding)
                == (true, Some(self.output_axis), Rounding::HalfEven)
                && self.channels() == self.shape[self.output_axis]
                && settings.block.is_none()
                && symmetric
        };
        if quantizer.output(0) != Some(self.weight) || !quantizer.view().is_ok_and(commutes) {
            return Err(Skip::because(format!("the weight of `{}` is quantized", self.node.label())));
        }
        let max = patch.input_of(quantizer, 2)? * scale.abs();
        Ok(patch.rebuild(
            quantizer,
            quantizer.op().clone(),
            [self.scaled(patch.input_of(quantizer, 0)?, scale)?, -max, max],
        ))
    }

    fn scaled<'p>(&self, weight: Expr<'p>, scale: Expr<'p>) -> Outcome<Expr<'p>> {
        let weight = weight.cast(self.working_type());
        let along =
            |axis: usize, rank| (0..rank).map(|each| if each == axis { -1 } else { 1 }).collect::<Vec<_>>();
        let scaled = if *self.node.kind() == OpKind::ConvTranspose && self.groups > 1 {
            let (groups, outputs) = (self.groups as i64, self.shape[1] as i64);
            let by_group = weight.reshape(&[groups, self.shape[0] as i64 / groups, outputs, -1]);
            (by_group * scale.reshape(&[groups, 1, outputs, 1]))
                .reshape(&self.shape.iter().map(|&size| size as i64).collect::<Vec<_>>())
        } else {
            weight * scale.reshape(&along(self.output_axis, self.shape.len()))
        };
        let scaled = self.narrowed(scaled)?;
        let name = self.weight_name();
        Ok(if scaled.constant().is_some() {
            scaled.named(name)
        } else {
            scaled.named(&format!("{name}/folded"))
        })
    }

    /// A parameter in the layer's own type, unless it overflows that.
    fn narrowed<'p>(&self, parameter: Expr<'p>) -> Outcome<Expr<'p>> {
        let dtype = self.weight.fact().dtype();
        let narrowed = parameter.cast(dtype);
        match narrowed.constant() {
            _ if !dtype.is_float() => {
                Err(Skip::because(format!("`{}` computes in {dtype}", self.node.label())))
            }
            Some(tensor) if !tensor.is_finite() => Err(Skip::because(format!(
                "the parameters of `{}` would not be finite in {dtype}",
                self.node.label()
            ))),
            _ => Ok(narrowed),
        }
    }

    /// The layer again with another weight, and with `added` in place of what it [adds](Self::added).
    pub(crate) fn rebuild<'p>(
        &self,
        patch: &'p Patch,
        weight: Expr<'p>,
        added: Option<Expr<'p>>,
    ) -> Outcome<Expr<'p>> {
        let bias =
            added.map(|added| self.narrowed(added)).transpose()?.map(|bias| bias.named(&self.bias_name()));
        let mut inputs = [Some(patch.value(self.input)), Some(weight), bias];
        if self.weight_slot() == 0 {
            inputs.swap(0, 1);
        }
        let op = if bias.is_some() { self.biased_op()? } else { self.node.op().clone() };
        Ok(patch.rebuild(self.node, op.without("beta"), inputs))
    }

    /// The op that computes the layer and takes a bias.
    pub(crate) fn biased_op(&self) -> Outcome<Op> {
        let is_gemm =
            self.weight_slot() == 1 && self.output.fact().rank() == Some(2) && self.shape.len() == 2;
        match self.node.kind() {
            OpKind::MatMul if is_gemm => Ok(OpKind::Gemm.into()),
            OpKind::MatMul => {
                Err(Skip::because(format!("the MatMul `{}` cannot take a bias", self.node.label())))
            }
            _ => Ok(self.node.op().clone()),
        }
    }

    fn bias_name(&self) -> String {
        let weight = self.weight_name();
        weight.strip_suffix("weight").map_or_else(|| format!("{weight}/bias"), |stem| format!("{stem}bias"))
    }
}

/// `value`, and the main input of each node before it for as long as that is of a kind to see through.
pub(crate) fn chain<'g>(
    value: Value<'g>,
    see_through: impl Fn(&OpKind) -> bool,
) -> impl Iterator<Item = Value<'g>> {
    std::iter::successors(Some(value), move |value| {
        let node = value.producer().filter(|node| see_through(node.kind()))?;
        node.input(usize::from(*node.kind() == OpKind::Switch))
    })
}

/// The value that `value` comes from, seen through nodes of some kinds by their main inputs.
pub fn behind<'g>(value: Value<'g>, see_through: impl Fn(&OpKind) -> bool) -> Value<'g> {
    chain(value, see_through).last().unwrap_or(value)
}

/// Whether `value` is computed from constants and variables alone.
pub(crate) fn is_static(value: Value) -> bool {
    // Masking, folding and quantizing a weight take a few dozen nodes. Beyond that it is an activation.
    const MOST_VALUES: usize = 128;
    let mut seen = vec![value];
    for next in 0..MOST_VALUES {
        let Some(&value) = seen.get(next) else { return true };
        match value.source() {
            _ if value.constant().is_some() => {}
            Source::Constant | Source::Variable => {}
            // A subgraph may read values that are not among its node's inputs.
            Source::Node(node, _) if node.op().subgraphs().next().is_some() => return false,
            Source::Node(node, _) if !matches!(node.kind(), OpKind::Other { .. }) => {
                for input in node.inputs().flatten() {
                    if !seen.contains(&input) {
                        seen.push(input);
                    }
                }
            }
            _ => return false,
        }
    }
    false
}
