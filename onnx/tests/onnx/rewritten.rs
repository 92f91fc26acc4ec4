//! A graph that was built or changed still makes a valid file.

use prost::Message;
use regraft_graph::{Builder, DType, Fact, Graph, Op, OpKind, Patch, Tensor, dims};
use regraft_onnx::{from_bytes, to_bytes};

use crate::{assert_refused, load};

/// The fields that these tests look at, declared apart from the crate's own.
#[derive(Message)]
struct Model {
    #[prost(int64, tag = "1")]
    ir_version: i64,
    #[prost(string, tag = "2")]
    producer: String,
    #[prost(message, required, tag = "7")]
    graph: Scope,
    #[prost(message, repeated, tag = "8")]
    opsets: Vec<Named>,
}

#[derive(Message)]
struct Scope {
    #[prost(string, tag = "2")]
    name: String,
    #[prost(message, repeated, tag = "11")]
    inputs: Vec<Named>,
    #[prost(message, repeated, tag = "13")]
    value_info: Vec<Named>,
    #[prost(message, repeated, tag = "14")]
    annotations: Vec<Named>,
}

#[derive(Message)]
struct Named {
    #[prost(string, tag = "1")]
    name: String,
}

fn written(graph: &Graph) -> Model {
    Model::decode(&*to_bytes(graph).unwrap()).unwrap()
}

fn names(entries: &[Named]) -> Vec<&str> {
    entries.iter().map(|entry| &*entry.name).collect()
}

fn reloaded(graph: &Graph) -> Graph {
    from_bytes(to_bytes(graph).unwrap()).unwrap()
}

fn patched(mut graph: Graph, fill: impl FnOnce(&Graph, &Patch)) -> Graph {
    let patch = Patch::new(&graph);
    fill(&graph, &patch);
    graph.apply(patch).unwrap();
    graph
}

fn bypassed(graph: Graph, name: &str) -> Graph {
    patched(graph, |graph, patch| {
        let value = graph.value_named(name).unwrap();
        patch.replace(value, patch.input_of(value.producer().unwrap(), 0).unwrap());
    })
}

#[test]
fn a_built_graph_gets_what_a_model_must_have() {
    let b = Builder::new();
    let x = b.input("x", Fact::new(DType::F32, dims!["n", 2]));
    b.output("y", x.apply_with(OpKind::ApplyMask, 1.0).reshape(&[-1]));
    b.output("same", x);
    b.output("other", x.apply(OpKind::parse("com.example", "Other")));
    let graph = b.finish().unwrap();

    let model = written(&graph);
    assert_eq!((model.ir_version, &*model.producer, &*model.graph.name), (8, "regraft", "graph"));
    assert_eq!(names(&model.opsets), ["", "com.example", "regraft"]);
    let graph = reloaded(&graph);
    let outputs: Vec<_> =
        graph.outputs().map(|output| format!("{}: {}", output.name, output.declared)).collect();
    assert_eq!(outputs, ["y: f32[2*n]", "same: f32[n, 2]", "other: ?[..]"]);
}

#[test]
fn claims_about_a_value_go_with_it() {
    let model = written(&bypassed(load("odd.onnx"), "relu"));
    assert_eq!(names(&model.graph.value_info), ["odd", "nowhere"]);
    assert!(model.graph.annotations.is_empty());
}

#[test]
fn a_type_that_has_become_untrue_is_not_written() {
    let mut def = load("metadata.onnx").to_def();
    def.main.inputs[0].1 = Fact::new(DType::F32, [2, 5, 3]);
    let graph = Graph::from_def(def).unwrap();
    assert!(written(&graph).graph.value_info.is_empty());
    assert_eq!(reloaded(&graph).value_named("x").unwrap().fact().to_string(), "f32[2, 5, 3]");
}

#[test]
fn the_ir_version_rises_only_for_what_is_new() {
    let mut graph = load("loop.onnx");
    let with_int4 = patched(graph.copy(), |_, patch| {
        patch.output("q", patch.constant(Tensor::full(DType::I4, &[2], 1.0).unwrap()));
    });
    assert_eq!(written(&with_int4).ir_version, 10);
    graph.set_opset(19);
    assert_eq!(written(&graph).ir_version, 9);
    assert_eq!(written(&bypassed(load("odd.onnx"), "relu")).ir_version, 7);
}

#[test]
fn ir_3_stays_valid_when_constants_go_or_come() {
    let fewer = written(&bypassed(bypassed(load("ir3.onnx"), "y"), "y"));
    assert_eq!((fewer.ir_version, names(&fewer.graph.inputs)), (3, vec!["x", "w1"]));

    let more = written(&patched(load("ir3.onnx"), |graph, patch| {
        let y = graph.value_named("y").unwrap();
        patch.insert_after(y, patch.value(y) * 2.0);
    }));
    assert_eq!((more.ir_version, names(&more.graph.inputs)), (4, vec!["x"]));
}

#[test]
fn the_residue_of_an_attribute_does_not_outlive_it() {
    let graph = patched(load("odd.onnx"), |graph, patch| {
        let node = graph.node_named("odd").unwrap();
        let op = Op::new(node.kind().clone()).with("no_int", 5).with("two_values", "text");
        patch.replace(node.output(0).unwrap(), patch.rebuild(node, op, patch.inputs_of(node)));
    });
    let op = |graph: &Graph| graph.node_named("odd").unwrap().op().clone();
    assert_eq!(op(&reloaded(&graph)), op(&graph));
}

#[test]
fn a_function_goes_once_it_is_inlined() {
    let graph = load("metadata.onnx");
    let reloaded = |graph: &Graph| from_bytes(to_bytes(graph).unwrap()).unwrap();
    assert!(reloaded(&graph).has_functions());
    let inlined = reloaded(&graph.with_functions_inlined().unwrap());
    assert!(!inlined.has_functions());
    let leak = inlined.nodes().find(|node| *node.kind() == OpKind::LeakyRelu).unwrap();
    assert!(leak.op().float("alpha").is_some());
}

#[test]
fn the_domain_of_an_op_that_a_patch_adds_is_imported() {
    let graph = patched(load("ir3.onnx"), |graph, patch| {
        let y = graph.value_named("y").unwrap();
        patch.insert_after(y, patch.value(y).apply(OpKind::parse("com.microsoft", "Gelu")));
    });
    assert_eq!(names(&written(&graph).opsets), ["", "com.microsoft"]);
}

#[test]
fn an_op_that_a_patch_adds_must_be_in_the_opset() {
    let graph = patched(load("ir3.onnx"), |graph, patch| {
        let y = graph.value_named("y").unwrap();
        patch.insert_after(y, patch.value(y).apply(OpKind::Mish).named("late"));
    });
    assert_refused(to_bytes(&graph), "node `late` (Mish): this op needs opset 18 or later");
}

#[test]
fn sizes_that_a_patch_has_opened_are_declared_no_longer() {
    let original = load("metadata.onnx");
    assert!(!written(&original).graph.value_info.is_empty());
    let graph = patched(original, |graph, patch| {
        let x = graph.value_named("x").unwrap();
        let mut dims = x.fact().shape().unwrap().to_vec();
        dims.fill("open".into());
        patch.replace(x, patch.input("new", Fact::new(x.fact().dtype(), dims)));
    });
    assert!(written(&graph).graph.value_info.is_empty());
}
