//! The latest plans of a graph or a subgraph.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use regraft_graph::{DType, Fact, Graph, Tensor};

use super::{Plan, PlanRequest};
use crate::Result;

/// Each plan holds packed weights, so only the latest few are kept.
const MOST_PLANS: usize = 6;

#[derive(Default)]
pub(crate) struct Plans(Mutex<VecDeque<(PlanRequest, Arc<Plan>)>>);

impl Plans {
    /// The plan for a request, which is compiled unless it is among the latest.
    pub fn get(&self, graph: &Graph, request: PlanRequest) -> Result<Arc<Plan>> {
        let cached = {
            let mut plans = lock(&self.0);
            plans.iter().position(|(other, _)| *other == request).and_then(|at| plans.remove(at))
        };
        let plan = match cached {
            Some((_, plan)) => plan,
            None => Arc::new(Plan::compile(graph, &request)?),
        };
        let mut plans = lock(&self.0);
        plans.push_front((request, plan.clone()));
        plans.truncate(MOST_PLANS);
        Ok(plan)
    }
}

/// What a plan may rely on of a fed tensor. A flag gets a plan for each value, without the work it rules out.
pub(crate) fn planned_fact(tensor: &Tensor) -> Fact {
    if tensor.dtype() == DType::Bool && tensor.rank() == 0 {
        tensor.clone().into()
    } else {
        Fact::like(tensor)
    }
}

/// The caches stay sound whatever a panicking thread was doing.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
