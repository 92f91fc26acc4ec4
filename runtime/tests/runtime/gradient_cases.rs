//! The functions whose gradients are checked by finite differences.

use regraft_graph::{ConvOptions, DType, Expr, Op, OpKind, Tensor};

type Body = dyn for<'b> Fn(&[Expr<'b>]) -> Expr<'b>;

/// A function of inputs of these shapes, whose elements lie in (-1, 1).
pub struct Case {
    pub shapes: Vec<&'static [usize]>,
    pub body: Box<Body>,
}

pub fn case(shapes: &[&'static [usize]], body: impl for<'b> Fn(&[Expr<'b>]) -> Expr<'b> + 'static) -> Case {
    Case { shapes: shapes.to_vec(), body: Box::new(body) }
}

pub fn op(op: impl Into<Op>, shapes: &[&'static [usize]]) -> Case {
    let op = op.into();
    case(shapes, move |x| x[0].builder().op(op.clone(), x.iter().copied()))
}

pub fn ints<'b>(beside: Expr<'b>, numbers: &[i64]) -> Expr<'b> {
    beside.builder().constant(Tensor::vector(numbers))
}

fn elementwise() -> Vec<Case> {
    use OpKind::*;
    let anywhere =
        [Abs, Neg, Exp, Erf, Tanh, Sigmoid, Relu, LeakyRelu, HardSigmoid, HardSwish, Identity, Dropout];
    let unary = anywhere
        .into_iter()
        .chain([Sin, Cos, Elu, Selu, Gelu, Mish, Softplus, Softsign, Floor, Ceil, Round, Sign])
        .map(Op::new);
    let mut cases: Vec<_> = unary
        .chain([LeakyRelu, HardSigmoid].map(|kind| Op::new(kind).with("alpha", 1.5f32)))
        .chain([Op::new(Gelu).with("approximate", "tanh"), Op::new(Selu).with("gamma", 3f32)])
        .map(|op| case(&[&[4, 5]], move |x| (x[0] * 5.0).apply(op.clone())))
        .collect();
    cases.extend(
        [Sqrt, Log, Reciprocal].map(|kind| case(&[&[2, 3]], move |x| (x[0] + 2.0).apply(kind.clone()))),
    );
    cases.extend([
        case(&[&[4, 5]], |x| x[0] * x[0].apply(Op::new(SelectMByN).with("m", 1).with("n", 2))),
        case(&[&[4, 5]], |x| x[0] * x[0].apply_with(DropoutMask, Tensor::scalar(3i64))),
        case(&[&[4, 5]], |x| x[0] * x[0].relu().apply(ZeroFraction).cast(x[0].dtype())),
    ]);
    let broadcast: [[&[usize]; 2]; 4] =
        [[&[2, 3], &[2, 3]], [&[2, 1, 4], &[3, 1]], [&[], &[2, 3]], [&[1, 3], &[2, 1]]];
    for shapes in broadcast {
        cases.extend(
            [Add, Sub, Mul, Div, Pow, Min, Max, Sum]
                .map(|kind| case(&shapes, move |x| (x[0] + 2.0).apply_with(kind.clone(), x[1] + 2.0))),
        );
        cases.push(case(&shapes, |x| (x[0] * 9.0).apply_with(Op::new(Mod).with("fmod", true), x[1] + 2.0)));
        cases.push(case(&shapes, |x| x[0].greater(x[1]).select(x[0].exp(), x[1])));
    }
    cases.extend([Min, Max, Sum, Mean].map(|kind| op(kind, &[&[3, 4], &[4], &[3, 1]])));
    cases.extend([
        op(PRelu, &[&[2, 3, 4], &[3, 1]]),
        case(&[&[2, 3], &[3]], |x| (x[0] * 9.0).apply_with(Mod, x[1] + 2.0)),
        op(ApplyMask, &[&[2, 3], &[2, 3]]),
        case(&[&[2, 3]], |x| x[0].pow(3.0) + x[0].pow(Tensor::scalar(2i64)) + x[0].max(x[0])),
        case(&[&[4, 5]], |x| x[0].clip(-0.3, 0.4)),
        case(&[&[4, 5], &[], &[]], |x| x[0].builder().op(Clip, [x[0] * 4.0, x[1] - 1.0, x[2] + 1.0])),
        case(&[&[2, 3]], |x| x[0].apply(Op::new(Cast).with("to", DType::F64.code()))),
        op(CastLike, &[&[2, 3], &[1]]),
        case(&[&[2, 3], &[2, 3]], |x| x[0].sum(&[]).less(9.0).switch(x[0].exp(), x[0] * x[1])),
        case(&[&[2, 3], &[2, 3]], |x| x[0].sum(&[]).greater(9.0).switch(x[0].exp(), x[0] * x[1])),
    ]);
    cases
}

fn layout() -> Vec<Case> {
    use OpKind::*;
    const CUBE: &[&[usize]] = &[&[2, 3, 4]];
    let mut cases = vec![
        case(CUBE, |x| x[0].reshape(&[0, -1, 2])),
        case(CUBE, |x| x[0].unsqueeze(&[1, -1])),
        case(CUBE, |x| x[0].transpose(&[1, 2, 0])),
        case(&[&[2, 1, 3]], |x| x[0].reshape(&[2, 1, 3]).apply(Squeeze)),
        case(&[&[3, 1]], |x| x[0].apply_with(Expand, ints(x[0], &[2, 1, 4]))),
        case(CUBE, |x| x[0].apply_with(Op::new(Gather).with("axis", 1), ints(x[0], &[2, -1, 0]))),
        case(CUBE, |x| {
            let [starts, ends, axes, steps] =
                [[1, -1], [9, 0], [1, 2], [1, -2]].map(|each| ints(x[0], &each));
            x[0].builder().op(Slice, [x[0], starts, ends, axes, steps])
        }),
        op(Op::new(Concat).with("axis", -1), &[&[2, 3], &[2, 1], &[2, 2]]),
        op(Op::new(Concat).with("axis", 0), &[&[2, 3], &[1, 3]]),
    ];
    cases.extend([Transpose, Flatten, GlobalAveragePool, GlobalMaxPool].map(|kind| op(kind, CUBE)));
    for kind in [
        ReduceSum,
        ReduceMean,
        ReduceMax,
        ReduceMin,
        ReduceProd,
        ReduceL1,
        ReduceL2,
        ReduceSumSquare,
        ReduceLogSumExp,
    ] {
        for (axes, keep_dims) in [(&[][..], false), (&[0, -1], false), (&[1], true)] {
            let kind = kind.clone();
            cases.push(case(CUBE, move |x| x[0].reduce(kind.clone(), axes, keep_dims)));
        }
    }
    // Rows with no, one and two factors that are 0.
    let zeros = Tensor::new(&[3, 3], vec![1.0, 1.0, 1.0, 1.0, 0.0, 1.0, 0.0, 1.0, 0.0]).unwrap();
    cases.push(case(&[&[3, 3]], move |x| (x[0] * zeros.clone()).reduce(ReduceProd, &[1], false)));
    cases.push(op(Op::new(ReduceSumSquare).with("noop_with_empty_axes", true), CUBE));
    for axis in [1, -1] {
        cases.extend([Softmax, LogSoftmax].map(|kind| op(Op::new(kind).with("axis", axis), CUBE)));
    }
    cases
}

fn products() -> Vec<Case> {
    let operands: [[&[usize]; 2]; 9] = [
        [&[2, 3], &[3, 4]],
        [&[3], &[3]],
        [&[3], &[3, 4]],
        [&[2, 3], &[3]],
        [&[3], &[2, 3, 4]],
        [&[2, 4, 3], &[3]],
        [&[2, 4, 3], &[3, 5]],
        [&[4, 3], &[2, 3, 5]],
        [&[2, 1, 4, 3], &[3, 3, 2]],
    ];
    let mut cases: Vec<_> = operands.iter().map(|shapes| op(OpKind::MatMul, shapes)).collect();
    let einsum = |equation| Op::new(OpKind::Einsum).with("equation", equation);
    cases.extend([
        op(einsum("...ij,...kj->...ik"), &[&[2, 3, 4], &[1, 2, 4]]),
        op(einsum("ii,ij,j"), &[&[3, 3], &[3, 2], &[2]]),
        op(einsum("ijk->kj"), &[&[2, 3, 4]]),
    ]);
    for (trans_a, a) in [(false, &[2, 3]), (true, &[3, 2])] {
        for (trans_b, b) in [(false, &[3, 4]), (true, &[4, 3])] {
            let gemm = Op::new(OpKind::Gemm).with("transA", trans_a).with("transB", trans_b);
            let scaled = gemm.clone().with("alpha", 0.5f32).with("beta", -2f32);
            cases.push(op(gemm, &[a, b]));
            cases.extend([&[4][..], &[2, 1], &[2, 4], &[]].map(|bias| op(scaled.clone(), &[a, b, bias])));
        }
    }
    cases
}

fn windows() -> Vec<Case> {
    use OpKind::*;
    const IMAGE: &[usize] = &[2, 4, 6, 5];
    let slides: [fn(OpKind) -> Op; 4] = [
        Op::new,
        |kind| Op::new(kind).with("strides", [2, 3]).with("pads", [1, 0, 2, 1]),
        |kind| Op::new(kind).with("dilations", [2, 1]).with("pads", [1, 1, 0, 0]),
        |kind| Op::new(kind).with("strides", [2, 2]).with("auto_pad", "SAME_UPPER"),
    ];
    let mut cases = vec![
        op(Conv, &[&[2, 2, 7], &[3, 2, 3]]),
        op(slides[1](ConvTranspose).with("output_padding", [1, 2]), &[IMAGE, &[4, 3, 3, 2]]),
    ];
    for slide in slides {
        let pool = |kind| slide(kind).with("kernel_shape", [3, 2]);
        cases.extend([
            op(slide(Conv), &[IMAGE, &[3, 4, 3, 2], &[3]]),
            op(slide(Conv).with("group", 2), &[IMAGE, &[6, 2, 3, 2]]),
            op(slide(Conv).with("group", 4), &[IMAGE, &[8, 1, 3, 2], &[8]]),
            op(slide(ConvTranspose), &[IMAGE, &[4, 3, 3, 2], &[3]]),
            op(slide(ConvTranspose).with("group", 2), &[IMAGE, &[4, 3, 3, 2]]),
            op(slide(ConvTranspose).with("group", 4), &[IMAGE, &[4, 1, 3, 2], &[4]]),
            op(pool(MaxPool).with("ceil_mode", true), &[IMAGE]),
            op(pool(AveragePool), &[IMAGE]),
            op(pool(AveragePool).with("count_include_pad", true).with("ceil_mode", true), &[IMAGE]),
        ]);
    }
    cases
}

fn normalisation() -> Vec<Case> {
    let mut cases = vec![case(&[&[2, 3, 4, 4], &[3, 3, 1, 1]], |x| {
        x[0].conv(x[1], None, ConvOptions::default()).relu() + x[0]
    })];
    const IMAGE: &[usize] = &[2, 4, 3, 2];
    let layer = Op::new(OpKind::LayerNormalization);
    let groups = Op::new(OpKind::GroupNormalization).with("num_groups", 2);
    cases.extend([
        op(layer.clone(), &[&[2, 3, 4], &[4], &[4]]),
        op(layer.with("axis", 1).with("epsilon", 0.1f32), &[IMAGE, &[3, 1]]),
        op(Op::new(OpKind::RMSNormalization).with("axis", -2), &[IMAGE, &[3, 2]]),
        op(OpKind::InstanceNormalization, &[IMAGE, &[4], &[4]]),
        op(groups.clone(), &[IMAGE, &[4], &[4]]),
        op(groups, &[IMAGE, &[2], &[2]]),
    ]);
    cases
        .extend([2, 3].map(|size| op(Op::new(OpKind::LRN).with("size", size).with("alpha", 2f32), &[IMAGE])));
    for shape in [&[5, 3][..], &[2, 3, 2, 4]] {
        let shapes = [shape, &[3], &[3], &[3], &[3]];
        cases.extend([op(OpKind::Moments, &shapes[..1]), op(OpKind::ScaleShift, &shapes[..4])]);
        cases.push(case(&shapes, |x| x[0].batch_norm([x[1], x[2], x[3], x[4] + 2.0], 1e-3)));
        // The result, the moving mean and the moving variance.
        for (output, bessel) in [(0, false), (1, false), (2, false), (2, true)] {
            let norm = Op::new(OpKind::BatchNormalization).with("training_mode", true).with("bessel", bessel);
            cases.push(case(&shapes, move |x| {
                x[0].builder().op_with_outputs(norm.clone(), x.iter().copied(), 3)[output]
            }));
        }
    }
    cases
}

pub fn cases() -> impl Iterator<Item = Case> {
    [elementwise, layout, products, windows, normalisation, crate::gradient_moves::cases]
        .into_iter()
        .flat_map(|family| family())
}
