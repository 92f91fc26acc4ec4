//! RON keeps every bit, and old files stay readable.

use std::fs;
use std::path::Path;

use proptest::prelude::*;
use regraft_graph::text::ron::{load, save};
use regraft_graph::{Attr, Builder, DType, Graph, Op, OpKind, Tensor};
use tempfile::tempdir;

use crate::quick;
use crate::samples::{branching, network};

fn holding(tensors: impl IntoIterator<Item = Tensor>) -> Graph {
    let b = Builder::new();
    tensors.into_iter().for_each(|tensor| b.collect("all", b.constant(tensor)));
    b.finish().unwrap()
}

/// Sends the graph through the text alone, and through files.
#[track_caller]
fn check(graph: &Graph) {
    assert_eq!(Graph::from_ron(&graph.to_ron().unwrap()).unwrap().to_def(), graph.to_def());
    let folder = tempdir().unwrap();
    let path = folder.path().join("graph.ron");
    save(graph, &path).unwrap();
    assert_eq!(load(&path).unwrap().to_def(), graph.to_def());
}

#[test]
fn state_collections_devices_and_subgraphs_come_back() {
    check(&network());
    check(&branching());
}

#[test]
fn every_element_type_comes_back_at_every_size() {
    let numbers =
        (1..).map_while(DType::from_code).filter(|&dtype| dtype != DType::String).flat_map(|dtype| {
            [0, 1, 3, 300, 5001].map(|len| {
                let bytes = (0..(len * dtype.bits()).div_ceil(8)).map(|i| (255 + i * i * 31) as u8);
                Tensor::from_bytes(dtype, &[len], bytes.collect()).unwrap()
            })
        });
    let strings = Tensor::from_strings(&[3], vec!["".into(), "é\"\n".into(), vec![0xff, 0].into()]).unwrap();
    check(&holding(numbers.chain([strings, Tensor::vector([i64::MIN, i64::MAX])])));
}

proptest! {
    #![proptest_config(quick())]

    #[test]
    fn every_bit_of_a_float_and_any_name_come_back(bits in prop::collection::vec(any::<u32>(), 32), name in ".+") {
        // NaNs with payloads, infinities, -0.0, the least subnormal, and one that rounding twice would miss.
        let edges = [0x7fc0_0000, 0xffc0_0001, 0x7f80_0001, 0x7f80_0000, 0xff80_0000, 0x8000_0000, 1, 0x15ae_43fd];
        let floats: Vec<f32> = bits.into_iter().chain(edges).map(f32::from_bits).collect();
        let b = Builder::new();
        let op = Op::new(OpKind::parse("test", &name)).with(&name, Attr::Floats(floats.clone()));
        b.output(&name, b.constant(Tensor::vector(floats)).apply(op));
        check(&b.finish().unwrap());
    }
}

#[test]
fn only_large_tensors_go_beside_the_text() {
    let folder = tempdir().unwrap();
    let (path, beside) = (folder.path().join("a.ron"), folder.path().join("a.ron.safetensors"));
    save(&network(), &path).unwrap();
    assert!(!beside.exists());

    let large = Tensor::from_fn(&[64, 64], |i| i as f32);
    save(&holding([large.clone()]), &path).unwrap();
    save(&load(&path).unwrap(), &path).unwrap();
    let bytes = fs::read(&beside).unwrap();
    let stored = safetensors::SafeTensors::deserialize(&bytes).unwrap().tensor("constant").unwrap();
    assert_eq!((stored.shape(), stored.data()), (large.shape(), large.bytes()));

    fs::remove_file(&beside).unwrap();
    assert!(load(&path).unwrap_err().to_string().contains("a.ron.safetensors"));
}

#[test]
fn faults_in_the_text_are_named() {
    let text = holding([Tensor::vector([1u8, 2])]).to_ron().unwrap();
    for (from, to, words) in [
        ("version: 1,", "version: 2, added: true,", "its format is version 2"),
        ("collections:", "colections:", "colections"),
        ("[1, 2]", "[1]", "tensor `constant`"),
        ("[1, 2]", "[1, 256]", "does not fit u8"),
        ("shape: [2]", "shape: [99999999999999]", "tensor `constant`"),
    ] {
        let message = Graph::from_ron(&text.replace(from, to)).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}

/// The sample is never regenerated: it stands for the files that users have.
#[test]
fn a_file_of_version_1_opens() {
    let graph = load(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/version1.ron")).unwrap();
    graph.validate().unwrap();
    assert_eq!(graph.value_named("large").unwrap().stored(), Some(&Tensor::from_fn(&[300], |i| i as f32)));
    insta::assert_snapshot!(graph);
}
