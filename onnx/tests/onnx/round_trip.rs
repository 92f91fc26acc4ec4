//! Loading and saving changes nothing.

use std::fs;

use regraft_graph::def::{AttrDef, GraphDef};
use regraft_graph::{Builder, DType, Dim, Graph, Op, OpKind, Tensor};
use regraft_onnx::{encoded_len, from_bytes, save, to_bytes};
use tempfile::tempdir;

use crate::{fixture, load};

/// Protobuf wrote these files with their nodes in order, so an equal message is equal bytes.
#[test]
fn a_model_comes_back_as_it_was_even_through_ron() {
    for name in ["odd.onnx", "metadata.onnx", "ir3.onnx", "loop.onnx"] {
        let (bytes, graph) = (fs::read(fixture(name)).unwrap(), load(name));
        assert!(to_bytes(&graph).unwrap() == bytes, "{name}");
        let through_ron = Graph::from_ron(&graph.to_ron().unwrap()).unwrap();
        assert!(to_bytes(&through_ron).unwrap() == bytes, "{name} through RON");
    }
}

#[test]
fn typed_fields_read_as_their_values() {
    let graph = load("odd.onnx");
    let values = |name| graph.value_named(name).unwrap().constant().unwrap().to_floats().unwrap();
    for name in ["float", "double", "float16", "bfloat16", "int2", "int4", "int8", "int16", "int32", "int64"]
    {
        assert_eq!(values(name), [1.0, -2.0, -1.0], "{name}");
    }
    for name in ["bool", "uint2", "uint4", "uint8", "uint16", "uint32", "uint64"] {
        assert_eq!(values(name), [1.0, 0.0, 1.0], "{name}");
    }
}

#[test]
fn declared_types_read_as_far_as_they_can_be_trusted() {
    let graph = load("odd.onnx");
    let fact = |name| graph.value_named(name).unwrap().fact();
    assert_eq!(fact("x").shape().unwrap(), [Dim::Unknown, Dim::Unknown, "n".into(), 2.into()]);
    assert_eq!(fact("sequence").dtype(), DType::Unknown);
    // The model cannot run, so nothing would show that a declared rank is stale.
    assert_eq!(fact("odd").to_string(), "f32[..]");
    assert_eq!(graph.node_named("relu").unwrap().kind(), &OpKind::Relu);
    assert_eq!(graph.node_named("odd").unwrap().op().int("no_int"), Some(0));
}

#[test]
fn initializers_that_ir_3_lists_as_inputs_are_constants() {
    let graph = load("ir3.onnx");
    assert_eq!(graph.inputs().map(|input| input.name()).collect::<Vec<_>>(), ["x"]);
    assert!(graph.value_named("w1").unwrap().constant().is_some());
}

#[test]
fn weights_are_not_copied_on_loading() {
    let bytes = fs::read(fixture("ir3.onnx")).unwrap();
    let range = bytes.as_ptr_range();
    let graph = from_bytes(bytes).unwrap();
    assert!(range.contains(&graph.value_named("w1").unwrap().stored().unwrap().bytes().as_ptr()));
}

#[test]
fn large_tensors_are_streamed_from_any_depth_over_the_file_they_came_from() {
    let (b, large) = (Builder::new(), Tensor::from_fn(&[1 << 15], |i| i as f32));
    let constant = b.op(Op::new(OpKind::Constant).with("value", large.clone()), [None; 0]);
    b.output("y", constant + large);
    let inner = b.finish().unwrap().to_def();
    let mut main = inner.main.clone();
    main.nodes[1].attrs = vec![
        ("one".into(), AttrDef::Graph(Box::new(inner.main.clone()))),
        ("many".into(), AttrDef::Graphs(vec![inner.main.clone(); 2])),
    ];
    let graph = Graph::from_def(GraphDef { main, ..inner }).unwrap();

    let folder = tempdir().unwrap();
    let path = folder.path().join("model.onnx");
    save(&graph, &path).unwrap();
    let mapped = regraft_onnx::load(&path).unwrap();
    save(&mapped, &path).unwrap();
    assert!(to_bytes(&regraft_onnx::load(&path).unwrap()).unwrap() == to_bytes(&graph).unwrap());
    assert_eq!(encoded_len(&mapped).unwrap(), fs::metadata(&path).unwrap().len());
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}
