//! The 16-bit sums of x86 without VNNI.
//!
//! There, a uint8 × int8 kernel adds the products of two neighbouring inputs in an int16 that saturates. That cannot
//! happen if the two weights' levels add up to at most 128.

use ndarray::{ArrayViewD, Axis};
use regraft_graph::OpKind;

use crate::Layer;

/// For each output channel, the magnitude that the highest level must stand for so that no sum can saturate.
pub(super) fn least_ranges(layer: &Layer, weight: ArrayViewD<f32>) -> Option<Vec<f32>> {
    let kind = layer.node.kind();
    // The kernel for one input and one output in each group widens before it adds.
    let is_depthwise = *kind == OpKind::Conv && layer.shape[..2] == [layer.groups, 1];
    if is_depthwise || *kind == OpKind::ConvTranspose || layer.weight_slot() == 0 {
        return None;
    }
    // The kernel runs through the inputs of one tap, and then of the next.
    let others = (0..weight.ndim()).filter(|axis| ![layer.output_axis, layer.input_axis].contains(axis));
    let order: Vec<_> = [layer.output_axis].into_iter().chain(others).chain([layer.input_axis]).collect();
    let by_output = weight.permuted_axes(order);
    let largest_sum = |channel: ArrayViewD<f32>| {
        let (mut largest, mut first) = (0f32, None);
        channel.iter().for_each(|&weight| match first.take() {
            Some(first) => largest = largest.max(f32::abs(first + weight)),
            None => first = Some(weight),
        });
        largest
    };
    Some(by_output.axis_iter(Axis(0)).map(largest_sum).collect())
}
