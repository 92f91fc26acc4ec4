//! Folding a scale or a shift into a batch norm or a layer norm beside it.

use regraft_graph::ops::{Norm, Over};
use regraft_graph::{Expr, Node, OpKind, Outcome, Patch, Rule, Skip, Value};

use super::affine::{Affine, Vectors, finite, is_frozen};

pub(crate) fn into_norm_rule() -> Rule<'static> {
    let rule = Rule::new("fold-into-norm", |node, patch| {
        let second = Affine::of(node)?;
        let first = second.input.producer().filter(|first| {
            second.input.uses() == 1 && first.scope() == node.scope() && first.output(0) == Some(second.input)
        });
        match first.ok_or(Skip::NoMatch)? {
            norm if is_frozen(norm) => into_previous(norm, 1, second, patch),
            norm if *norm.kind() == OpKind::LayerNormalization => {
                into_previous(norm, last_axis(norm)?, second, patch)
            }
            first if second.is_batch_norm() => into_next(Affine::of(first)?, node, patch),
            _ => Err(Skip::NoMatch),
        }
    });
    rule.quiet()
}

/// The one axis of a layer norm whose statistics nobody reads.
fn last_axis(norm: Node) -> Outcome<usize> {
    let last = norm.input(0).and_then(|input| input.fact().rank()?.checked_sub(1)).ok_or(Skip::NoMatch)?;
    let fits = norm.view::<Norm>()?.over == Over::AxesFrom(last) && norm.outputs().flatten().count() == 1;
    fits.then_some(last).ok_or(Skip::NoMatch)
}

/// Both kinds of norm end in `·γ + β`, with γ and β as inputs 1 and 2.
fn into_previous(norm: Node, axis: usize, affine: Affine, patch: &Patch) -> Outcome {
    let vectors = affine.along(patch, axis, channels(norm, axis)?)?;
    let [gamma, beta] = [1, 2].map(|slot| Some(patch.input_of(norm, slot).ok()?.cast(affine.working_type())));
    let (gamma, beta) = (Vectors { shift: None, ..vectors }.apply(gamma), vectors.apply(beta));
    let mut inputs = patch.inputs_of(norm);
    inputs.resize(inputs.len().max(3), None);
    for (slot, changed) in [(1, gamma.filter(|_| vectors.scale.is_some())), (2, beta)] {
        let Some(changed) = changed else { continue };
        // A layer norm that was just fused has parameters with made-up names, or none.
        let namesake = norm.input(slot).filter(|_| is_frozen(norm) || vectors.scale.is_some() != (slot == 1));
        let dtype = norm.input(1).ok_or(Skip::NoMatch)?.fact().dtype();
        inputs[slot] = Some(finite(changed.cast(dtype))?.named(namesake.unwrap_or(affine.operand).name()));
    }
    patch.replace(affine.output, patch.rebuild(norm, norm.op().clone(), inputs));
    Ok(())
}

/// `(x·s + t − μ)·γ` is `(x − (μ − t)/s)·γs`.
fn into_next(affine: Affine, norm: Node, patch: &Patch) -> Outcome {
    let Vectors { scale, shift } = affine.along(patch, 1, channels(norm, 1)?)?;
    let (Some(gamma), Some(mean), Some(output)) = (norm.input(1), norm.input(3), norm.output(0)) else {
        return Err(Skip::NoMatch);
    };
    let [wide_gamma, wide_mean] = [gamma, mean].map(|value| patch.value(value).cast(affine.working_type()));
    let shifted = shift.map_or(wide_mean, |shift| wide_mean - shift);
    let mut inputs = patch.inputs_of(norm);
    inputs[0] = Some(patch.value(affine.input));
    inputs[1] = Some(succeeding(gamma, scale.map_or(wide_gamma, |scale| wide_gamma * scale))?);
    inputs[3] = Some(succeeding(mean, scale.map_or(shifted, |scale| shifted / scale))?);
    patch.replace(output, patch.rebuild(norm, norm.op().clone(), inputs));
    Ok(())
}

fn succeeding<'p>(old: Value, new: Expr<'p>) -> Outcome<Expr<'p>> {
    Ok(finite(new.cast(old.fact().dtype()))?.named(old.name()))
}

fn channels(norm: Node, axis: usize) -> Outcome<usize> {
    norm.input(0).and_then(|input| input.fact().shape()?.get(axis)?.size()).ok_or(Skip::NoMatch)
}
