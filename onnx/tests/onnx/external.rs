//! Tensor data in files beside the model.

use std::fs;
use std::path::Path;

use regraft_graph::{Builder, Graph, Tensor};
use regraft_onnx::{Error, encoded_len, from_bytes, save_with_external_data, to_bytes};
use tempfile::tempdir;

use crate::{assert_refused, fixture, load};

/// Loads the fixture from `folder`, naming another file in place of `weights.bin`.
fn load_naming(folder: &Path, location: &[u8; 11]) -> Result<Graph, Error> {
    let mut bytes = fs::read(fixture("external.onnx")).unwrap();
    while let Some(at) = bytes.windows(11).position(|window| window == b"weights.bin") {
        bytes[at..at + 11].copy_from_slice(location);
    }
    fs::write(folder.join("model.onnx"), bytes).unwrap();
    regraft_onnx::load(folder.join("model.onnx"))
}

#[test]
fn data_is_read_at_its_offset_and_written_inline() {
    let graph = from_bytes(to_bytes(&load("external.onnx")).unwrap()).unwrap();
    let weight = graph.value_named("stem.weight").unwrap().stored().unwrap();
    assert_eq!(weight.bytes(), &fs::read(fixture("weights.bin")).unwrap()[12..444]);
}

#[test]
fn data_that_is_missing_short_or_outside_the_folder_is_refused() {
    let outer = tempdir().unwrap();
    let folder = outer.path().join("model");
    fs::create_dir_all(folder.join("just-folder")).unwrap();
    fs::copy(fixture("weights.bin"), outer.path().join("data.bin")).unwrap();
    fs::write(folder.join("cut-off.bin"), [0; 100]).unwrap();
    for (location, words) in [
        (b"missing.bin", "tensor `stem.weight`: its external data file `missing.bin` is missing"),
        (b"cut-off.bin", "is truncated: it has 100 bytes"),
        (b"just-folder", "not a regular file"),
        (b"../data.bin", "relative path without `..`"),
        (b"/a/data.bin", "relative path without `..`"),
    ] {
        assert_refused(load_naming(&folder, location), words);
    }
    assert_refused(from_bytes(fs::read(fixture("external.onnx")).unwrap()), "from a model in memory");
}

#[cfg(unix)]
#[test]
fn links_may_lead_only_to_where_the_model_itself_lies() {
    use std::os::unix::fs::symlink;
    let cache = tempdir().unwrap();
    let [blobs, snapshot] = ["blobs", "snapshot"].map(|name| cache.path().join(name));
    [&blobs, &snapshot].into_iter().try_for_each(fs::create_dir).unwrap();
    for (name, blob) in [("external.onnx", "1"), ("weights.bin", "2")] {
        fs::copy(fixture(name), blobs.join(blob)).unwrap();
        symlink(Path::new("../blobs").join(blob), snapshot.join(name)).unwrap();
    }
    regraft_onnx::load(snapshot.join("external.onnx")).unwrap();

    fs::copy(fixture("external.onnx"), snapshot.join("no-link.onnx")).unwrap();
    assert_refused(regraft_onnx::load(snapshot.join("no-link.onnx")), "leads out of the model's folder");

    symlink(fixture("external.onnx"), cache.path().join("alone.onnx")).unwrap();
    regraft_onnx::load(cache.path().join("alone.onnx")).unwrap();
}

#[test]
fn large_tensors_can_be_saved_beside_the_model_and_over_it() {
    let (mut graph, folder) = (load("odd.onnx"), tempdir().unwrap());
    let large = |graph: &Graph| graph.value_named("large_typed").unwrap().stored().cloned();
    for _ in 0..2 {
        save_with_external_data(&graph, folder.path().join("out.onnx")).unwrap();
        graph = regraft_onnx::load(folder.path().join("out.onnx")).unwrap();
        assert_eq!(large(&graph), large(&load("odd.onnx")));
    }
    assert_eq!(fs::metadata(folder.path().join("out.onnx.data")).unwrap().len(), 4096);
}

#[test]
fn a_model_above_2_gib_needs_the_second_file() {
    let (b, shared) = (Builder::new(), Tensor::vector(vec![0u8; 1 << 24]));
    (0..128).for_each(|i| b.output(&format!("y{i}"), b.constant(shared.clone())));
    let graph = b.finish().unwrap();
    assert_refused(to_bytes(&graph), "2 GiB");
    assert!((1 << 31..(1 << 31) + (1 << 16)).contains(&encoded_len(&graph).unwrap()));
}
