//! Pruning from the command line, and zeros that last.

use std::ops::ControlFlow::{Break, Continue};

use regraft::{Data, Job, Progress, Pruning, Recipe, Summary, Tensor, Training};

use crate::sandbox::{Sandbox, number};

const BRIEFLY: &str = "--data images.npz --epochs 3 --batch-size 16";

/// Each layer's weight as it is stored, in float or in integers.
fn weights(sandbox: &Sandbox, model: &str) -> Vec<Tensor> {
    let graph = sandbox.load(model);
    let stored = |name: &str| graph.value_named(name).unwrap().stored().unwrap().clone();
    Summary::of(&graph).weights.iter().map(|weight| stored(&weight.name)).collect()
}

fn zeros(weights: &[Tensor]) -> Vec<bool> {
    weights.iter().flat_map(|weight| weight.to_floats().unwrap()).map(|x| x == 0.0).collect()
}

#[test]
fn pruning_gradually_reaches_the_sparsity_and_wins_back_what_one_shot_loses() {
    let sandbox = Sandbox::with_images(1300);
    let prune = |flags| {
        let line =
            format!("prune model.onnx --data images.npz --sparsity 0.8 --skip stem|head -o p.onnx {flags}");
        number(&sandbox.json(&line), "/fidelity/top1")
    };
    let (at_once, gradually) = (prune(""), prune("--epochs 2 --batch-size 32"));
    assert!(gradually > 85.0 && gradually > at_once + 20.0, "{at_once} became {gradually}");
    let weights = weights(&sandbox, "p.onnx");
    for weight in &weights[1..weights.len() - 1] {
        assert_eq!(weight.count_zeros().unwrap(), (0.8 * weight.len() as f64).round() as usize);
    }
}

#[test]
fn each_flag_reaches_the_masks() {
    let sandbox = Sandbox::with_images(1);
    let flags = [
        "--sparsity 0.5",
        "--sparsity 0.5 --global",
        "--sparsity 0.5 --block 4x4",
        "--sparsity 0.5 --block 4x4 --pool max",
        "--sparsity 0.5 --block 4x4 --like-tensorflow",
        "--sparsity 0.5 --block -1x1",
        "--m-by-n 2:4",
        "--hparams weight_sparsity_map=[head:0.6]",
    ];
    let patterns = flags.map(|flags| {
        let report = sandbox.json(&format!("prune model.onnx -o p.onnx {flags}"));
        assert!((number(&report, "/after/sparsity") - 0.5).abs() < 0.01, "{flags}");
        zeros(&weights(&sandbox, "p.onnx"))
    });
    (1..flags.len()).for_each(|i| assert!(!patterns[..i].contains(&patterns[i]), "{}", flags[i]));
}

#[test]
fn pruning_and_quantization_aware_training_run_together() {
    let sandbox = Sandbox::with_images(32);
    sandbox.text(&format!("compress model.onnx --sparsity 0.7 -o small.onnx {BRIEFLY}"));
    let summary = Summary::of(&sandbox.load("small.onnx"));
    assert!(summary.weights.iter().all(|weight| weight.bits == 8 && weight.sparsity.unwrap() > 0.695));
}

#[test]
fn a_sparse_file_keeps_its_pattern_whatever_follows() {
    let sandbox = Sandbox::with_images(32);
    sandbox.text("prune model.onnx --m-by-n 2:4 -o sparse.onnx");
    let pattern = zeros(&weights(&sandbox, "sparse.onnx"));
    for line in [
        "quantize sparse.onnx --data images.npz".to_owned(),
        format!("quantize sparse.onnx --weight-bits 4 {BRIEFLY}"),
        format!("prune sparse.onnx --sparsity 0.25 --skip head {BRIEFLY}"),
        format!("compress sparse.onnx --sparsity 0.75 --global {BRIEFLY}"),
    ] {
        sandbox.text(&format!("{line} -o out.onnx"));
        let after = zeros(&weights(&sandbox, "out.onnx"));
        assert!(
            after.len() == pattern.len() && pattern.iter().zip(after).all(|(&was, is)| is || !was),
            "{line}"
        );
    }
}

#[test]
fn a_run_that_is_stopped_while_it_prunes_resumes_and_refuses_another_pruning() {
    let sandbox = Sandbox::with_images(32);
    let line = |flags| format!("prune model.onnx {BRIEFLY} {flags}");
    sandbox.text(&line("--sparsity 0.8 -o whole.onnx"));

    let training = Training::default().epochs(3).batch_size(16).checkpoint(sandbox.path("saved"));
    let recipe = Recipe::default().optimize(false).prune(Pruning::default().sparsity(0.8)).train(training);
    let stop = |progress: &Progress| if progress.done == 3 { Break(()) } else { Continue(()) };
    let job = Job::new(recipe).data(Data::open(sandbox.path("images.npz")).unwrap()).observer(&stop);
    assert_eq!(job.run(&sandbox.load("model.onnx")).unwrap_err().to_string(), "cancelled");
    sandbox.text(&line("--sparsity 0.8 -o resumed.onnx --checkpoint saved"));
    assert!(sandbox.same("resumed.onnx", "whole.onnx"));

    for other in ["--sparsity 0.7", "--sparsity 0.8 --global", "--sparsity 0.8 --skip head"] {
        let finished = sandbox.run(&(line(other) + " -o other.onnx --checkpoint saved"));
        assert!(finished.code == 2 && finished.stderr.contains("another model, recipe"), "{other}");
    }
}

#[test]
fn summaries_are_printed_and_logged_without_changing_the_result() {
    let sandbox = Sandbox::with_images(40);
    let line = format!("compress model.onnx --sparsity 0.5 {BRIEFLY}");
    sandbox.text(&format!("{line} -o plain.onnx"));
    let printed = sandbox.run(&format!("{line} -o logged.onnx --logdir logs --print-summaries 6")).stderr;
    for part in [
        "step 6  loss: ",
        "summaries/head.weight/mask/sparsity: 0.5\n",
        "stem.0.weight/weight_norm",
        "/activation: ",
    ] {
        assert!(printed.contains(part), "{part} is not in {printed}");
    }
    assert!(sandbox.same("logged.onnx", "plain.onnx"));
    assert_eq!(std::fs::read_dir(sandbox.path("logs")).unwrap().count(), 1);
}

#[test]
fn flags_that_clash_or_do_nothing_are_refused() {
    let sandbox = Sandbox::with_images(4);
    for (line, words) in [
        ("prune", "required"),
        ("prune --sparsity 0.5 --m-by-n 2:4", "cannot be used with"),
        ("prune --m-by-n 2:4 --block 2x2", "cannot be used with"),
        ("prune --m-by-n 4:2", "M below N"),
        ("prune --sparsity 0.5 --block 0x4", "the block is 0x4"),
        ("prune --hparams sparsity=1", "no such key"),
        ("prune --sparsity 0.5 --logdir logs", "used with --epochs"),
        ("prune --sparsity 0.5 --epochs 1 --data images.npz --logdir model.onnx/logs", "model.onnx/logs"),
        ("compress --data images.npz --global", "used with --sparsity"),
        ("rewrite --pass remove-channels --quiet", "used with --channels"),
        ("rewrite --pass insert-masks --channels 0.5", "used with the pass remove-channels"),
    ] {
        let finished = sandbox.run(&format!("{line} model.onnx -o out.onnx"));
        assert!(finished.code == 2 && finished.stderr.contains(words), "{line}: {}", finished.stderr);
    }
}
