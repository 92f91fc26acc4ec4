//! What a program builds is held to the table of ops. What a file brought along is not.

use regraft_graph::def::{AttrDef, NodeDef};
use regraft_graph::{Builder, DType, Expr, Fact, Graph, Op, OpKind, Patch, Result, Tensor};

use crate::edit;
use crate::samples::{chain, graph, node, scope};

fn built(opset: i64, body: impl FnOnce(Expr) -> Expr) -> Result<Graph> {
    let b = Builder::with_opset(opset);
    b.output("y", body(b.input("x", Fact::new(DType::F32, [2, 2]))));
    b.finish()
}

fn refusal(opset: i64, op: impl Into<Op>) -> String {
    built(opset, |x| x.apply(op)).unwrap_err().to_string()
}

#[test]
fn an_op_is_built_only_in_the_opsets_that_have_it() {
    assert_eq!(
        refusal(18, OpKind::Gelu),
        "node `y` (Gelu): this op needs opset 20 or later, and the graph has opset 18"
    );
    built(20, |x| x.apply(OpKind::Gelu)).unwrap().validate().unwrap();

    let upsample = |opset| built(opset, |x| x.apply_with(OpKind::Upsample, Tensor::vector([1f32, 2.0])));
    upsample(9).unwrap().validate().unwrap();
    assert!(upsample(10).unwrap_err().to_string().contains("this op needs an opset below 10"));
}

#[test]
fn a_node_is_built_only_with_the_slots_and_attributes_that_onnx_demands() {
    let fault = |body: fn(Expr) -> Expr| built(18, body).unwrap_err().to_string();
    assert!(fault(|x| x.builder().op(OpKind::Relu, [x, x])).contains("takes at most 1"));
    assert!(fault(|x| x.builder().op(OpKind::Concat, [x, x])).contains("needs the attribute `axis`"));
    let top = built(18, |x| x.builder().op(OpKind::TopK, [x, x.builder().constant([1i64])])).unwrap();
    assert_eq!(top.nodes().next().unwrap().outputs().len(), 2);
}

#[test]
fn a_builder_that_was_given_no_opset_takes_the_one_that_its_ops_need() {
    let opset = |ops: &[Op]| {
        let b = Builder::new();
        let x = b.input("x", Fact::new(DType::F32, [2]));
        b.output("y", ops.iter().fold(x, |x, op| x.apply(op.clone())));
        b.finish().map(|graph| graph.opset())
    };
    assert_eq!(opset(&[OpKind::Relu.into()]).unwrap(), 18);
    assert_eq!(opset(&[OpKind::Gelu.into()]).unwrap(), 20);
    assert_eq!(opset(&[Op::new(OpKind::Cast).with("to", 1).with("saturate", 0)]).unwrap(), 19);
    assert_eq!(opset(&[OpKind::Gelu.into(), OpKind::parse("", "Hardmax").into()]).unwrap(), 20);
}

#[test]
fn a_setting_is_built_only_in_the_form_that_the_opset_has() {
    let start = Op::new(OpKind::Shape).with("start", 1);
    assert!(refusal(14, start.clone()).contains("`start` as an attribute needs opset 15 or later"));
    built(15, |x| x.apply(start)).unwrap();

    let axes = Op::new(OpKind::ReduceMean).with("axes", [0]);
    assert!(refusal(18, axes.clone()).contains("`axes` as an attribute needs an opset below 18"));
    built(17, |x| x.apply(axes)).unwrap();

    let error = built(17, |x| x.apply_with(OpKind::ReduceMean, Tensor::vector([0i64]))).unwrap_err();
    assert!(error.to_string().contains("`axes` as an input needs opset 18 or later"), "{error}");
}

#[test]
fn an_attribute_needs_a_known_name_and_its_type() {
    assert_eq!(
        refusal(18, Op::new(OpKind::LeakyRelu).with("alpha", 1)),
        "node `leakyrelu` (LeakyRelu): its attribute `alpha` must be a float"
    );
    assert_eq!(
        refusal(18, Op::new(OpKind::Softmax).with("axes", 0)),
        "node `softmax` (Softmax): it has no attribute `axes`; it takes `axis`"
    );
    built(18, |x| x.apply(Op::new(OpKind::parse("com.example", "Any")).with("axes", 0))).unwrap();
}

#[test]
fn a_patch_is_held_to_the_attributes_however_it_makes_a_node() {
    let wrong = || Op::new(OpKind::LeakyRelu).with("alpha", 1);
    let mut graph = built(18, |x| x.relu()).unwrap();
    let added = edit(&mut graph, "y", |_, y, patch| patch.insert_after(y, patch.value(y).apply(wrong())));
    let redefined = edit(&mut graph, "y", |_, y, patch| {
        let node = y.producer().unwrap();
        patch.redefine(node, wrong(), patch.inputs_of(node));
    });
    let patch = Patch::new(&graph).evaluating(regraft_runtime::evaluate);
    patch.output("computed", patch.constant(Tensor::scalar(-1f32)).apply(wrong()));
    for result in [added, redefined, graph.apply(patch)] {
        assert!(result.unwrap_err().to_string().ends_with("`alpha` must be a float"));
    }
}

#[test]
fn a_graph_is_invalid_once_a_patch_has_added_an_op_that_its_opset_lacks() {
    let mut graph = chain();
    let (patch, y) = (Patch::new(&graph), graph.value_named("y").unwrap());
    patch.insert_after(y, patch.value(y).apply(OpKind::Gelu).named("late"));
    graph.apply(patch).unwrap();
    let error = graph.validate().unwrap_err().to_string();
    assert!(error.starts_with("node `late` (Gelu): this op needs opset 20 or later"), "{error}");
}

#[test]
fn what_was_odd_in_a_file_stays_valid_and_can_be_rebuilt() {
    let odd = NodeDef { attrs: vec![("legacy".into(), AttrDef::Int(1))], ..node("y = Gelu x") };
    let mut graph = graph(scope(&["x"], vec![odd], &["y"])).unwrap();
    edit(&mut graph, "y", |_, y, patch| {
        let node = y.producer().unwrap();
        patch.replace(y, patch.rebuild(node, node.op().clone(), [-patch.input_of(node, 0).unwrap()]));
    })
    .unwrap();
    assert_eq!(graph.node_named("Y").unwrap().op().int("legacy"), Some(1));
    graph.extract(&["x"], &["y"]).unwrap().validate().unwrap();
}
