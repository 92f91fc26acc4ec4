//! Running a plan.

use std::time::Instant;

use regraft_graph::ops::{self, Call};
use regraft_graph::{Fact, Graph, Node, OpError, Tensor};
use regraft_kernels::Epilogue;

use super::{Action, Buffers, Plan, Step};
use crate::{Profile, Result, plain};

/// What a run tells its caller along the way.
pub(crate) struct Hooks<'a> {
    /// Given the index of a watch, and its tensor.
    pub watch: &'a mut (dyn FnMut(usize, &Tensor) + Send),
    pub profile: Option<&'a mut Profile>,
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
            let outputs = step.run(node, inputs, buffers, hooks).map_err(|cause| match node {
                Some(node) => node.error(cause),
                None => regraft_graph::Error::Format(cause.to_string()),
            })?;
            step.outputs.iter().zip(outputs).for_each(|(&slot, tensor)| slots[slot] = Some(tensor));
            for &(slot, pooled) in &step.frees {
                if let Some(tensor) = slots[slot].take().filter(|_| pooled) {
                    buffers.give(tensor);
                }
            }
            if let Some(profile) = &mut hooks.profile {
                profile.add(node, started.elapsed());
            }
        }
        Ok(self.fetches.iter().map(|&slot| filled(&slots[slot])).collect())
    }
}

impl Step {
    fn run(
        &self,
        node: Option<Node>,
        inputs: Vec<Tensor>,
        buffers: &mut Buffers,
        hooks: &mut Hooks,
    ) -> Result<Vec<Tensor>, OpError> {
        match &self.action {
            Action::Tuned { kernel, shape, residual, clamp } => {
                let mut inputs = inputs.iter().map(Tensor::as_slice).collect::<Result<Vec<&[f32]>, _>>()?;
                let epilogue = Epilogue { bias: None, residual: inputs.pop_if(|_| *residual), clamp: *clamp };
                let len = shape.iter().product();
                let mut buffer = buffers.take(len);
                kernel(&inputs, epilogue, &mut buffer[..len])?;
                Ok(vec![Tensor::from_buffer(shape, buffer)])
            }
            Action::Plain => node.map_or(Ok(Vec::new()), |node| run_plain(node, inputs)),
            Action::Reshape(shape) => Ok(vec![inputs[0].reshape(shape)?]),
            Action::Watch(index) => {
                (hooks.watch)(*index, &inputs[0]);
                Ok(Vec::new())
            }
        }
    }
}

/// The outputs of a node that are not left out, given the inputs that are not.
fn run_plain(node: Node, inputs: Vec<Tensor>) -> Result<Vec<Tensor>, OpError> {
    let facts: Vec<Fact> = inputs.into_iter().map(Fact::from).collect();
    let mut given = facts.iter();
    let call =
        Call { inputs: node.inputs().map(|input| input.and_then(|_| given.next())).collect(), ..node.call() };
    let mut tensors = plain::run(&call, &ops::infer(&call)?)?.into_iter();
    let outputs = node.outputs().enumerate().filter_map(|(slot, output)| {
        let tensor = tensors.next().ok_or_else(|| OpError::Unsupported(format!("output {slot}")));
        output.map(|_| tensor)
    });
    outputs.collect()
}
