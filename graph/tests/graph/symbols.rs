//! Sizes that flow through shape tensors, in the idioms of exporters.

use regraft_graph::{Builder, DType, Dim, Expr, Fact, Op, OpKind, Operand, Tensor, dims};

fn tokens(b: &Builder) -> Expr<'_> {
    b.input("x", Fact::new(DType::F32, dims!["n", "s", 12]))
}

fn ints<'b>(beside: Expr<'b>, numbers: &[i64]) -> Expr<'b> {
    Tensor::vector(numbers).beside(beside)
}

fn size(x: Expr<'_>, axis: i64) -> Expr<'_> {
    x.shape().apply_with(OpKind::Gather, Tensor::scalar(axis)).unsqueeze(&[0])
}

fn join<'b, const N: usize>(parts: [Expr<'b>; N]) -> Expr<'b> {
    parts[0].builder().op(Op::new(OpKind::Concat).with("axis", 0), parts)
}

fn elements(x: Expr) -> String {
    x.fact().elements().unwrap().iter().map(Dim::to_string).collect::<Vec<_>>().join(", ")
}

#[test]
fn arithmetic_and_choices_are_exact_or_unknown() {
    let b = Builder::new();
    let (shape, constant) = (tokens(&b).shape(), |numbers| b.constant(Tensor::vector::<i64>(numbers)));
    let parts = b.op_with_outputs(OpKind::Split, [shape, constant(&[2, 1][..])], 2);
    for (got, want) in [
        (b.op(OpKind::Slice, [shape.cast(DType::I32), constant(&[1]), constant(&[9])]), "s, 12"),
        (shape * 2.0 / constant(&[2, 4, 5]), "n, ?, 4"),
        (-shape + 1.0, "-1*n + 1, -1*s + 1, -11"),
        (parts[0].reduce(OpKind::ReduceProd, &[], true) * parts[1], "12*n*s"),
        (shape.max(0.0).min(shape + 1.0), "n, s, 12"),
        (shape.min(512.0), "?, ?, 12"),
        (shape.equal(constant(&[-1, 1, 12])), "0, ?, 1"),
        (shape.greater(constant(&[-1, 0, 12])), "1, ?, 0"),
        ((shape + constant(&[1, 0, 0])).cast(DType::Bool), "1, ?, 1"),
    ] {
        assert_eq!(elements(got), want);
    }
}

/// `x.expand(n, s, -1)` turns each -1 into 1 at run time.
#[test]
fn pytorchs_expand_keeps_its_names() {
    let b = Builder::new();
    let x = tokens(&b);
    let asked = join([size(x, 0), size(x, 1), ints(x, &[-1])]);
    let ones = asked.shape().apply(Op::new(OpKind::ConstantOfShape).with("value", Tensor::vector([1i64])));
    let target = asked.equal(ones * -1.0).select(ones, asked);
    let row = b.input("row", Fact::new(DType::F32, [5]));
    assert_eq!(row.apply_with(OpKind::Expand, target).fact().to_string(), "f32[n, s, 5]");
}

#[test]
fn computed_sizes_shape_other_ops() {
    let b = Builder::new();
    let x = tokens(&b);
    let (zero, one) = (b.constant(Tensor::scalar(0i64)), b.constant(Tensor::scalar(1i64)));
    for (got, want) in [
        (b.op(OpKind::Range, [zero, size(x, 1).reshape(&[]), one]), "i64[s]"),
        (x.apply_with(OpKind::Tile, join([ints(x, &[1, 2]), size(x, 1)])), "f32[n, 2*s, 12*s]"),
        (x.apply_with(OpKind::Pad, join([ints(x, &[0; 5]), size(x, 1)])), "f32[n, s, s + 12]"),
        (b.op(OpKind::Slice, [x, ints(x, &[0]), size(x, 1), ints(x, &[1])]), "f32[n, s, 12]"),
        (b.op(OpKind::Slice, [x, ints(x, &[0]), size(x, 1), ints(x, &[2])]), "f32[n, s, ?]"),
        (b.op(OpKind::Resize, [Some(x), None, None, Some(x.shape() * 2.0)]), "f32[2*n, 2*s, 24]"),
    ] {
        assert_eq!(got.fact().to_string(), want);
    }
}

#[test]
fn a_size_that_nothing_is_known_of_equals_itself_and_no_other() {
    let b = Builder::new();
    let x = tokens(&b);
    let [cut, other] =
        [1, 2].map(|start| b.op(OpKind::Slice, [x, ints(x, &[start]), ints(x, &[9]), ints(x, &[1])]));
    let heads = cut.relu().apply_with(OpKind::Reshape, join([size(x, 0), size(cut, 1), ints(x, &[-1, 4])]));
    assert_eq!(heads.fact().to_string(), "f32[n, ?, 3, 4]");
    assert_eq!([cut, other].map(|x| elements(size(heads, 1).equal(size(x, 1)))), ["1", "?"]);

    b.output("y", heads);
    let declared = &b.finish().unwrap().to_def().main.outputs[0].fact;
    assert_eq!(declared.shape().unwrap()[1], Dim::Unknown);
}
