//! Masks that change while training: schedules, the hparams' maps, and whole runs against TensorFlow's.

use regraft_graph::{Builder, Expr, Graph, Tensor};
use regraft_passes::collections::{PRUNE, PRUNE_NOW, TRAIN};
use regraft_passes::{
    LayerPruning, Pruning, Result, Schedule, apply_mask, finalize, insert_masks, prune_masks, weight_sparsity,
};
use regraft_runtime::{Interpreter, State, Tensors, gradients};
use regraft_train::Summaries;
use serde_json::{Value, json as to_json};

use crate::check::Expect::Fires;
use crate::check::{check, refusal, tensor};
use crate::golden::{assert_close, entries, list, number, pair, tensor_of};
use crate::samples::{build, input, json, map, noise, weight};

/// A graph that is being trained.
struct Session {
    graph: Graph,
    interpreter: Interpreter,
    state: State,
}

impl Session {
    fn new(graph: Graph) -> Self {
        Self { interpreter: Interpreter::new(&graph), state: State::of(&graph), graph }
    }

    /// Masked variables, and a `global_step` of the caller's.
    fn of_weights(weights: &Value, pruning: Pruning) -> Result<Self> {
        let b = Builder::new();
        b.variable("global_step", Tensor::scalar(0i32));
        entries(weights)
            .for_each(|(name, w)| b.output(&format!("{name}:0"), apply_mask(b.variable(name, tensor_of(w)))));
        let mut graph = b.finish()?;
        prune_masks(&mut graph, &pruning.step_from("global_step")).map(|_| Self::new(graph))
    }

    fn commit(&mut self, group: &str) {
        self.interpreter
            .with()
            .state(&mut self.state, &[group])
            .fetch(&[""; 0])
            .run(&Tensors::new())
            .unwrap();
    }

    fn commit_at(&mut self, step: &Value, group: &str) {
        self.state.set("global_step", Tensor::scalar(number(step) as i32));
        self.commit(group);
    }

    fn get(&mut self, name: &str) -> Tensor {
        let run = self.interpreter.with().state(&mut self.state, &[]).fetch(&[name]);
        run.run(&Tensors::new()).unwrap().remove(name).unwrap()
    }

    #[track_caller]
    fn assert_masks(&mut self, golden: &Value, tolerance: f64) {
        for (name, mask) in entries(&golden["masks"]) {
            assert_eq!(self.get(&format!("{name}/mask")), tensor_of(mask), "{name}");
            assert_close(
                &self.get(&format!("{name}/threshold")),
                &golden["thresholds"][name],
                tolerance,
                name,
            );
        }
    }

    /// Sets each weight to `from` less the gradient of `from` times `rate`, where `from` has this suffix.
    fn descend(&mut self, weights: &[&str], suffix: &str, rate: &Value) {
        let moved = weights.iter().map(|name| {
            let (from, gradient) =
                (self.get(&format!("{name}{suffix}")), self.get(&format!("{name}{suffix}.grad")));
            map(&from, |i, x| x - number(rate) as f32 * gradient.as_slice::<f32>().unwrap()[i])
        });
        let moved: Vec<_> = moved.collect();
        weights.iter().zip(moved).for_each(|(name, tensor)| self.state.set(name, tensor));
        self.commit(TRAIN);
    }

    fn stripped(&self, original: &Graph) -> Graph {
        let mut graph = original.copy();
        self.state.store_in(&mut graph).unwrap();
        finalize(&mut graph).unwrap();
        graph
    }
}

fn hparams(case: &Value) -> Pruning {
    Pruning::default().hparams(case["hparams"].as_str().unwrap())
}

fn one_weight() -> Value {
    to_json!({ "w": { "shape": [2], "data": [1, 2] } })
}

/// A schedule from the arguments of tfmot's `PolynomialDecay` or `ConstantSparsity`, read as a recipe's.
fn tfmot(args: &Value) -> Option<Pruning> {
    let mut schedule = to_json!({
        "begin": args["begin_step"], "frequency": args["frequency"], "initial_sparsity": args["initial_sparsity"],
        "power": args.get("power").unwrap_or(&3.into()),
    });
    if args["end_step"] != -1 {
        schedule["end"] = args["end_step"].clone();
    }
    let sparsity = number(args.get("final_sparsity").unwrap_or(&args["target_sparsity"]));
    Some(
        Pruning::default()
            .like_tensorflow(true)
            .sparsity(sparsity)
            .schedule(serde_json::from_value(schedule).ok()?),
    )
}

#[track_caller]
fn assert_schedule(mut session: Session, case: &Value, sparsity: &str) {
    for (i, step) in list(&case["steps"]).iter().enumerate() {
        session.state.set("w/threshold", Tensor::scalar(0f32));
        session.commit_at(step, PRUNE);
        assert_eq!(
            session.get("w/threshold") != Tensor::scalar(0f32),
            case["updated"][i],
            "step {step} of {case}"
        );
        assert_close(&session.get(sparsity), &case["sparsity"][i], 1e-6, step);
        if let Some(last) = case.get("last_mask_update_step") {
            assert_close(&session.get("model_pruning/last_mask_update_step"), &last[i], 0.0, step);
        }
    }
}

#[test]
fn schedules_are_those_of_contrib() {
    for case in list(&json("schedules_contrib.json")["cases"]) {
        let session = Session::of_weights(&one_weight(), hparams(case)).unwrap();
        assert_schedule(session, case, "model_pruning_summaries/sparsity");
    }
}

#[test]
fn schedules_are_those_of_tfmot_but_one_that_divides_by_zero_is_refused() {
    for case in list(&json("schedules_tfmot.json")["cases"]) {
        let args = &case["args"];
        let empty = case["kind"] == "PolynomialDecay" && args["begin_step"] == args["end_step"];
        let session = tfmot(args).and_then(|pruning| Session::of_weights(&one_weight(), pruning).ok());
        assert_eq!(session.is_none(), empty || case.get("error").is_some(), "{args}");
        session.into_iter().for_each(|session| assert_schedule(session, case, "sparsity"));
    }
}

#[test]
fn maps_give_weights_their_own_sparsity_and_block() {
    let golden = json("masks_contrib.json");
    for case in list(&golden["map_cases"]) {
        let session = Session::of_weights(&golden["map_weights"], hparams(case));
        assert_eq!(session.is_err(), case.get("error").is_some(), "{}", case["name"]);
        let Ok(mut session) = session else { continue };
        session.commit_at(&golden["map_step"], PRUNE_NOW);
        match case["name"].as_str().unwrap() {
            "bug_anchor_lost_under_block" => {
                assert_eq!(session.get("layer2/weights/mask").count_zeros().unwrap(), 24)
            }
            "bug_minus_one_sticks" => {
                let mask = session.get("layer2/weights/mask").to_floats().unwrap();
                assert_eq!(mask, mask[..4].repeat(8));
            }
            _ => session.assert_masks(case, 1e-6),
        }
    }
}

#[test]
fn do_not_prune_spares_the_layers_that_early_contrib_spared() {
    let golden = json("legacy_contrib.json");
    for case in list(&golden["cases"]) {
        let mut session = Session::of_weights(&golden["weights"], hparams(case)).unwrap();
        session.commit_at(&golden["step"], PRUNE);
        for (name, threshold) in entries(&case["thresholds"]) {
            let untouched = session.get(&format!("{name}/mask")).count_zeros().unwrap() == 0;
            assert_eq!(untouched, number(threshold) == 0.0, "{name} under {}", case["hparams"]);
        }
        let mut want: Vec<_> =
            list(&case["tags"]).iter().map(|tag| tag.as_str().unwrap().replace("mask_0", "mask")).collect();
        let mut got = Summaries::tags(&session.graph);
        want.sort();
        got.sort();
        assert_eq!(got, want);
    }
}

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
    let mut session = Session::new(gradients(&graph, &["loss"], &names).unwrap());
    for step in list(&golden["steps"]) {
        session.commit(PRUNE);
        session.assert_masks(step, 1e-5);
        entries(&step["summaries"]).for_each(|(tag, want)| assert_close(&session.get(tag), want, 1e-5, tag));
        assert_close(&session.get("loss"), &step["loss"], 1e-5, "loss");
        session.descend(&names, "", &golden["learning_rate"]);
        entries(&step["weights_after"])
            .for_each(|(name, want)| assert_close(&session.get(name), want, 1e-5, name));
    }
    let stripped = session.stripped(&graph);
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
            Some([m, n]) => Pruning::default().like_tensorflow(true).m_by_n(m, n).over(9),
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
        let mut session = Session::new(gradients(&graph, &["loss"], &["fc/kernel/masked"]).unwrap());
        for step in list(&run["steps"]) {
            session.commit(PRUNE);
            assert_eq!(session.get("fc/kernel/mask"), tensor_of(&step["mask"]), "step {}", step["step"]);
            assert_close(&session.get("fc/kernel/threshold"), &step["threshold"], 1e-5, "threshold");
            assert_close(&session.get("loss"), &step["loss"], 1e-5, "loss");
            session.descend(&["fc/kernel"], "/masked", &golden["learning_rate"]);
            assert_close(&session.get("fc/kernel"), &step["weight_after"], 1e-5, "weight");
        }
        assert_close(&tensor(&session.stripped(&graph), "fc/kernel"), &run["stripped"], 1e-5, "stripped");
    }
}

fn two_layers() -> Graph {
    build(|b| input(b, &[1, 10]).matmul(weight(b, "a", &[10, 10])).matmul(weight(b, "b", &[10, 2])))
}

/// The sparsity of each mask after this many steps.
fn sparsities_after(steps: u64, pruning: &Pruning) -> Vec<f32> {
    let mut graph = two_layers();
    insert_masks(&mut graph, pruning).unwrap();
    let mut session = Session::new(graph);
    (0..steps).for_each(|_| [PRUNE, TRAIN].into_iter().for_each(|group| session.commit(group)));
    weight_sparsity(&session.graph, &session.state).unwrap().into_iter().map(|(_, share)| share).collect()
}

#[test]
fn a_picked_schedule_arrives_exactly_with_a_third_of_the_steps_to_spare() {
    for (steps, like_tensorflow) in
        [1, 2, 7, 23, 211].into_iter().flat_map(|steps| [(steps, false), (steps, true)])
    {
        let pruning = Pruning::default().sparsity(0.9).layer(LayerPruning::matching("^b$").sparsity(0.35));
        let pruning = pruning.like_tensorflow(like_tensorflow).over(steps);
        assert_eq!(sparsities_after(steps - steps / 3, &pruning), [0.9, 0.35], "{steps} steps");
    }
}

#[test]
fn by_default_the_last_step_of_a_schedule_gets_an_update() {
    let pruning = Pruning::default()
        .sparsity(0.8)
        .schedule(Schedule::default().initial_sparsity(0.0).end(7).frequency(5));
    assert_eq!(sparsities_after(20, &pruning)[0], 0.8);
    assert_eq!(sparsities_after(20, &pruning.like_tensorflow(true))[0], 0.78);
}

#[test]
fn the_caller_can_give_the_sparsity() {
    let mut graph = build(|b| {
        b.variable("wanted", Tensor::scalar(0.25f32));
        apply_mask(b.variable("w", noise("w", &[8])))
    });
    prune_masks(&mut graph, &Pruning::default().schedule(Schedule::default()).sparsity_from("wanted"))
        .unwrap();
    let mut session = Session::new(graph);
    session.commit(PRUNE);
    assert_eq!(session.get("w/mask").count_zeros().unwrap(), 2);
}

#[test]
fn a_schedule_is_state_of_the_graph() {
    let pruning = Pruning::default().sparsity(0.5).global(true).over(100);
    check("mask_schedule", &two_layers(), |graph| insert_masks(graph, &pruning), Fires("update-mask"));
}

#[test]
fn a_schedule_that_outlasts_training_is_reported() {
    let log = insert_masks(&mut two_layers(), &Pruning::default().hparams("").over(40)).unwrap();
    assert_eq!(log.skipped[0].reason, "it reaches its sparsity at step 100, but training has 40 steps");
}

#[test]
fn bad_settings_are_refused() {
    let (half, layers) =
        (Pruning::default().sparsity(0.5), |pattern| LayerPruning::matching(pattern).sparsity(0.1));
    let messages = [
        half.clone().block(0, 2),
        half.clone().m_by_n(4, 4),
        half.clone().layer(layers("typo")),
        half.clone().layer(layers("^a$")).layer(layers("^[ab]$")),
        half.clone().schedule(Schedule::default().initial_sparsity(0.1)),
        half.clone().schedule(Schedule::default().frequency(0)),
        half.clone().schedule(Schedule::default()).step_from("typo"),
        half.clone().step_from("step"),
        half.clone().hparams("nbins=1,target_sparsty=0.9"),
        half.clone().hparams("weight_sparsity_map=[a]"),
        half.hparams("").block(2, 2),
    ];
    let messages = messages.map(|pruning| refusal(&two_layers(), |graph| insert_masks(graph, &pruning)));
    insta::assert_snapshot!(messages.join("\n"));
}
