//! Making a graph, with the builder or from a definition.

use regraft_graph::{Builder, DType, Expr, Fact, Tensor};

use crate::nodes;
use crate::samples::{graph, network, node, scope, vector};

#[test]
fn scopes_and_devices_hold_only_inside_their_closures() {
    let graph = network();
    graph.validate().unwrap();
    let placed: Vec<_> = graph.nodes().map(|node| (node.label(), node.device())).take(3).collect();
    assert_eq!(placed, [("stem/conv", Some("gpu:0")), ("stem/activation/clip", None), ("add", None)]);
}

#[test]
fn the_better_claim_gets_a_name_and_the_others_a_suffix() {
    let b = Builder::new();
    let early = b.constant(Tensor::scalar(1f32)).named("x");
    let x = b.input("x", vector());
    b.output("y", (x.relu().relu() + early).named("relu").exp());
    let expected = ["relu_1 = Relu(x)", "relu_2 = Relu(relu_1)", "relu = Add(relu_2, x_1)", "y = Exp(relu)"];
    assert_eq!(nodes(&b.finish().unwrap()), expected);
}

#[test]
fn ops_take_the_form_of_the_opset() {
    let build = |opset| {
        let b = Builder::with_opset(opset);
        b.output("y", b.input("x", vector()).clip(0.0, 6.0).unsqueeze(&[0]).sum(&[1]).mean(&[0]));
        let graph = b.finish().unwrap();
        graph.nodes().map(|node| node.inputs().len()).collect::<Vec<_>>()
    };
    assert_eq!([9, 11, 13, 18].map(build), [[1, 1, 1, 1], [3, 1, 1, 1], [3, 2, 2, 1], [3, 2, 2, 2]]);
}

#[test]
fn finish_reports_the_first_fault() {
    type Fault = for<'b> fn(&'b Builder, Expr<'b>);
    let faults: [Fault; 8] = [
        |b, x| _ = b.scope("head", || (x + Tensor::vector([1f32; 3])).reshape(&[-2])),
        |_, x| _ = x + Tensor::scalar(1i64),
        |b, _| _ = b.input("x", vector()),
        |b, x| (0..2).for_each(|_| b.output("y", x)),
        |b, x| b.update("train", x, x),
        |b, x| b.update("train", b.variable("v", Tensor::scalar(0f32)), x),
        |b, x| b.update_if(x, "train", b.variable("v", Tensor::vector([0f32; 2])), x),
        |b, _| _ = b.input("unknown", Fact::shaped(DType::Unknown, None)) * 2.0,
    ];
    let messages = faults.map(|fault| {
        let b = Builder::new();
        fault(&b, b.input("x", vector()));
        b.finish().unwrap_err().to_string()
    });
    insta::assert_snapshot!(messages.join("\n"));
}

#[test]
fn an_expression_of_another_builder_is_a_fault() {
    let (b, other) = (Builder::new(), Builder::new());
    let foreign = other.input("x", vector()).relu().relu().relu();
    b.output("y", b.input("x", vector()) + foreign);
    b.collect("foreign", foreign);
    assert!(b.finish().is_err());
}

#[test]
fn a_definition_is_sorted_or_refused() {
    let define = |lines: &[&str]| graph(scope(&["x"], lines.iter().copied().map(node).collect(), &["y"]));
    assert_eq!(nodes(&define(&["y = Neg a", "a = Relu x"]).unwrap()), ["a = Relu(x)", "y = Neg(a)"]);
    for (lines, message) in [
        (&["y = Neg a", "a = Relu y"][..], "the graph has a cycle: `Y` depends on itself"),
        (&["y = Neg a"], "node `Y` reads `a`, which nothing in its scope defines"),
        (&["y = Neg x", "y = Relu x"], "the name `y` is given twice"),
        (&[], "the output `y` reads `y`, which nothing in its scope defines"),
    ] {
        assert_eq!(define(lines).unwrap_err().to_string(), message);
    }
}
