//! Tracked ranges against TensorFlow's.

use regraft_graph::Tensor;
use regraft_graph::ops::{FakeQuant, Rounding};
use regraft_passes::Tracker;
use regraft_passes::collections::TRAIN;
use regraft_runtime::{Interpreter, State, Tensors, gradients};

use crate::check::assert_close;
use crate::golden::tensor_of;
use crate::samples::{build, input, json};

#[test]
fn each_step_moves_the_range_and_then_rounds_to_it() {
    let file = json("ranges.json");
    let cases = file["cases"].as_array().unwrap();
    assert_eq!(cases.len(), 10);
    for case in cases {
        let (args, steps) = (&case["args"], case["steps"].as_array().unwrap());
        let settings = FakeQuant {
            bits: args["num_bits"].as_u64().unwrap_or(8) as u32,
            narrow_range: args["narrow_range"] == true,
            axis: case["axis"].as_u64().map(|axis| axis as usize),
            block: None,
            rounding: Rounding::HalfUp,
        };
        let tracker = Tracker {
            initial: [args["init_min"].as_f64().unwrap_or(-6.0) as f32, 6.0],
            decay: (case["kind"] == "MovingAvg").then(|| args["ema_decay"].as_f64().unwrap_or(0.999)),
            symmetric: args["symmetric"] == true,
        };
        let graph = build(|b| {
            let x = input(b, tensor_of(&steps[0]["x"]).shape());
            let [min, max] = tracker.tracked(x, settings);
            b.op(settings, [x, min, max])
        });
        let interpreter = Interpreter::new(&gradients(&graph, &["y"], &["x"]).unwrap());
        let mut state = State::of(&graph);
        for (index, step) in steps.iter().enumerate() {
            let feeds = Tensors::from([("x".into(), tensor_of(&step["x"]))]);
            let got = interpreter.with().state(&mut state, &[TRAIN]).run(&feeds).unwrap();
            let [min, max]: [&Tensor; 2] = ["min", "max"].map(|end| state.get(end).unwrap());
            for (key, got) in [("min", min), ("max", max), ("y", &got["y"]), ("dx", &got["x.grad"])] {
                let what = format!("{} {args}, step {index}: {key}", case["kind"]);
                assert_close(&what, &tensor_of(&step[key]), got, 1e-6);
            }
        }
    }
}
