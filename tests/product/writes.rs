//! Whatever stops a write, the old result or the new one is there, whole.

use std::process::Stdio;
use std::time::Duration;

use regraft::{Builder, DType, Fact, Graph, Tensor};

use crate::sandbox::Sandbox;

/// A graph of 16 MB, whose weight's name and elements both tell its `version`.
fn versioned(version: u8) -> Graph {
    let b = Builder::new();
    let weight =
        b.constant(Tensor::from_fn(&[4 << 20], |_| f32::from(version))).named(&format!("w{version}"));
    b.output("y", b.input("x", Fact::new(DType::F32, [1])) * weight);
    b.finish().unwrap()
}

fn version(graph: &Graph) -> f32 {
    let weight = graph.values().find(|value| value.constant().is_some()).unwrap();
    let elements: &[f32] = weight.constant().unwrap().as_slice().unwrap();
    assert_eq!(format!("w{}", elements[elements.len() - 1]), weight.name());
    elements[0]
}

#[test]
fn a_kill_at_any_moment_leaves_one_whole_version() {
    let sandbox = Sandbox::with_images(1);
    regraft::save(&versioned(2), sandbox.path("new.onnx")).unwrap();
    for out in ["out.onnx", "out.ron"] {
        for delay in (0..10).map(|step| Duration::from_millis(step * step)) {
            regraft::save(&versioned(1), sandbox.path(out)).unwrap();
            let mut child =
                sandbox.command(&format!("convert new.onnx -o {out}")).stdout(Stdio::null()).spawn().unwrap();
            std::thread::sleep(delay);
            child.kill().unwrap();
            let finished = child.wait().unwrap().success();
            let found = version(&sandbox.load(out));
            assert!(found == 2.0 || found == 1.0 && !finished, "{out} after {delay:?}");
        }
    }
}

/// A limit on the size of files stands in for a full disk.
#[cfg(unix)]
#[test]
fn a_full_disk_leaves_the_old_files_and_no_others() {
    let sandbox = Sandbox::with_images(1);
    regraft::save(&versioned(2), sandbox.path("new.onnx")).unwrap();
    for out in ["out.onnx", "out.ron"] {
        regraft::save(&versioned(1), sandbox.path(out)).unwrap();
        let files = || std::fs::read_dir(sandbox.path("")).unwrap().count();
        let (before, line) =
            (files(), format!("trap '' XFSZ; ulimit -f 1000; exec \"$0\" convert new.onnx -o {out}"));
        let mut shell = std::process::Command::new("sh");
        let output = shell
            .args(["-c", &line, env!("CARGO_BIN_EXE_regraft")])
            .current_dir(sandbox.path(""))
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert_eq!((version(&sandbox.load(out)), files()), (1.0, before));
    }
}

#[test]
fn a_model_with_external_data_can_replace_itself() {
    let sandbox = Sandbox::with_images(1);
    let (path, files) = (sandbox.path("big.onnx"), || std::fs::read_dir(sandbox.path("")).unwrap().count());
    regraft::onnx::save_with_external_data(&versioned(1), &path).unwrap();
    let (first, before) = (sandbox.read("big.onnx"), files());
    regraft::onnx::save_with_external_data(&sandbox.load("big.onnx"), &path).unwrap();
    assert_eq!((version(&sandbox.load("big.onnx")), files()), (1.0, before));
    assert!(sandbox.read("big.onnx") == first);
}
