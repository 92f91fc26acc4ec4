//! Ops from their parts.

use std::f64::consts::{FRAC_2_PI, SQRT_2};

use regraft_graph::{Builder, ConvOptions, Expr, Op, OpKind, Tensor};

use crate::check::check_optimize;
use crate::samples::{build, build_at, conv, input, weight, with_lists};

fn x(b: &Builder) -> Expr<'_> {
    input(b, &[2, 6, 6])
}

fn normalised(x: Expr<'_>, axes: [i64; 2]) -> Expr<'_> {
    let centered = x - x.reduce(OpKind::ReduceMean, &axes[..1], true);
    centered / (centered.pow(2.0).reduce(OpKind::ReduceMean, &axes[1..], true) + 1e-3).sqrt()
}

fn gelu(x: Expr<'_>, root: f64) -> Expr<'_> {
    (x * 0.5) * (1.0 + (x / root).apply(OpKind::Erf))
}

fn hard_swish(b: &Builder) -> Expr<'_> {
    let x = x(b) * 5.0;
    x * (x + 3.0).clip(0.0, 6.0) / 6.0
}

#[test]
fn parts_are_fused_where_the_opset_has_the_op() {
    let layer_norm =
        build(|b| normalised(x(b), [-1, 2]) * weight(b, "gamma", &[6]) + weight(b, "beta", &[6]));
    let tanh_gelu = build_at(20, |b| {
        let x = x(b);
        x * (0.5 * (((x + x * (x * (0.044715 * x))) * FRAC_2_PI.sqrt()).tanh() + 1.0))
    });
    let gate = build(|b| (conv(input(b, &[1, 2, 4, 4]), "layer", 2) + 3.0).clip(0.0, 6.0) / 6.0);
    check_optimize([
        ("layer_norm", layer_norm, "fuse-layer-norm", 1),
        ("gelu", build_at(20, |b| gelu(x(b), SQRT_2)), "fuse-gelu", 1),
        ("tanh_gelu", tanh_gelu, "fuse-gelu", 1),
        ("hard_swish", build(hard_swish), "fuse-hard-swish", 2),
        ("hard_swish_at_opset_12", build_at(12, hard_swish), "fuse-hard-sigmoid", 3),
        ("hard_sigmoid_after_a_layer", gate, "fuse-hard-sigmoid", 2),
        ("kept_gelu_at_opset_18", build(|b| gelu(x(b), SQRT_2)), "", 5),
        ("kept_layer_norm_at_opset_16", build_at(16, |b| normalised(x(b), [-1, -1])), "", 7),
    ]);
}

#[test]
fn what_only_looks_like_an_op_stays() {
    check_optimize([
        ("kept_other_root", build_at(20, |b| gelu(x(b), 1.4)), "", 5),
        ("kept_middle_axis", build_at(17, |b| normalised(x(b), [1, 1])), "", 7),
        ("kept_mixed_axes", build_at(17, |b| normalised(x(b), [2, 1])), "", 7),
    ]);
}

#[test]
fn a_layer_takes_in_padding_a_bias_and_a_transpose() {
    fn padded<'b>(b: &'b Builder, mode: &str, pads: &[i64], options: ConvOptions) -> Expr<'b> {
        let x = with_lists(input(b, &[1, 2, 5, 5]), Op::new(OpKind::Pad).with("mode", mode), &[pads]);
        x.conv(weight(b, "w", &[3, 2 + pads[1] as usize, 3, 3]), None, options)
    }
    let (spatial, plain) = ([0, 0, 1, 0, 0, 0, 2, 3], ConvOptions::default);
    let gemm = build(|b| {
        let x = input(b, &[3, 4]);
        x.transpose(&[1, 0]).matmul(x.exp()) + Tensor::vector([1f32, 2.0, 3.0, 4.0])
    });
    let widening = build(|b| input(b, &[1, 4]).matmul(weight(b, "w", &[4, 3])) + weight(b, "bias", &[2, 3]));
    check_optimize([
        (
            "pad_into_conv",
            build(|b| padded(b, "constant", &spatial, plain().padding(1).stride(2))),
            "fold-pad",
            1,
        ),
        ("gemm", gemm, "fuse-gemm", 2),
        ("kept_mirror_before_conv", build(|b| padded(b, "reflect", &spatial, plain())), "", 2),
        ("kept_pad_before_same", build(|b| padded(b, "constant", &spatial, ConvOptions::same())), "", 2),
        ("kept_pad_of_channels", build(|b| padded(b, "constant", &[0, 1, 0, 0, 0, 0, 0, 0], plain())), "", 2),
        ("kept_widening_bias", widening, "", 2),
    ]);
}

#[test]
fn parts_that_the_opset_has_no_op_for_stay_whole_before_a_layer() {
    let mut graph = build_at(13, |b| {
        let norm = normalised(x(b), [-1, 2]) * weight(b, "gamma", &[6]) + weight(b, "beta", &[6]);
        let hidden = norm.matmul(weight(b, "up", &[6, 6]));
        (hidden * (1.0 + (hidden / SQRT_2).apply(OpKind::Erf)) * 0.5).matmul(weight(b, "down", &[6, 6]))
    });
    let log = regraft_passes::optimize(&mut graph).unwrap();
    assert!(!log.applied.contains_key("fold-into-next-layer"), "{graph}");
}
