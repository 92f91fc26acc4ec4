//! What rules a model out before any work is done on it.

use std::collections::BTreeSet;

use regraft_passes::behind;

use crate::{Error, Graph, OpKind, Recipe, Result, Tensor};

/// Fails if `recipe` cannot be followed on `model`. A fault that it can live with is returned as a warning.
pub(super) fn admit(model: &Graph, recipe: &Recipe, has_data: bool) -> Result<Option<String>> {
    let needs_data = recipe.scheme.is_some() || recipe.training.is_some();
    if needs_data || (has_data && recipe.thinning().is_some()) {
        check_computable(model)?;
    }
    let changes_weights = needs_data || recipe.pruning.is_some();
    match (changes_weights || recipe.verify).then(|| find_nan(model)).flatten() {
        Some(nan) if changes_weights => Err(nan),
        nan => Ok(nan.map(|nan| format!("Warning: {nan}."))),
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

/// The first NaN in a parameter of a layer or a norm. Elsewhere, a NaN may be meant as a marker.
fn find_nan(model: &Graph) -> Option<Error> {
    use OpKind::*;
    let learns = |kind: &OpKind| {
        matches!(
            kind,
            Conv | ConvTranspose | Gemm | MatMul | Gather | BatchNormalization | LayerNormalization
        )
    };
    let inputs = model.nodes().filter(|node| learns(node.kind())).flat_map(|node| node.inputs().flatten());
    inputs.map(|input| behind(input, |kind| matches!(kind, Identity | Transpose | Cast))).find_map(
        |parameter| {
            let place = place(parameter.constant().or(parameter.stored())?)?;
            Some(Error::Nan { name: parameter.name().to_owned(), place })
        },
    )
}

fn place(tensor: &Tensor) -> Option<Vec<usize>> {
    let elements = Some(tensor).filter(|tensor| !tensor.is_finite())?.to_floats().ok()?;
    let (position, shape) = (elements.iter().position(|x| x.is_nan())?, tensor.shape());
    Some(
        (0..shape.len())
            .map(|axis| position / shape[axis + 1..].iter().product::<usize>() % shape[axis])
            .collect(),
    )
}
