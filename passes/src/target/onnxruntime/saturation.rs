//! The 16-bit sums of x86 without VNNI.
//!
//! There, a uint8 × int8 kernel adds the products of two neighbouring inputs in an int16 that saturates. That cannot
//! happen if the two weights' levels add up to at most 128.

use ndarray::ArrayViewD;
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
    let (outputs, inputs) = (layer.shape[layer.output_axis], layer.shape[layer.input_axis]);
    let is_by_input =
        [layer.output_axis, layer.input_axis].map(|axis| weight.strides()[axis] as usize) == [1, outputs];
    let elements = weight.to_slice_memory_order().filter(|all| !all.is_empty())?;
    if is_by_input {
        let mut largest = vec![0f32; outputs];
        let pairs = elements.chunks(inputs * outputs).flat_map(|matrix| matrix.chunks_exact(2 * outputs));
        for (first, second) in pairs.map(|rows| rows.split_at(outputs)) {
            for (largest, (a, b)) in largest.iter_mut().zip(first.iter().zip(second)) {
                *largest = largest.max((a + b).abs());
            }
        }
        return Some(largest);
    }
    // The kernel runs through the inputs of one tap, and then of the next.
    let (taps, mut in_order) = (elements.len() / outputs / inputs, Vec::new());
    let largest_sum = |own: &[f32]| {
        in_order.clear();
        (0..taps).for_each(|tap| in_order.extend(own[tap..].iter().step_by(taps)));
        in_order.as_chunks().0.iter().map(|&[a, b]: &[f32; 2]| (a + b).abs()).fold(0.0, f32::max)
    };
    Some(elements.chunks(inputs * taps).map(largest_sum).collect())
}
