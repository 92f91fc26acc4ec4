//! Estimating batch norms' statistics anew.

use regraft_graph::ops::BatchNorm;
use regraft_graph::{Graph, Tensor, Value};
use regraft_runtime::{Interpreter, State};

use crate::Result;
use crate::data::{Batch, DataError, Samples};

/// How many batches the statistics are estimated on.
pub(crate) const BATCHES: usize = 64;
const BATCH_SIZE: usize = 32;

/// Gives the batch norms of a plain graph the statistics that they meet on `samples`.
pub fn refresh_batch_norms(graph: &mut Graph, samples: &Samples) -> Result<()> {
    regraft_passes::train_mode(graph)?;
    let mut state = State::of(graph);
    estimate_statistics(graph, &mut state, samples.batches(BATCH_SIZE).take(BATCHES))?;
    state.store_in(graph)?;
    regraft_passes::finalize(graph)?;
    Ok(())
}

/// Sets the moving statistics to their means over these batches.
///
/// A moving average lags behind the weights and remembers only a few batches. Both matter once weights
/// jump between the levels of a coarse grid.
pub(crate) fn estimate_statistics(
    graph: &Graph,
    state: &mut State,
    batches: impl Iterator<Item = Result<Batch, DataError>>,
) -> Result<()> {
    let rate = |moved: Value| {
        Some(1.0 - f64::from(moved.producer()?.view::<BatchNorm>().ok()?.momentum)).filter(|&rate| rate > 0.0)
    };
    let statistics: Vec<_> =
        graph.updates().filter_map(|update| Some((update, rate(update.value)?))).collect();
    if statistics.is_empty() {
        return Ok(());
    }
    let names: Vec<&str> = statistics.iter().map(|(update, _)| update.value.name()).collect();
    let (interpreter, mut moves) = (Interpreter::new(graph), Vec::new());
    for batch in batches {
        moves.push(interpreter.with().state(state, &[]).fetch(&names).run(&batch?.inputs)?);
    }
    for (update, rate) in statistics {
        let Some(old) = state.get(update.variable.name()) else { continue };
        let (start, mut estimate) = (old.to_floats()?, old.to_floats()?);
        // Each batch would have moved the statistic the share `rate` of the way to its own.
        for moved in &moves {
            for ((estimate, start), moved) in
                estimate.iter_mut().zip(&start).zip(moved[update.value.name()].to_floats()?)
            {
                *estimate += (moved - start) / rate / moves.len() as f64;
            }
        }
        state.set(update.variable.name(), Tensor::from_floats(old.dtype(), old.shape(), &estimate)?);
    }
    Ok(())
}
