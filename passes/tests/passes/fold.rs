//! Which layers take a batch norm, a scale or a shift, and which decline.

use regraft_graph::{Builder, ConvOptions, DType, Expr, Fact, Graph, Op, OpKind, Tensor};
use regraft_passes::{Pruning, Scheme, fold_batch_norms, insert_fake_quant, insert_masks, optimize};

use crate::check::Expect::{Declines, Fires, Ignores};
use crate::check::{Expect, check, count, tensor};
use crate::samples::{build, conv, in_branches, input, noise, norm, statistics, weight};

const FOLDS: Expect = Fires("fold-batch-norm");

fn stem(b: &Builder) -> Expr<'_> {
    conv(input(b, &[2, 3, 5, 5]), "conv", 4)
}

#[test]
fn every_kind_of_layer_takes_a_batch_norm() {
    let grouped = |kind, groups: i64| Op::new(kind).with("group", groups).with("strides", [2, 1]);
    let gemm = || Op::new(OpKind::Gemm);
    let image = &[2, 4, 5, 5][..];
    // The op, and the shapes of its input, its weight and its bias.
    let layers: [(&str, Op, [&[usize]; 3]); 10] = [
        ("grouped", grouped(OpKind::Conv, 2), [image, &[6, 2, 3, 3], &[6]]),
        ("depthwise", grouped(OpKind::Conv, 4), [image, &[8, 1, 3, 3], &[8]]),
        ("conv_1d", OpKind::Conv.into(), [&[2, 4, 7], &[3, 4, 2], &[3]]),
        ("transposed", grouped(OpKind::ConvTranspose, 1), [image, &[4, 4, 2, 3], &[4]]),
        ("transposed_grouped", grouped(OpKind::ConvTranspose, 2), [image, &[4, 3, 2, 3], &[6]]),
        ("gemm", gemm(), [&[3, 4], &[4, 4], &[4]]),
        ("gemm_trans_b", gemm().with("transB", true), [&[3, 4], &[4, 4], &[1, 4]]),
        ("gemm_trans_a", gemm().with("transA", true), [&[4, 3], &[4, 5], &[]]),
        ("gemm_factors", gemm().with("alpha", 0.5f32).with("beta", -2f32), [&[3, 4], &[4, 5], &[5]]),
        ("gemm_row_bias", gemm(), [&[3, 4], &[4, 5], &[3, 1]]),
    ];
    for (name, op, [x, kernel, bias]) in layers {
        for (suffix, bias) in [("", None), ("_biased", Some(bias))] {
            let graph = build(|b| {
                let bias = bias.map(|shape| weight(b, "bias", shape));
                norm(b.op(op.clone(), [Some(input(b, x)), Some(weight(b, "weight", kernel)), bias]))
            });
            let folded = check(&format!("fold_{name}{suffix}"), &graph, fold_batch_norms, FOLDS);
            assert_eq!(folded.nodes().len(), 1, "{name}{suffix}");
        }
    }
}

#[test]
fn a_matmul_becomes_a_gemm() {
    let graph = build(|b| norm(input(b, &[3, 4]).matmul(weight(b, "weight", &[4, 4]))));
    assert_eq!(count(&check("fold_matmul", &graph, fold_batch_norms, FOLDS), OpKind::Gemm), 1);
}

#[test]
fn identities_and_a_second_batch_norm_do_not_stop_it() {
    let graph = build(|b| norm(norm(stem(b).apply(OpKind::Identity))));
    assert_eq!(check("fold_chain", &graph, fold_batch_norms, FOLDS).nodes().len(), 1);
}

#[test]
fn a_masked_weight_keeps_its_mask_and_its_zeros() {
    let mut graph = build(|b| norm(stem(b)));
    insert_masks(&mut graph, &Pruning::default().sparsity(0.5)).unwrap();
    let folded = check("fold_masked", &graph, fold_batch_norms, FOLDS);
    assert_eq!(count(&folded, OpKind::ApplyMask), 1);
    assert_eq!(tensor(&folded, "conv.weight/folded").count_zeros().unwrap(), 54);
}

#[test]
fn a_shared_weight_stays_as_it_is_for_its_other_layer() {
    let graph = build(|b| {
        let (x, shared) = (input(b, &[3, 4]), weight(b, "weight", &[4, 4]));
        norm(x.matmul(shared)).matmul(shared)
    });
    let folded = check("fold_shared", &graph, fold_batch_norms, FOLDS);
    assert_eq!(tensor(&folded, "weight"), noise("weight", &[4, 4]));
}

#[test]
fn half_floats_fold_unless_they_would_overflow() {
    let overflows = Declines("the parameters of `product` would not be finite in f16");
    for (name, gamma, expect) in [("fold_f16", 2.0, FOLDS), ("fold_f16_overflow", 1000.0, overflows)] {
        let graph = build(|b| {
            let full = |shape: &[usize], value| b.constant(Tensor::full(DType::F16, shape, value).unwrap());
            let x = b.input("x", Fact::new(DType::F16, [3, 2]));
            let product = x.matmul(full(&[2, 2], 300.0).named("weight")).named("product");
            product.batch_norm([gamma, 0.5, 0.25, 3.0].map(|value| full(&[2], value)), 1e-3)
        });
        check(name, &graph, fold_batch_norms, expect);
    }
}

fn quantized_dense(scheme: Scheme) -> Graph {
    let mut graph = build(|b| norm(input(b, &[2, 4]).matmul(weight(b, "weight", &[4, 4])).named("dense")));
    insert_fake_quant(&mut graph, &scheme).unwrap();
    graph
}

#[test]
fn a_grid_for_each_channel_is_scaled_with_its_weight() {
    check("fold_quantized", &quantized_dense(Scheme::default().weight_bits(4)), fold_batch_norms, FOLDS);
}

#[test]
fn a_batch_norm_that_stays_says_why() {
    let second_reader = build(|b| {
        let conv = stem(b);
        norm(conv) + conv.relu().named("other")
    });
    let training = build(|b| {
        let (conv, op) = (stem(b), Op::new(OpKind::BatchNormalization).with("training_mode", true));
        b.op(op, [conv].into_iter().chain(statistics(conv)))
    });
    let fed_mean = build(|b| {
        let conv = stem(b);
        let [gamma, beta, _, variance] = statistics(conv);
        conv.batch_norm([gamma, beta, b.input("fed", Fact::new(DType::F32, [4])), variance], 1e-3)
    });
    let fed_weight = build(|b| {
        let kernel = b.input("fed", Fact::new(DType::F32, [4, 3, 1, 1]));
        norm(input(b, &[2, 3, 5, 5]).conv(kernel, None, ConvOptions::default()))
    });
    let other_axis =
        build(|b| norm(input(b, &[2, 4, 4]).matmul(weight(b, "weight", &[4, 4])).named("dense")));

    for (name, graph, reason) in [
        ("second_reader", second_reader, "the output of `conv` is also read by node `other`"),
        ("training", training, "it normalises by each batch's own statistics"),
        ("no_layer", build(|b| norm(stem(b).relu())), "its input does not come from a layer with a weight"),
        ("fed_mean", fed_mean, "`fed` can change from run to run"),
        ("fed_weight", fed_weight, "the weight `fed` can change from run to run"),
        ("other_axis", other_axis, "axis 1 is not the channel axis of `dense`"),
        (
            "quantized",
            quantized_dense(Scheme::default().per_channel(false)),
            "the weight of `dense` is quantized",
        ),
    ] {
        check(&format!("unfolded_{name}"), &graph, fold_batch_norms, Declines(reason));
    }
}

#[test]
fn folding_works_within_a_subgraph_but_not_across_its_edge() {
    let graph = build(|b| norm(stem(b)));
    let within = check("fold_in_branch", &in_branches(&graph, 0), fold_batch_norms, Fires("fold-batch-norm"));
    assert_eq!(count(&within, OpKind::BatchNormalization), 0);

    let log = fold_batch_norms(&mut in_branches(&graph, 1)).unwrap();
    let reasons: Vec<_> = log.skipped.iter().map(|skipped| skipped.reason.as_str()).collect();
    assert_eq!((log.changes(), reasons), (0, vec!["`conv` lies outside its subgraph"; 2]));
}

#[test]
fn a_scale_or_shift_folds_only_if_it_follows_the_channels() {
    let folds = Fires("fold-scale-or-shift");
    // The output is [2, 4, 4, 4], so a vector of four fits its width as well as its channels.
    for (name, shape, expect) in [
        ("channels", &[4, 1, 1][..], folds),
        ("scalar", &[], folds),
        ("width", &[4], Ignores),
        ("higher_rank", &[1, 1, 1, 1, 1], Ignores),
    ] {
        let graph = build(|b| {
            weight(b, "shift", shape) + conv(input(b, &[2, 3, 4, 4]), "conv", 4) * weight(b, "scale", shape)
        });
        check(&format!("scale_and_shift_{name}"), &graph, optimize, expect);
    }
}
