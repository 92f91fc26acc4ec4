//! One training step at a time.

use rayon::prelude::*;
use regraft_graph::{DType, Graph, Tensor};
use regraft_passes::collections::{PRUNE, RANGES, TRAIN, TRAINABLE};
use regraft_runtime::{Interpreter, Profile, State, gradients};

use crate::data::{Batch, Samples};
use crate::loss::{LOSS, Objective};
use crate::optimizer::{Motion, Parameter};
use crate::rate::default_rates;
use crate::settings::schedule;
use crate::{Error, Goal, Result, Training};

/// The share of itself by which a range moves in a step, at the peak.
const RANGE_RATE: f32 = 0.02;

/// A training graph with its loss, gradients, state and optimizer.
#[derive(Debug)]
pub struct Trainer {
    interpreter: Interpreter,
    /// Updates the masks, if they have a schedule.
    pruner: Option<Interpreter>,
    objective: Objective,
    fetches: Vec<String>,
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) state: State,
    /// How many steps are done.
    pub(crate) step: usize,
    steps: usize,
}

impl Trainer {
    /// Prepares to train the variables in the collections `trainable` and `ranges` on `samples`.
    pub fn new(
        graph: &Graph,
        teacher: &Graph,
        samples: &Samples,
        settings: &Training,
        goal: Goal,
    ) -> Result<Self> {
        settings.check()?;
        if samples.is_ragged() {
            return Err(Error::Ragged);
        }
        let example = samples.batches(2).next().ok_or(Error::NothingToTrain("there are no samples"))??;
        let parameters = parameters(graph, samples.len(), settings, goal)?;
        let names: Vec<&str> = parameters.iter().map(|parameter| parameter.name.as_str()).collect();
        let mut with_loss = graph.copy();
        let objective = Objective::add_to(&mut with_loss, teacher, &example, goal == Goal::Recover)?;
        let interpreter = Interpreter::new(&gradients(&with_loss, &[LOSS], &names)?);
        let fetches = names.iter().map(|name| format!("{name}.grad")).chain([LOSS.to_owned()]).collect();
        Ok(Self {
            interpreter,
            pruner: graph.updates().any(|update| update.group == PRUNE).then(|| Interpreter::new(graph)),
            objective,
            fetches,
            parameters,
            state: State::of(graph),
            step: 0,
            steps: settings.steps(samples).1,
        })
    }

    /// Updates the masks if that is due, trains on one batch, and returns its loss.
    pub fn step(&mut self, batch: &Batch) -> Result<f32> {
        self.profiled_step(batch, &mut Profile::default())
    }

    /// As [`step`](Self::step), and adds the time of each op to `profile`.
    #[doc(hidden)]
    pub fn profiled_step(&mut self, batch: &Batch, profile: &mut Profile) -> Result<f32> {
        let (feeds, step) = (self.objective.feeds(batch)?, self.step + 1);
        let diverged = |what: String| Error::Diverged { step, what };
        if let Some(pruner) = &self.pruner {
            pruner.with().state(&mut self.state, &[PRUNE]).fetch(&[""; 0]).run(&batch.inputs)?;
        }
        let run =
            self.interpreter.with().state(&mut self.state, &[TRAIN]).fetch(&self.fetches).profile(profile);
        let fetched = run.run(&feeds).map_err(|error| match error {
            // A quantizer meets a NaN before the loss does, and refuses it as a range.
            regraft_runtime::Error::Graph(regraft_graph::Error::Node { node, op, .. })
                if op == "FakeQuant" && step > 1 =>
            {
                diverged(format!("the input of `{node}`"))
            }
            error => error.into(),
        })?;
        let loss = fetched[LOSS].item()? as f32;
        if !loss.is_finite() {
            return Err(diverged("the loss".into()));
        }
        let share = schedule(self.step, self.steps);
        let moved = self.parameters.par_iter_mut().zip(&self.fetches).map(|(parameter, gradient)| {
            let Some(value) = self.state.get(&parameter.name) else { return Ok(None) };
            let moved = parameter.moved(value, &fetched[gradient], step, share)?;
            if moved.is_finite() { Ok(Some(moved)) } else { Err(diverged(format!("`{}`", parameter.name))) }
        });
        let moved: Vec<_> = moved.collect();
        for (parameter, moved) in self.parameters.iter().zip(moved) {
            if let Some(moved) = moved? {
                self.state.set(&parameter.name, moved);
            }
        }
        self.step = step;
        Ok(loss)
    }

    /// The variables as they are now.
    pub fn state(&self) -> &State {
        &self.state
    }
}

fn parameters(graph: &Graph, samples: usize, settings: &Training, goal: Goal) -> Result<Vec<Parameter>> {
    let learning = |collection| {
        graph
            .collection(collection)
            .filter_map(|value| Some((value.name(), value.stored().filter(|x| x.dtype() == DType::F32)?)))
    };
    let tensors: Vec<&Tensor> = learning(TRAINABLE).map(|(_, tensor)| tensor).collect();
    if tensors.is_empty() {
        return Err(Error::NothingToTrain("the model has no f32 parameters"));
    }
    let rates = match settings.learning_rate {
        Some(rate) => vec![rate; tensors.len()],
        None => default_rates(graph, &tensors, samples, settings, goal),
    };
    let weights = learning(TRAINABLE).zip(rates).map(|((name, tensor), rate)| {
        let decay = if tensor.rank() > 1 { settings.weight_decay } else { 0.0 };
        Parameter::new(name, tensor.len(), Motion::Additive { optimizer: settings.optimizer, rate, decay })
    });
    let ranges = learning(RANGES)
        .map(|(name, tensor)| Parameter::new(name, tensor.len(), Motion::Relative { rate: RANGE_RATE }));
    Ok(weights.chain(ranges).collect())
}
