//! Quantizing a model that regraft cannot run to its end, or has no data for.

use regraft::{
    Activations, Budget, DType, Error, Expr, Graph, Job, NoteKind, Op, OpKind, Report, Scheme, Severity,
};

use crate::sandbox::Sandbox;
use crate::tiny::{count, data, dense, model, noise, perceptron, quantizing, run, sqnr, stored};

fn unknown(x: Expr<'_>) -> Expr<'_> {
    x.apply(Op::new(OpKind::parse("acme", "Mystery")))
}

fn interrupted() -> Graph {
    model(DType::F32, &[32], |x| {
        let before =
            dense(dense(x, "a", [32, 64]).tanh(), "b", [64, 64]).apply(OpKind::Identity).named("seen");
        dense(unknown(before), "c", [64, 8])
    })
}

fn unmeasured(report: &Report, severity: Severity) -> &str {
    let mut notes = report.findings.iter();
    &notes.find(|note| (note.kind, note.severity) == (NoteKind::NotMeasured, severity)).unwrap().message
}

#[test]
fn what_goes_into_an_unknown_op_is_measured_and_the_layers_behind_it_get_small_weights() {
    let (graph, report) = run(&interrupted(), quantizing(Scheme::default()), &noise(&[100, 32], 1));
    assert_eq!(Vec::from_iter(report.outputs.iter().map(|output| &output.output)), ["seen"]);
    assert!((30.0..60.0).contains(&sqnr(&report)), "{report:?}");
    assert!(report.checks.iter().any(|check| check.step == "finalize"));

    assert_eq!((count(&graph, OpKind::QuantizeLinear), stored(&graph, "c.weight").dtype()), (2, DType::I8));
    assert_eq!((&*report.layers[2].kernel, report.layers[2].sqnr_db), ("MatMulNBits", None));
    assert!(
        unmeasured(&report, Severity::Warning)
            .contains("acme.Mystery, so these outputs were not measured: y.")
    );
    assert!(unmeasured(&report, Severity::Info).starts_with("No sample reached c."));
}

#[test]
fn dynamic_ranges_need_no_sample_to_reach_them() {
    let recipe = quantizing(Scheme::default().activations(Activations::Dynamic));
    let (_, report) = run(&interrupted(), recipe, &noise(&[20, 32], 1));
    assert!(report.layers.iter().all(|layer| layer.kernel == "DynamicQuantizeMatMul"));
}

#[test]
fn a_model_that_starts_with_an_unknown_op_has_no_figures() {
    let opaque = model(DType::F32, &[32], |x| dense(unknown(x), "a", [32, 8]));
    let (graph, report) = run(&opaque, quantizing(Scheme::default()), &noise(&[20, 32], 1));
    assert_eq!((report.fidelity, stored(&graph, "a.weight").dtype()), (None, DType::I8));
    assert!(unmeasured(&report, Severity::Warning).contains("not measured: y."));
}

#[test]
fn no_budget_is_called_met_on_a_part_of_the_model() {
    let recipe = quantizing(Scheme::default()).budget(Budget::MinSqnr(10.0));
    let result = Job::new(recipe).data(data(noise(&[20, 32], 1))).run(&interrupted());
    assert!(matches!(result, Err(Error::UnknownOps(ops)) if ops == ["acme.Mystery"]));
}

#[test]
fn weights_alone_need_neither_data_nor_kernels() {
    let recipe = quantizing(Scheme::default().activations(Activations::Float));
    for model in [perceptron(), interrupted()] {
        let (_, report) = Job::new(recipe.clone()).sensitivity(true).run(&model).unwrap();
        assert!(report.layers.len() == 3 && report.layers.iter().all(|layer| layer.weight_bits == 8));
        assert!(unmeasured(&report, Severity::Info).ends_with("since there is no data."));
    }
    let sandbox = Sandbox::with_images(20);
    let report = sandbox.json("quantize model.onnx --weight-only --validate images.npz -o small.onnx");
    assert!(report["fidelity"]["sqnr_db"].as_f64().unwrap() > 25.0);
    assert_eq!(sandbox.run("quantize model.onnx -o small.onnx").code, 2);
}
