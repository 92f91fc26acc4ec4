//! The step that fine-tunes.

use regraft_train::{Goal, train_for};

use super::state::JobState;
use crate::{Graph, Log, Pruning, Recipe, Result, Samples, Scheme, Training, passes};

/// With fewer samples, in all or in a batch, their statistics are worse than the stored ones.
const FEWEST_FOR_STATISTICS: usize = 1000;
const SMALLEST_BATCH_FOR_STATISTICS: usize = 8;

/// Whether batch norms are to use the data's statistics. Rounding to 8 bits alone hardly changes those.
pub(super) fn wants_batch_statistics(recipe: &Recipe, training: &Training, samples: &Samples) -> bool {
    (recipe.pruning.is_some() || recipe.scheme().is_none_or(Scheme::is_coarse))
        && samples.len() >= FEWEST_FOR_STATISTICS
        && training.batch(samples) >= SMALLEST_BATCH_FOR_STATISTICS
}

pub(super) fn fine_tune(graph: &mut Graph, training: &Training, job: &mut JobState) -> Result<Log> {
    let recipe = job.recipe;
    // A gradually pruned graph starts dense, so only a quantized one has a start to be held to.
    job.untrained = recipe.pruning.is_none().then(|| graph.copy());
    let mut teacher = job.original.copy();
    passes::optimize(&mut teacher)?;

    let goal = if recipe.pruning().is_some_and(Pruning::cuts_deep) { Goal::Recover } else { Goal::Adapt };
    let (training, validation) = (training.clone().seed(recipe.seed), job.data.measuring.as_ref());
    job.epochs = train_for(goal, graph, &teacher, job.samples()?, validation, &training, job.observer)?;
    Ok(Log::default())
}
