//! Scales, shifts and batch norms, folded into a norm beside them or into the layer after them.

use regraft_graph::{Builder, ConvOptions, DType, Expr, Op, OpKind};
use regraft_passes::optimize;

use crate::check::check_optimize;
use crate::samples::{build, conv, input, noise, norm, weight};

fn image(b: &Builder) -> Expr<'_> {
    input(b, &[2, 4, 4, 4])
}

#[test]
fn a_batch_norm_takes_in_its_neighbours() {
    let both_sides =
        build(|b| norm(image(b) / weight(b, "s", &[4, 1, 1]) - 0.5) * -2.0 + weight(b, "t", &[1, 4, 1, 1]));
    check_optimize([
        ("around_a_norm", both_sides, "fold-into-norm", 1),
        ("two_norms", build(|b| norm(norm(image(b)))), "fold-into-norm", 1),
    ]);
    let mut along_width = build(|b| norm(image(b) * 0.0) * weight(b, "s", &[4]));
    assert_eq!(optimize(&mut along_width).unwrap().changes(), 0);
}

#[test]
fn a_layer_takes_in_what_comes_before_it() {
    let grouped =
        build(|b| norm(image(b)).conv(weight(b, "w", &[6, 2, 3, 3]), None, ConvOptions::default().groups(2)));
    let gemm = |transposed: bool| {
        build(|b| {
            let op =
                Op::new(OpKind::Gemm).with("alpha", 0.5f32).with("beta", 2f32).with("transB", transposed);
            b.op(op, [norm(input(b, &[2, 3])), weight(b, "w", &[3, 3]), weight(b, "bias", &[3])])
        })
    };
    let rows = build(|b| (input(b, &[2, 3, 3]) * weight(b, "s", &[3])).matmul(weight(b, "w", &[3, 5])));
    let rule = "fold-into-next-layer";
    check_optimize([
        ("norm_before_grouped_conv", grouped, rule, 1),
        ("norm_before_gemm", gemm(false), rule, 1),
        ("norm_before_transposed_gemm", gemm(true), rule, 1),
        ("scale_before_padded_conv", build(|b| conv(image(b) / 4.0, "layer", 2)), rule, 1),
        ("scale_before_matmul", rows, rule, 1),
        ("kept_shift_before_padded_conv", build(|b| conv(image(b) + 1.0, "layer", 2)), "", 2),
    ]);
}

#[test]
fn a_batch_norm_before_padding_stays_and_says_why() {
    let log = optimize(&mut build(|b| conv(norm(image(b)), "layer", 2))).unwrap();
    assert_eq!(log.changes(), 0);
    assert_eq!(log.skipped[1].reason, "`layer` pads with zeros, which the shift would change");
}

#[test]
fn a_large_shared_weight_is_not_copied_for_a_scale() {
    let graph = build(|b| {
        let shared = weight(b, "w", &[128, 128]);
        ((input(b, &[2, 128]) * 2.0).matmul(shared) * 3.0).relu().matmul(shared)
    });
    check_optimize([("kept_scales_of_shared_weight", graph, "", 5)]);
}

#[test]
fn a_tiny_scale_stays_out_of_half_floats() {
    let graph = build(|b| {
        input(b, &[2, 4]).cast(DType::F16).matmul(noise("w", &[4, 4]).cast(DType::F16).unwrap()) * 1e-4
    });
    check_optimize([("kept_tiny_f16_scale", graph, "", 3)]);
}
