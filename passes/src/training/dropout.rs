//! Dropout that drops, for as long as a graph is trained.

use regraft_graph::ops::DropoutMask;
use regraft_graph::{Graph, Log, Node, OpKind, Outcome, Patch, ScopeId, Skip};

use super::{count_steps, reached, step};
use crate::{Result, rewrite_once};

/// Makes each Dropout drop its share of elements: others in each step, and the same for the same seed.
///
/// [`finalize`](crate::finalize) takes that away again.
pub fn activate_dropout(graph: &mut Graph, seed: u64) -> Result<Log> {
    // Odd, and far from any difference between two seeds that people pick.
    const NEXT_NODE: u64 = 0x9e37_79b9_7f4a_7c15;
    count_steps(graph)?;
    let mut seed = seed;
    rewrite_once(graph, "activate-dropout", |node, patch| {
        activate(node, patch, seed).map(|()| seed = seed.wrapping_add(NEXT_NODE))
    })
}

fn activate(node: Node, patch: &Patch, seed: u64) -> Outcome {
    let (OpKind::Dropout, Some(output), Some(step)) = (node.kind(), node.output(0), step(node.graph()))
    else {
        return Err(Skip::NoMatch);
    };
    if node.scope() != ScopeId::MAIN || node.output(1).is_some_and(|mask| mask.uses() > 0) {
        return Err(Skip::because("it lies in a subgraph, or its mask is read"));
    }
    let rate = match node.input(1) {
        Some(rate) => {
            rate.constant().ok_or(Skip::because("its ratio can change from run to run"))?.item()? as f32
        }
        None => node.op().float("ratio").unwrap_or(0.5),
    };
    let x = patch.input_of(node, 0)?;
    let dropped = x * x.apply_with(DropoutMask { rate, seed }, patch.value(step));
    patch.replace(output, reached(patch, step, None).switch(x, dropped));
    Ok(())
}
