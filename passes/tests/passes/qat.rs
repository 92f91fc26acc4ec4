//! Six steps of quantization-aware training and the evaluation after them, against TensorFlow.

use regraft_graph::{DType, Fact, Graph, Op, OpKind, Patch, Tensor};
use regraft_passes::collections::{TRAIN, TRAINABLE};
use regraft_passes::{GraphOptions, Scheme, create_eval_graph, create_training_graph};
use regraft_runtime::{Interpreter, State, Tensors, gradients};

use crate::check::{assert_close, snapshot};
use crate::samples::{golden, map};

const RATE: f32 = 0.05;
const TOLERANCE: f64 = 1e-4;
const STATISTICS: [&str; 4] =
    ["conv.moving_mean", "conv.moving_variance", "dw.moving_mean", "dw.moving_variance"];
const QUANTIZED: [&str; 7] =
    ["conv.weight/folded", "dw.weight/folded", "fc.weight", "relu1", "dw_bn", "relu2", "logits"];

fn with_cross_entropy(graph: &Graph) -> Graph {
    let (mut graph, logits) = (graph.copy(), graph.outputs().next().unwrap().value);
    let patch = Patch::new(&graph);
    let log_probabilities = patch.value(logits).apply(Op::new(OpKind::LogSoftmax));
    let targets = patch.input("targets", Fact::new(DType::F32, [4, 3]));
    patch.output("loss", -(targets * log_probabilities).sum(&[1]).mean(&[]));
    graph.apply(patch).unwrap();
    graph
}

/// The variables `min` and `max` of a quantized value, with `suffix`, as one vector.
fn range(state: &State, value: &str, suffix: &str) -> Tensor {
    Tensor::vector(
        ["min", "max"]
            .map(|end| state.get(&format!("{value}/{end}{suffix}")).unwrap().item().unwrap() as f32),
    )
}

#[test]
fn training_and_evaluation_give_the_numbers_of_tensorflow() {
    for (name, fused) in [("fused", true), ("unfused", false)] {
        let (model, array) = golden(&format!("qat/{name}"));
        let options = GraphOptions::default().scheme(Scheme::contrib().quant_delay(2));
        let options = options.freeze_batch_norm_delay(Some(4)).bessel(fused);
        let (training, _) = create_training_graph(&model, &options, &[]).unwrap();
        let parameters: Vec<_> = training.collection(TRAINABLE).map(|value| value.name()).collect();
        assert_eq!(parameters.len(), 8);
        let interpreter =
            Interpreter::new(&gradients(&with_cross_entropy(&training), &["loss"], &parameters).unwrap());

        let mut state = State::of(&training);
        for step in 1..=6 {
            let array = |key: &str| array(&format!("step{step}/{key}"));
            let compare = |key: &str, got: &Tensor| {
                assert_close(&format!("{name}, step {step}: {key}"), &array(key), got, TOLERANCE);
            };
            let labels = array("labels").to_ints().unwrap();
            let targets = Tensor::from_fn(&[4, 3], |i| f32::from(labels[i / 3] == i as i128 % 3));
            let feeds = Tensors::from([("input".into(), array("input")), ("targets".into(), targets)]);
            let got = interpreter.with().state(&mut state, &[TRAIN]).run(&feeds).unwrap();

            for value in QUANTIZED {
                let site = value.trim_end_matches("/folded");
                compare(&format!("range/{site}"), &range(&state, value, ""));
                if !site.ends_with("weight") {
                    compare(&format!("biased/{site}"), &range(&state, value, "/biased"));
                }
            }
            compare("output", &got["logits"]);
            compare("loss", &got["loss"]);
            for parameter in &parameters {
                let gradient = &got[&format!("{parameter}.grad")];
                compare(&format!("grad/{parameter}"), gradient);
                let slopes = gradient.as_slice::<f32>().unwrap();
                state.set(parameter, map(state.get(parameter).unwrap(), |i, x| x - RATE * slopes[i]));
            }
            for variable in parameters.iter().chain(&STATISTICS) {
                compare(&format!("after/{variable}"), state.get(variable).unwrap());
            }
        }

        let (evaluation, _) = create_eval_graph(&model, &options, &[]).unwrap();
        let feeds = Tensors::from([("input".into(), array("eval/input"))]);
        let got = Interpreter::new(&evaluation).with().state(&mut state, &[]).run(&feeds).unwrap();
        assert_close(&format!("{name}: evaluation"), &array("eval/output"), &got["logits"], TOLERANCE);
        if fused {
            snapshot("qat_training", &training);
            snapshot("qat_evaluation", &evaluation);
        }
    }
}
