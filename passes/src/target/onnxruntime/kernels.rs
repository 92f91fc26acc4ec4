//! Which kernel onnxruntime gives a layer. The layer may be finalized, or still have FakeQuant nodes.

use regraft_graph::ops::{Clip, FakeQuant, Gemm, Quantize};
use regraft_graph::{DType, Node, OpKind, Reader, Value};

use super::loading::{SHIELD, passes_quantizers};
use crate::quantize::is_expanded_on_loading;
use crate::target::Kernel;
use crate::{Layer, behind};

/// MatMulNBits cuts a weight that has no blocks into blocks of this many inputs.
const DEFAULT_BLOCK: usize = 32;

/// It rounds no more inputs than this with one scale, and takes no blocks of fewer than that.
const MOST_ROUNDED_TOGETHER: usize = 256;
const SMALLEST_BLOCK: usize = 16;

pub(super) fn kernel(layer: &Layer) -> Kernel {
    if rounded_in_blocks(layer).is_some() {
        return Kernel::Integer("MatMulNBits");
    }
    if let Some(reason) = why_float(layer) {
        return Kernel::Float(reason);
    }
    let source = layer.input.producer().and_then(|node| node.input(0)?.producer());
    let has_own_range =
        layer.input.uses() == 1 && source.is_some_and(|node| *node.kind() == OpKind::DynamicQuantizeLinear);
    Kernel::Integer(match layer.node.kind() {
        OpKind::Conv => "QLinearConv",
        _ if *layer.node.kind() == OpKind::Gemm || gemm_bias(layer).is_some() => "QGemm",
        _ if why_not_rounded(layer.output).is_none() => "QLinearMatMul",
        _ if has_own_range => "DynamicQuantizeMatMul",
        _ => "MatMulIntegerToFloat",
    })
}

/// If the layer becomes a MatMulNBits, how many neighbours of its float input that rounds to int8 with one scale.
pub(super) fn rounded_in_blocks(layer: &Layer) -> Option<usize> {
    let quantizer = layer.weight.producer().filter(|&node| !is_expanded_on_loading(node))?;
    let stored = quantizer.input(0).filter(|stored| stored.constant().is_some())?;
    let (bits, block) = match quantizer.view::<FakeQuant>() {
        Ok(settings) => (settings.bits as usize, settings.block),
        Err(_) => (stored.fact().dtype().bits(), quantizer.view::<Quantize>().ok()?.block),
    };
    let block = block.unwrap_or(DEFAULT_BLOCK);
    let is_plain_product = match layer.node.view::<Gemm>() {
        Ok(gemm) => !gemm.trans_a && !gemm.trans_b && !is_scaled(layer),
        Err(_) => *layer.node.kind() == OpKind::MatMul && layer.weight_slot() == 1 && layer.shape.len() == 2,
    };
    let takes_input = match layer.input.producer().filter(|node| node.kind().is_quantizer()) {
        None => true,
        Some(input) if let Ok(settings) = input.view::<FakeQuant>() => settings.bits > 8,
        Some(_) => stored_as(layer.input) == Some(DType::U16) && why_not_grouped(layer).is_none(),
    };
    let fuses = is_plain_product
        && takes_input
        && gemm_bias(layer).is_none_or(|bias| bias.fact().sizes() == Some(vec![layer.channels()]))
        && (stored.uses(), layer.weight.uses()) == (1, 1)
        && bits <= 8
        && block >= SMALLEST_BLOCK
        && block.is_power_of_two();
    fuses.then_some(block.min(MOST_ROUNDED_TOGETHER))
}

fn why_float(layer: &Layer) -> Option<&'static str> {
    let (kind, input) = (layer.node.kind(), behind(layer.input, |kind| *kind == SHIELD));
    let is_shared = layer.source().uses() > 1 || layer.source() != layer.weight;
    Some(match (stored_as(layer.source()), stored_as(input)) {
        (None, _) if layer.weight_bits() < layer.source().fact().dtype().bits() => {
            "its integer kernel would round its input too coarsely"
        }
        (None, _) => "its weight is not quantized",
        _ if *kind == OpKind::ConvTranspose => "ConvTranspose has no integer kernel",
        _ if layer.weight_slot() == 0 => "no integer kernel takes the weight on the left",
        (_, None) if is_shared => "only its weight is quantized, and that is shared",
        (_, None) => "only its weight is quantized",
        (Some(DType::I8), Some(DType::U8)) if *kind == OpKind::Conv => {
            return why_not_grouped(layer).or_else(|| why_not_rounded(layer.output));
        }
        (Some(DType::I8), Some(DType::U8)) => return why_not_grouped(layer),
        _ => "integer kernels take only 8 bits",
    })
}

/// Why a layer whose input and weight are dequantized is not fused with those nodes, for its bias or its readers.
fn why_not_grouped(layer: &Layer) -> Option<&'static str> {
    match gemm_bias(layer) {
        Some(_) if is_scaled(layer) => Some("no integer kernel takes a Gemm with alpha or beta"),
        Some(bias) if stored_as(bias) != Some(DType::I32) => {
            Some("its bias is not one number for each channel")
        }
        _ => obstacle(layer).map(|_| "the nodes that read its result keep it from being fused"),
    }
}

/// The result of a Gemm or a MatMul, if a node that reads it keeps the layer from getting an integer kernel.
pub(super) fn obstacle<'g>(layer: &Layer<'g>) -> Option<Value<'g>> {
    let result = match (layer.node.kind(), gemm_bias(layer)) {
        (OpKind::MatMul, Some(bias)) if stored_as(bias) != Some(DType::I32) => return Some(layer.output),
        (OpKind::MatMul, Some(_)) => layer.output.sole_consumer()?.output(0)?,
        (OpKind::MatMul | OpKind::Gemm, _) => layer.output,
        _ => return None,
    };
    // A rectifier or a QuantizeLinear is taken for a part of the group, which must then be whole.
    let is_in_the_way = match result.sole_consumer() {
        Some(node) => node.view::<Clip>().is_ok() && why_not_rounded(result).is_some(),
        None => result.consumers().any(|node| *node.kind() == OpKind::QuantizeLinear),
    };
    is_in_the_way.then_some(result)
}

fn is_scaled(layer: &Layer) -> bool {
    layer.node.view::<Gemm>().is_ok_and(|gemm| (gemm.alpha, gemm.beta) != (1.0, 1.0))
}

/// The layer's bias, once a MatMul and the Add after it have been joined into a Gemm.
pub(super) fn gemm_bias<'g>(layer: &Layer<'g>) -> Option<Value<'g>> {
    if *layer.node.kind() != OpKind::MatMul {
        return layer.bias;
    }
    let add = layer.output.sole_consumer().filter(|node| *node.kind() == OpKind::Add)?;
    let bias = add.inputs().flatten().find(|&input| input != layer.output)?;
    let (product, added) = (layer.output.fact(), bias.fact());
    let is_vector = added.sizes() == Some(vec![layer.channels()]);
    let joins = match product.rank()? {
        2 => is_vector || added.rank() == Some(2),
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
fn why_not_rounded(output: Value) -> Option<&'static str> {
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
