//! Which results are needed, and until when.

use foldhash::HashSet;

use super::{Action, Plan, Slot};

/// Kernels read what a Reshape was given, so most have no reader.
pub(super) fn drop_idle_reshapes(plan: &mut Plan) {
    let read: HashSet<Slot> =
        plan.steps.iter().flat_map(|step| &step.inputs).chain(&plan.fetches).copied().collect();
    plan.steps.retain(|step| !matches!(step.action, Action::Reshape(_)) || read.contains(&step.outputs[0]));
}

pub(super) fn free_after_last_use(plan: &mut Plan) {
    // Only what came from the pool goes back to it, or it would grow with every run.
    let mut pooled = vec![false; plan.constants.len()];
    for step in &plan.steps {
        match step.action {
            Action::Tuned(_) | Action::Chain(_) => step.outputs.iter().for_each(|&slot| pooled[slot] = true),
            Action::Reshape(_) => pooled[step.outputs[0]] = pooled[step.inputs[0]],
            Action::Evaluate(_) | Action::Control(_) | Action::Watch(_) => {}
        }
    }
    let mut needed_later: HashSet<Slot> = plan.fetches.iter().copied().collect();
    for step in plan.steps.iter_mut().rev() {
        let last_used = step.inputs.iter().chain(&step.outputs).filter(|&&slot| needed_later.insert(slot));
        step.frees = last_used.map(|&slot| (slot, pooled[slot])).collect();
    }
}
