//! Folded equals unfolded, over the cases that TensorFlow's own tests cover.

use regraft_graph::{ConvOptions, Graph, OpKind, Patch, Tensor};
use regraft_passes::collections::{TRAIN, TRAINABLE};
use regraft_passes::{
    GraphOptions, Layer, Scheme, create_training_graph, fold_batch_norms, make_trainable, train_mode,
};
use regraft_runtime::{Interpreter, State, Tensors, Tolerance, compare_gradients, gradients, random_inputs};

use crate::check::Expect::Fires;
use crate::check::{assert_close, check, count, tensor};
use crate::samples::{build, golden, input, json, map, noise, statistics, weight};

/// The name of each case, whether it has a γ, and whether its batch norm is fused.
fn golden_cases() -> Vec<(String, bool, bool)> {
    let file = json("fold/cases.json");
    let cases = file["cases"].as_array().unwrap();
    assert_eq!(cases.len(), 22);
    let name = |case: &serde_json::Value| case["name"].as_str().unwrap().to_owned();
    cases.iter().map(|case| (name(case), case["scaling"] == true, case["fused"] == true)).collect()
}

/// `graph` in training mode. What sets a fused batch norm apart is Bessel's correction.
fn training(graph: &Graph, fused: bool) -> Graph {
    let mut graph = graph.copy();
    let norm = graph.nodes().find(|node| *node.kind() == OpKind::BatchNormalization).unwrap();
    if fused {
        let patch = Patch::at(norm);
        patch.redefine(norm, norm.op().clone().with("bessel", true), patch.inputs_of(norm));
        graph.apply(patch).unwrap();
    }
    train_mode(&mut graph).unwrap();
    graph
}

#[test]
fn outputs_weights_and_biases_are_those_of_tensorflow() {
    for (name, ..) in golden_cases() {
        let (unfolded, array) = golden(&format!("fold/{name}"));
        let folded = check(&format!("golden_{name}"), &unfolded, fold_batch_norms, Fires("fold-batch-norm"));

        let inputs = Tensors::from([("input".into(), array("input"))]);
        let output = |graph: &Graph| Interpreter::new(graph).run(&inputs).unwrap()["output"].clone();
        let layer = Layer::all(&folded).next().unwrap();
        for (key, got) in [
            ("infer_unfolded_output", &output(&unfolded)),
            ("infer_folded_output", &output(&folded)),
            ("infer_folded_weight", layer.weight.constant().unwrap()),
            ("infer_folded_bias", layer.bias.unwrap().constant().unwrap()),
        ] {
            assert_close(&format!("{name}: {key}"), &array(key), got, 2e-5);
        }
    }
}

#[test]
fn gradients_and_moving_statistics_are_those_of_tensorflow() {
    for (name, scaling, fused) in golden_cases() {
        let (model, array) = golden(&format!("fold/{name}"));
        let folded_until = |delay| {
            let options = GraphOptions::default().bessel(fused).freeze_batch_norm_delay(delay);
            create_training_graph(&model, &options.scheme(Scheme::default().keep_float("weight")), &[])
                .unwrap()
                .0
        };
        let mut trainable = model.copy();
        make_trainable(&mut trainable).unwrap();
        let mut folded = trainable.copy();
        fold_batch_norms(&mut folded).unwrap();

        for (run, graph) in [
            ("train_unfolded", training(&model, fused)),
            ("train_folded", folded_until(None)),
            ("frozen_folded", folded_until(Some(0))),
            ("infer_unfolded", trainable),
            ("infer_folded", folded),
        ] {
            let compare = |key: &str, got: &Tensor, tolerance| {
                assert_close(
                    &format!("{name}: {run}_{key}"),
                    &array(&format!("{run}_{key}")),
                    got,
                    tolerance,
                );
            };
            let sources: Vec<_> =
                graph.inputs().chain(graph.collection(TRAINABLE)).map(|x| x.name()).collect();
            assert_eq!(sources.len(), 3 + usize::from(scaling), "{name}: {sources:?}");
            let feeds =
                Tensors::from([("input".into(), array("input")), ("output.seed".into(), array("upstream"))]);
            let interpreter = Interpreter::new(&gradients(&graph, &["output"], &sources).unwrap());
            let mut state = State::of(&graph);
            let got = interpreter.with().state(&mut state, &[TRAIN]).run(&feeds).unwrap();

            compare("output", &got["output"], 2e-5);
            for source in sources {
                compare(&format!("grad_{source}"), &got[&format!("{source}.grad")], 2e-5);
            }
            if run.ends_with("_folded") {
                compare("weight", &tensor(&graph, "weight/folded"), 2e-5);
            }
            for statistic in
                ["moving_mean", "moving_variance"].into_iter().filter(|_| !run.starts_with("infer"))
            {
                compare(&format!("{statistic}_after"), state.get(statistic).unwrap(), 5e-7);
            }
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

/// A random gradient of the output, which is 0 where rounding could put the activation on either side of a kink.
fn upstream(graph: &Graph, inputs: &Tensors) -> Tensors {
    let before = graph.value_named("y").unwrap().producer().unwrap().input(0).unwrap().name();
    let before = &Interpreter::new(graph).fetch(inputs, &[before]).unwrap()[before];
    let sums = before.as_slice::<f32>().unwrap();
    let at_kink = |i: usize| [0.0, 6.0].iter().any(|kink| (sums[i] - kink).abs() < 1e-4);
    Tensors::from([(
        "y".into(),
        map(&noise("upstream", before.shape()), |i, x| if at_kink(i) { 0.0 } else { x }),
    )])
}

/// Checks every activation, bypass and scaling, in the mode that `prepare` puts a graph in.
fn check_matrix(mode: &str, prepare: impl Fn(Graph) -> Graph) {
    for (relu6, activation) in [(false, "relu"), (true, "relu6")] {
        for (bypass, path) in [(false, "plain"), (true, "bypass")] {
            for (scaling, scale) in [(false, "noscale"), (true, "scale")] {
                let name = format!("matrix_{activation}_{path}_{scale}{mode}");
                let unfolded = prepare(large_conv(relu6, bypass, scaling));
                let folded = check(&name, &unfolded, fold_batch_norms, Fires("fold-batch-norm"));
                assert_eq!(count(&folded, OpKind::BatchNormalization), 0, "{name}");

                let inputs = random_inputs(&unfolded, 5, 1).unwrap();
                let (upstream, tolerance) =
                    (upstream(&unfolded, &inputs), Tolerance::default().atol(1e-3).rtol(0.0));
                let comparison =
                    compare_gradients(&unfolded, &folded, &inputs, &upstream, 0, tolerance).unwrap();
                assert!(comparison.agrees() && comparison.outputs.len() == 2, "{name}: {comparison:?}");
            }
        }
    }
}

/// Fused and unfused batch norms are the same node there.
#[test]
fn a_large_conv_keeps_its_outputs_and_gradients_in_inference() {
    check_matrix("", |graph| graph);
}

#[test]
fn a_large_conv_keeps_its_outputs_and_gradients_in_fused_training() {
    check_matrix("_fused", |graph| training(&graph, true));
}

#[test]
fn a_large_conv_keeps_its_outputs_and_gradients_in_unfused_training() {
    check_matrix("_unfused", |graph| training(&graph, false));
}
