//! Bad input gets one line that names the file and the cause.

use std::fs;

use regraft_graph::{Builder, Graph, Tensor};
use regraft_onnx::{from_bytes, save, to_bytes};
use tempfile::tempdir;

use crate::{assert_refused, fixture, load};

#[test]
fn broken_models_are_named_with_their_fault() {
    for (name, words) in [
        ("bad-cycle.onnx", "bad-cycle.onnx: the graph has a cycle"),
        ("bad-raw-data-length.onnx", "tensor `stem.weight`: f32[4, 3, 3, 3] needs 432 bytes, but 424"),
        ("bad-truncated-file.onnx", "truncated"),
        ("absent.onnx", "absent.onnx: "),
    ] {
        assert_refused(regraft_onnx::load(fixture(name)), words);
    }
}

#[test]
fn other_files_are_recognized() {
    for (bytes, words) in [
        (&b""[..], "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS"),
        (b"PK\x03\x04\0\0\x08\x08", "zip archive"),
        (b"\x80\x02\x8a\x0al\xfc", "pickle"),
        (b"\n<!DOCTYPE html><html></html>", "HTML"),
        (b"\x02\0\0\0\0\0\0\0{}", "safetensors"),
        (b"\x08\x08", "no graph"),
        (b"\x08\x08\x3a\x00", "no opset"),
        (b"\xff\xff\xff", "cannot be decoded"),
    ] {
        assert_refused(from_bytes(bytes), words);
    }
}

#[test]
fn no_cut_and_no_damaged_byte_causes_a_panic() {
    for name in ["odd.onnx", "ir3.onnx", "loop.onnx"] {
        let bytes = fs::read(fixture(name)).unwrap();
        for at in 0..bytes.len() {
            _ = from_bytes(bytes[..at].to_vec());
            for flipped in [0x01, 0x08, 0x7f, 0x80] {
                let mut damaged = bytes.clone();
                damaged[at] ^= flipped;
                _ = from_bytes(damaged).and_then(|graph| to_bytes(&graph));
            }
        }
    }
}

#[test]
fn a_graph_with_state_is_refused_and_leaves_no_file() {
    let (b, folder) = (Builder::new(), tempdir().unwrap());
    b.output("y", b.variable("step", Tensor::scalar(0i64)));
    let refusal = save(&b.finish().unwrap(), folder.path().join("out.onnx"));
    assert_refused(refusal, "out.onnx: ONNX cannot hold the variable `step`: finalize");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn a_residue_from_elsewhere_is_refused() {
    let mut def = load("loop.onnx").to_def();
    def.main.residue = vec![0xff].into();
    assert_refused(to_bytes(&Graph::from_def(def).unwrap()), "residue");
}
