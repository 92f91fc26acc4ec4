//! Ops that users define.

use regraft_graph::{CustomOp, Fact, Op, OpError, OpKind, Tensor};
use regraft_runtime::{Interpreter, gradients};

use crate::samples::{build, input, named};

/// Promises its input's shape, and returns the first `keep` elements in reverse.
struct Flip {
    keep: usize,
}

impl CustomOp for Flip {
    fn domain(&self) -> &str {
        "test"
    }

    fn name(&self) -> &str {
        "Flip"
    }

    fn infer(&self, _: &Op, inputs: &[&Fact]) -> Result<Vec<Fact>, OpError> {
        Ok(vec![inputs[0].clone()])
    }

    fn run(&self, _: &Op, inputs: &[&Tensor]) -> Result<Vec<Tensor>, OpError> {
        let x = inputs[0].as_slice::<f32>()?;
        Ok(vec![Tensor::from_fn(&[self.keep], |i| x[self.keep - 1 - i])])
    }
}

#[test]
fn a_definition_makes_an_unknown_op_run() {
    let mut graph =
        build(|b| b.constant(Tensor::vector([1f32, -2.0])).apply(OpKind::parse("test", "Flip")).relu());
    graph.define_op(Flip { keep: 2 }).unwrap();
    assert_eq!(graph.value_named("y").unwrap().fact().to_string(), "f32[2]");
    assert_eq!(Interpreter::new(&graph).run(&named([])).unwrap()["y"], Tensor::vector([0f32, 1.0]));
}

#[test]
fn a_kernel_is_held_to_its_shape_rule_and_a_missing_gradient_is_an_error() {
    let graph = build(|b| input(b, "x", &[2]).apply(OpKind::custom(Flip { keep: 1 })));
    let error = Interpreter::new(&graph).run(&named([("x", Tensor::vector([1f32, 2.0]))])).unwrap_err();
    assert_eq!(
        error.to_string(),
        "node `y` (test.Flip): its kernel returned f32[1], but its shape rule says f32[2]"
    );
    assert!(gradients(&graph, &["y"], &["x"]).unwrap_err().is_unsupported());
}
