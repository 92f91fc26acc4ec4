//! Parts that tests build their graphs from.

use std::path::{Path, PathBuf};

use regraft_graph::def::{AttrDef, NodeDef, ScopeDef};
use regraft_graph::{Builder, ConvOptions, DType, Expr, Fact, Graph, Op, OpKind, Tensor};
use regraft_passes::collections::TRAIN;
use regraft_runtime::{Interpreter, State, random_inputs};
use regraft_train::data::Data;

/// The graph with the inputs that `body` declares, and with its result as the output `y`.
pub fn build(body: impl FnOnce(&Builder) -> Expr<'_>) -> Graph {
    build_at(18, body)
}

pub fn build_at(opset: i64, body: impl FnOnce(&Builder) -> Expr<'_>) -> Graph {
    let b = Builder::with_opset(opset);
    b.output("y", body(&b));
    b.finish().unwrap()
}

pub fn input<'b>(b: &'b Builder, shape: &[usize]) -> Expr<'b> {
    b.input("x", Fact::new(DType::F32, shape.iter().copied()))
}

/// Distinct numbers in (-1, 1), which depend on `name` alone.
pub fn noise(name: &str, shape: &[usize]) -> Tensor {
    const MULTIPLIER: u64 = 6_364_136_223_846_793_005;
    let mut state = name.bytes().fold(1u64, |state, byte| state.wrapping_mul(MULTIPLIER) ^ u64::from(byte));
    Tensor::from_fn(shape, |_| {
        state = state.wrapping_mul(MULTIPLIER).wrapping_add(1);
        (state >> 40) as f32 / (1 << 23) as f32 - 1.0
    })
}

/// `tensor` with `f` applied to each position and element.
pub fn map(tensor: &Tensor, f: impl Fn(usize, f32) -> f32) -> Tensor {
    let elements = tensor.as_slice().unwrap();
    Tensor::from_fn(tensor.shape(), |i| f(i, elements[i]))
}

pub fn weight<'b>(b: &'b Builder, name: &str, shape: &[usize]) -> Expr<'b> {
    b.constant(noise(name, shape)).named(name)
}

/// γ, β, the mean and the variance of a batch norm that reads `x`.
pub fn statistics(x: Expr<'_>) -> [Expr<'_>; 4] {
    let channels = x.fact().shape().unwrap()[1].size().unwrap();
    [("gamma", 0.0), ("beta", 0.0), ("mean", 0.0), ("variance", 1.5)].map(|(name, centre)| {
        let tensor = map(&noise(name, &[channels]), |_, x| x + centre).cast(x.dtype()).unwrap();
        x.builder().constant(tensor).named(name)
    })
}

pub fn norm(x: Expr<'_>) -> Expr<'_> {
    x.batch_norm(statistics(x), 1e-3)
}

/// A 3×3 convolution called `name`, with a bias. It keeps its result within the default range of ±6.
pub fn conv<'b>(x: Expr<'b>, name: &str, outputs: usize) -> Expr<'b> {
    let (b, inputs) = (x.builder(), x.fact().shape().unwrap()[1].size().unwrap());
    let kernel = map(&noise(name, &[outputs, inputs, 3, 3]), |_, x| x / (inputs as f32).sqrt() / 2.0);
    let kernel = b.constant(kernel).named(&format!("{name}.weight"));
    let bias = weight(b, &format!("{name}.bias"), &[outputs]);
    x.conv(kernel, Some(bias), ConvOptions::default().padding(1)).named(name)
}

/// A stem, a MaxPool, a residual block and a classifier.
pub fn residual_network() -> Graph {
    build(|b| {
        let pool = Op::new(OpKind::MaxPool).with("kernel_shape", [2, 2]).with("strides", [2, 2]);
        let pooled = conv(input(b, &[2, 3, 8, 8]), "stem", 4).relu().apply(pool).named("pooled");
        let block = (conv(conv(pooled, "first", 4).relu(), "second", 4) + pooled).relu().named("block");
        let features = block.apply(OpKind::GlobalAveragePool).apply(OpKind::Flatten).named("features");
        let parameters = [weight(b, "fc.weight", &[5, 4]), weight(b, "fc.bias", &[5])];
        b.op(Op::new(OpKind::Gemm).with("transB", true), [features, parameters[0], parameters[1]])
    })
}

/// Three Convs with batch norms, the second with a bypass, and a classifier. The first two lie under `body/`.
pub fn normalised_network() -> Graph {
    fn layer<'b>(x: Expr<'b>, name: &str) -> Expr<'b> {
        x.builder().scope(name, || norm(conv(x, "conv", 4)).named("norm"))
    }
    build(|b| {
        let stem = layer(input(b, &[4, 3, 6, 6]), "body/stem").relu().named("body/stem/relu");
        let block = (layer(stem, "body/block") + stem).clip(0.0, 6.0).named("body/block/relu");
        let features = layer(block, "head").relu().named("head/relu").apply(OpKind::Flatten);
        let kernel = b.constant(map(&noise("fc", &[144, 5]), |_, x| x / 12.0)).named("fc.weight");
        b.op(OpKind::Gemm, [features, kernel, weight(b, "fc.bias", &[5])])
    })
}

/// The state of a training graph after this many steps on random batches, without an optimizer.
pub fn state_after(graph: &Graph, steps: u64) -> State {
    let (interpreter, mut state) = (Interpreter::new(graph), State::of(graph));
    for seed in 0..steps {
        interpreter.with().state(&mut state, &[TRAIN]).run(&random_inputs(graph, 4, seed).unwrap()).unwrap();
    }
    state
}

/// `graph` with its nodes from `first` on moved into both branches of an If.
pub fn in_branches(graph: &Graph, first: usize) -> Graph {
    let mut def = graph.to_def();
    let main = &mut def.main;
    let mut branch = ScopeDef {
        inputs: Vec::new(),
        constants: Vec::new(),
        nodes: main.nodes.split_off(first),
        hints: Vec::new(),
        ..main.clone()
    };
    branch.outputs[0].name = branch.outputs[0].value.clone();
    main.hints.clear();
    main.inputs.push(("condition".into(), Fact::shaped(DType::Bool, Some(Vec::new()))));
    (main.outputs[0].name, main.outputs[0].value) = ("chosen".into(), "chosen".into());
    main.nodes.push(NodeDef {
        name: String::new(),
        op: "If".into(),
        inputs: vec!["condition".into()],
        outputs: vec!["chosen".into()],
        attrs: ["then_branch", "else_branch"]
            .map(|name| (name.into(), AttrDef::Graph(branch.clone().into())))
            .into(),
        ..branch.nodes[0].clone()
    });
    Graph::from_def(def).unwrap()
}

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures").join(name)
}

pub fn json(name: &str) -> serde_json::Value {
    serde_json::from_slice(&std::fs::read(fixture(name)).unwrap()).unwrap()
}

/// The model `STEM.onnx`, and a way to get the arrays of `STEM.npz`.
pub fn golden(stem: &str) -> (Graph, impl Fn(&str) -> Tensor + use<>) {
    let data = Data::open(fixture(&format!("{stem}.npz"))).unwrap();
    let array = move |key: &str| data.array(key).unwrap().unwrap_or_else(|| panic!("there is no `{key}`"));
    (regraft_onnx::load(fixture(&format!("{stem}.onnx"))).unwrap(), array)
}

/// The op on `x` and on constant lists of integers.
pub fn with_lists<'b>(x: Expr<'b>, op: impl Into<Op>, lists: &[&[i64]]) -> Expr<'b> {
    let lists = lists.iter().map(|&list| x.builder().constant(Tensor::vector(list)));
    x.builder().op(op, [x].into_iter().chain(lists))
}
