//! The commands that look at a model, or change only its form.

use regraft::{Builder, DType, Fact, Tensor};

use crate::sandbox::{Sandbox, number};

#[test]
fn inspect_shows_the_model_in_figures() {
    insta::assert_snapshot!(Sandbox::with_images(1).text("inspect model.onnx"));
}

#[test]
fn a_fixed_shape_counts_in_the_macs() {
    let sandbox = Sandbox::with_images(1);
    let macs = |flags| number(&sandbox.json(&format!("inspect model.onnx {flags}")), "/macs");
    assert_eq!(macs("--shape image=4x1x28x28"), 4.0 * macs(""));
}

#[test]
fn convert_through_ron_gives_the_same_file() {
    let sandbox = Sandbox::with_images(1);
    for line in [
        "model.onnx -o direct.onnx",
        "model.onnx -o model.ron",
        "model.ron -o back.onnx",
        "model.onnx -o m.txt",
        "model.onnx -o m.dot",
    ] {
        sandbox.text(&format!("convert {line}"));
    }
    assert!(sandbox.same("back.onnx", "direct.onnx"));
    assert_eq!(sandbox.read("m.txt"), sandbox.load("model.onnx").to_string().as_bytes());
    assert!(sandbox.read("m.dot").starts_with(b"digraph {"));
}

#[test]
fn run_saves_outputs_inner_values_and_gradients() {
    let b = Builder::new();
    let x = b.input("x", Fact::new(DType::F32, [2]));
    b.output("y", (x * b.constant(Tensor::vector([3f32, 4.0])).named("w")).named("product").relu());
    let sandbox = Sandbox::with_images(1);
    regraft::save(&b.finish().unwrap(), sandbox.path("m.onnx")).unwrap();
    let pair = |a: f32, b: f32| Tensor::vector([a, b]);
    sandbox.save_arrays("x.npz", [("x", pair(2.0, -1.0))]);
    sandbox.save_arrays("seeded.npz", [("x", pair(2.0, -1.0)), ("y.grad", pair(10.0, 10.0))]);

    for (flags, name, expected) in [
        ("x.npz", "y", pair(6.0, 0.0)),
        ("x.npz --output product", "product", pair(6.0, -4.0)),
        ("x.npz --grad x", "x.grad", pair(3.0, 0.0)),
        ("x.npz --grad x", "y", pair(6.0, 0.0)),
        ("seeded.npz --grad x --grad product", "product.grad", pair(10.0, 0.0)),
    ] {
        sandbox.text(&format!("run m.onnx -o y.npz --inputs {flags}"));
        assert_eq!(sandbox.array("y.npz", name), expected, "{flags}");
    }
}

#[test]
fn compare_fails_with_the_first_value_that_differs() {
    let sandbox = Sandbox::with_images(2);
    sandbox.text("prune model.onnx --sparsity 0.5 --skip stem -o pruned.onnx");
    let finished = sandbox.run("compare model.onnx pruned.onnx");
    assert_eq!(finished.code, 1);
    assert!(finished.stdout.contains("first at /body/body.0/a/a.0/Conv_output_0"), "{}", finished.stdout);
    assert_eq!(sandbox.run("compare model.onnx pruned.onnx --atol 1000").code, 0);
}

#[test]
fn a_folded_training_graph_has_the_gradients_of_the_unfolded_one() {
    let sandbox = Sandbox::with_images(2);
    sandbox.text("rewrite model.onnx -o unfolded.ron --pass train-mode");
    sandbox.text("rewrite unfolded.ron -o folded.ron --pass fold-batch-norms");
    let comparison = sandbox.json("compare unfolded.ron folded.ron --inputs images.npz --grad");
    assert_eq!(comparison["outputs"][1]["name"], "image.grad");
    assert_eq!(sandbox.run("compare unfolded.ron model.onnx --inputs images.npz").code, 1);
}

#[test]
fn single_passes_add_up_to_a_plain_file() {
    let sandbox = Sandbox::with_images(1);
    for scheme in ["onnxruntime", "contrib"] {
        let passes = "simplify train-mode insert-masks fold-batch-norms insert-fake-quant finalize";
        sandbox.text(&format!("rewrite model.onnx -o out.onnx --scheme {scheme} --pass {passes}"));
        assert!(sandbox.load("out.onnx").nodes().all(|node| node.kind().domain().is_empty()));
    }
}

#[test]
fn bench_times_inference_and_training() {
    let sandbox = Sandbox::with_images(1);
    for (flags, op) in [("", "Conv"), ("--qat --batch-size 8", "FakeQuantGrad")] {
        let timing = sandbox.json(&format!("bench model.onnx {flags}"));
        assert!(number(&timing, "/median_ms") >= number(&timing, "/min_ms"));
        assert!(timing["ops"].as_array().unwrap().iter().any(|entry| entry["op"] == op), "{timing}");
    }
}
