//! Operators and array functions on expressions. Each emits the form that the graph's opset wants.

use super::{Expr, Operand};
use crate::{DType, Op, OpKind, Tensor};

macro_rules! operators {
    ($($kind:ident $method:ident),+) => {$(
        impl<'b, T: Operand<'b>> std::ops::$kind<T> for Expr<'b> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.apply_with(OpKind::$kind, other)
            }
        }

        impl<'b> std::ops::$kind<Expr<'b>> for f64 {
            type Output = Expr<'b>;

            fn $method(self, other: Expr<'b>) -> Expr<'b> {
                self.beside(other).apply_with(OpKind::$kind, other)
            }
        }
    )+};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl std::ops::Neg for Expr<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.apply(OpKind::Neg)
    }
}

macro_rules! functions {
    (unary: $($unary:ident $unary_kind:ident),+; binary: $($binary:ident $binary_kind:ident),+) => {
        impl<'b> Expr<'b> {
            $(#[doc = concat!("ONNX's `", stringify!($unary_kind), "`.")]
            pub fn $unary(self) -> Self {
                self.apply(OpKind::$unary_kind)
            })+

            $(#[doc = concat!("ONNX's `", stringify!($binary_kind), "`.")]
            pub fn $binary(self, other: impl Operand<'b>) -> Self {
                self.apply_with(OpKind::$binary_kind, other)
            })+
        }
    };
}

functions! {
    unary: abs Abs, sqrt Sqrt, exp Exp, log Log, tanh Tanh, sigmoid Sigmoid, relu Relu, shape Shape;
    binary: min Min, max Max, pow Pow, matmul MatMul, equal Equal, less Less, greater Greater
}

impl<'b> Expr<'b> {
    /// `if_true` where this boolean is true, else `if_false`.
    pub fn select(self, if_true: Self, if_false: impl Operand<'b>) -> Self {
        self.builder.op(OpKind::Where, [self, if_true, if_false.beside(if_true)])
    }

    /// All of `if_true` if this boolean scalar is true, else all of `if_false`. The other is not computed.
    pub fn switch(self, if_true: Self, if_false: Self) -> Self {
        self.builder.op(OpKind::Switch, [self, if_true, if_false])
    }

    /// The same value, which gradients treat as a constant.
    pub fn stop_gradient(self) -> Self {
        self.apply(OpKind::StopGradient)
    }

    /// The elements limited to a range: Relu6 is `clip(0.0, 6.0)`.
    pub fn clip(self, min: f64, max: f64) -> Self {
        match OpKind::Clip.slot_of("min", self.builder.opset) {
            Some(_) => self.builder.op(OpKind::Clip, [self, self.bound(min), self.bound(max)]),
            None => self.apply(Op::new(OpKind::Clip).with("min", min as f32).with("max", max as f32)),
        }
    }

    /// A bound beyond the range of a float type limits nothing, as the infinity that it rounds to.
    fn bound(self, number: f64) -> Self {
        match Tensor::full(self.dtype(), &[], number) {
            Ok(rounded) if self.dtype().is_float() => rounded.beside(self),
            _ => number.beside(self),
        }
    }

    /// The elements in another type. Adds no node if they have it already.
    pub fn cast(self, dtype: DType) -> Self {
        if self.dtype() == dtype { self } else { self.apply(Op::new(OpKind::Cast).with("to", dtype.code())) }
    }

    /// The elements in another shape, in which 0 keeps a size and -1 takes what is left.
    pub fn reshape(self, shape: &[i64]) -> Self {
        self.apply_with(OpKind::Reshape, Tensor::vector(shape))
    }

    /// The axes in another order.
    pub fn transpose(self, perm: &[i64]) -> Self {
        self.apply(Op::new(OpKind::Transpose).with("perm", perm))
    }

    /// The same elements with new axes of size 1 at these places of the result.
    pub fn unsqueeze(self, axes: &[i64]) -> Self {
        if axes.is_empty() { self } else { self.over_axes(OpKind::Unsqueeze.into(), axes) }
    }

    /// The sum over `axes`, which go away. An empty list means all of them.
    pub fn sum(self, axes: &[i64]) -> Self {
        self.reduce(OpKind::ReduceSum, axes, false)
    }

    /// The mean over `axes`, which go away. An empty list means all of them.
    pub fn mean(self, axes: &[i64]) -> Self {
        self.reduce(OpKind::ReduceMean, axes, false)
    }

    /// Any reduction over `axes`. An empty list means all of them.
    pub fn reduce(self, kind: OpKind, axes: &[i64], keep_dims: bool) -> Self {
        let op = Op::new(kind).with("keepdims", keep_dims);
        if axes.is_empty() { self.apply(op) } else { self.over_axes(op, axes) }
    }

    fn over_axes(self, op: Op, axes: &[i64]) -> Self {
        // Where the table is silent, the op is taken to have changed when most reductions did.
        let known = if op.kind().is_foreign() { &OpKind::ReduceMean } else { op.kind() };
        match known.slot_of("axes", self.builder.opset) {
            Some(_) => self.apply_with(op, Tensor::vector(axes)),
            None => self.apply(op.with("axes", axes)),
        }
    }
}
