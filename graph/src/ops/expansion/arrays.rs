//! The array functions that expansions are written in.

use crate::{DType, Expr, Op, OpKind, Operand, Tensor};

/// The size of an axis, as a scalar.
pub(super) fn size(x: Expr<'_>, axis: i64) -> Expr<'_> {
    pick(x.shape(), 0, axis)
}

/// What lies at one index of an axis, which goes away.
pub(super) fn pick(x: Expr<'_>, axis: i64, index: i64) -> Expr<'_> {
    gather(x, axis, Tensor::scalar(index).beside(x))
}

pub(super) fn gather<'b>(x: Expr<'b>, axis: i64, indices: Expr<'b>) -> Expr<'b> {
    x.apply_with(Op::new(OpKind::Gather).with("axis", axis), indices)
}

/// For each sample, what its own `indices` name along axis 1.
pub(super) fn gather_by_sample<'b>(x: Expr<'b>, indices: Expr<'b>) -> Expr<'b> {
    x.apply_with(Op::new(OpKind::GatherND).with("batch_dims", 1), indices.unsqueeze(&[-1]))
}

/// The only element of a tensor of any rank, as an `i64` scalar.
pub(super) fn integer(x: Expr<'_>) -> Expr<'_> {
    x.reshape(&[]).cast(DType::I64)
}

/// 0, 1 and so on, up to before `count`.
pub(super) fn range(count: Expr<'_>) -> Expr<'_> {
    count.builder().op(OpKind::Range, [0.0.beside(count), count, 1.0.beside(count)])
}

/// The indices from `start` to before `end` of one axis, `step` apart.
pub(super) fn slice(x: Expr<'_>, axis: i64, [start, end, step]: [i64; 3]) -> Expr<'_> {
    let lists = [start, end, axis, step].map(|entry| Tensor::vector([entry]).beside(x));
    x.builder().op(OpKind::Slice, [x].into_iter().chain(lists))
}

/// Three neighbouring parts of the last axis.
pub(super) fn thirds(x: Expr<'_>, sizes: [i64; 3]) -> [Expr<'_>; 3] {
    let (builder, split) = (x.builder(), Op::new(OpKind::Split).with("axis", -1));
    let parts = match OpKind::Split.slot_of("split", builder.opset) {
        Some(_) => builder.op_with_outputs(split, [x, Tensor::vector(sizes).beside(x)], 3),
        None => builder.op_with_outputs(split.with("split", sizes), [x], 3),
    };
    [parts[0], parts[1], parts[2]]
}

pub(super) fn concat<'b, const N: usize>(axis: i64, parts: [Expr<'b>; N]) -> Expr<'b> {
    parts[0].builder().op(Op::new(OpKind::Concat).with("axis", axis), parts)
}

/// Two tensors side by side, along a new axis.
pub(super) fn stack(axis: i64, parts: [Expr<'_>; 2]) -> Expr<'_> {
    concat(axis, parts.map(|part| part.unsqueeze(&[axis])))
}

/// `x` plus `other`, if there is one.
pub(super) fn plus<'b>(x: Expr<'b>, other: Option<Expr<'b>>) -> Expr<'b> {
    other.map_or(x, |other| x + other)
}

/// `x` in the type that its arithmetic is done in, which is never a 16-bit float.
pub(super) fn widened(x: Expr<'_>) -> Expr<'_> {
    if matches!(x.dtype(), DType::F16 | DType::BF16) { x.cast(DType::F32) } else { x }
}
