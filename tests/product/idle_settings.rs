//! A setting that does nothing, or is wrong, is pointed out where it stands.

use serde_json::Value;

use crate::sandbox::{Sandbox, number};

fn subjects(answer: &Value, kind: &str) -> Vec<String> {
    let findings = answer["findings"].as_array().into_iter().flatten().filter(|note| note["kind"] == kind);
    findings.map(|note| note["subject"].as_str().unwrap_or_default().to_owned()).collect()
}

#[test]
fn each_idle_setting_gets_a_warning_and_no_other_does() {
    let sandbox = Sandbox::with_images(8);
    for (recipe, flags, idle) in [
        ("pruning: (m_by_n: (2, 4))", "--block 4x4 --global", &["global", "block"][..]),
        ("pruning: (channels: 0.5, block: (4, 4))", "", &["block"]),
        ("pruning: (sparsity: 0.5)", "--pool avg", &["pool"]),
        ("pruning: (sparsity: 0.5)", "--block 2x2 --pool max --global", &[]),
        ("pruning: (sparsity: 0.5, schedule: (begin: 3)), fast: true", "", &["fast", "schedule"]),
        ("quantizing: (activations: Float)", "--activation-bits 8", &["activation_bits"]),
        ("quantizing: (activations: Float, symmetric: true)", "--ranges min-max", &["ranges", "symmetric"]),
        ("quantizing: (quant_delay: 5)", "--epochs 0 --lr 0.1", &["lr", "quant_delay"]),
        ("quantizing: ()", "--activation-bits 6 --ranges min-max", &[]),
    ] {
        sandbox.write("r.ron", format!("(version: 1, {recipe})"));
        let answer =
            sandbox.json(&format!("compress model.onnx --recipe r.ron --data images.npz --dry-run {flags}"));
        assert_eq!(subjects(&answer, "no-effect"), idle, "{recipe} {flags}");
    }
    for (line, idle) in [
        ("prune model.onnx --sparsity 0.1 --mean 0.5", "mean"),
        ("prune model.onnx --sparsity 0.1 --data images.npz --validate images.npz", "data"),
        ("prune model.onnx --hparams do_not_prune=[nowhere]", "do_not_prune"),
        ("optimize model.onnx --no-verify --inputs images.npz", "inputs"),
        ("rewrite model.onnx --pass simplify --steps 10", "steps"),
    ] {
        assert_eq!(subjects(&sandbox.json(&format!("{line} -o o.onnx")), "no-effect"), [idle], "{line}");
    }
}

#[test]
fn a_schedule_that_misses_its_sparsity_says_so() {
    let sandbox = Sandbox::with_images(8);
    for hparams in ["", ",sparsity_function_end_step=1,begin_pruning_step=50"] {
        let line = format!(
            "prune model.onnx --data images.npz --epochs 2 -o o.onnx --hparams target_sparsity=0.9{hparams}"
        );
        let said = sandbox.warnings(&line);
        assert!(said.contains("at most 0.0% in any weight, but 90.0% was asked for"), "{said}");
    }
}

#[test]
fn spaces_around_hparams_do_not_count() {
    let sandbox = Sandbox::with_images(1);
    let mut command = sandbox.command("prune model.onnx -o o.onnx --json --hparams");
    let output = command.arg(" target_sparsity=0.25,do_not_prune=[] \r").output().unwrap();
    let sparsity = number(&serde_json::from_slice(&output.stdout).unwrap(), "/after/sparsity");
    assert!((sparsity - 0.25).abs() < 0.01, "{sparsity}");
}

#[test]
fn a_bad_setting_is_blamed_on_its_recipe() {
    let sandbox = Sandbox::with_images(4);
    for setting in [
        "pruning: (sparsity: 1.5)",
        "pruning: (sparsity: 0.5, skip: [\"(\"])",
        "quantizing: (weight_bits: 1)",
        "training: (learning_rate: -1.0)",
        "skip_rules: [\"none\"]",
        "shapes: {\"none\": [1]}",
    ] {
        sandbox.write("r.ron", format!("(version: 1, {setting})"));
        let finished = sandbox.run("compress model.onnx --recipe r.ron --data images.npz -o o.onnx");
        assert!(finished.code == 2 && finished.stderr.starts_with("error: r.ron: "), "{}", finished.stderr);
    }
}
