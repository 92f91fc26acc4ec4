//! Wrong rules that one made-up input would let pass, and sound ones that wilder inputs must not fail.

use regraft::pattern::{any, op_with_more};
use regraft::{Builder, DType, Expr, Fact, Graph, OpKind, Rule, check, dims};

fn graph(fact: Fact, body: impl FnOnce(Expr) -> Expr) -> Graph {
    let b = Builder::new();
    b.output("y", body(b.input("x", fact)));
    b.finish().unwrap()
}

fn floats(count: usize) -> Fact {
    Fact::new(DType::F32, [count])
}

/// A rule that puts `new` of its first input in the place of each op of this kind.
fn swap(kind: OpKind, new: fn(Expr) -> Expr) -> Rule<'static> {
    Rule::replacing("swap", op_with_more(kind, [any("x")]), move |found, patch| {
        Ok(new(patch.value(found["x"])))
    })
}

#[track_caller]
fn assert_blamed(graph: &Graph, rule: Rule) {
    let error = check(graph, &[rule]).unwrap_err().to_string();
    assert!(error.starts_with("the rule `swap` at `y` changed what the model computes"), "{error}");
}

#[test]
fn a_rule_that_holds_only_for_small_inputs_is_blamed() {
    let relu = || swap(OpKind::Clip, |x| x.relu());
    assert_blamed(&graph(floats(4), |x| x.clip(0.0, 6.0)), relu());
    assert_blamed(&graph(Fact::new(DType::I32, [16]), |x| x.clip(0.0, 6.0)), relu());

    let beside_unknown = graph(floats(4), |x| {
        x.builder().output("other", x.apply(OpKind::parse("com.example", "Mystery")));
        x.clip(0.0, 6.0)
    });
    assert_blamed(&beside_unknown, relu());
}

#[test]
fn a_rule_that_holds_only_for_large_inputs_is_blamed() {
    let normalised = graph(floats(64), |x| x / ((x * x).mean(&[0]) + 1e-5).sqrt());
    let rule = Rule::replacing("swap", any("x") + 1e-5, |found, patch| Ok(patch.value(found["x"])));
    let error = check(&normalised, &[rule]).unwrap_err().to_string();
    assert!(error.starts_with("the rule `swap` at `add` changed"), "{error}");
}

#[test]
fn a_rule_that_holds_only_for_one_size_is_blamed() {
    let open = || Fact::new(DType::F32, dims!["batch", "height", "width"]);
    assert_blamed(&graph(open(), |x| x.mean(&[0])), swap(OpKind::ReduceMean, |x| x.sum(&[0]) / 2.0));
    assert_blamed(&graph(open(), |x| x.mean(&[2])), swap(OpKind::ReduceMean, |x| x.sum(&[2]) / 64.0));
    assert_blamed(
        &graph(open(), |x| x.abs()),
        swap(OpKind::Abs, |x| x.reshape(&[2, 64, 64]).pow(2.0).sqrt()),
    );
}

#[test]
fn inputs_on_which_the_original_overflows_are_left_out() {
    // The overflow does not reach the output, which is then 0.
    let spelled_out = graph(floats(64), |x| x / ((x.exp() + 1.0).log() + 1.0));
    let softplus = (any("x").apply(OpKind::Exp) + 1.0).apply(OpKind::Log);
    let rule =
        Rule::replacing("fuse", softplus, |found, patch| Ok(patch.value(found["x"]).apply(OpKind::Softplus)));
    assert!(check(&spelled_out, &[rule]).unwrap().to_string().contains("Softplus"));
}

#[test]
fn inputs_on_which_rounding_decides_the_result_are_left_out() {
    let wave = graph(floats(256), |x| (x * 100.0 / 3.0).apply(OpKind::Sin));
    let result = check(&wave, &[swap(OpKind::Div, |x| x * (1.0 / 3.0))]).unwrap();
    assert!(!result.to_string().contains("Div"));
}
