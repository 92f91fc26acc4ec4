//! What is checked before a file is written, and who is blamed.

use regraft::pattern::any;
use regraft::{Builder, ConvOptions, DType, Expr, Fact, Graph, OpKind, Rule, Tensor, check, passes};

use crate::sandbox::{Sandbox, number};

/// A layer and its batch norm, among nodes that other rules remove, after `first`.
fn network(first: impl for<'b> FnOnce(Expr<'b>) -> Expr<'b>) -> Graph {
    let b = Builder::new();
    let x = first(b.input("x", Fact::new(DType::F32, [1, 3, 8, 8]))).apply(OpKind::Identity);
    let weight = b.constant(Tensor::from_fn(&[4, 3, 3, 3], |i| (i as f32).sin()));
    let statistics = [1f32, 0.5, 0.1, 2.0].map(|each| b.constant(Tensor::vector([each; 4])));
    let normalised = x.conv(weight, None, ConvOptions::default()).batch_norm(statistics, 1e-5);
    b.output("y", normalised.abs().named("size").apply(OpKind::Identity).tanh());
    b.finish().unwrap()
}

fn unknown(x: Expr<'_>) -> Expr<'_> {
    x.apply(OpKind::parse("com.example", "Mystery"))
}

#[test]
fn the_rule_that_changed_the_numbers_is_named() {
    let wrong = Rule::replacing("drop-abs", any("x").apply(OpKind::Abs), |found, patch| {
        Ok(patch.value(found["x"]).relu())
    });
    let rules = [passes::rules(), vec![wrong]].concat();
    let error = check(&network(|x| x), &rules).unwrap_err().to_string();
    assert!(
        error.starts_with("the rule `drop-abs` at `size` changed what the model computes, first at size:"),
        "{error}"
    );

    let error = check(&network(unknown), &rules).unwrap_err().to_string();
    assert!(error.starts_with("the rule `drop-abs` at `size` changed"), "{error}");
}

#[test]
fn a_test_in_which_no_rule_fires_fails_with_the_reasons() {
    let rule = Rule::replacing("halve", any("x") / 2.0, |found, patch| Ok(patch.value(found["x"]) * 0.5));
    let error = check(
        &network(|x| (x / x.builder().constant(Tensor::scalar(3f32)).named("three")).named("third")),
        &[rule],
    );
    assert_eq!(
        error.unwrap_err().to_string(),
        "no rule fired; halve skipped `third`: `three` is not the constant 2"
    );
}

#[test]
fn beside_an_unknown_op_each_rewrite_is_checked_on_its_own() {
    let sandbox = Sandbox::with_images(1);
    regraft::save(&network(unknown), sandbox.path("custom.onnx")).unwrap();
    let report = sandbox.json("optimize custom.onnx -o out.onnx");
    let rewrites: f64 =
        report["log"]["applied"].as_object().unwrap().values().filter_map(|n| n.as_f64()).sum();
    assert_eq!(report["checks"][0]["step"], format!("optimize, {rewrites} of its rewrites each on its own"));
    assert_eq!(report["notes"].as_array().unwrap().len(), 1);
    assert!(report["notes"][0].as_str().unwrap().contains("Mystery"));
    assert_eq!(number(&report, "/after/nodes"), 4.0);
}

#[test]
fn a_float_result_is_no_finer_than_the_half_floats_behind_it() {
    let b = Builder::new();
    let half = |shape| b.constant(Tensor::from_fn(shape, |i| (i as f32).sin()).cast(DType::F16).unwrap());
    let x = b.input("x", Fact::new(DType::F32, [8, 32])).cast(DType::F16);
    b.output("y", (x.matmul(half(&[32, 16])) + half(&[16])).cast(DType::F32));
    let fused = check(&b.finish().unwrap(), &passes::rules()).unwrap();
    assert!(fused.nodes().any(|node| *node.kind() == OpKind::Gemm));
}

#[test]
fn a_flag_turns_a_rule_off() {
    let sandbox = Sandbox::with_images(1);
    let report = sandbox.json("optimize model.onnx -o out.onnx --skip-rule fold-batch-norm");
    assert!(number(&report, "/after/ops/BatchNormalization") > 0.0);
    let refused = sandbox.run("optimize model.onnx -o out.onnx --skip-rule fold-batchnorm");
    assert!(refused.code == 2 && refused.stderr.contains("fold-batch-norm,"), "{}", refused.stderr);
}

#[test]
fn a_model_that_magnifies_rounding_passes_a_sound_rewrite_and_no_wrong_one() {
    use crate::tiny::{dense, model};
    let graph = model(DType::F32, &[32], |x| {
        (dense(x, "a", [32, 32]) * 3001.3 * 7.1).apply(OpKind::Sin).apply(OpKind::Neg)
    });
    let (_, report) = regraft::Job::new(regraft::Recipe::default()).run(&graph).unwrap();
    assert!(report.log.changes() > 0);

    let negated = regraft::pattern::any("x").apply(OpKind::Neg);
    let wrong = regraft::Rule::replacing("wrong", negated, |found, patch| Ok(patch.value(found["x"])));
    assert!(regraft::check(&graph, &[wrong]).is_err());
}
