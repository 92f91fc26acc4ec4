//! That files are written so that onnxruntime leaves them alone, and measured as it runs them.
//!
//! `tests/judge` holds the same claims against onnxruntime itself.

use regraft::{Activations, Budget, ConvOptions, DType, Graph, NoteKind, OpKind, Report, Scheme, Training};

use crate::tiny::{count, dense, map, model, noise, perceptron, quantizing, run, sqnr, stored};

fn weight_only() -> Scheme {
    Scheme::default().activations(Activations::Float)
}

fn kernels(report: &Report) -> Vec<&str> {
    report.layers.iter().map(|layer| &*layer.kernel).collect()
}

fn warns(report: &Report, kind: NoteKind) -> bool {
    report.warnings().any(|note| note.kind == kind)
}

fn convs() -> Graph {
    model(DType::F32, &[4, 6, 6], |mut x| {
        for (seed, name) in (1..).zip(["a", "b", "c", "d"]) {
            let weight = x.builder().constant(noise(&[4, 4, 3, 3], seed)).named(&format!("{name}.weight"));
            x = x.conv(weight, None, ConvOptions::same()).named(name);
        }
        x
    })
}

#[test]
fn a_float_layer_between_quantizers_does_not_read_a_dequantizer() {
    let scheme = Scheme::default().keep_float("^b$");
    let (graph, report) = run(&convs(), quantizing(scheme), &noise(&[40, 4, 6, 6], 1));
    assert_eq!(kernels(&report), ["QLinearConv", "Conv", "QLinearConv", "Conv"]);
    let float = graph.value_named("b.weight").unwrap().consumers().next().unwrap();
    assert_eq!(*float.input(0).unwrap().producer().unwrap().kind(), OpKind::Max);

    let mut again = graph.copy();
    regraft::passes::optimize(&mut again).unwrap();
    assert_eq!(count(&again, OpKind::Max), 1);
}

#[test]
fn a_relu_that_is_not_rounded_does_not_cost_its_layer_the_kernel() {
    let ends_in_relu = model(DType::F32, &[8], |x| dense(x, "only", [8, 4]).relu());
    let (graph, report) = run(&ends_in_relu, quantizing(Scheme::default()), &noise(&[40, 8], 1));
    assert_eq!((kernels(&report), count(&graph, OpKind::Max)), (vec!["MatMulIntegerToFloat"], 1));
}

#[test]
fn no_two_neighbouring_weights_can_saturate_a_16_bit_sum() {
    let recipe = quantizing(Scheme::default());
    for recipe in [recipe.clone().fast(true), recipe.train(Training::default().batch_size(8))] {
        let (graph, _) = run(&perceptron(), recipe, &noise(&[40, 32], 1));
        let levels = stored(&graph, "b.weight");
        let levels = levels.view::<i8>().unwrap();
        let sum = |input: usize, output| {
            (i32::from(levels[[input, output]]) + i32::from(levels[[input + 1, output]])).abs()
        };
        let largest = |output| (0..64).step_by(2).map(|input| sum(input, output)).max().unwrap();
        assert!((0..64).map(largest).all(|largest| (126..=128).contains(&largest)));
    }
}

#[test]
fn nor_can_those_in_a_stack_of_matrices() {
    let weight = map(&noise(&[2, 16, 8], 1), |at, w| (2.0 + 0.1 * w) * if at % 4 < 2 { 1.0 } else { -1.0 });
    let graph = model(DType::F32, &[2, 3, 16], |x| x.matmul(x.builder().constant(weight).named("w")).tanh());
    let (graph, _) = run(&graph, quantizing(Scheme::default()).fast(true), &noise(&[20, 2, 3, 16], 2));
    let levels = stored(&graph, "w").to_ints().unwrap();
    let sums = levels.chunks(16).flat_map(|rows| (0..8).map(|at| (rows[at] + rows[8 + at]).abs()));
    assert!((126..=128).contains(&sums.max().unwrap()));
}

/// The first input is huge, and no weight reads it.
fn with_outlier() -> (Graph, regraft::Tensor) {
    let weight = map(&noise(&[40, 16], 2), |at, w| if at < 16 { 0.0 } else { w });
    let graph = model(DType::F32, &[40], |x| x.matmul(x.builder().constant(weight).named("w")).tanh());
    (graph, map(&noise(&[100, 40], 1), |at, x| if at % 40 == 0 { 1e3 } else { x }))
}

#[test]
fn the_figures_include_the_rounding_of_a_weight_only_kernels_input() {
    let (graph, x) = with_outlier();
    let (_, report) = run(&graph, quantizing(weight_only()).fast(true), &x);
    assert_eq!(kernels(&report), ["MatMulNBits"]);
    assert!(sqnr(&report) < 5.0 && warns(&report, NoteKind::PoorResult), "{report:?}");
}

#[test]
fn a_budget_or_a_repair_turns_that_rounding_off_and_keeps_the_weight_small() {
    let (graph, x) = with_outlier();
    let blocks = weight_only().group_size(16).symmetric_weights(false);
    for recipe in [quantizing(weight_only()), quantizing(blocks).fast(true).budget(Budget::MinSqnr(30.0))] {
        let (small, report) = run(&graph, recipe, &x);
        assert!(sqnr(&report) > 35.0, "{report:?}");
        assert_eq!((kernels(&report), report.layers[0].weight_bits), (vec!["MatMul"], 8));
        assert_eq!((count(&small, OpKind::DequantizeLinear), stored(&small, "w").dtype()), (0, DType::I8));
    }
}

#[test]
fn an_output_layer_that_is_tied_to_a_table_keeps_its_kernel() {
    let b = regraft::Builder::new();
    let table = b.constant(noise(&[256, 32], 2)).named("table");
    let rows =
        table.apply_with(OpKind::Gather, b.input("x", regraft::Fact::new(DType::I64, regraft::dims!["n"])));
    b.output("y", rows.tanh().matmul(table.transpose(&[1, 0])));
    let ids = regraft::Tensor::from_fn(&[100], |at| at as i64 * 2);
    let (_, report) = run(&b.finish().unwrap(), quantizing(weight_only()).fast(true), &ids);
    assert_eq!(kernels(&report), ["Gather", "MatMulNBits"]);
    assert!(!warns(&report, NoteKind::Slower));
}

#[test]
fn weights_that_are_dequantized_in_every_run_are_called_slow() {
    let slow = |graph: &Graph, scheme, shape: &[usize]| {
        warns(&run(graph, quantizing(scheme).fast(true), &noise(shape, 1)).1, NoteKind::Slower)
    };
    assert!(slow(&convs(), weight_only(), &[20, 4, 6, 6]));
    assert!(!slow(&perceptron(), weight_only(), &[20, 32]));
    assert!(!slow(&perceptron(), Scheme::default(), &[20, 32]));
}
