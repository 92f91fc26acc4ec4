//! The rewriting commands without training.

use regraft::{Builder, ConvOptions, DType, Fact, OpKind, Summary, Tensor};

use crate::sandbox::{Sandbox, number};

#[test]
fn compress_writes_a_small_sparse_integer_model_that_is_still_right() {
    let sandbox = Sandbox::with_images(500);
    let report = sandbox.json("compress model.onnx --data images.npz --sparsity 0.3 -o small.onnx");
    assert_eq!(number(&report, "/after/bytes"), sandbox.read("small.onnx").len() as f64);
    assert!(number(&report, "/after/bytes") < 0.32 * number(&report, "/before/bytes"));
    assert_eq!(number(&report, "/fidelity/samples"), 100.0);
    let steps: Vec<_> = report["checks"].as_array().unwrap().iter().map(|check| &check["step"]).collect();
    assert!(
        ["simplify", "optimize", "finalize"].iter().all(|&step| steps.contains(&&step.into())),
        "{steps:?}"
    );

    let summary = Summary::of(&sandbox.load("small.onnx"));
    assert!(summary.weights.iter().all(|weight| weight.bits == 8 && weight.sparsity.unwrap() > 0.295));
    assert!(!summary.ops.contains_key("BatchNormalization"));
    let top1 = |model| number(&sandbox.json(&format!("eval {model} --data images.npz")), "/top1");
    assert!(top1("model.onnx") > 92.0 && top1("small.onnx") > top1("model.onnx") - 2.0);
}

#[test]
fn the_same_seed_gives_the_same_bytes_on_any_number_of_threads() {
    let sandbox = Sandbox::with_images(250);
    for (flags, out) in [("--threads 1", "a"), ("--threads 3", "b"), ("--seed 1", "c")] {
        assert_eq!(
            sandbox.text(&format!("quantize model.onnx --data images.npz -o {out}.onnx --quiet {flags}")),
            ""
        );
    }
    assert!(sandbox.same("a.onnx", "b.onnx"));
    assert!(!sandbox.same("a.onnx", "c.onnx"));
}

#[test]
fn figures_from_very_few_samples_are_called_rough() {
    let text =
        Sandbox::with_images(20).text("quantize model.onnx --data images.npz -o q.onnx --keep-float head");
    assert!(text.contains("Of 20 samples only 4 could be held out"), "{text}");
    assert!(text.contains("In float, /head/Gemm: it matches `head`"), "{text}");
}

#[test]
fn prune_keeps_every_node_and_name() {
    let sandbox = Sandbox::with_images(1);
    sandbox.text("prune model.onnx --sparsity 0.5 --skip head -o pruned.onnx");
    let [before, after] = ["model.onnx", "pruned.onnx"].map(|name| Summary::of(&sandbox.load(name)));
    assert_eq!(before.ops, after.ops);
    for (old, new) in before.weights.iter().zip(&after.weights) {
        assert_eq!(
            (&new.name, new.sparsity),
            (&old.name, Some(if old.name == "head.weight" { 0.0 } else { 0.5 }))
        );
    }
}

#[test]
fn optimize_may_overwrite_its_input() {
    let sandbox = Sandbox::with_images(4);
    std::fs::copy(sandbox.path("model.onnx"), sandbox.path("same.onnx")).unwrap();
    let report = sandbox.json("optimize same.onnx -o same.onnx --inputs images.npz");
    assert_eq!(number(&report, "/log/applied/fold-batch-norm"), 9.0);
    assert!(number(&report, "/checks/0/sqnr_db") > 100.0);
    assert_eq!(sandbox.json("compare model.onnx same.onnx --inputs images.npz")["equal"], true);
}

#[test]
fn optimize_says_when_it_could_not_check() {
    let b = Builder::new();
    let x = b.input("x", Fact::new(DType::F32, [1, 1, 3, 3]));
    let conv = x.conv(b.constant(Tensor::from_fn(&[1, 1, 1, 1], |_| 2f32)), None, ConvOptions::default());
    b.output("y", (conv * 3.0).apply(OpKind::parse("acme", "Mystery")));
    let sandbox = Sandbox::with_images(1);
    regraft::save(&b.finish().unwrap(), sandbox.path("odd.onnx")).unwrap();

    let text = sandbox.text("optimize odd.onnx -o out.onnx");
    assert!(text.contains("as a whole was not checked") && text.contains("acme.Mystery"), "{text}");
    assert_eq!(sandbox.load("out.onnx").nodes().len(), 2);
}
