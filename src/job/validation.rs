//! What rules a model out before any work is done on it.

use std::collections::BTreeSet;

use crate::{Error, Graph, Note, NoteKind, OpKind, Recipe, Result, nan};

/// Fails if `recipe` cannot be followed on `model`. A fault that it can live with is returned as a warning.
pub(super) fn check(model: &Graph, recipe: &Recipe, has_data: bool) -> Result<Option<Note>> {
    let needs_data = recipe.scheme.is_some() || recipe.training.is_some();
    if needs_data || (has_data && recipe.channel_pruning().is_some()) {
        check_computable(model)?;
    }
    let changes_weights = needs_data || recipe.pruning.is_some();
    match (changes_weights || recipe.verify).then(|| nan::in_parameters(model)).flatten() {
        Some(nan) if changes_weights => Err(nan),
        nan => Ok(nan.map(|nan| NoteKind::Nan.warns(format!("{nan}.")))),
    }
}

/// Names all the ops at once that stand in the way of calibrating and training.
fn check_computable(model: &Graph) -> Result<()> {
    let mut live = model.with_functions_inlined()?;
    live.remove_dead_code();
    let unknown = live.nodes().map(|node| node.kind()).filter(|kind| matches!(kind, OpKind::Other { .. }));
    let unknown: BTreeSet<String> = unknown.map(ToString::to_string).collect();
    if unknown.is_empty() { Ok(()) } else { Err(Error::UnknownOps(unknown.into_iter().collect())) }
}
