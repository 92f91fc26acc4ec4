//! Fused epilogues, layouts and reused buffers change no value.

use regraft_graph::{Builder, ConvOptions, DType, Expr, Fact, OpKind, Tensor, dims};
use regraft_runtime::{Interpreter, Profile, random_inputs};

use crate::samples::{build, check, input, weight};

type Layer = for<'b> fn(Expr<'b>) -> Expr<'b>;

/// Given a layer's output, and another value of its shape.
type Tail = for<'b> fn(Expr<'b>, Expr<'b>) -> Expr<'b>;

fn image(b: &Builder) -> Expr<'_> {
    input(b, "x", &[2, 5, 3, 5])
}

fn conv(x: Expr<'_>) -> Expr<'_> {
    x.conv(weight(x.builder(), &[5, 5, 3, 3]), Some(weight(x.builder(), &[5])), ConvOptions::same())
}

#[test]
fn every_layer_takes_every_epilogue() {
    let layers: [Layer; 5] = [
        conv,
        |x| x.conv(weight(x.builder(), &[5, 1, 3, 3]), None, ConvOptions::same().groups(5)),
        |x| x.apply_with(OpKind::ConvTranspose, weight(x.builder(), &[5, 5, 1, 1])),
        |x| x.matmul(weight(x.builder(), &[5, 5])),
        |x| x.batch_norm([weight(x.builder(), &[5]).abs(); 4], 1.0),
    ];
    let tails: [Tail; 12] = [
        |y, _| y.relu(),
        |y, _| y.clip(-0.5, 0.25),
        |y, _| y.clip(0.5, -0.5),
        |y, x| y + x,
        |y, x| (x + y).relu(),
        |y, x| y.relu() + x,
        |y, x| (y + conv(x)).clip(0.0, 6.0),
        |y, _| y + y,
        |y, _| y.relu() - y,
        |y, x| y + x.apply(OpKind::GlobalAveragePool),
        |y, _| y + weight(y.builder(), &[2, 5, 3, 5]),
        |y, x| y.apply(OpKind::Identity).reshape(&[2, -1]).relu() + x.apply(OpKind::Flatten),
    ];
    for layer in layers {
        for tail in tails {
            check(&build(|b| {
                let x = image(b);
                tail(layer(x), x)
            }));
        }
    }
}

#[test]
fn an_add_and_a_relu_are_fused_unless_their_inputs_are_fetched() {
    let graph = build(|b| {
        let x = image(b);
        (conv(x).named("conv") + x).named("sum").relu()
    });
    let (interpreter, inputs) = (Interpreter::new(&graph), random_inputs(&graph, 1, 0).unwrap());
    for (fetches, separate) in [
        (&["y"][..], &[][..]),
        (&["y", "sum"], &["Relu"]),
        (&["y", "conv"], &["Add"]),
        (&["y", "conv", "sum"], &["Add", "Relu"]),
    ] {
        let mut profile = Profile::default();
        interpreter.with().fetch(fetches).profile(&mut profile).run(&inputs).unwrap();
        let ran = |op: &&str| profile.by_op().iter().any(|(name, _)| name == op);
        assert_eq!(["Add", "Relu"].into_iter().filter(ran).collect::<Vec<_>>(), separate);
    }
}

#[test]
fn results_outlive_later_runs_of_any_shape() {
    let graph = build(|b| conv(conv(b.input("x", Fact::new(DType::F32, dims!["batch", 5, 3, 5]))).relu()));
    let interpreter = Interpreter::new(&graph);
    // More shapes than there are plans in the cache.
    let inputs: Vec<_> = (0..20).map(|run| random_inputs(&graph, run % 10, run as u64).unwrap()).collect();
    let results: Vec<_> = inputs.iter().map(|inputs| interpreter.run(inputs).unwrap()).collect();
    for (inputs, result) in inputs.iter().zip(results) {
        assert_eq!(result, Interpreter::new(&graph).run(inputs).unwrap());
    }
}

#[test]
fn shapes_may_depend_on_the_data() {
    check(&build(|b| {
        let x = conv(image(b));
        let rows = x.reduce(OpKind::ReduceMax, &[], false).greater(0.0).cast(DType::I64)
            * Tensor::vector([3i64, -1]);
        x.apply_with(OpKind::Reshape, rows).relu()
    }));
}
