//! Arithmetic on the elements of small integer tensors, which may be sizes known only by name.

use std::cmp::Ordering;

use super::{Call, OpKind};
use crate::{DType, Dim};

/// The `count` elements of the result of an op that works on each element alone. Booleans are 0 and 1.
pub(super) fn elements(call: &Call, count: usize) -> Option<Vec<Dim>> {
    let operands = call.inputs.iter().map(|&input| {
        // Broadcasting is followed only from a single element.
        input?.elements().filter(|all| all.len() == count || all.len() == 1)
    });
    let operands: Vec<_> = operands.collect::<Option<_>>()?;
    let at = |i: usize| operands.iter().map(|all| &all[i % all.len()]).collect::<Vec<_>>();
    Some((0..count).map(|i| element(call, &at(i)).unwrap_or_default()).collect())
}

fn element(call: &Call, operands: &[&Dim]) -> Option<Dim> {
    use OpKind::*;
    let truth = |holds: bool| Dim::Fixed(holds.into());
    Some(match (call.op.kind(), operands) {
        (Neg, &[a]) => &Dim::Fixed(0) - a,
        (Abs, &[a]) if a.is_size() => a.clone(),
        (Not, &[a]) => truth(a.number()? == 0),
        (Add, &[a, b]) => a + b,
        (Sub, &[a, b]) => a - b,
        (Mul, &[a, b]) => a * b,
        (Div, &[Dim::Fixed(a), Dim::Fixed(b)]) => Dim::Fixed(a.checked_div(*b)?),
        (Div, &[a, b]) => a.exact_div(b),
        (Mod, &[a, b]) if a.exact_div(b) != Dim::Unknown => Dim::Fixed(0),
        (Mod, &[a, b]) => Dim::from(a.size()?.checked_rem(b.size()?)?),
        (Min, &[a, b]) | (Max, &[b, a]) if (b - a).is_size() => operands[0].clone(),
        (Min, &[a, b]) | (Max, &[b, a]) if (a - b).is_size() => operands[1].clone(),
        (Equal, &[a, b]) => truth(order(a, b)?.is_eq()),
        (Less, &[a, b]) | (Greater, &[b, a]) => truth(!at_least(a, b)?),
        (GreaterOrEqual, &[a, b]) | (LessOrEqual, &[b, a]) => truth(at_least(a, b)?),
        (And, &[a, b]) => truth(a.number()? & b.number()? != 0),
        (Or, &[a, b]) => truth(a.number()? | b.number()? != 0),
        (Where, &[_, a, b]) if a == b => a.clone(),
        (Where, &[condition, a, b]) => if condition.number()? != 0 { a } else { b }.clone(),
        _ => return None,
    })
}

/// Whether `a ≥ b`, if the answer is the same whatever sizes the names stand for.
fn at_least(a: &Dim, b: &Dim) -> Option<bool> {
    let gap = a - b;
    if gap.is_size() { Some(true) } else { (&Dim::Fixed(-1) - &gap).is_size().then_some(false) }
}

fn order(a: &Dim, b: &Dim) -> Option<Ordering> {
    match (at_least(a, b), at_least(b, a)) {
        (Some(false), _) => Some(Ordering::Less),
        (_, Some(false)) => Some(Ordering::Greater),
        (Some(true), Some(true)) => Some(Ordering::Equal),
        _ => None,
    }
}

/// An element in another integer or boolean type. Sizes are taken to fit 32 bits.
pub(super) fn cast(element: Dim, to: DType) -> Dim {
    match (element, to) {
        (element, DType::Bool) => {
            order(&element, &Dim::Fixed(0)).map_or(Dim::Unknown, |order| Dim::Fixed(order.is_ne().into()))
        }
        (Dim::Fixed(number), DType::I32) => Dim::Fixed((number as i32).into()),
        (element, _) => element,
    }
}
