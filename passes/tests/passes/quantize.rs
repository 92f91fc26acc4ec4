//! Where FakeQuant nodes go.

use regraft_graph::ops::FakeQuant;
use regraft_graph::{DType, Fact, Graph, Log, Op, OpKind, Tensor};
use regraft_passes::{Result, Scheme, finalize, insert_fake_quant};

use crate::check::Expect::{Approximates, Declines};
use crate::check::{Expect, check, count, refusal};
use crate::samples::{build, conv, in_branches, input, residual_network, weight};

/// Uncalibrated, the step is 12/255, which leaves inputs in (-1, 1) at 32 dB. Later roundings take their share.
const EIGHT_BITS: Expect = Approximates("insert-fake-quant", 28.0);

fn quantizing(scheme: Scheme) -> impl Fn(&mut Graph) -> Result<Log> {
    move |graph| insert_fake_quant(graph, &scheme)
}

/// The name and the width of each value that is quantized.
fn sites(graph: &Graph) -> Vec<(&str, u32)> {
    let sites =
        graph.nodes().filter_map(|node| Some((node.input(0)?.name(), node.view::<FakeQuant>().ok()?.bits)));
    let mut sites: Vec<_> = sites.collect();
    sites.sort_unstable();
    sites
}

#[test]
fn a_residual_block_is_rounded_before_its_add_and_after_each_rectifier() {
    let graph = check("quantize_network", &residual_network(), quantizing(Scheme::default()), EIGHT_BITS);
    let is_rounded = |name| sites(&graph).contains(&(name, 8));
    assert_eq!(["x", "pooled", "second", "block", "features"].map(is_rounded), [true; 5]);
    assert_eq!(["stem", "first", "y", "fc.bias"].map(is_rounded), [false; 4]);
}

#[test]
fn a_max_pool_stays_on_the_grid_of_its_input() {
    let mut graph = residual_network();
    insert_fake_quant(&mut graph, &Scheme::default()).unwrap();
    let [before, after] = ["relu/quant", "pooled/quant"].map(|name| graph.node_named(name).unwrap());
    assert_eq!([before.input(1), before.input(2)], [after.input(1), after.input(2)]);
}

#[test]
fn an_output_stays_in_float_though_a_layer_reads_it_rounded() {
    let graph = build(|b| {
        let hidden = conv(input(b, &[2, 3, 4, 4]), "first", 4);
        b.output("hidden", hidden);
        conv(hidden, "second", 2)
    });
    let quantized = check("quantize_outputs", &graph, quantizing(Scheme::default()), EIGHT_BITS);
    assert!(quantized.outputs().all(|output| *output.value.producer().unwrap().kind() == OpKind::Conv));
}

#[test]
fn a_shared_weight_gets_one_quantizer_for_each_output_axis() {
    let graph = build(|b| {
        let (x, shared) = (input(b, &[8, 4]), weight(b, "w", &[4, 4]));
        let transposed = Op::new(OpKind::Gemm).with("transB", true);
        x.matmul(shared) + x.relu().matmul(shared) + x.apply_with(transposed, shared)
    });
    let quantized = check("quantize_shared", &graph, quantizing(Scheme::default()), EIGHT_BITS);
    assert_eq!(sites(&quantized), [("relu", 8), ("w", 7), ("w", 7), ("x", 8)]);
}

#[test]
fn below_eight_bits_the_first_and_last_layers_keep_eight() {
    let mut graph = residual_network();
    insert_fake_quant(&mut graph, &Scheme::default().weight_bits(4).activation_bits(6)).unwrap();
    let (weights, activations): (Vec<_>, Vec<_>) =
        sites(&graph).into_iter().partition(|(name, _)| name.ends_with("weight"));
    assert_eq!(weights, [("fc.weight", 8), ("first.weight", 4), ("second.weight", 4), ("stem.weight", 8)]);
    assert_eq!(activations, [("features", 8), ("pooled", 6), ("relu_1", 6), ("x", 8)]);
}

#[test]
fn a_layer_that_stays_in_float_says_why() {
    let single = build(|b| conv(input(b, &[1, 3, 4, 4]), "conv", 2));
    let scheme = Scheme::default().keep_float("conv");
    check("float_by_pattern", &single, quantizing(scheme), Declines("it matches `conv`"));

    let doubles =
        build(|b| b.input("x", Fact::new(DType::F64, [2, 2])).matmul(Tensor::from_fn(&[2, 2], |i| i as f64)));
    check("float_by_type", &doubles, quantizing(Scheme::default()), Declines("its weight is f64, not f32"));

    let mut branching = in_branches(&single, 0);
    let log = insert_fake_quant(&mut branching, &Scheme::contrib()).unwrap();
    assert!(
        log.skipped[0].reason.ends_with("of the main graph") && count(&branching, OpKind::FakeQuant) == 0
    );
}

#[test]
fn bad_settings_and_models_are_refused() {
    let mut finalized = build(|b| input(b, &[2, 2]).matmul(weight(b, "w", &[2, 2])));
    insert_fake_quant(&mut finalized, &Scheme::default()).unwrap();
    finalize(&mut finalized).unwrap();
    let infinite = build(|b| {
        let finite = input(b, &[2, 1]).matmul(weight(b, "v", &[1, 1]));
        finite.matmul(b.constant(Tensor::from_fn(&[1, 1], |_| f32::INFINITY)).named("w"))
    });
    for (graph, scheme, message) in [
        (
            residual_network(),
            Scheme::default().weight_bits(1),
            "the weights' width is 1, but must be 2 to 16 bits",
        ),
        (residual_network(), Scheme::default().activation_bits(17), "the activations' width is 17"),
        (residual_network(), Scheme::default().keep_float("typo"), "`typo` matches no layer's name"),
        (finalized, Scheme::default(), "the model is quantized already"),
        (infinite, Scheme::default(), "the weight `w` holds NaN or infinity"),
    ] {
        let error = refusal(&graph, quantizing(scheme));
        assert!(error.starts_with(message), "{error}");
    }
}
