//! Bad input gets exit status 2 and one line that says what is wrong, and OUT stays as it was.

use std::fs;

use regraft::Tensor;

use crate::sandbox::Sandbox;

#[test]
fn each_fault_is_named_and_leaves_the_output_untouched() {
    let sandbox = Sandbox::with_images(4);
    fs::write(sandbox.path("cut.onnx"), &sandbox.read("model.onnx")[..100_000]).unwrap();
    fs::write(sandbox.path("notes.onnx"), "These are my notes.\n").unwrap();
    fs::write(sandbox.path("out.onnx"), "earlier").unwrap();
    let images = |shape: &[usize], pixel: f32| Tensor::from_fn(shape, |_| pixel);
    sandbox.save_arrays("wide.npz", [("image", images(&[4, 1, 32, 32], 0.0))]);
    sandbox.save_arrays("nan.npz", [("image", images(&[4, 1, 28, 28], f32::NAN))]);
    sandbox.save_arrays("bare.npz", [("image", images(&[4, 1, 28, 28], 0.0))]);
    sandbox.save_arrays(
        "many.npz",
        [("image", images(&[1, 1, 28, 28], 0.0)), ("labels", Tensor::vector([10i64]))],
    );
    sandbox.text("quantize model.onnx --data images.npz -o int8.onnx");
    let files = || fs::read_dir(sandbox.path("")).unwrap().count();
    let before = files();

    for (line, words) in [
        ("optimize missing.onnx -o out.onnx", &["missing.onnx"][..]),
        ("optimize cut.onnx -o out.onnx", &["cut.onnx", "truncated"]),
        ("convert notes.onnx -o out.onnx", &["notes.onnx", "ONNX"]),
        ("convert model.onnx -o out.pb", &["out.pb", ".onnx, .ron"]),
        ("optimize model.onnx -o nowhere/out.onnx", &["nowhere/out.onnx"]),
        ("optimize model.onnx -o out.onnx --shape pixels=1x1", &["model.onnx", "`pixels`"]),
        ("quantize model.onnx -o out.onnx --data wide.npz", &["wide.npz", "32, 32", "28, 28"]),
        ("quantize model.onnx -o out.onnx --data nan.npz", &["nan.npz", "NaN"]),
        ("quantize model.onnx -o out.onnx --data model.onnx", &["model.onnx", ".npz"]),
        ("quantize int8.onnx -o out.onnx --data images.npz", &["int8.onnx", "quantized already"]),
        (
            "quantize model.onnx -o out.onnx --data images.npz --epochs 20 --lr 1e30",
            &["diverged", "learning rate"],
        ),
        ("prune model.onnx -o out.onnx --sparsity 0.5 --skip tail", &["`tail` matches no"]),
        ("prune model.onnx -o out.onnx --sparsity 0.5 --skip (", &["`(`", "regular expression"]),
        ("rewrite model.onnx -o out.onnx --pass insert-masks", &["out.onnx", "finalize"]),
        ("run model.onnx --inputs images.npz -o out.onnx", &["out.onnx", ".npz"]),
        ("eval model.onnx --data bare.npz", &["bare.npz", "no labels"]),
        ("eval model.onnx --data many.npz", &["label 10", "10 classes"]),
        ("run model.onnx --inputs images.npz -o y.npz --output nothing", &["`nothing`"]),
        (
            "run int8.onnx --inputs images.npz -o y.npz --grad image",
            &["int8.onnx", "DequantizeLinear", "gradient"],
        ),
    ] {
        let finished = sandbox.run(line);
        let message = finished.stderr;
        assert_eq!(
            (finished.code, message.lines().count(), finished.stdout.as_str()),
            (2, 1, ""),
            "{line}: {message}"
        );
        assert!(words.iter().all(|word| message.contains(word)), "{line}: {message}");
    }
    assert_eq!((sandbox.read("out.onnx"), files()), (b"earlier".to_vec(), before));
}

#[test]
fn control_characters_in_a_message_are_spelled_out() {
    let message = Sandbox::with_images(1).run("inspect \x1b[2J.onnx").stderr;
    assert!(message.contains(r"\u{1b}[2J.onnx"), "{message}");
}

#[test]
fn a_closed_pipe_is_no_fault() {
    let sandbox = Sandbox::with_images(1);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = sandbox.command("inspect model.onnx --listing").stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[cfg(target_os = "linux")]
#[test]
fn an_answer_that_cannot_be_written_is_a_fault() {
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    let sandbox = Sandbox::with_images(1);
    assert_eq!(sandbox.command("inspect model.onnx").stdout(full).output().unwrap().status.code(), Some(2));
}

#[test]
fn bad_usage_is_json_too() {
    let finished = Sandbox::with_images(1).run("eval model.onnx --json");
    let answer: serde_json::Value = serde_json::from_str(&finished.stdout).unwrap();
    assert!(finished.code == 2 && answer["error"].as_str().unwrap().contains("--data"), "{answer}");
}
