//! Whole runs of pruning and SGD, against TensorFlow's.

use regraft_graph::{Builder, Expr, Graph};
use regraft_passes::collections::PRUNE;
use regraft_passes::{Pruning, insert_masks};
use regraft_runtime::gradients;
use regraft_train::Summaries;
use serde_json::{Value, json as to_json};

use crate::check::tensor;
use crate::golden::{assert_close, entries, list, pair, tensor_of};
use crate::samples::json;
use crate::stepper::{Stepper, hparams, tfmot};

/// The graph of `network` on the golden's `x`, with the mean squared error against its `y` as `loss`.
fn regression(golden: &Value, network: impl FnOnce(Expr<'_>) -> Expr<'_>, pruning: &Pruning) -> Graph {
    let b = Builder::new();
    let y = network(b.constant(tensor_of(&golden["x"])));
    let error = y - tensor_of(&golden["y"]);
    b.output("y", y);
    b.output("loss", (error * error).mean(&[]));
    let mut graph = b.finish().unwrap();
    insert_masks(&mut graph, pruning).unwrap();
    graph
}

#[test]
fn training_follows_the_trace_of_contrib() {
    let (golden, names) = (json("pruning_trace_contrib.json"), ["fc1/weights", "fc2/weights"]);
    let graph = regression(
        &golden,
        |x| {
            let [first, second] =
                names.map(|name| x.builder().variable(name, tensor_of(&golden["weights"][name])));
            x.matmul(first).relu().matmul(second)
        },
        &hparams(&golden),
    );
    let mut stepper = Stepper::new(gradients(&graph, &["loss"], &names).unwrap());
    for step in list(&golden["steps"]) {
        stepper.commit(PRUNE);
        stepper.assert_masks(step, 1e-5);
        entries(&step["summaries"]).for_each(|(tag, want)| assert_close(&stepper.get(tag), want, 1e-5, tag));
        assert_close(&stepper.get("loss"), &step["loss"], 1e-5, "loss");
        stepper.descend(&names, "", &golden["learning_rate"]);
        entries(&step["weights_after"])
            .for_each(|(name, want)| assert_close(&stepper.get(name), want, 1e-5, name));
    }
    let stripped = stepper.stripped(&graph);
    for name in names {
        assert_close(
            &tensor(&stripped, name),
            &golden["stripped"][format!("{name}/masked_weight")],
            1e-5,
            name,
        );
    }
    assert_close(&tensor(&stripped, "y"), &golden["stripped_output"], 1e-5, "y");
}

#[test]
fn training_follows_the_traces_of_tfmot() {
    let golden = json("pruning_trace_tfmot.json");
    for run in list(&golden["runs"]) {
        let pruning = match run.get("m_by_n").map(pair) {
            Some([m, n]) => Pruning::default().like_tensorflow(true).m_by_n(m, n).total_steps(9),
            None => tfmot(&run["schedule"]).unwrap(),
        };
        let graph = regression(
            &golden,
            |x| x.matmul(x.builder().variable("fc/kernel", tensor_of(&golden["weight"]))),
            &pruning,
        );
        let mut tags = Summaries::tags(&graph);
        tags.sort();
        assert_eq!(to_json!(tags), run["summary_tags"]);

        // tfmot zeroes the weight itself, and then gives all of it its gradient.
        let mut stepper = Stepper::new(gradients(&graph, &["loss"], &["fc/kernel/masked"]).unwrap());
        for step in list(&run["steps"]) {
            stepper.commit(PRUNE);
            assert_eq!(stepper.get("fc/kernel/mask"), tensor_of(&step["mask"]), "step {}", step["step"]);
            assert_close(&stepper.get("fc/kernel/threshold"), &step["threshold"], 1e-5, "threshold");
            assert_close(&stepper.get("loss"), &step["loss"], 1e-5, "loss");
            stepper.descend(&["fc/kernel"], "/masked", &golden["learning_rate"]);
            assert_close(&stepper.get("fc/kernel"), &step["weight_after"], 1e-5, "weight");
        }
        assert_close(&tensor(&stepper.stripped(&graph), "fc/kernel"), &run["stripped"], 1e-5, "stripped");
    }
}
