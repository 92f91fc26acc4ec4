//! Running the steps that read only constants, once it is known that their results are needed.

use std::sync::Arc;

use regraft_graph::{Graph, Tensor};

use super::execute::fault;
use super::{Action, Buffers, Hooks, Plan};
use crate::Result;

pub(super) fn fold(plan: &mut Plan, graph: &Graph) -> Result<()> {
    let mut readers = plan.readers();
    for mut step in std::mem::take(&mut plan.steps) {
        let node = step.node.map(|node| graph.node(node)).transpose()?;
        let known: Vec<Tensor> = step.inputs.iter().map_while(|&slot| plan.constants[slot].clone()).collect();
        let is_known = !known.is_empty() && known.len() == step.inputs.len();
        let done = match &mut step.action {
            Action::Tuned(_) | Action::Evaluate(_) | Action::Reshape(_) if is_known => {
                let hooks = &mut Hooks { watch: &mut |_, _| (), profile: None, rounds: 0 };
                let outputs = step.run(graph, node, known, plan.mode, &mut Buffers::default(), hooks)?;
                step.outputs
                    .iter()
                    .zip(outputs)
                    .for_each(|(&slot, tensor)| plan.constants[slot] = Some(tensor));
                step.inputs
            }
            Action::Tuned(stage) if (1..=known.len()).contains(&stage.settings) => {
                let settings =
                    known[..stage.settings].iter().map(Tensor::as_slice).collect::<Result<Vec<_>, _>>()?;
                let kernel = (stage.prepare)(&settings).map_err(|cause| fault(node, cause))?;
                stage.prepare = Arc::new(move |_| Ok(kernel.clone()));
                stage.settings = 0;
                let settings = Vec::from_iter(step.inputs.drain(..settings.len()));
                plan.steps.push(step);
                settings
            }
            _ => {
                plan.steps.push(step);
                continue;
            }
        };
        for slot in done {
            readers[slot] -= 1;
            plan.constants[slot].take_if(|_| readers[slot] == 0);
        }
    }
    Ok(())
}
