//! Past a limit comes a quick refusal.

use regraft::{Builder, DType, Fact, Graph, Interpreter, OpKind, Tensor, Tensors};

use crate::sandbox::Sandbox;

#[test]
fn too_many_axes_are_refused() {
    let b = Builder::new();
    b.output("y", b.input("x", Fact::new(DType::F32, [1; 65])));
    let error = Graph::from_ron(&b.finish().unwrap().to_ron().unwrap()).unwrap_err();
    assert_eq!(error.to_string(), "`x` has 65 axes, and the limit is 64");

    let b = Builder::new();
    b.input("x", Fact::new(DType::F32, [1; 64])).unsqueeze(&[0]);
    assert!(b.finish().unwrap_err().to_string().ends_with("more than 64 axes"));
}

#[test]
fn a_huge_result_is_refused_before_it_is_allocated() {
    let b = Builder::new();
    b.output("y", b.constant(Tensor::vector([1i64 << 20, 1 << 20])).apply(OpKind::ConstantOfShape));
    let error = Interpreter::new(&b.finish().unwrap()).run(&Tensors::new()).unwrap_err();
    assert!(error.to_string().contains("a result as large as f32[1048576, 1048576]"), "{error}");
}

#[test]
fn deep_nesting_in_ron_is_refused() {
    let text = format!("(version: 1, graph: {}", "(main: [".repeat(100_000));
    assert!(Graph::from_ron(&text).unwrap_err().to_string().starts_with("not a graph in RON"));
}

#[test]
fn deep_nesting_in_onnx_is_refused() {
    let field = |tag: u8, inner: &[u8]| {
        [&[tag << 3 | 2, inner.len() as u8 | 0x80, (inner.len() >> 7) as u8], inner].concat()
    };
    // A graph's node's attribute's graph, and so on.
    let graph = (0..40).fold(Vec::new(), |inner, _| field(1, &field(5, &field(6, &inner))));
    let error = regraft::onnx::from_bytes(field(7, &graph)).unwrap_err().to_string();
    assert!(error.contains("nest more than 31 deep"), "{error}");
}

#[test]
fn a_declared_size_is_not_trusted() {
    let sandbox = Sandbox::with_images(1);
    let header = [&[0, 0, 8, 3][..], &[u32::MAX, 28, 28].map(u32::to_be_bytes).concat()].concat();
    std::fs::write(sandbox.path("plain"), &header).unwrap();
    // The same in gzip, as one stored block that the file ends within.
    std::fs::write(
        sandbox.path("packed"),
        [b"\x1f\x8b\x08\0\0\0\0\0\0\x03\0\xff\xff\0\0", &header[..], &[0; 999]].concat(),
    )
    .unwrap();
    std::fs::create_dir(sandbox.path("photos")).unwrap();
    let bitmap = [54, 0, 54, 40, 60_000, 60_000, 0x18_0001, 0, 0, 0, 0, 0, 0].map(u32::to_le_bytes).concat();
    std::fs::write(sandbox.path("photos/vast.bmp"), [b"BM", &bitmap[..]].concat()).unwrap();
    for (data, cause) in [("plain", "bytes"), ("packed", "GiB"), ("photos", "vast.bmp")] {
        let refused = sandbox.run(&format!("quantize model.onnx --data {data} -o out.onnx"));
        assert!(refused.code == 2 && refused.stderr.contains(cause), "{data}: {}", refused.stderr);
    }
}

#[test]
fn nan_in_a_weight_is_named_with_its_place() {
    let (b, sandbox) = (Builder::new(), Sandbox::with_images(1));
    let weight = b.constant(Tensor::from_fn(&[3, 2], |i| if i == 3 { f32::NAN } else { 1.0 })).named("w");
    b.output("y", b.input("x", Fact::new(DType::F32, [1, 3])).matmul(weight));
    regraft::save(&b.finish().unwrap(), sandbox.path("nan.onnx")).unwrap();
    let refused = sandbox.run("prune nan.onnx --sparsity 0.5 -o out.onnx");
    assert_eq!((refused.code, refused.stderr.as_str()), (2, "error: nan.onnx: `w` is NaN at [1, 1]\n"));
    assert!(sandbox.text("optimize nan.onnx -o out.onnx").contains("Warning: `w` is NaN at [1, 1]."));
}
