//! What patterns match, and what they say when they nearly do.

use regraft_graph::pattern::{Pattern, any, constant, op, op_with_more};
use regraft_graph::{Builder, DType, Expr, Fact, OpKind, Skip, Tensor};

/// The name of the capture `x` in a match of the value that `body` makes of the inputs `a` and `b`.
fn matched(
    pattern: &Pattern,
    body: impl for<'b> FnOnce(Expr<'b>, Expr<'b>) -> Expr<'b>,
) -> Result<String, Skip> {
    let builder = Builder::new();
    let [a, b] = ["a", "b"].map(|name| builder.input(name, Fact::new(DType::F32, [2])));
    builder.output("y", body(a, b));
    let graph = builder.finish().unwrap();
    pattern.matches(graph.node_named("y").unwrap()).map(|found| found["x"].name().to_owned())
}

fn because(reason: &str) -> Result<String, Skip> {
    Err(Skip::because(reason))
}

#[test]
fn commutative_ops_match_either_way_round_and_others_do_not() {
    let swish = any("x") * any("x").apply(OpKind::Sigmoid);
    assert_eq!(matched(&swish, |_, b| b * b.sigmoid()).unwrap(), "b");
    assert_eq!(matched(&swish, |a, _| a.sigmoid() * a).unwrap(), "a");
    assert_eq!(matched(&swish, |a, _| a.tanh() * a), Err(Skip::NoMatch));
    assert_eq!(matched(&swish, |a, b| a * b.sigmoid()), because("x would be both `a` and `b`"));
    assert_eq!(matched(&(any("x") - 1.0), |a, _| 1.0 - a), because("`a` is not the constant 1"));
}

#[test]
fn a_number_is_matched_to_its_precision_and_may_not_add_axes() {
    let third = any("x") * (1.0 / 3.0);
    assert!(matched(&third, |a, _| a * Tensor::vector([1f32 / 3.0])).is_ok());
    assert!(matched(&third, |a, _| a * 0.3333).is_err());
    assert!(matched(&third, |a, _| a * Tensor::from_fn(&[1, 1], |_| 1f32 / 3.0)).is_err());
}

#[test]
fn a_failed_condition_is_the_reason() {
    let matrix = any("x").when("a matrix", |x| x.fact().rank() == Some(2));
    assert_eq!(matched(&matrix.apply(OpKind::Relu), |a, _| a.relu()), because("`a` is not a matrix"));
    assert_eq!(matched(&(any("x") / constant("c")), |a, b| a / b), because("`b` is not a constant"));
}

#[test]
fn inner_values_have_no_other_reader_unless_they_are_shared() {
    fn leaking<'b>(a: Expr<'b>, _: Expr<'b>) -> Expr<'b> {
        let inner = a.exp().named("inner");
        a.builder().output("other", inner.tanh());
        inner.relu()
    }
    let inner = any("x").apply(OpKind::Exp);
    assert_eq!(
        matched(&inner.clone().apply(OpKind::Relu), leaking),
        because("`inner` is also read by node `other`")
    );
    assert!(matched(&inner.shared().apply(OpKind::Relu), leaking).is_ok());
}

#[test]
fn further_inputs_must_be_allowed() {
    assert_eq!(matched(&op(OpKind::Clip, [any("x")]), |a, _| a.clip(0.0, 1.0)), Err(Skip::NoMatch));
    assert!(matched(&op_with_more(OpKind::Clip, [any("x")]), |a, _| a.clip(0.0, 1.0)).is_ok());
}
