//! Where gradients flow, where they stop, and where asking for one is an error.

use regraft_graph::{Builder, DType, Expr, Fact, Graph, Op, OpKind, Tensor};
use regraft_runtime::{Interpreter, Tensors, gradients};

use crate::samples::{build, floats, input, named};

type Function = for<'b> fn(Expr<'b>) -> Expr<'b>;

fn of_x(function: Function) -> Graph {
    build(|b| function(input(b, "x", &[2])))
}

fn point() -> Tensors {
    named([("x", floats(&[2], &[1.0, 3.0]))])
}

fn flag<'b>(b: &'b Builder, name: &str) -> Expr<'b> {
    b.input(name, Fact::shaped(DType::Bool, Some(Vec::new())))
}

#[test]
fn gradients_add_up_over_all_paths_that_are_not_stopped() {
    let cases: [(Function, [f32; 2]); 7] = [
        (|x| x * x * x + x, [4.0, 28.0]),
        (|x| x * x.stop_gradient(), [1.0, 3.0]),
        (|x| x.stop_gradient().exp(), [0.0, 0.0]),
        (|x| x * x.cast(DType::I32).cast(DType::F32), [1.0, 3.0]),
        (|x| x.cast(DType::F64) * 2.0, [2.0, 2.0]),
        (|x| (x * x.apply(OpKind::Size).cast(DType::F32)).sum(&[]), [2.0, 2.0]),
        // Both elements are the greatest, and share the gradient.
        (|x| (x - 2.0).abs().reduce(OpKind::ReduceMax, &[], false), [-0.5, 0.5]),
    ];
    for (function, want) in cases {
        let graph = gradients(&of_x(function), &["y"], &["x"]).unwrap();
        assert_eq!(
            Interpreter::new(&graph).run(&point()).unwrap()["x.grad"],
            Tensor::vector(want),
            "{graph}"
        );
    }
}

#[test]
fn any_values_have_gradients_with_respect_to_any_others() {
    let graph = build(|b| {
        let (x, w) = (input(b, "x", &[2]), b.variable("w", Tensor::scalar(2f32)));
        (x * w).named("hidden") * b.constant(Tensor::scalar(5f32)).named("c")
    });
    let graph = gradients(&graph, &["y", "hidden", "y"], &["x", "w", "c", "hidden"]).unwrap();
    let mut feeds = point();
    feeds.insert("hidden.seed".into(), Tensor::vector([0f32, 1.0]));
    let got = Interpreter::new(&graph).run(&feeds).unwrap();
    let got = ["hidden", "x", "w", "c"].map(|name| got[&format!("{name}.grad")].to_floats().unwrap());
    assert_eq!(got, [vec![5.0, 6.0], vec![10.0, 12.0], vec![23.0], vec![8.0]]);
}

#[test]
fn a_dequantizer_gives_its_scale_the_sum_of_its_levels() {
    for (scale, want) in
        [(Tensor::scalar(0.5f32), vec![10.0]), (Tensor::vector([0.5f32, 2.0]), vec![4.0, 6.0])]
    {
        let graph = build(|b| {
            let levels = b.constant(Tensor::from_fn(&[2, 2], |i| i as i8 + 1));
            b.op(OpKind::DequantizeLinear, [levels, b.variable("scale", scale)])
        });
        let got =
            Interpreter::new(&gradients(&graph, &["y"], &["scale"]).unwrap()).run(&Tensors::new()).unwrap();
        assert_eq!(got["scale.grad"].to_floats().unwrap(), want);
    }
}

#[test]
fn the_dead_side_of_a_switch_is_not_computed_backwards_either() {
    // The input `absent` is never fed, so computing what reads it is an error.
    let graph = build(|b| {
        let x = input(b, "x", &[2]);
        let inner = flag(b, "inner").switch((x * input(b, "absent", &[2])).exp(), x * 3.0);
        flag(b, "outer").switch(inner.relu(), x * 2.0) + x
    });
    let interpreter = Interpreter::new(&gradients(&graph, &["y"], &["x"]).unwrap());
    for (outer, inner, want) in [(true, false, 4f32), (false, false, 3.0), (false, true, 3.0)] {
        let mut feeds = point();
        feeds.extend(named([("outer", Tensor::scalar(outer)), ("inner", Tensor::scalar(inner))]));
        let got = interpreter.run(&feeds).unwrap_or_else(|error| panic!("{outer}, {inner}: {error}"));
        assert_eq!(got["x.grad"], Tensor::vector([want; 2]), "{outer}, {inner}");
    }
}

#[test]
fn an_op_without_a_rule_is_an_error_that_names_the_node() {
    let mystery: Function = |x| x.apply(OpKind::parse("custom", "Mystery")).named("odd").cast(DType::F32);
    let quantized: Function = |x| {
        let scale = Tensor::scalar(0.1f32);
        let levels = x.apply_with(OpKind::QuantizeLinear, scale.clone());
        levels.apply_with(Op::new(OpKind::DequantizeLinear), scale).named("odd") * 2.0
    };
    for (function, op) in [(mystery, "custom.Mystery"), (quantized, "DequantizeLinear")] {
        let error = gradients(&of_x(function), &["y"], &["x"]).unwrap_err();
        assert_eq!(
            error.to_string(),
            format!("node `odd` ({op}): a gradient through this op is not supported")
        );
    }
}

#[test]
fn an_op_without_a_rule_is_harmless_off_the_path() {
    let graph = build(|b| {
        let other = input(b, "z", &[2]).apply(OpKind::parse("custom", "Mystery")).cast(DType::F32);
        input(b, "x", &[2]) * other.named("other")
    });
    let mut feeds = point();
    feeds.insert("other".into(), Tensor::vector([7f32, 8.0]));
    let got = Interpreter::new(&gradients(&graph, &["y"], &["x"]).unwrap()).run(&feeds).unwrap();
    assert_eq!(got["x.grad"], feeds["other"]);
}

#[test]
fn unknown_names_and_integers_are_refused() {
    let graph = of_x(|x| x.cast(DType::I32));
    for (of, message) in [
        ("typo", "the graph has no value named `typo`"),
        ("y", "`y` is i32[2], and only floats have gradients"),
    ] {
        assert_eq!(gradients(&graph, &[of], &["x"]).unwrap_err().to_string(), message);
    }
}

#[test]
fn a_gradient_graph_has_gradients_too() {
    let first = gradients(&of_x(|x| x * x * x), &["y"], &["x"]).unwrap();
    let second = gradients(&first, &["x.grad"], &["x"]).unwrap();
    let third = gradients(&second, &["x.grad"], &["x"]).unwrap();
    third.validate().unwrap();

    let got = Interpreter::new(&third).run(&named([("x", floats(&[2], &[1.0, -2.0]))])).unwrap();
    let got = ["y", "x.grad_1", "x.grad_2", "x.grad"].map(|name| got[name].to_floats().unwrap());
    assert_eq!(got, [[1.0, -8.0], [3.0, 12.0], [6.0, -12.0], [6.0, 6.0]]);
}

#[test]
fn second_derivatives_pass_through_broadcasts_and_clamps() {
    // The sum of relu(x·w)² over w = 1 and 2 is 5x² above zero.
    let graph = of_x(|x| {
        let clamped = (x * floats(&[2, 1], &[1.0, 2.0])).relu();
        clamped * clamped
    });
    let second = gradients(&gradients(&graph, &["y"], &["x"]).unwrap(), &["x.grad"], &["x"]).unwrap();
    let got = Interpreter::new(&second).run(&named([("x", floats(&[2], &[3.0, -1.0]))])).unwrap();
    assert_eq!(got["x.grad"], floats(&[2], &[10.0, 0.0]));
}

#[test]
fn the_newest_gradient_has_the_seed_of_its_name() {
    let once = gradients(&of_x(|x| x * x), &["y"], &["x"]).unwrap();
    let twice = gradients(&once, &["y"], &["x"]).unwrap();
    let feeds = named([("x", floats(&[2], &[1.0, 2.0])), ("y.seed", floats(&[2], &[10.0, 10.0]))]);
    let got = Interpreter::new(&twice).run(&feeds).unwrap();
    assert_eq!(got["x.grad"], floats(&[2], &[20.0, 40.0]));
    assert_eq!(got["x.grad_1"], floats(&[2], &[2.0, 4.0]));
}
