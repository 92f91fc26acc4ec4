//! Ops that work on each element alone, with broadcasting.

use super::{Call, OpKind, Result, View, output_type, symbolic};
use crate::{DType, Dim, Fact, OpError, require};

/// The bounds of a Clip or a Relu.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Clip {
    /// The lower bound, or -∞.
    pub min: f64,
    /// The upper bound, or ∞.
    pub max: f64,
}

impl View for Clip {
    fn of(call: &Call) -> Result<Self> {
        let bound = |name, slot, default| call.item_or(slot, call.op.float(name).map_or(default, f64::from));
        let floor = if *call.op.kind() == OpKind::Relu { 0.0 } else { f64::NEG_INFINITY };
        Ok(Self { min: bound("min", 1, floor)?, max: bound("max", 2, f64::INFINITY)? })
    }
}

/// The slope and offset of a LeakyRelu, HardSigmoid, HardSwish, Elu or Selu.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Activation {
    /// The slope.
    pub alpha: f32,
    /// The offset; for an Elu or a Selu, the factor of the whole result.
    pub beta: f32,
}

impl View for Activation {
    fn of(call: &Call) -> Result<Self> {
        let (alpha, beta) = match call.op.kind() {
            OpKind::LeakyRelu => (0.01, 0.0),
            OpKind::HardSigmoid => (0.2, 0.5),
            OpKind::Elu => (1.0, 1.0),
            OpKind::Selu => (1.673_263_2, call.op.float("gamma").unwrap_or(1.050_701)),
            _ => (1.0 / 6.0, 0.5),
        };
        Ok(Self {
            alpha: call.op.float("alpha").unwrap_or(alpha),
            beta: call.op.float("beta").unwrap_or(beta),
        })
    }
}

/// The settings of a Gelu.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gelu {
    /// Whether a tanh stands in for the error function.
    pub tanh: bool,
}

impl View for Gelu {
    fn of(call: &Call) -> Result<Self> {
        Ok(Self { tanh: call.choice("approximate", &[("none", false), ("tanh", true)])? })
    }
}

/// The fact of a result of these dims, with its elements if it is a small one of integers.
fn result(call: &Call, dims: Vec<Dim>) -> Fact {
    let fact = call.result(dims);
    let elements = fact.elements().and_then(|all| symbolic::elements(call, all.len()));
    fact.with_elements(elements)
}

pub(super) fn unary(call: &Call) -> Result<Fact> {
    Ok(result(call, call.shape(0)?.to_vec()))
}

pub(super) fn identity(call: &Call) -> Result<Fact> {
    call.input(0).cloned()
}

pub(super) fn stop_gradient(call: &Call) -> Result<Fact> {
    call.input(0).map(Fact::without_contents)
}

pub(super) fn clip(call: &Call) -> Result<Fact> {
    call.same_type(0..3)?;
    (1..3).try_for_each(|slot| call.expect_single(slot))?;
    unary(call)
}

pub(super) fn prelu(call: &Call) -> Result<Fact> {
    require!(call.inputs.len() == 2, "it has {} inputs, not 2", call.inputs.len());
    call.same_type(0..2)?;
    check_broadcasts_to(call, 1, call.shape(0)?)?;
    unary(call)
}

pub(super) fn switch(call: &Call) -> Result<Fact> {
    let (condition, a, b) = (call.input(0)?, call.input(1)?, call.input(2)?);
    let flag = Fact::shaped(DType::Bool, Some(Vec::new()));
    require!(condition.agrees_with(&flag), "its condition is {condition}");
    require!(a.agrees_with(b), "its sides are {a} and {b}");
    match condition.constant() {
        Some(decision) => Ok(if decision.item()? != 0.0 { a.clone() } else { b.clone() }),
        None => Ok(call
            .result(call.shape(1)?.iter().zip(call.shape(2)?).map(|(a, b)| a.merge(b)).collect::<Vec<_>>())),
    }
}

pub(super) fn dropout(call: &Call) -> Result<Vec<Fact>> {
    Ok(vec![unary(call)?, Fact::new(output_type(call, 1), call.shape(0)?.to_vec())])
}

pub(super) fn cast(call: &Call) -> Result<Fact> {
    let (input, to) = (call.input(0)?, output_type(call, 0));
    if *call.op.kind() == OpKind::Cast && to == DType::Unknown {
        return Err(OpError::Unsupported("its target type".into()));
    }
    let elements = input.elements().map(|all| all.into_iter().map(|x| symbolic::cast(x, to)).collect());
    Ok(call.result(call.shape(0)?).with_elements(elements))
}

pub(super) fn broadcasting(call: &Call) -> Result<Fact> {
    let (count, typed_from) = match call.op.kind() {
        OpKind::Min | OpKind::Max | OpKind::Sum | OpKind::Mean => (call.inputs.len().max(1), 0),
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
    Ok(result(call, dims))
}

/// Checks that an input, if it is there, broadcasts to `dims` and leaves them as they are.
pub(super) fn check_broadcasts_to(call: &Call, slot: usize, dims: &[Dim]) -> Result<()> {
    let Some(own) = call.optional(slot).and_then(Fact::shape) else { return Ok(()) };
    let mut pairs = own.iter().rev().zip(dims.iter().rev());
    let fits = own.len() <= dims.len() && pairs.all(|(own, dim)| *own == Dim::Fixed(1) || own.may_equal(dim));
    require!(fits, "input {slot} is {}, which does not broadcast to {}", show(own), show(dims));
    Ok(())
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
