//! A value under construction.

use std::fmt;

use super::{Builder, DraftValue, Naming};
use crate::{DType, Fact, Op, OpError, OpKind, Tensor, ValueId, require};

/// A value in a [`Builder`] or a [`Patch`](crate::Patch). Operators and methods on it add nodes.
#[derive(Clone, Copy)]
pub struct Expr<'b> {
    pub(crate) builder: &'b Builder,
    pub(crate) index: usize,
}

/// What can stand beside an [`Expr`] in an op: another one, a tensor, or a number or a list of numbers in the expression's type.
///
/// A number is rounded to a float type. One that the type cannot hold, such as 0.5 or 300 for `u8`, is a fault.
pub trait Operand<'b>: sealed::Sealed {
    /// The operand as a value of the same builder as `other`.
    #[doc(hidden)]
    fn beside(self, other: Expr<'b>) -> Expr<'b>;
}

mod sealed {
    pub trait Sealed {}

    impl Sealed for super::Expr<'_> {}
    impl Sealed for crate::Tensor {}
    impl<const N: usize> Sealed for [f32; N] {}
    impl Sealed for f32 {}
    impl Sealed for f64 {}
}

impl<'b> Operand<'b> for Expr<'b> {
    fn beside(self, _: Self) -> Self {
        self
    }
}

impl<'b> Operand<'b> for Tensor {
    fn beside(self, other: Expr<'b>) -> Expr<'b> {
        other.builder.constant(self)
    }
}

impl<'b, const N: usize> Operand<'b> for [f32; N] {
    fn beside(self, other: Expr<'b>) -> Expr<'b> {
        let numbers =
            self.map(|number| checked(literal(number.into(), other), other).item().unwrap_or_default());
        checked(Tensor::from_floats(other.dtype(), &[N], &numbers).map_err(OpError::from), other)
            .beside(other)
    }
}

impl<'b> Operand<'b> for f32 {
    fn beside(self, other: Expr<'b>) -> Expr<'b> {
        f64::from(self).beside(other)
    }
}

impl<'b> Operand<'b> for f64 {
    fn beside(self, other: Expr<'b>) -> Expr<'b> {
        checked(literal(self, other), other).beside(other)
    }
}

/// The tensor, or any other once the builder of `other` knows of the fault.
fn checked(tensor: Result<Tensor, OpError>, other: Expr) -> Tensor {
    tensor.unwrap_or_else(|cause| {
        other.builder.fail(&OpKind::Constant.into(), cause);
        Tensor::scalar(0f64)
    })
}

/// `number` as a scalar of the type of `other`.
fn literal(number: f64, other: Expr) -> Result<Tensor, OpError> {
    let dtype = other.dtype();
    let tensor = Tensor::full(dtype, &[], number)
        .map_err(|_| OpError::Unknown(format!("the numeric type of `{}`", other.name())))?;
    let fits =
        if dtype.is_float() { tensor.is_finite() || !number.is_finite() } else { tensor.item()? == number };
    require!(fits, "the number {number} does not fit {dtype}, the type of `{}`", other.name());
    Ok(tensor)
}

impl<'b> Expr<'b> {
    pub(crate) fn read<T>(self, f: impl FnOnce(&DraftValue) -> T) -> T {
        f(&self.builder.draft.borrow().values[self.index])
    }

    pub(super) fn name(self) -> String {
        self.read(|value| value.data.name.to_string())
    }

    /// The builder that it belongs to.
    pub fn builder(self) -> &'b Builder {
        self.builder
    }

    /// The id that it will have in the graph.
    pub fn id(self) -> ValueId {
        ValueId(self.read(|value| value.id))
    }

    /// Its inferred type and shape.
    pub fn fact(self) -> Fact {
        self.read(|value| value.data.fact.clone())
    }

    /// Its element type.
    pub fn dtype(self) -> DType {
        self.read(|value| value.data.fact.dtype())
    }

    /// Its tensor, if that is the same in every run and known already.
    pub fn constant(self) -> Option<Tensor> {
        self.read(|value| value.data.fact.constant().cloned())
    }

    /// Names a new value, within the current [scope](Builder::scope). A name that is taken gets a suffix.
    pub fn named(self, name: &str) -> Self {
        let mut draft = self.builder.draft.borrow_mut();
        let name = format!("{}{name}", draft.prefix);
        let value = &mut draft.values[self.index];
        if value.naming != Naming::Existing {
            (value.data.name, value.naming) = (name.into(), Naming::Given);
        }
        self
    }

    /// Runs `build` with this value's name, and no other, as its [scope](Builder::scope).
    #[doc(hidden)]
    pub fn within<T>(self, build: impl FnOnce() -> T) -> T {
        self.builder.while_set(|draft| &mut draft.prefix, format!("{}/", self.name()), build)
    }

    /// A variable of this value's type and shape, which starts as `value` everywhere.
    #[doc(hidden)]
    pub fn variable_like(self, name: &str, value: f64) -> Self {
        let initial = self.fact().sizes().and_then(|shape| Tensor::full(self.dtype(), &shape, value).ok());
        let initial = initial.unwrap_or_else(|| {
            let cause = OpError::Unknown(format!("the numeric type and shape of `{}`", self.name()));
            self.builder.fail(&OpKind::Constant.into(), cause);
            Tensor::scalar(value)
        });
        self.builder.variable(name, initial)
    }

    /// Any op that has this as its only input.
    pub fn apply(self, op: impl Into<Op>) -> Self {
        self.builder.op(op, [self])
    }

    /// Any op that has this and `other` as its inputs.
    pub fn apply_with(self, op: impl Into<Op>, other: impl Operand<'b>) -> Self {
        self.builder.op(op, [self, other.beside(self)])
    }
}

impl fmt::Debug for Expr<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name(), self.fact())
    }
}
