//! The step that removes channels.

use std::collections::HashMap;

use regraft_passes::{Channels, Layer};
use regraft_train::{channel_scores, refit, refresh_batch_norms, shuffled};

use super::state::JobState;
use crate::report::deeds::{NARROWED_LAYERS, REMOVED_CHANNELS};
use crate::{Graph, Log, NoteKind, OpKind, Promise, Pruning, Result, Samples, Silent, TrainError, fidelity};

/// How many samples decide between old and new statistics.
const SAMPLES_TO_DECIDE: usize = 256;

/// Cuts, checks the cut against masking, and with samples recovers what can be without training.
pub(super) fn remove(graph: &mut Graph, pruning: &Pruning, job: &mut JobState) -> Result<Log> {
    let (original, seed) = (graph.copy(), job.recipe.seed);
    let (channels, samples) = (Channels::of(&original), job.data.working.as_ref());
    let scores = match samples.map(|samples| channel_scores(&channels, samples, seed, job.observer)) {
        None => channels.magnitudes()?,
        Some(Err(TrainError::Run(cause))) => {
            let message = format!("Channels were chosen by magnitude, for want of gradients: {cause}.");
            job.notes.push(NoteKind::NoGradients.says(message));
            channels.magnitudes()?
        }
        Some(scores) => scores?,
    };
    let removal = channels.choose(pruning, &scores)?;
    job.verifier.check("mask-channels", Promise::Lossy, &removal.masked()?)?;
    *graph = removal.cut()?;
    job.verifier.check("remove-channels", Promise::Exact, graph)?;

    let mut log = removal.log.clone();
    count_removed(&original, graph, &mut log);
    if let Some(samples) = samples.filter(|_| log.changes() > 0) {
        let samples = shuffled(samples, samples.len(), seed);
        refit(graph, &channels, &removal, &samples, job.observer)?;
        if job.recipe.training.is_none()
            && let Some(refreshed) = with_better_statistics(graph, &original, &samples)?
        {
            *graph = refreshed;
            log.fired("estimate-statistics", 1);
        }
    }
    Ok(log)
}

fn count_removed(before: &Graph, after: &Graph, log: &mut Log) {
    let widths: HashMap<_, _> =
        Layer::all(after).map(|layer| (layer.node.label(), layer.channels())).collect();
    for layer in Layer::all(before) {
        let removed =
            widths.get(layer.node.label()).map_or(0, |&width| layer.channels().saturating_sub(width));
        log.fired(REMOVED_CHANNELS, removed);
        log.fired(NARROWED_LAYERS, usize::from(removed > 0));
    }
}

/// New statistics mend what refitting could not reach, but also undo its restraint, so they must prove better.
fn with_better_statistics(graph: &Graph, original: &Graph, samples: &Samples) -> Result<Option<Graph>> {
    if graph.nodes().all(|node| *node.kind() != OpKind::BatchNormalization) {
        return Ok(None);
    }
    let mut refreshed = graph.copy();
    refresh_batch_norms(&mut refreshed, samples)?;
    let few = samples.first(SAMPLES_TO_DECIDE);
    let [old, new] = [graph, &refreshed].map(|graph| fidelity(original, graph, &few, &Silent));
    Ok((new?.sqnr_db > old?.sqnr_db).then_some(refreshed))
}
