//! Switching a graph between training and evaluation.

use foldhash::HashMap;
use regraft_graph::ops::BatchNorm;
use regraft_graph::{Expr, Graph, Log, Node, OpKind, Outcome, Patch, ScopeId, Skip, Source, Tensor, Value};

use super::{make_trainable, recognize_batch_norms};
use crate::collections::TRAIN;
use crate::{Result, rewrite_once};

/// The variable that counts the finished runs of a training graph. Having it is what makes a graph one.
const STEP: &str = "quantization_step";

/// Makes the parameters variables, and puts batch norms on batch statistics, spelled-out ones included.
///
/// A run that commits the group [`TRAIN`] moves their means and variances, and counts as one step.
pub fn train_mode(graph: &mut Graph) -> Result<Log> {
    train_mode_with(graph, false)
}

pub(super) fn train_mode_with(graph: &mut Graph, bessel: bool) -> Result<Log> {
    let mut log = recognize_batch_norms(graph)?;
    // Statistics first: an exporter may have stored one as the parameter that it happens to equal.
    log.extend(rewrite_once(graph, "use-batch-statistics", |node, patch| {
        use_batch_statistics(node, patch, bessel)
    })?);
    log.extend(make_trainable(graph)?);
    count_steps(graph)?;
    Ok(log)
}

/// Makes `graph` a training graph, so that quantizers track their ranges, and leaves its batch norms alone.
pub fn count_steps(graph: &mut Graph) -> Result<()> {
    if step(graph).is_none() {
        let patch = Patch::new(graph);
        let step = patch.variable(STEP, Tensor::scalar(0i64));
        patch.update(TRAIN, step, patch.scope(STEP, || step + 1.0));
        graph.apply(patch)?;
    }
    Ok(())
}

pub(crate) fn step(graph: &Graph) -> Option<Value<'_>> {
    graph.value_named(STEP).ok().filter(|step| step.source() == Source::Variable)
}

/// Whether the step that is running, counted from 1, is at least `delay`. No step reaches `None`.
pub(crate) fn reached<'p>(patch: &'p Patch, step: Value, delay: Option<u64>) -> Expr<'p> {
    let delay = delay.and_then(|delay| i64::try_from(delay).ok()).unwrap_or(i64::MAX);
    patch.value(step).greater(Tensor::scalar(delay - 2))
}

fn use_batch_statistics(node: Node, patch: &Patch, bessel: bool) -> Outcome {
    let norm: BatchNorm = node.view()?;
    if norm.training && has_moving_statistics(node) {
        return Err(Skip::NoMatch);
    }
    if node.scope() != ScopeId::MAIN {
        return Err(Skip::because("it lies in a subgraph"));
    }
    let mut inputs = patch.inputs_of(node);
    let mut moving = |slot: usize| {
        let statistic = node.input(slot).ok_or(Skip::NoMatch)?;
        let variable = match (statistic.source(), statistic.constant()) {
            (Source::Variable, _) => patch.value(statistic),
            (_, Some(tensor)) => patch.variable(statistic.name(), tensor.clone()),
            _ => return Err(Skip::because(format!("`{}` can change from run to run", statistic.name()))),
        };
        Ok(*inputs[slot].insert(variable))
    };
    let statistics = [moving(3)?, moving(4)?];
    let op = node.op().clone().with("training_mode", true);
    let outputs =
        patch.rebuild_with_outputs(node, if bessel { op.with("bessel", true) } else { op }, inputs, 3);
    patch.replace_outputs(node, outputs.iter().copied());
    for (variable, moved) in statistics.into_iter().zip(&outputs[1..]) {
        patch.update(TRAIN, variable, *moved);
    }
    Ok(())
}

/// Whether a batch norm's mean and variance are state.
pub(crate) fn has_moving_statistics(norm: Node) -> bool {
    (3..5).all(|slot| norm.input(slot).map(Value::source) == Some(Source::Variable))
}

/// Makes a training graph compute with its stored statistics and ranges, past every delay, and without updates.
pub fn eval_mode(graph: &mut Graph) -> Result<Log> {
    let stored: HashMap<_, _> = graph.updates().map(|update| (update.value.id(), update.variable)).collect();
    if stored.is_empty() {
        return Ok(Log::default());
    }
    let patch = Patch::new(graph);
    for quantizer in graph.nodes().filter(|node| *node.kind() == OpKind::FakeQuant) {
        for slot in [1, 2] {
            if let Some(&variable) = quantizer.input(slot).and_then(|end| stored.get(&end.id())) {
                patch.rewire(quantizer, slot, patch.value(variable));
            }
        }
    }
    if let Some(step) = step(graph) {
        patch.replace(step, patch.constant(Tensor::scalar(i64::MAX)));
    }
    graph.remove_updates();
    graph.apply(patch)?;
    graph.remove_dead_code();
    rewrite_once(graph, "use-moving-statistics", use_moving_statistics)
}

fn use_moving_statistics(node: Node, patch: &Patch) -> Outcome {
    let training = node.view::<BatchNorm>()?.training && has_moving_statistics(node);
    let output = node.output(0).filter(|_| training).ok_or(Skip::NoMatch)?;
    let op = node.op().clone().without("training_mode").without("bessel");
    patch.replace(output, patch.rebuild(node, op, patch.inputs_of(node)));
    Ok(())
}
