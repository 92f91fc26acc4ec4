//! What rules a model out before any work is done on it.

use regraft_train::Computable;

use crate::{Error, Graph, Note, NoteKind, Recipe, Result, nan};

/// Fails if `recipe` cannot be followed on `model`. A fault that it can live with is returned as a warning.
pub(super) fn check(model: &Graph, recipe: &Recipe, has_data: bool) -> Result<Option<Note>> {
    if recipe.training.is_some() || (has_data && recipe.channel_pruning().is_some()) {
        check_computable(model)?;
    }
    let changes_weights = !recipe.is_exact();
    match (changes_weights || recipe.verify).then(|| nan::in_parameters(model)).flatten() {
        Some(nan) if changes_weights => Err(nan),
        nan => Ok(nan.map(|nan| NoteKind::Nan.warns(format!("{nan}.")))),
    }
}

/// Names all the ops at once that keep regraft from computing the outputs.
pub(super) fn check_computable(model: &Graph) -> Result<()> {
    let computable = Computable::of(model);
    if computable.is_whole() {
        Ok(())
    } else {
        Err(Error::UnknownOps(Vec::from_iter(computable.unknown_ops)))
    }
}
