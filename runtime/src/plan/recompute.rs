//! Computing a cheap value a second time, in place of keeping it.
//!
//! The backward pass reads a normalised activation long after the forward pass, and also reads what it was made
//! from. Made again within a chain, it never has to be stored at all.

use foldhash::HashMap;

use super::schedule::Grain;
use super::{Action, Plan, PlanStep, Slot};

/// Steps between two reads, after which a value has surely left the cache.
const GAP: usize = 32;

pub(super) fn recompute(plan: &mut Plan) {
    let mut readers = HashMap::<Slot, Vec<usize>>::default();
    for (index, step) in plan.steps.iter().enumerate() {
        step.inputs.iter().for_each(|&slot| readers.entry(slot).or_default().push(index));
    }
    // The twins that go before each step, last first. A twin's read counts as that step's.
    let mut twins = HashMap::<usize, Vec<PlanStep>>::default();
    for index in (0..plan.steps.len()).rev() {
        let Some(late) = late_readers(plan, index, &readers) else { continue };
        let PlanStep { node, action: Action::Tuned(stage), inputs, outputs, .. } = &plan.steps[index] else {
            continue;
        };
        let (old, new) = (outputs[0], plan.constants.len());
        let action = Action::Tuned(stage.clone());
        let twin =
            PlanStep { node: *node, action, inputs: inputs.clone(), outputs: vec![new], frees: Vec::new() };
        plan.constants.push(None);
        for &reader in &late {
            let steps = twins.get_mut(&reader).into_iter().flatten().chain([&mut plan.steps[reader]]);
            steps.flat_map(|step| &mut step.inputs).filter(|slot| **slot == old).for_each(|slot| *slot = new);
        }
        for &slot in &twin.inputs {
            let readers = readers.entry(slot).or_default();
            readers.insert(readers.partition_point(|&reader| reader < late[0]), late[0]);
        }
        twins.entry(late[0]).or_default().push(twin);
    }
    let steps = std::mem::take(&mut plan.steps).into_iter().enumerate();
    plan.steps = steps
        .flat_map(|(index, step)| twins.remove(&index).into_iter().flatten().rev().chain([step]))
        .collect();
}

/// The readers that had better get the result of this step from a twin.
fn late_readers(plan: &Plan, index: usize, readers: &HashMap<Slot, Vec<usize>>) -> Option<Vec<usize>> {
    let grain = |index: usize| match &plan.steps[index].action {
        Action::Tuned(stage) => Some(Grain::of(stage)),
        _ => None,
    };
    let PlanStep { action: Action::Tuned(stage), inputs, outputs, .. } = &plan.steps[index] else {
        return None;
    };
    let (&[source], true) = (&inputs[stage.settings..], stage.cut.cheap) else { return None };
    let own = readers.get(&outputs[0]).filter(|_| !plan.fetches.contains(&outputs[0]))?;
    let gap =
        (1..own.len()).max_by_key(|&at| own[at] - own[at - 1]).filter(|&at| own[at] - own[at - 1] > GAP)?;
    let chained =
        own.iter().try_fold(Grain::of(stage), |all, &reader| Some(all.with(grain(reader)?)))?.pays();
    (chained && *readers[&source].last()? >= own[gap]).then(|| own[gap..].to_vec())
}
