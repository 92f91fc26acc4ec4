//! Running a plan.

use std::borrow::Cow;
use std::time::Instant;

use regraft_graph::ops::Call;
use regraft_graph::{Fact, Graph, Node, OpError, Tensor, file};

use super::{Action, Buffers, Mode, Plan, PlanStep};
use crate::tuned::slices;
use crate::{Profile, Result, Watched};

/// What a run tells its caller along the way.
pub(crate) struct Hooks<'a> {
    /// Given the index of a watch, and its tensor.
    pub watch: &'a mut (dyn FnMut(usize, Watched) + Send),
    pub profile: Option<&'a mut Profile>,
    /// How many rounds the run's loops have taken.
    pub rounds: usize,
}

impl Plan {
    /// The fetched tensors, given those of the feeds.
    pub fn execute(
        &self,
        graph: &Graph,
        feeds: Vec<Tensor>,
        buffers: &mut Buffers,
        hooks: &mut Hooks,
    ) -> Result<Vec<Tensor>> {
        let mut slots = self.constants.clone();
        slots.iter_mut().zip(feeds).for_each(|(slot, tensor)| *slot = Some(tensor));
        let filled = |slot: &Option<Tensor>| slot.clone().expect("a slot is filled before it is read");

        for step in &self.steps {
            let started = Instant::now();
            let node = step.node.map(|node| graph.node(node)).transpose()?;
            let inputs: Vec<Tensor> = step.inputs.iter().map(|&slot| filled(&slots[slot])).collect();
            let reads_weight = self.mode == Mode::Lean
                && step
                    .inputs
                    .iter()
                    .flat_map(|&slot| &self.constants[slot])
                    .any(|x| !self.mode.keeps(&Fact::like(x)));
            let outputs = step.run(graph, node, inputs, self.mode, buffers, hooks)?;
            if reads_weight {
                file::release_pages();
            }
            step.outputs.iter().zip(outputs).for_each(|(&slot, tensor)| slots[slot] = Some(tensor));
            for &(slot, pooled) in &step.frees {
                if let Some(tensor) = slots[slot].take().filter(|_| pooled) {
                    buffers.give(tensor);
                }
            }
            // The steps of a subgraph or a chain have added their own times.
            let is_timed = matches!(step.action, Action::Control(_) | Action::Chain(_));
            if !is_timed && let Some(profile) = &mut hooks.profile {
                profile.add(node, started.elapsed());
            }
        }
        Ok(self.fetches.iter().map(|&slot| filled(&slots[slot])).collect())
    }
}

impl PlanStep {
    pub fn run(
        &self,
        graph: &Graph,
        node: Option<Node>,
        inputs: Vec<Tensor>,
        mode: Mode,
        buffers: &mut Buffers,
        hooks: &mut Hooks,
    ) -> Result<Vec<Tensor>> {
        let fault = |cause| fault(node, cause);
        let floats = || {
            let lean = |x| Tensor::floats_once(x, 0..x.len());
            let read = |x| if mode == Mode::Lean { lean(x) } else { Tensor::as_slice(x).map(Cow::Borrowed) };
            inputs.iter().map(read).collect::<Result<Vec<_>, _>>()
        };
        match (&self.action, node) {
            (Action::Tuned(stage), _) => {
                let mut buffer = buffers.take(stage.len());
                stage.run(&slices(&floats()?), &mut buffer).map_err(fault)?;
                Ok(vec![Buffers::tensor(&stage.shape, buffer)])
            }
            (Action::Chain(chain), _) => chain.run(graph, &slices(&floats()?), buffers, hooks),
            (Action::Evaluate(evaluate), Some(node)) => {
                by_slot(node, &inputs, |call| Ok(evaluate(call).map_err(fault)?))
            }
            (Action::Control(control), Some(node)) => {
                let (inputs, captured) = inputs.split_at(inputs.len() - control.captures.len());
                by_slot(node, inputs, |call| control.run(node, call, captured, buffers, hooks))
            }
            (Action::Evaluate(_) | Action::Control(_), None) => Ok(Vec::new()),
            (Action::Reshape(shape), _) => Ok(vec![inputs[0].reshape(shape)?]),
            (&Action::Watch { index, is_channels_last }, _) => {
                (hooks.watch)(index, Watched { unordered: &inputs[0], is_channels_last });
                Ok(Vec::new())
            }
        }
    }
}

pub(super) fn fault(node: Option<Node>, cause: OpError) -> regraft_graph::Error {
    match node {
        Some(node) => node.error(cause),
        None => regraft_graph::Error::Format(cause.to_string()),
    }
}

/// The outputs of a node that are not left out, given the inputs that are not. `run` has a slot for each.
fn by_slot(
    node: Node,
    inputs: &[Tensor],
    run: impl FnOnce(&Call) -> Result<Vec<Tensor>>,
) -> Result<Vec<Tensor>> {
    let facts: Vec<Fact> = inputs.iter().cloned().map(Fact::from).collect();
    let mut given = facts.iter();
    let call =
        Call { inputs: node.inputs().map(|input| input.and_then(|_| given.next())).collect(), ..node.call() };
    let mut tensors = run(&call)?.into_iter();
    let outputs = node.outputs().enumerate().filter_map(|(slot, output)| {
        let tensor = tensors.next().ok_or_else(|| node.error(OpError::Unsupported(format!("output {slot}"))));
        output.map(|_| tensor)
    });
    Ok(outputs.collect::<Result<_, _>>()?)
}
