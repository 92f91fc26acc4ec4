//! Which results are needed, and until when.

use foldhash::HashSet;

use super::{Action, Plan, Slot};

/// Kernels read what a Reshape was given, and weights as they are stored. So some steps have no reader.
pub(super) fn drop_idle_steps(plan: &mut Plan) {
    let mut read: HashSet<Slot> = plan.fetches.iter().copied().collect();
    plan.steps.reverse();
    plan.steps.retain(|step| {
        let may_watch = matches!(step.action, Action::Watch { .. } | Action::Control(_));
        let is_needed = may_watch || step.outputs.iter().any(|slot| read.contains(slot));
        read.extend(step.inputs.iter().filter(|_| is_needed));
        is_needed
    });
    plan.steps.reverse();
}

pub(super) fn free_after_last_use(plan: &mut Plan) {
    // Only what came from the pool goes back to it, or it would grow with every run.
    let mut pooled = vec![false; plan.constants.len()];
    for step in &plan.steps {
        match step.action {
            Action::Tuned(_) | Action::Chain(_) => step.outputs.iter().for_each(|&slot| pooled[slot] = true),
            Action::Reshape(_) => pooled[step.outputs[0]] = pooled[step.inputs[0]],
            Action::Evaluate(_) | Action::Control(_) | Action::Watch { .. } => {}
        }
    }
    let mut needed_later: HashSet<Slot> = plan.fetches.iter().copied().collect();
    for step in plan.steps.iter_mut().rev() {
        let last_used = step.inputs.iter().chain(&step.outputs).filter(|&&slot| needed_later.insert(slot));
        step.frees = last_used.map(|&slot| (slot, pooled[slot])).collect();
    }
}
