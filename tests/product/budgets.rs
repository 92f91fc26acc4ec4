//! Finding the layer that hurts, and meeting a budget.

use regraft::{Budget, DType, Error, Graph, Job, Scheme, Summary};

use crate::sandbox::{Sandbox, number};
use crate::tiny::{data, dense, model, noise, perceptron, quantizing, run, sqnr};

/// The input of the layer `fragile` is a small signal on a large offset, which no grid from 0 can hold.
fn fragile(width: usize) -> Graph {
    model(DType::F32, &[width], |x| {
        let hidden = dense(dense(x, "first", [width, width]).tanh(), "second", [width, 4]).tanh();
        let offset = hidden.builder().constant(regraft::Tensor::scalar(300f32));
        let [shifted, base] = [hidden + offset, hidden * 0.0 + offset].map(|x| x.abs());
        let weight = x.builder().constant(noise(&[4, 4], 7)).named("fragile.weight");
        let float = (base.unsqueeze(&[2]) * noise(&[4, 4], 7)).sum(&[1]);
        dense((shifted.matmul(weight).named("fragile") - float).tanh(), "last", [4, 1])
    })
}

#[test]
fn a_poor_result_names_the_layer_to_blame() {
    for fast in [false, true] {
        let (_, report) = run(&fragile(8), quantizing(Scheme::default()).fast(fast), &noise(&[250, 8], 1));
        let warning =
            report.notes.iter().find(|note| note.starts_with("Warning: the result is poor")).unwrap();
        assert!(warning.contains("most damage in fragile ("), "{warning}");
        let shares: Vec<f64> = report.layers.iter().map(|layer| layer.damage.unwrap()).collect();
        assert!(shares[2] > 0.9 && (shares.iter().sum::<f64>() - 1.0).abs() < 1e-9, "{shares:?}");
    }
}

#[test]
fn a_small_layer_that_spoils_the_result_stays_in_float() {
    let (_, report) = run(&fragile(64), quantizing(Scheme::default()), &noise(&[250, 64], 1));
    let bits: Vec<_> = report.layers.iter().map(|layer| layer.weight_bits).collect();
    assert!(bits == [8, 8, 32, 8] && sqnr(&report) > 25.0, "{report:?}");
}

#[test]
fn a_budget_raises_only_the_layer_that_it_must() {
    let recipe = quantizing(Scheme::default()).budget(Budget::MinSqnr(25.0));
    let (_, report) = run(&fragile(8), recipe, &noise(&[60, 8], 1));
    let verdict = report.verdict.unwrap();
    assert_eq!((verdict.raised, report.fidelity.unwrap().samples), (vec!["fragile".to_owned()], 30));
    assert!(verdict.figure >= 25.0 && verdict.standard_error.unwrap() > 0.0);
}

#[test]
fn a_budget_that_is_barely_met_comes_with_a_doubt() {
    let one_layer = model(DType::F32, &[8], |x| dense(x, "only", [8, 4]));
    let within = |least| {
        run(&one_layer, quantizing(Scheme::default()).budget(Budget::MinSqnr(least)), &noise(&[60, 8], 1)).1
    };
    let loose = within(0.0);
    let tight = within(sqnr(&loose) - 1e-6);
    let doubts = [loose, tight].map(|report| report.notes.concat().contains("less than a standard error"));
    assert_eq!(doubts, [false, true]);
}

#[test]
fn a_job_can_bring_its_own_metric() {
    let bits_of_b = |graph: &Graph| Ok(Summary::of(graph).weights[1].bits as f64);
    let recipe = quantizing(Scheme::default().weight_bits(4)).budget(Budget::MaxDrop(24.0));
    let (_, report) =
        Job::new(recipe).data(data(noise(&[60, 32], 1))).metric(bits_of_b).run(&perceptron()).unwrap();
    let verdict = report.verdict.unwrap();
    assert_eq!((verdict.figure, verdict.raised), (24.0, vec!["b".to_owned()]));
}

#[test]
fn a_metric_can_fail_with_an_error_of_its_own() {
    let job = Job::new(quantizing(Scheme::default()).budget(Budget::MaxDrop(1.0)));
    let job = job.data(data(noise(&[60, 32], 1))).metric(|_| Err(regraft::Error::other("no scorer")));
    assert_eq!(job.run(&perceptron()).unwrap_err().to_string(), "no scorer");
}

#[test]
fn a_drop_needs_scores_and_a_sound_limit() {
    let fault = |budget| {
        let job = Job::new(quantizing(Scheme::default()).budget(budget));
        job.data(data(noise(&[20, 8], 1))).run(&fragile(8)).unwrap_err()
    };
    assert!(fault(Budget::MaxDrop(1.0)).to_string().contains("holds no scores"));
    assert!(matches!(
        [Budget::MaxDrop(-1.0), Budget::MinSqnr(f64::NAN)].map(fault),
        [Error::Pass(_), Error::Pass(_)]
    ));
}

#[test]
fn the_command_meets_a_budget_or_exits_with_1_and_writes_nothing() {
    let sandbox = Sandbox::with_images(250);
    let line = "quantize model.onnx --data images.npz --fast --weight-bits 4 --activation-bits 4 -o q.onnx";
    let missed = sandbox.run(&format!("{line} --min-sqnr 200"));
    assert!(missed.code == 1 && missed.stderr.contains("the budget cannot be met"), "{}", missed.stderr);
    assert!(!sandbox.path("q.onnx").exists());

    let report = sandbox.json(&format!("{line} --max-drop 4 --no-labels"));
    assert_eq!(report["verdict"]["metric"], "agreement");
    assert!(
        number(&report, "/fidelity/agreement") >= 96.0 && number(&report, "/verdict/standard_error") > 0.0
    );
}

#[test]
fn a_budget_is_met_if_any_one_layer_can_stay_quantized() {
    for harmless in 0..3 {
        let float_layers = |graph: &Graph| {
            let weights = Summary::of(graph).weights.into_iter().enumerate();
            Ok(weights.filter(|(at, weight)| *at != harmless && weight.bits == 32).count() as f64)
        };
        let job = Job::new(quantizing(Scheme::default()).budget(Budget::MaxDrop(0.0))).metric(float_layers);
        let (_, report) = job.data(data(noise(&[60, 32], 1))).run(&perceptron()).unwrap();
        assert_eq!(report.layers[harmless].weight_bits, 8);
    }
}
