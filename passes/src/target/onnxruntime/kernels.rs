//! Whether onnxruntime's CPU provider computes a finalized layer in integers.

use regraft_graph::ops::{Clip, Gemm};
use regraft_graph::{DType, Node, OpKind, Reader, Value};

use crate::Layer;

/// Why a layer of a finalized graph gets no integer kernel, if it gets none.
pub(super) fn why_float(layer: &Layer) -> Option<&'static str> {
    let kind = layer.node.kind();
    let scaled = layer.node.view::<Gemm>().is_ok_and(|gemm| (gemm.alpha, gemm.beta) != (1.0, 1.0));
    Some(match (stored_as(layer.source()), stored_as(layer.input)) {
        (None, _) => "its weight is not quantized",
        (_, None) => "only its weight is quantized",
        _ if *kind == OpKind::ConvTranspose => "ConvTranspose has no integer kernel",
        _ if layer.weight_slot() == 0 => "no integer kernel takes the weight on the left",
        (Some(DType::I8), Some(DType::U8)) => match layer.bias {
            Some(_) if scaled => "no integer kernel takes a Gemm with alpha or beta",
            Some(bias) if stored_as(bias).is_none() => "its bias is not one number for each channel",
            _ if *kind == OpKind::Conv => return why_not_rounded(layer.output),
            _ => return None,
        },
        _ => "integer kernels take only 8 bits",
    })
}

/// The type that `value` is dequantized from.
fn stored_as(value: Value) -> Option<DType> {
    let node = value.producer().filter(|node| *node.kind() == OpKind::DequantizeLinear)?;
    Some(node.input(0)?.fact().dtype())
}

/// An integer Conv gives integers, so its result must go to one QuantizeLinear.
fn why_not_rounded(output: Value) -> Option<&'static str> {
    let rectifier =
        output.sole_consumer().and_then(|node| Some((node.view::<Clip>().ok()?, node.output(0)?)));
    let result = rectifier.map_or(output, |(_, result)| result);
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
