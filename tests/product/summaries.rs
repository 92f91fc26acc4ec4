//! What a job's summary says, and where.

use regraft::DType;

use crate::sandbox::Sandbox;
use crate::tiny::{dense, model, noise, perceptron};

#[test]
fn what_was_done_comes_first() {
    let sandbox = Sandbox::with_images(1);
    regraft::save(&perceptron(), sandbox.path("m.onnx")).unwrap();
    sandbox.save_arrays("x.npz", [("x", noise(&[40, 32], 0))]);
    let text = sandbox.text("compress m.onnx --data x.npz --channels 0.25 --m-by-n 2:4 --epochs 2 -o o.onnx");
    assert_eq!(
        Vec::from_iter(text.lines().take(4)),
        [
            "Removed 32 channels from 2 layers.",
            "Pruned 3 of 3 weights to 50.0% zeros.",
            "Quantized 3 of 3 layers: weights are stored in 8 bits. Activations have 8 bits.",
            "Trained for 2 epochs.",
        ]
    );
}

#[test]
fn like_skips_share_a_line() {
    let sandbox = Sandbox::with_images(1);
    regraft::save(&perceptron(), sandbox.path("m.onnx")).unwrap();
    let text = sandbox.text("prune m.onnx --sparsity 0.5 --skip ^a --skip ^b -o o.onnx");
    let skips = Vec::from_iter(text.lines().filter(|line| line.contains("skipped")));
    assert_eq!(skips, ["insert-mask skipped a, b: it matches `^a`, or the like."]);
    assert!(text.starts_with("Pruned 1 of 3 weights to 50.0% zeros."), "{text}");
}

#[test]
fn a_warning_is_on_standard_error_whatever_is_printed() {
    let sandbox = Sandbox::with_images(1);
    regraft::save(&model(DType::F32, &[8], |x| dense(x, "a", [8, 4])), sandbox.path("m.onnx")).unwrap();
    let warning = "Warning: `pool` (--pool) had no effect, since there is no block to score.\n";
    for flags in ["", "--json", "--quiet", "--print-recipe", "--dry-run"] {
        let finished = sandbox.run(&format!("prune m.onnx --sparsity 0.5 --pool max -o o.onnx {flags}"));
        assert_eq!(finished.stderr, warning, "{flags}");
        assert_eq!(finished.stdout.contains(warning), flags.is_empty(), "{flags}");
    }
}
