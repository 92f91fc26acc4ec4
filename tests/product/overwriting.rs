//! A command writes over nothing that it reads, but for its model.
#![cfg(unix)]

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use crate::sandbox::Sandbox;

#[test]
fn no_input_is_replaced_under_any_of_its_names() {
    let sandbox = Sandbox::with_images(4);
    regraft::onnx::save_with_external_data(&sandbox.load("model.onnx"), sandbox.path("big.onnx")).unwrap();
    sandbox.write("r.ron", "(version: 1)");
    for copy in ["parts/a.npz", "m.ron.safetensors"] {
        sandbox.write(copy, sandbox.read("images.npz"));
    }
    for (target, link) in [
        ("images.npz", "images.onnx"),
        ("images.npz", "images.html"),
        ("big.onnx.data", "weights.onnx"),
        ("model.onnx", "model.npz"),
        ("model.onnx", "model.txt"),
        ("parts/a.npz", "part.onnx"),
    ] {
        symlink(target, sandbox.path(link)).unwrap();
    }
    for (line, input) in [
        ("run model.onnx --inputs images.npz -o parts/../images.npz", "images.npz"),
        ("run model.onnx --inputs images.npz -o model.npz", "model.onnx"),
        ("compress model.onnx --recipe r.ron -o ./r.ron", "r.ron"),
        ("optimize model.onnx --inputs images.npz -o images.onnx", "images.npz"),
        (
            "prune model.onnx --sparsity 0.1 --validate images.npz -o o.onnx --report images.html",
            "images.npz",
        ),
        ("prune model.onnx --sparsity 0.1 --data parts -o part.onnx", "parts/a.npz"),
        ("prune model.onnx --sparsity 0.1 --data m.ron.safetensors -o m.ron", "m.ron.safetensors"),
        ("convert big.onnx -o weights.onnx", "big.onnx.data"),
        ("rewrite model.onnx --pass simplify -o model.txt", "model.onnx"),
    ] {
        let (before, finished) = (sandbox.read(input), sandbox.run(line));
        assert!(
            finished.code == 2 && finished.stderr.contains(&format!("{input}, which is an input")),
            "{line}: {}",
            finished.stderr
        );
        assert!(sandbox.read(input) == before, "{line}");
    }
}

#[test]
fn a_replaced_model_keeps_its_permissions() {
    let sandbox = Sandbox::with_images(1);
    let (path, before) = (sandbox.path("model.onnx"), sandbox.read("model.onnx"));
    fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
    sandbox.text("optimize model.onnx -o model.onnx");
    assert!(sandbox.read("model.onnx") != before);
    assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_failed_npz_write_is_one_line() {
    let sandbox = Sandbox::with_images(100);
    let line =
        "trap '' XFSZ; ulimit -f 10; exec \"$0\" run model.onnx --inputs images.npz --output image -o y.npz";
    let output = Command::new("sh")
        .args(["-c", line, env!("CARGO_BIN_EXE_regraft")])
        .current_dir(sandbox.path(""))
        .output()
        .unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(said.starts_with("error: y.npz: ") && said.lines().count() == 1, "{said}");
    assert!(!sandbox.path("y.npz").exists());
}
