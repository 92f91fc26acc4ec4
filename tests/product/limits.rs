//! Past a limit comes a quick refusal, and no corruption of a file gets further than that.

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
fn nan_in_a_weight_is_named_with_its_place() {
    let (b, sandbox) = (Builder::new(), Sandbox::with_images(1));
    let weight = b.constant(Tensor::from_fn(&[3, 2], |i| if i == 3 { f32::NAN } else { 1.0 })).named("w");
    b.output("y", b.input("x", Fact::new(DType::F32, [1, 3])).matmul(weight));
    regraft::save(&b.finish().unwrap(), sandbox.path("nan.onnx")).unwrap();
    let refused = sandbox.run("prune nan.onnx --sparsity 0.5 -o out.onnx");
    assert_eq!((refused.code, refused.stderr.as_str()), (2, "error: nan.onnx: `w` is NaN at [1, 1]\n"));
    assert!(sandbox.text("optimize nan.onnx -o out.onnx").contains("Warning: `w` is NaN at [1, 1]."));
}
