//! That every weight is a layer's weight, in whatever op, scope or type a file has it.

use regraft::{Builder, DType, Expr, Graph, NoteKind, Op, OpKind, Pruning, Recipe, Report, Scheme, Tensor};

use crate::tiny::{count, dense, map, model, noise, quantizing, run, sqnr, stored};

fn weight<'b>(b: &'b Builder, name: &str, shape: &[usize]) -> Expr<'b> {
    b.constant(map(&noise(shape, shape.len() as u64), |_, w| w / 4.0)).named(name)
}

fn recurrent() -> Graph {
    model(DType::F32, &[5, 16], |x| {
        let b = x.builder();
        let inputs = [x.transpose(&[1, 0, 2]), weight(b, "w", &[1, 64, 16]), weight(b, "r", &[1, 64, 16])];
        b.op_with_outputs(Op::new(OpKind::LSTM).with("hidden_size", 16), inputs, 2)[1].reshape(&[-1, 16])
    })
}

fn einsum() -> Graph {
    model(DType::F32, &[5, 16], |x| {
        x.apply_with(
            Op::new(OpKind::Einsum).with("equation", "bsd,hdk->bhsk"),
            weight(x.builder(), "w", &[2, 16, 8]),
        )
    })
}

fn quantized(graph: &Graph, x: &Tensor) -> (Graph, Report) {
    let (small, report) = run(graph, quantizing(Scheme::default()), x);
    assert!(sqnr(&report) > 30.0, "{report}");
    (small, report)
}

fn pruned(graph: &Graph) -> Graph {
    regraft::Job::new(Recipe::default().prune(Pruning::default().sparsity(0.5))).run(graph).unwrap().0
}

fn zeros(graph: &Graph, name: &str) -> f64 {
    let tensor = stored(graph, name);
    tensor.count_zeros().unwrap() as f64 / tensor.len() as f64
}

#[test]
fn both_weights_of_an_lstm_are_quantized_and_pruned() {
    let (small, _) = quantized(&recurrent(), &noise(&[50, 5, 16], 1));
    let sparse = pruned(&recurrent());
    for name in ["w", "r"] {
        assert_eq!((stored(&small, name).dtype(), zeros(&sparse, name)), (DType::I8, 0.5));
    }
}

#[test]
fn an_einsum_gets_an_integer_kernel_and_is_pruned_as_it_is() {
    let (small, report) = quantized(&einsum(), &noise(&[50, 5, 16], 1));
    assert_eq!((count(&small, OpKind::Einsum), &report.layers[0].float_because), (0, &None));
    let sparse = pruned(&einsum());
    assert_eq!((count(&sparse, OpKind::Einsum), zeros(&sparse, "w")), (1, 0.5));
}

#[test]
fn a_model_in_f16_is_quantized_and_keeps_its_interface() {
    let half = model(DType::F16, &[32], |x| {
        x.matmul(x.builder().constant(noise(&[32, 16], 2).cast(DType::F16).unwrap()).named("w")).tanh()
    });
    let (small, _) = quantized(&half, &map(&noise(&[50, 32], 1), |_, x| x / 8.0).cast(DType::F16).unwrap());
    assert_eq!(stored(&small, "w").dtype(), DType::I8);
    assert!(["x", "y"].iter().all(|name| small.value_named(name).unwrap().fact().dtype() == DType::F16));
}

#[test]
fn the_positions_of_bins_are_not_pruned() {
    let boxes = model(DType::F32, &[32], |x| {
        let bins = x.builder().constant(Tensor::from_fn(&[16, 1], |bin| bin as f32)).named("bins");
        dense(x, "a", [32, 16]).softmax().matmul(bins)
    });
    let sparse = pruned(&boxes);
    assert_eq!((zeros(&sparse, "a.weight"), stored(&sparse, "bins")), (0.5, stored(&boxes, "bins")));
}

#[test]
fn a_layer_whose_samples_differ_in_size_gets_a_dynamic_range() {
    let graph = model(DType::F32, &[2, 32], |x| dense(x, "a", [32, 32]));
    // Each batch of the probe has a size of its own.
    let uneven = map(&noise(&[200, 2, 32], 1), |at, x| x * if at / 64 % 25 == 0 { 15.0 } else { 0.2 });
    let is_dynamic = |recipe: Recipe, x: &Tensor| {
        let (small, report) = run(&graph, recipe, x);
        let is_told = report.findings.iter().any(|note| note.kind == NoteKind::DynamicRanges);
        assert_eq!(is_told, count(&small, OpKind::DynamicQuantizeLinear) == 1);
        is_told
    };
    let recipe = || quantizing(Scheme::default());
    assert!(is_dynamic(recipe(), &uneven));
    assert!(!is_dynamic(recipe().ranges(regraft::Ranges::MinMax), &uneven));
    assert!(!is_dynamic(recipe(), &noise(&[200, 2, 32], 1)));
}
