//! What calibration, rounding and equalizing gain over plain min/max and rounding to nearest.

use regraft::{ConvOptions, DType, Data, Expr, Job, OpKind, Ranges, Scheme, Tensor, Tensors};

use crate::sandbox::{Sandbox, number};
use crate::tiny::{count, data, dense, map, model, noise, perceptron, quantizing, run, sqnr, stored};

#[test]
fn careful_rounding_beats_rounding_to_nearest() {
    let sandbox = Sandbox::with_images(250);
    let [careful, nearest] = ["", "--fast"].map(|flag| {
        let line = format!("quantize model.onnx --data images.npz --weight-bits 4 -o q.onnx {flag}");
        number(&sandbox.json(&line), "/fidelity/sqnr_db")
    });
    assert!(careful > nearest + 6.0, "{careful} against {nearest}");
}

#[test]
fn every_kind_of_convolution_makes_up_for_its_errors() {
    // Neighbours are alike, as in a photo.
    let x = map(&noise(&[250, 4, 9, 8], 1), |i, x| 0.2 * x + ((i / 72) as f32).sin());
    let same = ConvOptions::same();
    for (inputs, options) in
        [(4, same.stride(2)), (4, same.dilation(2)), (2, same.groups(2)), (1, same.groups(4))]
    {
        let graph = model(DType::F32, &[4, 9, 8], |x| {
            x.conv(x.builder().constant(noise(&[8, inputs, 3, 3], 2)), None, options)
        });
        let recipe = quantizing(Scheme::default().activations(regraft::Activations::Float));
        let [careful, nearest] =
            [false, true].map(|fast| sqnr(&run(&graph, recipe.clone().fast(fast), &x).1));
        assert!(careful > nearest + 3.0, "{inputs} inputs: {careful} against {nearest}");
    }
}

#[test]
fn a_bias_takes_the_mean_error() {
    let graph = model(DType::F32, &[2], |x| x.dense(noise(&[2, 16], 1), noise(&[16], 2)));
    let x = map(&noise(&[250, 2], 3), |_, x| 5.0 + 0.01 * x);
    let (small, _) = run(&graph, quantizing(Scheme::default().activations(regraft::Activations::Float)), &x);
    // As it is written, since the report's figure also has the kernel's rounding of the input.
    let written = regraft::compare(&graph, &small, &[("x".into(), x)].into(), Default::default()).unwrap();
    assert!(written.outputs[0].sqnr_db > 90.0, "{written:?}");
}

#[test]
fn channels_of_unequal_size_are_evened_out() {
    // The first channel is a hundred times as large as the others, and counts no more.
    let size = |channel: usize| if channel == 0 { 100.0 } else { 1.0 };
    let first = map(&noise(&[16, 16], 1), |i, w| w * size(i % 16));
    let second = map(&noise(&[16, 4], 2), |i, w| w / size(i / 4));
    let free = model(DType::F32, &[16], |x| x.matmul(first).relu().matmul(second.clone()));
    let behind_a_mul = model(DType::F32, &[16], |x| x.matmul(second.clone()));
    let x = noise(&[250, 16], 3);
    for (graph, x, muls) in [(free, x.clone(), 0), (behind_a_mul, map(&x, |i, x| x * size(i % 16)), 1)] {
        let (quantized, report) = run(&graph, quantizing(Scheme::default()), &x);
        let (_, plain) = run(&graph, quantizing(Scheme::default()).fast(true), &x);
        assert!(sqnr(&report) > sqnr(&plain) + 15.0, "{} against {}", sqnr(&report), sqnr(&plain));
        assert!(report.checks.iter().any(|check| check.step == "equalize"));
        assert_eq!(count(&quantized, OpKind::Mul), muls);
    }
}

#[test]
fn a_mask_sets_no_range() {
    for mask in [f32::NEG_INFINITY, -3e38, -1e9, -1e4] {
        let graph = model(DType::F32, &[4], |x| {
            let masked = (x + Tensor::vector([0.0, 0.0, 0.0, mask])).named("masked");
            let halves = masked.matmul(Tensor::from_fn(&[4, 1], |_| 0.5f32));
            x + halves.max(-1.0)
        });
        let (quantized, _) =
            run(&graph, quantizing(Scheme::default()).fast(true).verify(false), &noise(&[20, 4], 1));
        assert!(stored(&quantized, "masked/scale").item().unwrap() < 0.01, "{mask}");
    }
}

#[test]
fn a_corrupt_sample_is_left_out() {
    let x = noise(&[100, 32], 1);
    let job = Job::new(quantizing(Scheme::default())).validation(data(noise(&[100, 32], 2)));
    let (_, report) =
        job.data(data(map(&x, |i, x| if i == 700 { 1e6 } else { x }))).run(&perceptron()).unwrap();
    assert!(sqnr(&report) > 35.0 && report.notes[0].contains("left out 1 of the samples"), "{report:?}");
}

#[test]
fn each_way_to_choose_ranges_cuts_off_more_of_a_long_tail() {
    let graph = model(DType::F32, &[1000], |x| dense(x, "a", [1000, 2]));
    let x = map(&noise(&[600, 1000], 1), |_, x| -(x.abs() + 1e-7).ln());
    let [widest, percentile, least_error] =
        [Ranges::MinMax, Ranges::Percentile, Ranges::LeastError].map(|ranges| {
            let (quantized, _) = run(&graph, quantizing(Scheme::default()).fast(true).ranges(ranges), &x);
            stored(&quantized, "x/scale").item().unwrap() * 255.0
        });
    assert!(
        widest > percentile && widest > least_error && least_error > 8.0,
        "{widest} {percentile} {least_error}"
    );
    // The tail of an exponential distribution beyond ln(100,000) holds a hundred-thousandth.
    assert!((percentile - 11.5).abs() < 1.0, "{percentile}");
}

#[test]
fn inputs_of_several_shapes_calibrate_but_do_not_train() {
    fn body(x: Expr<'_>) -> Expr<'_> {
        x.conv(x.builder().constant(noise(&[2, 1, 3, 3], 1)), None, ConvOptions::same())
    }
    let (b, sandbox) = (regraft::Builder::new(), Sandbox::with_images(1));
    b.output(
        "y",
        body(
            body(b.input("x", regraft::Fact::new(DType::F32, regraft::dims!["n", 1, "h", "w"])))
                .mean(&[1])
                .unsqueeze(&[1]),
        ),
    );
    let (graph, folder) = (b.finish().unwrap(), sandbox.path("samples"));
    std::fs::create_dir(&folder).unwrap();
    for side in 4..12 {
        let arrays = Tensors::from([("x".into(), noise(&[3, 1, side, 20 - side], side as u64))]);
        regraft::save_npz(folder.join(format!("{side}.npz")), &arrays).unwrap();
    }
    let job = |recipe| Job::new(recipe).data(Data::open(&folder).unwrap()).run(&graph);
    assert!(sqnr(&job(quantizing(Scheme::default())).unwrap().1) > 30.0);
    let error = job(quantizing(Scheme::default()).train(regraft::Training::default())).unwrap_err();
    assert_eq!(error.to_string(), "training needs samples of one shape, but these differ");
}
