//! Folding batch norms that use batch statistics, into every kind of layer.

use regraft_graph::{Builder, Expr, Graph, Op, OpKind};
use regraft_passes::collections::{TRAIN, TRAINABLE};
use regraft_passes::{
    GraphOptions, Scheme, create_eval_graph, create_training_graph, eval_mode, fold_batch_norms, train_mode,
};
use regraft_runtime::{Interpreter, State, Tensors, gradients, random_inputs};

use crate::check::Expect::{Declines, Fires};
use crate::check::{assert_close, check, count};
use crate::samples::{build, conv, input, noise, norm, state_after, weight};

type Body = for<'b> fn(&'b Builder) -> Expr<'b>;

fn stem(b: &Builder) -> Expr<'_> {
    conv(input(b, &[2, 3, 5, 5]), "conv", 4)
}

fn layer<'b>(b: &'b Builder, op: Op, [x, kernel, bias]: [&[usize]; 3]) -> Expr<'b> {
    b.op(op, [input(b, x), weight(b, "weight", kernel), weight(b, "bias", bias)]).named("layer")
}

/// All that one step computes: the output, the gradients, and the state after it.
fn step(graph: &Graph) -> Tensors {
    let sources: Vec<_> = graph.inputs().chain(graph.collection(TRAINABLE)).map(|x| x.name()).collect();
    let mut feeds = random_inputs(graph, 1, 0).unwrap();
    let shape = graph.value_named("y").unwrap().fact().sizes().unwrap();
    feeds.insert("y.seed".into(), noise("upstream", &shape));
    let (interpreter, mut state) =
        (Interpreter::new(&gradients(graph, &["y"], &sources).unwrap()), State::of(graph));
    let mut results = interpreter.with().state(&mut state, &[TRAIN]).run(&feeds).unwrap();
    results.extend(state.iter().map(|(name, tensor)| (name.to_owned(), tensor.clone())));
    results
}

#[test]
fn a_step_is_the_same_folded_and_unfolded() {
    let cases: [(&str, Body); 7] = [
        ("bias", |b| norm(stem(b))),
        ("identity", |b| norm(stem(b).apply(OpKind::Identity))),
        ("matmul", |b| norm(input(b, &[6, 4]).matmul(weight(b, "weight", &[4, 3])))),
        ("gemm", |b| {
            let gemm = Op::new(OpKind::Gemm).with("transB", true).with("alpha", 0.5f32).with("beta", -2f32);
            norm(layer(b, gemm, [&[6, 4], &[3, 4], &[3]]))
        }),
        ("gemm_wide_bias", |b| norm(layer(b, OpKind::Gemm.into(), [&[6, 4], &[4, 3], &[1, 3]]))),
        ("transposed", |b| {
            let grouped = Op::new(OpKind::ConvTranspose).with("group", 2);
            norm(layer(b, grouped, [&[2, 4, 3, 3], &[4, 3, 2, 2], &[6]]))
        }),
        ("second_reader", |b| {
            let conv = stem(b);
            norm(conv) + conv.tanh()
        }),
    ];
    for (name, body) in cases {
        let mut unfolded = build(body);
        train_mode(&mut unfolded).unwrap();
        let folded =
            check(&format!("train_fold_{name}"), &unfolded, fold_batch_norms, Fires("fold-batch-norm"));
        let got = step(&folded);
        for (key, want) in step(&unfolded) {
            assert_close(&format!("{name}: {key}"), &want, &got[&key], 2e-5);
        }
    }
}

#[test]
fn what_cannot_fold_in_one_mode_folds_in_neither() {
    let row_bias: Body = |b| norm(layer(b, OpKind::Gemm.into(), [&[6, 4], &[4, 3], &[6, 1]]));
    let left_weight: Body =
        |b| norm(weight(b, "weight", &[3, 4]).matmul(input(b, &[2, 4, 5])).named("layer"));
    for (name, body, reason) in [
        ("row_bias", row_bias, "the bias of `layer` is no vector"),
        ("left_weight", left_weight, "the MatMul `layer` cannot take a bias"),
    ] {
        let mut graph = build(body);
        train_mode(&mut graph).unwrap();
        check(&format!("train_unfolded_{name}"), &graph, fold_batch_norms, Declines(reason));
        eval_mode(&mut graph).unwrap();
        check(&format!("eval_unfolded_{name}"), &graph, fold_batch_norms, Declines(reason));
    }
}

#[test]
fn a_bias_in_a_node_of_its_own_does_not_stop_it() {
    let model =
        build(|b| norm(input(b, &[6, 4]).matmul(weight(b, "weight", &[4, 3])) + weight(b, "bias", &[3])));
    let options = GraphOptions::default().scheme(Scheme::default().keep_float("weight"));
    let [folded, evaluation] =
        [create_training_graph, create_eval_graph].map(|create| create(&model, &options, &[]).unwrap().0);
    assert_eq!([&folded, &evaluation].map(|graph| count(graph, OpKind::BatchNormalization)), [0, 0]);

    let mut unfolded = model.copy();
    train_mode(&mut unfolded).unwrap();
    let got = step(&folded);
    for (key, want) in step(&unfolded) {
        assert_close(&key, &want, &got[&key], 2e-5);
    }
}

#[test]
fn once_frozen_it_computes_as_in_inference_and_runs_the_layer_once() {
    let model = build(|b| norm(stem(b)));
    let options = GraphOptions::default().scheme(Scheme::default().keep_float("conv"));
    let (graph, _) = create_training_graph(&model, &options.freeze_batch_norm_delay(Some(3)), &[]).unwrap();
    let [first, second, third] = [1, 2, 3].map(|steps| state_after(&graph, steps));
    assert_ne!(first.get("mean"), second.get("mean"));
    assert_eq!([second.get("mean"), second.get("variance")], [third.get("mean"), third.get("variance")]);

    let mut feeds = random_inputs(&model, 1, 7).unwrap();
    feeds.extend(["mean", "variance"].map(|name| (name.to_owned(), second.get(name).unwrap().clone())));
    let (mut state, mut profile) = (second, Default::default());
    let interpreter = Interpreter::new(&graph);
    let got = interpreter.with().state(&mut state, &[TRAIN]).profile(&mut profile).run(&feeds).unwrap();
    assert_close("y", &Interpreter::new(&model).run(&feeds).unwrap()["y"], &got["y"], 2e-5);
    assert!(profile.by_op().iter().all(|&(op, _)| op != "Moments"), "{profile:?}");
}
