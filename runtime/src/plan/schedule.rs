//! Gathering steps into chains.

use foldhash::{HashMap, HashSet};

use super::chain::{Chain, Link};
use super::stage::Stage;
use super::{Action, Plan, PlanStep, Slot};

/// Floats of the longest tensor in a piece. Several such fit into the L2 cache.
const PIECE: usize = 1 << 15;
const SHORTEST_PIECE: usize = 1 << 11;
const LONGEST_PIECE: usize = 1 << 18;
const MOST_OVERHEAD: usize = 4 * PIECE;
/// With fewer, threads would wait for each other.
const FEWEST_PIECES: usize = 8;
/// A multiple of a vector's lanes, and of the height of every tile of a product.
const ROUND: usize = 48;

/// What decides how the steps of a chain are cut.
#[derive(Clone, Copy)]
pub(super) struct Grain {
    parts: usize,
    longest: usize,
    overhead: usize,
}

impl Grain {
    pub fn of(stage: &Stage) -> Self {
        Self { parts: stage.cut.parts, longest: stage.longest, overhead: stage.cut.overhead }
    }

    pub fn with(self, other: Self) -> Self {
        let (mut parts, mut rest) = (self.parts, other.parts);
        while rest > 0 {
            (parts, rest) = (rest, parts % rest);
        }
        Self { parts, longest: self.longest.max(other.longest), overhead: self.overhead.max(other.overhead) }
    }

    pub fn pays(self) -> bool {
        self.parts >= FEWEST_PIECES
            && self.longest / self.parts <= LONGEST_PIECE
            && self.overhead <= MOST_OVERHEAD
            && self.longest / FEWEST_PIECES >= SHORTEST_PIECE.max(self.overhead / 2)
    }

    /// The parts in a piece.
    fn size(self) -> usize {
        let pieces = (self.longest / PIECE.max(self.overhead / 2)).max(1).next_multiple_of(FEWEST_PIECES);
        let size = self.parts.div_ceil(pieces);
        if size >= 5 * ROUND { size.next_multiple_of(ROUND) } else { size }
    }
}

/// A chain that more steps may join.
struct Open {
    grain: Grain,
    steps: Vec<PlanStep>,
    /// The steps that wait for its end.
    later: Vec<PlanStep>,
    /// The slots that it reads or writes in pieces, with whether it writes them.
    cut: HashMap<Slot, bool>,
    /// The slots that are not there, even in pieces, before its end.
    pending: HashSet<Slot>,
}

impl Open {
    fn waits(&self, slots: &[Slot]) -> bool {
        slots.iter().any(|slot| self.pending.contains(slot) || self.cut.get(slot) == Some(&true))
    }

    fn accepts(&self, step: &PlanStep, stage: &Stage) -> bool {
        let (settings, reads) = step.inputs.split_at(stage.settings);
        !self.waits(settings)
            && !reads.iter().any(|slot| self.pending.contains(slot))
            && (self.steps.is_empty() || reads.iter().any(|slot| self.cut.contains_key(slot)))
            && self.grain.with(Grain::of(stage)).pays()
    }

    fn join(&mut self, step: PlanStep) {
        if let Action::Tuned(stage) = &step.action {
            self.grain = self.grain.with(Grain::of(stage));
            step.inputs[stage.settings..].iter().for_each(|&slot| _ = self.cut.entry(slot).or_default());
            match stage.cut.merge {
                Some(_) => _ = self.pending.insert(step.outputs[0]),
                None => _ = self.cut.insert(step.outputs[0], true),
            }
        }
        self.steps.push(step);
    }

    fn close(self, readers: &[usize], steps: &mut Vec<PlanStep>) {
        steps.push(chained(self.steps, self.grain, readers));
        steps.extend(self.later);
    }
}

/// Moves a step only to let others join a chain: before it, or after it if it has to wait.
pub(super) fn chain(plan: &mut Plan) {
    let readers = plan.readers();
    let (mut steps, mut open) = (Vec::new(), None::<Open>);
    for step in std::mem::take(&mut plan.steps) {
        let stage = if let Action::Tuned(stage) = &step.action { Some(stage) } else { None };
        let grain = stage.map(Grain::of).filter(|grain| grain.pays());
        if let Some(open) = &mut open {
            if stage.is_some_and(|stage| open.accepts(&step, stage)) {
                open.join(step);
                continue;
            }
            let waits = open.waits(&step.inputs);
            // Work on a weight would otherwise part a layer from the one before it.
            if !waits && grain.is_none_or(|grain| grain.longest <= open.grain.longest / 4) {
                steps.push(step);
                continue;
            }
            // A watch does not wait, since every watched value would then be alive at once.
            if grain.is_none() && !matches!(step.action, Action::Watch { .. }) {
                open.pending.extend(&step.outputs);
                open.later.push(step);
                continue;
            }
        }
        if let Some(open) = open.take() {
            open.close(&readers, &mut steps);
        }
        match grain {
            Some(grain) => {
                let (cut, pending) = Default::default();
                open.insert(Open { grain, steps: Vec::new(), later: Vec::new(), cut, pending }).join(step);
            }
            None => steps.push(step),
        }
    }
    if let Some(open) = open {
        open.close(&readers, &mut steps);
    }
    plan.steps = steps;
}

/// The one step that stands for `steps`, given how often each slot is read.
fn chained(steps: Vec<PlanStep>, grain: Grain, readers: &[usize]) -> PlanStep {
    let mut inner = HashMap::<Slot, usize>::default();
    steps.iter().flat_map(|step| &step.inputs).for_each(|&slot| *inner.entry(slot).or_default() += 1);
    let made: Vec<Slot> = steps.iter().map(|step| step.outputs[0]).collect();
    let mut seen: HashSet<Slot> = made.iter().copied().collect();
    let inputs: Vec<Slot> =
        steps.iter().flat_map(|step| &step.inputs).copied().filter(|&slot| seen.insert(slot)).collect();
    let numbers: HashMap<Slot, usize> = inputs.iter().chain(&made).copied().zip(0..).collect();
    let kept = |slot: &Slot| inner.get(slot).is_none_or(|&count| count < readers[*slot]);

    let mut read_later = HashSet::default();
    let links = steps.into_iter().rev().filter_map(|PlanStep { node, action, inputs, outputs, .. }| {
        let Action::Tuned(stage) = action else { return None };
        let inputs: Vec<_> = inputs.iter().map(|slot| numbers[slot]).collect();
        let frees = inputs.iter().copied().filter(|&value| read_later.insert(value)).collect();
        Some(Link { node, stage, inputs, kept: kept(&outputs[0]), frees })
    });
    let mut links: Vec<_> = links.collect();
    links.reverse();
    let action = Action::Chain(Chain { links, parts: grain.parts, size: grain.size() });
    let outputs = made.iter().copied().filter(kept).collect();
    PlanStep { node: None, action, inputs, outputs, frees: Vec::new() }
}
