//! Roughly how long onnxruntime takes for a layer, counted in float multiply-accumulates.

use super::groups::stored_as;
use super::kernels::{kernel, rounded_in_blocks};
use crate::Layer;
use crate::target::{Kernel, Time};

/// What an integer multiply-accumulate costs: between two quantizers, and in MatMulNBits.
const INTEGER_MAC: f64 = 0.5;
const BLOCKWISE_MAC: f64 = 0.9;

/// What it costs to read one float weight from memory, and to dequantize a weight or an activation.
const READING: f64 = 8.0;
const DEQUANTIZING: f64 = 40.0;

pub(super) fn time(layer: &Layer, macs: f64) -> Time {
    let weights = layer.shape.iter().product::<usize>() as f64;
    let reading = READING * weights;
    let as_written = match kernel(layer) {
        Kernel::Integer(_) => {
            let each = if rounded_in_blocks(layer).is_some() { BLOCKWISE_MAC } else { INTEGER_MAC };
            each * macs + reading * layer.weight_bits() as f64 / 32.0
        }
        // A DequantizeLinear that is not fused runs on every call.
        Kernel::Float(_) => {
            let inputs = macs / weights * layer.shape[layer.input_axis] as f64;
            let dequantized = [(layer.source(), weights), (layer.input, inputs)].into_iter();
            let elements: f64 =
                dequantized.filter(|&(value, _)| stored_as(value).is_some()).map(|(_, n)| n).sum();
            macs + reading + DEQUANTIZING * elements
        }
    };
    Time { in_float: macs + reading, as_written }
}
