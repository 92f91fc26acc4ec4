//! Folded equals unfolded, over the cases that TensorFlow's own tests cover.

use regraft_graph::{ConvOptions, Graph, OpKind, Tensor};
use regraft_passes::{Layer, fold_batch_norms};
use regraft_runtime::{Difference, Interpreter, Tensors, Tolerance, compare, random_inputs};
use regraft_train::data::Data;

use crate::check::Expect::Fires;
use crate::check::{check, count};
use crate::samples::{build, fixture, input, json, statistics, weight};

#[test]
fn outputs_weights_and_biases_are_those_of_tensorflow() {
    let cases = json("fold/cases.json");
    let cases = cases["cases"].as_array().unwrap();
    assert_eq!(cases.len(), 22);
    for case in cases {
        let name = case["name"].as_str().unwrap();
        let unfolded = regraft_onnx::load(fixture(&format!("fold/{name}.onnx"))).unwrap();
        let folded = check(&format!("golden_{name}"), &unfolded, fold_batch_norms, Fires("fold-batch-norm"));

        let data = Data::open(fixture(&format!("fold/{name}.npz"))).unwrap();
        let array = |key: &str| data.array(key).unwrap().unwrap();
        let inputs = Tensors::from([("input".into(), array("input"))]);
        let output = |graph: &Graph| Interpreter::new(graph).run(&inputs).unwrap()["output"].clone();
        let layer = Layer::all(&folded).next().unwrap();
        for (key, got) in [
            ("infer_unfolded_output", &output(&unfolded)),
            ("infer_folded_output", &output(&folded)),
            ("infer_folded_weight", layer.weight.constant().unwrap()),
            ("infer_folded_bias", layer.bias.unwrap().constant().unwrap()),
        ] {
            let want = array(key);
            let peak = want.to_floats().unwrap().into_iter().map(f64::abs).fold(1.0, f64::max);
            let tolerance = Tolerance::default().atol(2e-5 * peak).rtol(0.0);
            let difference = Difference::between(key, &want, got, tolerance);
            assert!(difference.agrees, "{name}: {difference}");
        }
    }
}

fn large_conv(relu6: bool, bypass: bool, scaling: bool) -> Graph {
    build(|b| {
        let x = input(b, &[5, 3, 128, 128]);
        let (outputs, stride) = if bypass { (3, 1) } else { (32, 2) };
        let kernel = weight(b, "conv.weight", &[outputs, 3, 5, 5]);
        let conv = x.conv(kernel, None, ConvOptions::same().stride(stride));
        let mut parameters = statistics(conv);
        if !scaling {
            parameters[0] = b.constant(Tensor::from_fn(&[outputs], |_| 1f32));
        }
        let normalised = conv.batch_norm(parameters, 1e-3);
        let sum = if bypass { normalised + x } else { normalised };
        if relu6 { sum.clip(0.0, 6.0) } else { sum.relu() }
    })
}

#[test]
fn a_large_conv_keeps_its_outputs_with_every_activation_bypass_and_scaling() {
    for (relu6, activation) in [(false, "relu"), (true, "relu6")] {
        for (bypass, path) in [(false, "plain"), (true, "bypass")] {
            for (scaling, scale) in [(false, "noscale"), (true, "scale")] {
                let name = format!("matrix_{activation}_{path}_{scale}");
                let unfolded = large_conv(relu6, bypass, scaling);
                let folded = check(&name, &unfolded, fold_batch_norms, Fires("fold-batch-norm"));
                assert_eq!(count(&folded, OpKind::BatchNormalization), 0, "{name}");

                let inputs = random_inputs(&unfolded, 5, 1).unwrap();
                let tolerance = Tolerance::default().atol(1e-3).rtol(0.0);
                let comparison = compare(&unfolded, &folded, &inputs, tolerance).unwrap();
                assert!(comparison.agrees(), "{name}: {comparison:?}");
            }
        }
    }
}
