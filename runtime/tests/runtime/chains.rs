//! Graphs that are large enough to run a piece at a time give what the plain kernels give.

use regraft_graph::ops::{FakeQuant, Rounding};
use regraft_graph::{Builder, ConvOptions, Expr, Graph, Op, OpKind};
use regraft_runtime::{Difference, Interpreter, Tensors, Tolerance, gradients, random_inputs};

use crate::samples::{build, input, weight};

/// Also asserts that the bits do not depend on the threads.
#[track_caller]
fn check(graph: &Graph) {
    let inputs = random_inputs(graph, 1, 0).unwrap();
    let [alone, together]: [Tensors; 2] = [1, 5].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| Interpreter::new(graph).run(&inputs).unwrap())
    });
    assert_eq!(alone, together);
    for (name, want) in Interpreter::plain(graph).run(&inputs).unwrap() {
        let difference =
            Difference::between(&name, &want, &alone[&name], Tolerance::rounding().atol(2e-5).rtol(0.0));
        assert!(difference.agrees, "{difference}\n{graph}");
    }
}

/// Checks `body`, and the gradients of the sum of its squares.
#[track_caller]
fn check_with_gradients(body: impl Fn(&Builder) -> Expr<'_>) {
    let graph = build(|b| {
        let y = body(b);
        y * y
    });
    check(&graph);
    let inputs: Vec<_> = graph.inputs().map(|input| input.name()).collect();
    check(&gradients(&graph, &["y"], &inputs).unwrap());
}

/// With the batch's own statistics.
fn normalised(x: Expr<'_>, channels: usize) -> Expr<'_> {
    let (b, moments) = (x.builder(), x.apply(OpKind::Moments));
    let [mean, variance] =
        [0i64, 1].map(|row| moments.apply_with(OpKind::Gather, regraft_graph::Tensor::scalar(row)));
    b.op(OpKind::ScaleShift, [x, mean, 1.0 / (variance + 0.01).sqrt(), weight(b, &[channels])])
}

#[test]
fn convolutions_with_batch_statistics() {
    // Eleven images make uneven pieces.
    check_with_gradients(|b| {
        let conv = |x, name, shape: &[usize], options| Expr::conv(x, input(b, name, shape), None, options);
        let x = conv(input(b, "x", &[11, 3, 10, 9]), "wide", &[20, 3, 1, 1], ConvOptions::default());
        let x = normalised(x, 20).tanh();
        let y = normalised(conv(x, "apart", &[20, 1, 3, 3], ConvOptions::same().groups(20)), 20);
        let y = normalised(conv(y, "mixed", &[20, 20, 3, 3], ConvOptions::same()), 20) + x;
        y.apply(Op::new(OpKind::AveragePool).with("kernel_shape", [2, 2])).apply(OpKind::GlobalAveragePool)
    });
}

#[test]
fn activations_that_are_computed_again_for_the_gradient() {
    check_with_gradients(|b| {
        let layer = |x, name: &str| {
            normalised(Expr::conv(x, input(b, name, &[5, 5, 1, 1]), None, ConvOptions::default()), 5)
        };
        ["a", "b", "c", "d"].iter().fold(input(b, "x", &[9, 5, 21, 19]), |x, name| layer(x, name).sigmoid())
    });
}

#[test]
fn quantizers_that_track_their_range() {
    check_with_gradients(|b| {
        let x = input(b, "x", &[3, 7, 1001]);
        let [min, max] = [OpKind::ReduceMin, OpKind::ReduceMax].map(|end| x.reduce(end, &[], false) * 0.5);
        let settings =
            FakeQuant { bits: 3, narrow_range: false, axis: None, block: None, rounding: Rounding::HalfEven };
        b.op(settings, [x, min, max])
    });
}

#[test]
fn attention_and_a_layer_norm() {
    check_with_gradients(|b| {
        let x = input(b, "x", &[9, 40, 48]);
        let heads =
            |name| (x.matmul(input(b, name, &[48, 48])) * 0.2 + weight(b, &[48])).reshape(&[9, 40, 3, 16]);
        let scores = heads("q").transpose(&[0, 2, 1, 3]).matmul(heads("k").transpose(&[0, 2, 3, 1]));
        let shares = (scores + input(b, "mask", &[9, 1, 1, 40])).apply(OpKind::Softmax);
        let y =
            shares.matmul(heads("v").transpose(&[0, 2, 1, 3])).transpose(&[0, 2, 1, 3]).reshape(&[9, 40, 48])
                + x;
        let centered = y - y.reduce(OpKind::ReduceMean, &[-1], true);
        centered.apply_with(OpKind::LayerNormalization, input(b, "scale", &[48])) + centered
    });
}

#[test]
fn functions_of_single_elements_in_a_row() {
    check_with_gradients(|b| {
        let [x, other] = ["x", "other"].map(|name| input(b, name, &[9, 40, 48]));
        let gated = x * (x / 1.5).apply(OpKind::Sigmoid) * 0.5;
        let twice_read = (other - (2.0 - gated).reshape(&[360, 48]).abs().reshape(&[9, 40, 48])) * 0.25;
        x / (twice_read * twice_read + 1.0) - twice_read
    });
}

#[test]
fn extremes_along_each_axis() {
    for (shape, kind) in [([1, 1024, 64], OpKind::ReduceMax), ([9, 100, 70], OpKind::ReduceMin)] {
        for axes in [&[0][..], &[1], &[2], &[0, 1], &[1, 2], &[0, 1, 2]] {
            check(&build(|b| (input(b, "x", &shape) * 2.0).reduce(kind.clone(), axes, true)));
        }
    }
}

#[test]
fn every_way_to_broadcast() {
    const SHAPE: [usize; 4] = [9, 10, 16, 12];
    for ones in 0..16 {
        let small: Vec<_> = (0..4).map(|axis| if ones >> axis & 1 == 1 { 1 } else { SHAPE[axis] }).collect();
        check_with_gradients(|b| {
            let (x, z) = (input(b, "x", &SHAPE), input(b, "z", &small).exp());
            let last = x.batch_norm([weight(b, &[10]).abs(); 4], 1.0);
            b.op(Op::new(OpKind::Concat).with("axis", 1), [(z - x) / z, last * z])
        });
    }
}

#[test]
fn values_within_a_chain_can_be_fetched_and_watched() {
    let graph = build(|b| ((input(b, "x", &[8, 4096]).exp().named("first") + 1.0).named("second")).sqrt());
    let (inputs, mut watched) = (random_inputs(&graph, 1, 0).unwrap(), Tensors::new());
    let interpreter = Interpreter::new(&graph);
    let run = interpreter.with().fetch(&["first", "y"]);
    let mut got = run
        .watch(&["second"], |name, tensor| _ = watched.insert(name.into(), tensor.clone()))
        .run(&inputs)
        .unwrap();
    got.extend(watched);
    for (name, want) in Interpreter::plain(&graph).fetch(&inputs, &["first", "second", "y"]).unwrap() {
        assert!(Difference::between(&name, &want, &got[&name], Tolerance::default()).agrees, "{name}");
    }
}
