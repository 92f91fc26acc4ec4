//! Joining steps that each work on single elements, so that what lies between them is never stored.

use regraft_kernels::{Link, Term};

use super::stage::Stage;
use super::{Action, Plan, PlanStep, Slot};
use crate::tuned::{self, Layout};

pub(super) fn join(plan: &mut Plan) {
    let readers = plan.readers();
    for step in std::mem::take(&mut plan.steps) {
        match plan.steps.last_mut().and_then(|last| Some((joined(last, &step, &readers)?, last))) {
            Some((both, last)) => *last = both,
            None => plan.steps.push(step),
        }
    }
}

/// One step for both, if they are formulas and only the `second` reads the result of the `first`.
fn joined(first: &PlanStep, second: &PlanStep, readers: &[usize]) -> Option<PlanStep> {
    let (Action::Tuned(head), Action::Tuned(tail)) = (&first.action, &second.action) else { return None };
    let (between, mut inputs) = (first.outputs[0], first.inputs.clone());
    let at = second.inputs.iter().position(|&slot| slot == between).filter(|_| readers[between] == 1)?;
    let mut term = |slot: Slot| {
        inputs.extend(Some(slot).filter(|slot| !inputs.contains(slot)));
        inputs.iter().position(|&own| own == slot).map(Term::Input)
    };
    let link = match (&head.links[..], &tail.links[..]) {
        ([_, ..], &[Link::Before(op, Term::Input(_))]) if at == 0 => {
            Link::Before(op, term(second.inputs[1])?)
        }
        ([_, ..], &[Link::Before(op, Term::Input(_))]) => Link::After(op, term(second.inputs[0])?),
        ([_, ..], &[link]) => link,
        _ => return None,
    };
    // All its inputs have one layout, so which that is does not matter.
    let tuned = tuned::formula([&head.links[..], &[link]].concat(), Layout::Plain, tail.len());
    let action = Action::Tuned(Stage::new(tuned, tail.shape.clone()));
    Some(PlanStep { node: first.node, action, inputs, outputs: second.outputs.clone(), frees: Vec::new() })
}
