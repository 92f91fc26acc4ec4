//! The nodes around a layer that onnxruntime takes for one group with it.

use regraft_graph::ops::{Clip, Gemm};
use regraft_graph::{DType, Node, OpKind, Reader, Value};

use crate::Layer;

/// `Max(x, x)` is `x`, but no optimizer sees through it, and so no group reaches across it.
pub(super) const SHIELD: OpKind = OpKind::Max;

/// Whether onnxruntime copies a quantizer from one side of such an op to the other.
pub(super) fn passes_quantizers(kind: &OpKind) -> bool {
    use OpKind::*;
    matches!(kind, MaxPool | Reshape | Squeeze | Unsqueeze | Transpose | Slice)
}

/// The result of a Gemm or a MatMul, if a node that reads it keeps the layer from getting an integer kernel.
pub(super) fn obstacle<'g>(layer: &Layer<'g>) -> Option<Value<'g>> {
    let takes =
        |bias| if stored_as(layer.input).is_some() { is_integer(bias) } else { is_vector(bias, layer) };
    let result = match joined_bias(layer).filter(|_| layer.bias.is_none()) {
        _ if !matches!(layer.node.kind(), OpKind::MatMul | OpKind::Gemm) => return None,
        Some(bias) if !takes(bias) => return Some(layer.output),
        Some(_) => layer.output.sole_consumer()?.output(0)?,
        None => layer.output,
    };
    // A rectifier or a QuantizeLinear is taken for a part of the group, which must then be whole.
    let is_in_the_way = match result.sole_consumer() {
        Some(node) => node.view::<Clip>().is_ok() && why_not_rounded(result).is_some(),
        None => result.consumers().any(|node| *node.kind() == OpKind::QuantizeLinear),
    };
    is_in_the_way.then_some(result)
}

pub(super) fn is_integer(bias: Value) -> bool {
    stored_as(bias) == Some(DType::I32)
}

pub(super) fn is_vector(bias: Value, layer: &Layer) -> bool {
    bias.fact().sizes() == Some(vec![layer.channels()])
}

pub(super) fn is_scaled(layer: &Layer) -> bool {
    layer.node.view::<Gemm>().is_ok_and(|gemm| (gemm.alpha, gemm.beta) != (1.0, 1.0))
}

/// The layer's bias, once a MatMul has been joined with the Add after it into a Gemm, or a Gemm with a Sum.
pub(super) fn gemm_bias<'g>(layer: &Layer<'g>) -> Option<Value<'g>> {
    layer.bias.or_else(|| joined_bias(layer))
}

fn joined_bias<'g>(layer: &Layer<'g>) -> Option<Value<'g>> {
    let add = layer.output.sole_consumer().filter(|add| add.inputs().len() == 2)?;
    if !matches!((layer.node.kind(), add.kind()), (OpKind::MatMul, OpKind::Add) | (OpKind::Gemm, OpKind::Sum))
    {
        return None;
    }
    let bias = add.inputs().flatten().find(|&input| input != layer.output)?;
    let (product, is_vector) = (layer.output.fact(), is_vector(bias, layer));
    let joins = match product.rank()? {
        2 => is_vector || bias.fact().rank() == Some(2),
        _ => is_vector && product.sizes().is_some(),
    };
    (joins && layer.shape.len() == 2).then_some(bias)
}

/// The type that `value` is dequantized from.
pub(super) fn stored_as(value: Value) -> Option<DType> {
    let node = value.producer().filter(|node| *node.kind() == OpKind::DequantizeLinear)?;
    Some(node.input(0)?.fact().dtype())
}

/// An integer Conv gives integers, so its result must go to one QuantizeLinear.
pub(super) fn why_not_rounded(output: Value) -> Option<&'static str> {
    let rectifier =
        output.sole_consumer().and_then(|node| Some((node.view::<Clip>().ok()?, node.output(0)?)));
    let mut result = rectifier.map_or(output, |(_, result)| result);
    while let Some(moved) = result.sole_consumer().filter(|node| passes_quantizers(node.kind())) {
        result = moved.output(0)?;
    }
    if result.readers().any(|reader| matches!(reader, Reader::Output(_))) {
        return Some("its result is an output, which stays in float");
    }
    match (result.sole_consumer().and_then(range_of), rectifier) {
        (None, _) => Some("its result is not rounded to 8 bits"),
        // The runtime drops a rectifier only if rounding does its work.
        (Some((least, greatest)), Some((bounds, _)))
            if least < bounds.min || greatest > bounds.max * 1.000_001 =>
        {
            Some("the range of its result exceeds that of its rectifier")
        }
        _ => None,
    }
}

/// The range of a QuantizeLinear to uint8.
fn range_of(node: Node) -> Option<(f64, f64)> {
    node.output(0)
        .filter(|levels| *node.kind() == OpKind::QuantizeLinear && levels.fact().dtype() == DType::U8)?;
    let [scale, zero_point] = [1, 2].map(|slot| node.input(slot)?.constant()?.item().ok());
    Some((-zero_point? * scale?, (255.0 - zero_point?) * scale?))
}
