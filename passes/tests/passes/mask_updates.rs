//! Masks that change while training: schedules, and the hparams' maps.

use regraft_graph::{Graph, Tensor};
use regraft_passes::collections::{PRUNE, PRUNE_NOW, TRAIN};
use regraft_passes::{
    LayerPruning, Pruning, Schedule, apply_mask, insert_masks, prune_masks, weight_sparsity,
};
use regraft_train::Summaries;
use serde_json::{Value, json as to_json};

use crate::check::Expect::Fires;
use crate::check::{check, refusal};
use crate::golden::{assert_close, entries, list, number};
use crate::samples::{build, input, json, noise, weight};
use crate::stepper::{Stepper, hparams, tfmot};

fn one_weight() -> Value {
    to_json!({ "w": { "shape": [2], "data": [1, 2] } })
}

#[track_caller]
fn assert_schedule(mut stepper: Stepper, case: &Value, sparsity: &str) {
    for (i, step) in list(&case["steps"]).iter().enumerate() {
        stepper.state.set("w/threshold", Tensor::scalar(0f32));
        stepper.commit_at(step, PRUNE);
        assert_eq!(
            stepper.get("w/threshold") != Tensor::scalar(0f32),
            case["updated"][i],
            "step {step} of {case}"
        );
        assert_close(&stepper.get(sparsity), &case["sparsity"][i], 1e-6, step);
        if let Some(last) = case.get("last_mask_update_step") {
            assert_close(&stepper.get("model_pruning/last_mask_update_step"), &last[i], 0.0, step);
        }
    }
}

#[test]
fn schedules_are_those_of_contrib() {
    for case in list(&json("schedules_contrib.json")["cases"]) {
        let stepper = Stepper::of_weights(&one_weight(), hparams(case)).unwrap();
        assert_schedule(stepper, case, "model_pruning_summaries/sparsity");
    }
}

#[test]
fn schedules_are_those_of_tfmot_but_one_that_divides_by_zero_is_refused() {
    for case in list(&json("schedules_tfmot.json")["cases"]) {
        let args = &case["args"];
        let empty = case["kind"] == "PolynomialDecay" && args["begin_step"] == args["end_step"];
        let stepper = tfmot(args).and_then(|pruning| Stepper::of_weights(&one_weight(), pruning).ok());
        assert_eq!(stepper.is_none(), empty || case.get("error").is_some(), "{args}");
        stepper.into_iter().for_each(|stepper| assert_schedule(stepper, case, "sparsity"));
    }
}

#[test]
fn maps_give_weights_their_own_sparsity_and_block() {
    let golden = json("masks_contrib.json");
    for case in list(&golden["map_cases"]) {
        let stepper = Stepper::of_weights(&golden["map_weights"], hparams(case));
        assert_eq!(stepper.is_err(), case.get("error").is_some(), "{}", case["name"]);
        let Ok(mut stepper) = stepper else { continue };
        stepper.commit_at(&golden["map_step"], PRUNE_NOW);
        match case["name"].as_str().unwrap() {
            "bug_anchor_lost_under_block" => {
                assert_eq!(stepper.get("layer2/weights/mask").count_zeros().unwrap(), 24)
            }
            "bug_minus_one_sticks" => {
                let mask = stepper.get("layer2/weights/mask").to_floats().unwrap();
                assert_eq!(mask, mask[..4].repeat(8));
            }
            _ => stepper.assert_masks(case, 1e-6),
        }
    }
}

#[test]
fn do_not_prune_spares_the_layers_that_early_contrib_spared() {
    let golden = json("legacy_contrib.json");
    for case in list(&golden["cases"]) {
        let mut stepper = Stepper::of_weights(&golden["weights"], hparams(case)).unwrap();
        stepper.commit_at(&golden["step"], PRUNE);
        for (name, threshold) in entries(&case["thresholds"]) {
            let untouched = stepper.get(&format!("{name}/mask")).count_zeros().unwrap() == 0;
            assert_eq!(untouched, number(threshold) == 0.0, "{name} under {}", case["hparams"]);
        }
        let mut want: Vec<_> =
            list(&case["tags"]).iter().map(|tag| tag.as_str().unwrap().replace("mask_0", "mask")).collect();
        let mut got = Summaries::tags(&stepper.graph);
        want.sort();
        got.sort();
        assert_eq!(got, want);
    }
}

fn two_layers() -> Graph {
    build(|b| input(b, &[1, 10]).matmul(weight(b, "a", &[10, 10])).matmul(weight(b, "b", &[10, 2])))
}

/// The sparsity of each mask after this many steps.
fn sparsities_after(steps: u64, pruning: &Pruning) -> Vec<f32> {
    let mut graph = two_layers();
    insert_masks(&mut graph, pruning).unwrap();
    let mut stepper = Stepper::new(graph);
    (0..steps).for_each(|_| [PRUNE, TRAIN].into_iter().for_each(|group| stepper.commit(group)));
    weight_sparsity(&stepper.graph, &stepper.state).unwrap().into_iter().map(|(_, share)| share).collect()
}

#[test]
fn a_picked_schedule_arrives_exactly_with_a_third_of_the_steps_to_spare() {
    for (steps, like_tensorflow) in
        [1, 2, 7, 23, 211].into_iter().flat_map(|steps| [(steps, false), (steps, true)])
    {
        let pruning = Pruning::default().sparsity(0.9).layer(LayerPruning::matching("^b$").sparsity(0.35));
        let pruning = pruning.like_tensorflow(like_tensorflow).total_steps(steps);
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
    let mut stepper = Stepper::new(graph);
    stepper.commit(PRUNE);
    assert_eq!(stepper.get("w/mask").count_zeros().unwrap(), 2);
}

#[test]
fn a_schedule_is_state_of_the_graph() {
    let pruning = Pruning::default().sparsity(0.5).global(true).total_steps(100);
    check("mask_schedule", &two_layers(), |graph| insert_masks(graph, &pruning), Fires("update-mask"));
}

#[test]
fn a_schedule_that_outlasts_training_is_reported() {
    let log = insert_masks(&mut two_layers(), &Pruning::default().hparams("").total_steps(40)).unwrap();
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
