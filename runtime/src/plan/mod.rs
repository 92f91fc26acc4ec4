//! A plan: the steps that compute some values from others, compiled for fixed shapes.
//!
//! `analyse` finds the nodes that are needed and what is constant, and `lower` turns them into steps. The passes
//! in [`Plan::compile`] drop, join and order those, and `execute` runs them. A plan is immutable, and holds
//! no tensor that a run produces.

mod analyse;
mod attention;
mod buffers;
mod cache;
mod chain;
mod control;
mod epilogue;
mod execute;
mod fold;
mod formulas;
mod integer;
mod liveness;
mod lower;
mod recompute;
mod schedule;
mod stage;

use regraft_graph::{Evaluator, Fact, Graph, NodeId, ScopeId, Tensor, ValueId};

pub(crate) use buffers::Buffers;
pub(crate) use cache::{Plans, lock, planned_fact};
pub(crate) use execute::Hooks;

use crate::Result;

/// All that a plan depends on, besides its graph.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct PlanRequest {
    /// The graph or subgraph whose nodes may run.
    pub scope: ScopeId,
    /// The values that are given, with the type and shape of each. A constant fact is given for good.
    pub feeds: Vec<(ValueId, Fact)>,
    /// The values that are returned.
    pub fetches: Vec<ValueId>,
    /// The values that are shown to a callback and not kept. A plan shows those of its own scope.
    pub watches: Vec<ValueId>,
    pub mode: Mode,
}

/// What a plan is made for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Speed: all that is constant is computed and packed beforehand.
    #[default]
    Fast,
    /// Little memory: large weights are computed and packed in each run, when their turn comes.
    Lean,
    /// Testing: the plain kernels alone.
    Plain,
}

impl Mode {
    /// Whether a plan holds what it makes of a constant like this.
    fn keeps(self, fact: &Fact) -> bool {
        self != Self::Lean || is_small(fact)
    }
}

fn is_small(fact: &Fact) -> bool {
    const LARGE_TENSOR: usize = 1 << 16;
    fact.sizes().is_none_or(|shape| Tensor::count(&shape).is_ok_and(|len| len < LARGE_TENSOR))
}

impl PlanRequest {
    fn evaluator(&self) -> Evaluator {
        if self.mode == Mode::Plain { crate::plain::evaluate } else { crate::evaluate }
    }
}

/// The index of a tensor among those of a run. The feeds come first, in their order.
type Slot = usize;

pub(crate) struct Plan {
    /// What each slot holds before a run.
    constants: Vec<Option<Tensor>>,
    steps: Vec<PlanStep>,
    fetches: Vec<Slot>,
    mode: Mode,
}

struct PlanStep {
    /// The node that it computes, unless the plan added it.
    node: Option<NodeId>,
    action: Action,
    inputs: Vec<Slot>,
    outputs: Vec<Slot>,
    /// The slots that no later step reads, and whether each one's buffer is to be used again.
    frees: Vec<(Slot, bool)>,
}

enum Action {
    Tuned(stage::Stage),
    Chain(chain::Chain),
    /// Finds the node's shapes and kernel as it runs, given those of its inputs that are not left out.
    Evaluate(Evaluator),
    Control(control::Control),
    Reshape(Vec<usize>),
    /// Shows its input to the callback, as the watch with this index.
    Watch {
        index: usize,
        is_channels_last: bool,
    },
}

impl Plan {
    pub fn compile(graph: &Graph, request: &PlanRequest) -> Result<Self> {
        let mut plan = lower::lower(&analyse::Analysis::of(graph, request)?, request)?;
        liveness::drop_idle_steps(&mut plan);
        if request.mode == Mode::Fast {
            fold::fold(&mut plan, graph)?;
        }
        formulas::join(&mut plan);
        recompute::recompute(&mut plan);
        schedule::chain(&mut plan);
        liveness::free_after_last_use(&mut plan);
        Ok(plan)
    }

    /// How often each slot is read, by steps and by the caller.
    fn readers(&self) -> Vec<usize> {
        let mut readers = vec![0; self.constants.len()];
        self.steps
            .iter()
            .flat_map(|step| &step.inputs)
            .chain(&self.fetches)
            .for_each(|&slot| readers[slot] += 1);
        readers
    }
}
