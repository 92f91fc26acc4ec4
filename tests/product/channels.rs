//! Removing channels from the command line.

use crate::sandbox::{Sandbox, number};

#[test]
fn data_wins_back_most_of_what_the_cut_loses() {
    let sandbox = Sandbox::with_images(300);
    let prune = |flags| sandbox.json(&format!("prune model.onnx --channels 0.25 -o out.onnx {flags}"));
    let (blind, fitted) = (prune("--validate images.npz"), prune("--data images.npz"));
    for report in [&blind, &fitted] {
        assert!(number(report, "/after/parameters") < 0.6 * number(report, "/before/parameters"));
        assert_eq!(report["checks"][1]["step"], "remove-channels");
    }
    let [blind, fitted] = [blind, fitted].map(|report| number(&report, "/fidelity/agreement"));
    assert!(fitted > 85.0 && fitted > blind + 10.0, "{blind} became {fitted}");
}

#[test]
fn channels_masks_integers_and_training_combine() {
    let sandbox = Sandbox::with_images(64);
    let line = "compress model.onnx --data images.npz --channels 0.5 --sparsity 0.5 --epochs 2 --batch-size 16 -o out.onnx";
    let report = sandbox.json(line);
    assert!(number(&report, "/after/macs") < 0.3 * number(&report, "/before/macs"));
    assert!(number(&report, "/after/sparsity") >= 0.5);
    assert_eq!(number(&report, "/after/weights/1/bits"), 8.0);
}
