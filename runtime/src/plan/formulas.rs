//! Joining steps that each work on single elements, so that what lies between them is never stored.

use regraft_kernels::{Operation, Term};

use super::stage::Stage;
use super::{Action, Plan, PlanStep};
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
    let ([_, ..], &[mut operation]) = (&head.operations[..], &tail.operations[..]) else { return None };
    let (between, mut inputs) = (first.outputs[0], first.inputs.clone());
    let at = second.inputs.iter().position(|&slot| slot == between).filter(|_| readers[between] == 1)?;
    // A step that was not joined yet has its two operands as its inputs.
    if let Operation::Binary(op, Term::Input(_)) = operation {
        let other = second.inputs[1 - at];
        let place = inputs.iter().position(|&own| own == other).unwrap_or(inputs.len());
        inputs.resize(inputs.len().max(place + 1), other);
        operation = if at == 0 { Operation::Binary } else { Operation::Swapped }(op, Term::Input(place));
    }
    // All its inputs have one layout, so which that is does not matter.
    let tuned = tuned::formula([&head.operations[..], &[operation]].concat(), Layout::Plain, tail.len());
    let action = Action::Tuned(Stage::new(tuned, tail.shape.clone()));
    Some(PlanStep { node: first.node, action, inputs, outputs: second.outputs.clone(), frees: Vec::new() })
}
