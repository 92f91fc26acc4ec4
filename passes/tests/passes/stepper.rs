//! Stepping through a pruning run by hand, with settings from TensorFlow's.

use regraft_graph::{Builder, Graph, Tensor};
use regraft_passes::collections::TRAIN;
use regraft_passes::{Pruning, Result, apply_mask, finalize, prune_masks};
use regraft_runtime::{Interpreter, State, Tensors};
use serde_json::{Value, json as to_json};

use crate::golden::{assert_close, entries, number, tensor_of};
use crate::samples::map;

/// A graph that is being trained.
pub struct Stepper {
    pub graph: Graph,
    interpreter: Interpreter,
    pub state: State,
}

impl Stepper {
    pub fn new(graph: Graph) -> Self {
        Self { interpreter: Interpreter::new(&graph), state: State::of(&graph), graph }
    }

    /// Masked variables, and a `global_step` of the caller's.
    pub fn of_weights(weights: &Value, pruning: Pruning) -> Result<Self> {
        let b = Builder::new();
        b.variable("global_step", Tensor::scalar(0i32));
        entries(weights)
            .for_each(|(name, w)| b.output(&format!("{name}:0"), apply_mask(b.variable(name, tensor_of(w)))));
        let mut graph = b.finish()?;
        prune_masks(&mut graph, &pruning.step_from("global_step")).map(|_| Self::new(graph))
    }

    pub fn commit(&mut self, group: &str) {
        self.interpreter
            .with()
            .state(&mut self.state, &[group])
            .fetch(&[""; 0])
            .run(&Tensors::new())
            .unwrap();
    }

    pub fn commit_at(&mut self, step: &Value, group: &str) {
        self.state.set("global_step", Tensor::scalar(number(step) as i32));
        self.commit(group);
    }

    pub fn get(&mut self, name: &str) -> Tensor {
        let run = self.interpreter.with().state(&mut self.state, &[]).fetch(&[name]);
        run.run(&Tensors::new()).unwrap().remove(name).unwrap()
    }

    #[track_caller]
    pub fn assert_masks(&mut self, golden: &Value, tolerance: f64) {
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
    pub fn descend(&mut self, weights: &[&str], suffix: &str, rate: &Value) {
        let moved = weights.iter().map(|name| {
            let (from, gradient) =
                (self.get(&format!("{name}{suffix}")), self.get(&format!("{name}{suffix}.grad")));
            map(&from, |i, x| x - number(rate) as f32 * gradient.as_slice::<f32>().unwrap()[i])
        });
        let moved: Vec<_> = moved.collect();
        weights.iter().zip(moved).for_each(|(name, tensor)| self.state.set(name, tensor));
        self.commit(TRAIN);
    }

    pub fn stripped(&self, original: &Graph) -> Graph {
        let mut graph = original.copy();
        self.state.store_in(&mut graph).unwrap();
        finalize(&mut graph).unwrap();
        graph
    }
}

pub fn hparams(case: &Value) -> Pruning {
    Pruning::default().hparams(case["hparams"].as_str().unwrap())
}

/// A schedule from the arguments of tfmot's `PolynomialDecay` or `ConstantSparsity`, read as a recipe's.
pub fn tfmot(args: &Value) -> Option<Pruning> {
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
