//! Giving each output's name to its value, as ONNX needs.

use std::borrow::Cow;

use regraft_graph::def::NodeDef;

use crate::nodes;
use crate::samples::{chain, graph, if_node, node, scope};

#[track_caller]
fn check(before: Vec<NodeDef>, outputs: &[&str], after: &[&str]) {
    let graph = graph(scope(&["x"], before, outputs)).unwrap();
    let named = graph.with_named_outputs().unwrap();
    named.validate().unwrap();
    assert!(
        named
            .outputs()
            .zip(graph.outputs())
            .all(|(new, old)| new.name == old.name && new.name == new.value.name())
    );
    assert_eq!(nodes(&named), after);
}

#[test]
fn a_graph_that_is_named_already_is_not_copied() {
    assert!(matches!(chain().with_named_outputs(), Ok(Cow::Borrowed(_))));
}

#[test]
fn values_are_renamed_where_possible() {
    let two = || vec![node("a = Relu x"), node("b = Neg a")];
    check(two(), &["y=b"], &["a = Relu(x)", "y = Neg(a)"]);
    check(two(), &["a=b"], &["a_1 = Relu(x)", "a = Neg(a_1)"]);
    check(two(), &["a=b", "b=a"], &["b = Relu(x)", "a = Neg(b)"]);
}

#[test]
fn an_input_or_a_shared_value_gets_an_identity() {
    check(vec![], &["x", "y=x"], &["y = Identity(x)"]);
    check(vec![node("a = Relu x")], &["y=a", "z=a"], &["y = Relu(x)", "z = Identity(y)"]);
    check(vec![node("a = Relu x")], &["y=a", "a"], &["a = Relu(x)", "y = Identity(a)"]);
}

#[test]
fn a_subgraph_returns_only_its_own_values() {
    let branch = || scope(&[], vec![], &["out=x"]);
    let after = ["out = Identity(x)", "out_1 = Identity(x)", "y = If(x)"];
    check(vec![if_node("y = If x", branch(), branch())], &["y"], &after);
}

#[test]
fn a_renamed_value_is_not_hidden_from_the_subgraphs_that_read_it() {
    let branch = || scope(&[], vec![node("y = Neg a")], &["y"]);
    let after = ["y = Relu(x)", "y_3 = Neg(y)", "y_4 = Neg(y)", "z = If(x)"];
    check(vec![node("a = Relu x"), if_node("z = If x", branch(), branch())], &["y=a", "z"], &after);
}

#[test]
fn an_output_cannot_take_the_name_of_an_input() {
    let graph = graph(scope(&["x"], vec![node("a = Relu x")], &["x=a"])).unwrap();
    assert_eq!(graph.with_named_outputs().unwrap_err().to_string(), "the name `x` is given twice");
}
