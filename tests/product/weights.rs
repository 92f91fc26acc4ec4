//! That every weight is a layer's weight, in whatever op, scope or type a file has it.

use regraft::{
    Builder, ConvOptions, DType, Expr, Graph, NoteKind, Op, OpKind, Pruning, Recipe, Report, Scheme, Tensor,
};

use crate::tiny::{count, dense, map, model, noise, quantizing, run, sqnr, stored};

fn weight<'b>(b: &'b Builder, name: &str, shape: &[usize]) -> Expr<'b> {
    b.constant(map(&noise(shape, name.bytes().map(u64::from).sum()), |_, w| w / 4.0)).named(name)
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
fn a_large_layer_that_ruins_the_result_runs_in_float_with_a_small_weight() {
    let graph = model(DType::F32, &[16, 8], |x| {
        let b = x.builder();
        // The logarithm needs the small results, which a grid for the large ones rounds to 0.
        let bank =
            Tensor::from_fn(&[16, 16, 1], |at| if at % 17 == 0 { 0.5f32.powi(at as i32 / 17) } else { 0.0 });
        let bands = x.conv(b.constant(bank).named("w"), None, ConvOptions::default());
        let levels = (bands * bands + 1e-12).apply(OpKind::Log) + 10.0;
        levels.conv(weight(b, "mix", &[128, 16, 1]), None, ConvOptions::default())
    });
    let (x, recipe) =
        (map(&noise(&[100, 16, 8], 1), |_, x| x.signum() + x / 8.0), quantizing(Scheme::default()));
    let (small, report) = run(&graph, recipe, &x);
    assert!(sqnr(&report) > 30.0, "{report}");
    assert_eq!(stored(&small, "w").dtype(), DType::I8);
}

#[test]
fn a_deliberate_rounding_to_f16_stays() {
    let graph =
        model(DType::F32, &[32], |x| dense((x - x.cast(DType::F16).cast(DType::F32)) * 4096.0, "a", [32, 8]));
    assert_eq!(count(&quantized(&graph, &noise(&[50, 32], 1)).0, OpKind::Cast), 2);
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
    let b = Builder::new();
    b.output("y", dense(b.input("x", regraft::Fact::new(DType::F32, [1, 2, 32])), "a", [32, 32]));
    let graph = b.finish().unwrap();
    // Too many to be outliers.
    let uneven = map(&noise(&[200, 2, 32], 1), |at, x| x * if at / 64 % 14 == 0 { 15.0 } else { 0.2 });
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
