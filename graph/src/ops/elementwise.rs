//! Ops that work on each element alone, with broadcasting.

use super::{Call, OpKind, Result, View, result_type};
use crate::{DType, Dim, Fact, OpError, require};

/// The bounds of a Clip or a Relu.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Clip {
    /// The lower bound, or -∞.
    pub min: f64,
    /// The upper bound, or ∞.
    pub max: f64,
}

impl View for Clip {
    const KINDS: &[OpKind] = &[OpKind::Clip, OpKind::Relu];

    fn of(call: &Call) -> Result<Self> {
        let bound = |name, slot, default| match call.optional(slot) {
            Some(_) => Ok::<_, OpError>(call.tensor(slot)?.item()?),
            None => Ok(call.op.float(name).map_or(default, f64::from)),
        };
        let floor = if *call.op.kind() == OpKind::Relu { 0.0 } else { f64::NEG_INFINITY };
        Ok(Self { min: bound("min", 1, floor)?, max: bound("max", 2, f64::INFINITY)? })
    }
}

/// The slope and offset of a LeakyRelu, HardSigmoid or HardSwish.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Activation {
    /// The slope.
    pub alpha: f32,
    /// The offset.
    pub beta: f32,
}

impl View for Activation {
    const KINDS: &[OpKind] = &[OpKind::LeakyRelu, OpKind::HardSigmoid, OpKind::HardSwish];

    fn of(call: &Call) -> Result<Self> {
        let (alpha, beta) = match call.op.kind() {
            OpKind::LeakyRelu => (0.01, 0.0),
            OpKind::HardSigmoid => (0.2, 0.5),
            _ => (1.0 / 6.0, 0.5),
        };
        Ok(Self {
            alpha: call.op.float("alpha").unwrap_or(alpha),
            beta: call.op.float("beta").unwrap_or(beta),
        })
    }
}

pub(super) fn unary(call: &Call) -> Result<Fact> {
    Ok(call.result(call.shape(0)?))
}

pub(super) fn clip(call: &Call) -> Result<Fact> {
    call.same_type(0..3)?;
    for bound in (1..3).filter_map(|slot| call.optional(slot)) {
        require!(bound.shape().is_none_or(is_single), "the bound {bound} is not a scalar");
    }
    unary(call)
}

pub(super) fn switch(call: &Call) -> Result<Fact> {
    let (condition, a, b) = (call.input(0)?, call.input(1)?, call.input(2)?);
    require!(
        condition.agrees_with(&Fact::shaped(DType::Bool, Some(Vec::new()))),
        "its condition is {condition}"
    );
    require!(a.agrees_with(b), "its sides are {a} and {b}");
    match condition.constant() {
        Some(decision) => Ok(if decision.item()? != 0.0 { a.clone() } else { b.clone() }),
        None => Ok(call
            .result(call.shape(1)?.iter().zip(call.shape(2)?).map(|(a, b)| a.merge(b)).collect::<Vec<_>>())),
    }
}

pub(super) fn dropout(call: &Call) -> Result<Vec<Fact>> {
    let output = unary(call)?;
    let mask = if call.opset < 10 { output.dtype() } else { DType::Bool };
    Ok(vec![output, Fact::new(mask, call.shape(0)?.to_vec())])
}

pub(super) fn cast(call: &Call) -> Result<Fact> {
    let input = call.input(0)?;
    if *call.op.kind() == OpKind::Cast && result_type(call) == DType::Unknown {
        return Err(OpError::Unsupported("its target type".into()));
    }
    Ok(unary(call)?.with_elements(input.elements()))
}

pub(super) fn broadcasting(call: &Call) -> Result<Fact> {
    let (count, typed_from) = match call.op.kind() {
        OpKind::Min | OpKind::Max | OpKind::Sum => (call.inputs.len().max(1), 0),
        OpKind::Where => (3, 1),
        OpKind::Pow => (2, 1),
        _ => (2, 0),
    };
    require!(call.inputs.len() == count, "it has {} inputs, not {count}", call.inputs.len());
    call.same_type(typed_from..count)?;
    if call.op.flag("broadcast") {
        return Err(OpError::Unsupported("broadcasting as in opset 6".into()));
    }
    let dims = (0..count).try_fold(Vec::new(), |dims, slot| broadcast(&dims, call.shape(slot)?))?;
    let elements = if dims.len() <= 1 { arithmetic(call) } else { None };
    Ok(call.result(dims).with_elements(elements))
}

/// Shape arithmetic, element by element.
fn arithmetic(call: &Call) -> Option<Vec<Dim>> {
    let combine: fn(&Dim, &Dim) -> Dim = match call.op.kind() {
        OpKind::Add => |a, b| a + b,
        OpKind::Sub => |a, b| a - b,
        OpKind::Mul => |a, b| a * b,
        OpKind::Div => Dim::exact_div,
        _ => return None,
    };
    let (a, b) = (call.optional(0)?.elements()?, call.optional(1)?.elements()?);
    Some(
        a.iter()
            .cycle()
            .zip(b.iter().cycle())
            .take(a.len().max(b.len()))
            .map(|(a, b)| combine(a, b))
            .collect(),
    )
}

/// The shape that two shapes broadcast to.
pub(super) fn broadcast(a: &[Dim], b: &[Dim]) -> Result<Vec<Dim>> {
    const ONE: &Dim = &Dim::Fixed(1);
    let from_back = |dims: &'_ [Dim], i| dims.iter().nth_back(i).unwrap_or(ONE).clone();
    let pairs = (0..a.len().max(b.len())).rev().map(|i| (from_back(a, i), from_back(b, i)));
    pairs
        .map(|(x, y)| match (x, y) {
            (Dim::Fixed(1), other) | (other, Dim::Fixed(1)) => Ok(other),
            (x, y) if x == y => Ok(x),
            (Dim::Fixed(_), Dim::Fixed(_)) => {
                Err(OpError::Invalid(format!("the shapes {} and {} do not broadcast", show(a), show(b))))
            }
            (fixed @ Dim::Fixed(_), _) | (_, fixed @ Dim::Fixed(_)) => Ok(fixed),
            _ => Ok(Dim::Unknown),
        })
        .collect()
}

/// Whether a tensor of this shape can hold just one element.
pub(super) fn is_single(dims: &[Dim]) -> bool {
    Dim::product(dims).may_equal(&Dim::Fixed(1))
}

pub(super) fn show(dims: &[Dim]) -> String {
    format!("[{}]", dims.iter().map(Dim::to_string).collect::<Vec<_>>().join(", "))
}
