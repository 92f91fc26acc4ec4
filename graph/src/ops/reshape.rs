//! Ops that make constants, read shapes, or change a shape and keep the order of the elements.

use super::call::axes;
use super::elementwise::{broadcast, show};
use super::{Attr, Call, Result};
use crate::{Dim, Fact, OpError, Tensor, require};

pub(super) fn constant(call: &Call) -> Result<Fact> {
    let tensor = match call.op.attrs().next() {
        Some((_, Attr::Tensor(tensor))) => tensor.clone(),
        Some((_, Attr::Int(value))) => Tensor::scalar(*value),
        Some((_, Attr::Ints(values))) => Tensor::vector(values.clone()),
        Some((_, Attr::Float(value))) => Tensor::scalar(*value),
        Some((_, Attr::Floats(values))) => Tensor::vector(values.clone()),
        Some((name, _)) => return Err(OpError::Unsupported(format!("the attribute `{name}`"))),
        None => return Err(OpError::Invalid("it has no value".into())),
    };
    Ok(tensor.into())
}

pub(super) fn constant_of_shape(call: &Call) -> Result<Fact> {
    require!(call.op.tensor("value").is_none_or(|value| value.len() == 1), "its value is not one element");
    let value = call.op.tensor("value").and_then(|value| Fact::from(value.clone()).elements());
    Ok(repeating(call.checked_result(call.elements(0)?)?, value))
}

/// Adds to `fact` that it is `elements` over and over, if that is one element or all of them.
fn repeating(fact: Fact, elements: Option<Vec<Dim>>) -> Fact {
    let count = fact.elements().map_or(0, |all| all.len());
    fact.with_elements(elements.map(|all| if let [one] = &all[..] { vec![one.clone(); count] } else { all }))
}

pub(super) fn range(call: &Call) -> Result<Fact> {
    call.same_type(0..3)?;
    (0..3).try_for_each(|slot| call.input(slot).and(call.expect_single(slot)))?;
    let whole = |slot| call.elements(slot).ok().and_then(|mut all| all.pop()).unwrap_or_default();
    let span = &whole(1) - &whole(0);
    let count = match (0..3).map(|slot| call.tensor(slot)).collect::<Result<Vec<_>>>().as_deref() {
        Ok([start, limit, step]) => {
            // Large integers are subtracted before they become floats.
            let span = span.number().map_or(limit.item()? - start.item()?, |span| span as f64);
            let count = (span / step.item()?).ceil();
            require!(count.is_finite(), "it never reaches its limit");
            Dim::Fixed(count.max(0.0) as i64)
        }
        _ if span.is_size() && whole(2).is_size() => span.exact_div(&whole(2)),
        _ => Dim::Unknown,
    };
    Ok(call.result([count]))
}

pub(super) fn shape(call: &Call) -> Result<Fact> {
    let Some(dims) = call.input(0)?.shape() else { return Ok(call.result([Dim::Unknown])) };
    let rank = dims.len() as i64;
    let bound = |name, default| {
        let index = call.op.int(name).unwrap_or(default);
        (if index < 0 { index + rank } else { index }).clamp(0, rank) as usize
    };
    let part = dims.get(bound("start", 0)..bound("end", rank)).unwrap_or_default();
    Ok(call.result([part.len().into()]).with_elements(Some(part.to_vec())))
}

pub(super) fn size(call: &Call) -> Result<Fact> {
    Ok(call.result([]).with_elements(call.input(0)?.shape().map(|dims| vec![Dim::product(dims)])))
}

/// The fact of input 0 in another shape, with its contents.
fn reshaped(call: &Call, dims: Vec<Dim>) -> Result<Fact> {
    let (input, fact) = (call.input(0)?, call.result(dims));
    match input.constant().zip(fact.sizes()) {
        Some((tensor, sizes)) => Ok(tensor.reshape(&sizes)?.into()),
        None => Ok(fact.with_elements(input.elements())),
    }
}

pub(super) fn reshape(call: &Call) -> Result<Fact> {
    let (input, asked) = (call.input(0)?, call.elements(1)?);
    let refusal = || OpError::Invalid(format!("{input} cannot take the shape {}", show(&asked)));
    let mut dims = asked.clone();
    let mut open = None;
    for (i, dim) in dims.iter_mut().enumerate() {
        match dim.number() {
            Some(0) if !call.op.flag("allowzero") => {
                let copied = input.shape().map_or(Some(Dim::Unknown), |old| old.get(i).cloned());
                *dim = copied.ok_or_else(refusal)?;
            }
            Some(-1) if open.is_none() => (open, *dim) = (Some(i), Dim::Fixed(1)),
            Some(..0) => return Err(refusal()),
            _ => {}
        }
    }
    let (total, given) = (input.shape().map_or(Dim::Unknown, Dim::product), Dim::product(&dims));
    let fits = match open {
        Some(i) => {
            dims[i] = total.exact_div(&given);
            dims[i] != Dim::Unknown || total.number().zip(given.number()).is_none()
        }
        None => total.may_equal(&given),
    };
    if fits { reshaped(call, dims) } else { Err(refusal()) }
}

pub(super) fn flatten(call: &Call) -> Result<Fact> {
    let dims = call.shape(0)?;
    let at_end = call.op.int("axis").unwrap_or(1) == dims.len() as i64;
    let (front, back) = dims.split_at(if at_end { dims.len() } else { call.axis(1)? });
    reshaped(call, vec![Dim::product(front), Dim::product(back)])
}

pub(super) fn squeeze(call: &Call) -> Result<Fact> {
    let dims = call.shape(0)?;
    let dropped = match call.list("axes", 1)?.filter(|list| !list.is_empty()) {
        Some(list) => axes(&list, dims.len())?,
        None => call.sizes(0)?.iter().enumerate().filter(|&(_, &size)| size == 1).map(|(i, _)| i).collect(),
    };
    let are_single = dropped.iter().all(|&i| dims[i].may_equal(&Dim::Fixed(1)));
    require!(are_single, "axes {dropped:?} of {} are not 1", show(dims));
    reshaped(call, (0..dims.len()).filter(|i| !dropped.contains(i)).map(|i| dims[i].clone()).collect())
}

pub(super) fn unsqueeze(call: &Call) -> Result<Fact> {
    let mut dims = call.shape(0)?.to_vec();
    let list = call.list("axes", 1)?.ok_or_else(|| OpError::Invalid("it has no axes".into()))?;
    let mut added = axes(&list, dims.len() + list.len())?;
    added.sort_unstable();
    added.into_iter().for_each(|axis| dims.insert(axis, Dim::Fixed(1)));
    reshaped(call, dims)
}

pub(super) fn expand(call: &Call) -> Result<Fact> {
    let asked = call.elements(1)?;
    call.checked_result(asked.clone())?;
    Ok(repeating(call.result(broadcast(call.shape(0)?, &asked)?), call.input(0)?.elements()))
}
