//! Each tuned kernel, forward and backward, against the plain one: on awkward shapes, with operands from every source.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use regraft_graph::ops::{FakeQuant, Rounding};
use regraft_graph::{Builder, Expr, Op, OpKind, Tensor};

use crate::samples::{build, check, check_with_gradients, input, seeded, weight};

/// Where an operand comes from, which decides whether it is packed or folded, and how it lies in memory.
#[derive(Clone, Copy, Debug)]
pub enum Source {
    Constant,
    Input,
    ChannelsLast,
}

impl Source {
    pub fn operand<'b>(self, b: &'b Builder, name: &str, shape: &[usize]) -> Expr<'b> {
        match self {
            Self::Constant => weight(b, shape),
            Self::ChannelsLast if shape.len() > 2 => {
                // A batch norm that changes nothing, but leaves its result channels-last.
                let full = |value: f32| b.constant(Tensor::from_fn(&[shape[1]], |_| value));
                input(b, name, shape).batch_norm([1.0, 0.0, 0.0, 1.0].map(full), 0.0)
            }
            _ => input(b, name, shape),
        }
    }
}

pub fn source() -> impl Strategy<Value = Source> {
    select(&[Source::Constant, Source::Input, Source::ChannelsLast][..])
}

pub fn shape(rank: std::ops::Range<usize>) -> impl Strategy<Value = Vec<usize>> {
    vec(select(&[1, 2, 3, 5][..]), rank)
}

/// Around the widths of vector registers.
pub fn channels() -> impl Strategy<Value = usize> {
    select(&[1, 2, 3, 8, 17, 33][..])
}

/// A window over one or two axes, with an input that it fits into.
#[derive(Clone, Debug)]
struct Window(Vec<[usize; 6]>);

fn window() -> impl Strategy<Value = Window> {
    vec([1..4usize, 1..4, 1..3, 0..3, 0..3, 0..7], 1..3).prop_map(Window)
}

impl Window {
    fn op(&self, kind: OpKind) -> Op {
        let each = |f: fn(&[usize; 6]) -> usize| self.0.iter().map(|axis| f(axis) as i64).collect::<Vec<_>>();
        let pads = [each(|axis| axis[3] % axis[0]), each(|axis| axis[4] % axis[0])].concat();
        let op = Op::new(kind).with("kernel_shape", each(|axis| axis[0])).with("pads", pads);
        op.with("strides", each(|axis| axis[1])).with("dilations", each(|axis| axis[2]))
    }

    fn weight(&self, front: [usize; 2]) -> Vec<usize> {
        front.into_iter().chain(self.0.iter().map(|axis| axis[0])).collect()
    }

    fn input(&self, front: [usize; 2]) -> Vec<usize> {
        let sizes =
            self.0.iter().map(|&[kernel, _, dilation, _, _, room]| (kernel - 1) * dilation + 1 + room);
        front.into_iter().chain(sizes).collect()
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn convolutions(
        window in window(), batch in 1..3usize, groups in select(&[1, 1, 2, 9usize][..]),
        inputs in channels(), outputs in channels(), transposed: bool, biased: bool, from in [source(), source()],
    ) {
        let (inputs, outputs) = if groups > 2 { (1, outputs.min(2)) } else { (inputs, outputs) };
        let (kind, front) = match transposed {
            true => (OpKind::ConvTranspose, [groups * inputs, outputs]),
            false => (OpKind::Conv, [groups * outputs, inputs]),
        };
        check_with_gradients(&build(|b| {
            let x = from[0].operand(b, "x", &window.input([batch, groups * inputs]));
            let kernel = from[1].operand(b, "w", &window.weight(front));
            let bias = biased.then(|| weight(b, &[groups * outputs]));
            b.op(window.op(kind).with("group", groups as i64), [Some(x), Some(kernel), bias])
        }));
    }

    #[test]
    fn pooling(window in window(), channels in channels(), average: bool, ceil: bool, padding: bool, from in source()) {
        // With all three, a window that overhangs is refused.
        let padding = padding && !(ceil && window.0.iter().any(|axis| axis[2] > 1));
        let op = match average {
            true => window.op(OpKind::AveragePool).with("count_include_pad", padding),
            false => window.op(OpKind::MaxPool),
        };
        check_with_gradients(&build(|b| from.operand(b, "x", &window.input([2, channels])).apply(op.with("ceil_mode", ceil))));
    }

    #[test]
    fn gemm(
        [rows, inner, cols] in [channels(), channels(), channels()], trans_a: bool, trans_b: bool,
        bias in 0..5usize, from in [source(), source()],
    ) {
        check_with_gradients(&build(|b| {
            let x = from[0].operand(b, "x", &if trans_a { [inner, rows] } else { [rows, inner] });
            let w = from[1].operand(b, "w", &if trans_b { [cols, inner] } else { [inner, cols] });
            let bias = [&[cols][..], &[1, cols], &[rows, 1], &[]].get(bias).map(|shape| weight(b, shape));
            b.op(Op::new(OpKind::Gemm).with("transA", trans_a).with("transB", trans_b), [Some(x), Some(w), bias])
        }));
    }

    #[test]
    fn matmul(
        batch in shape(0..3), [rows, inner, cols] in [channels(), channels(), channels()],
        dropped in [0..4usize, 0..4], from in [source(), source()],
    ) {
        let [mut left, mut right] = [[rows, inner], [inner, cols]].map(|matrix| [&batch[..], &matrix].concat());
        left.drain(..dropped[0].min(batch.len() + 1));
        right.drain(..dropped[1].min(batch.len()));
        check(&build(|b| from[0].operand(b, "x", &left).matmul(from[1].operand(b, "w", &right))));
    }

    #[test]
    fn batch_norm(shape in shape(2..6), from in source()) {
        check_with_gradients(&build(|b| {
            let [gamma, beta, mean, variance] = ["gamma", "beta", "mean", "variance"].map(|name| input(b, name, &shape[1..2]));
            from.operand(b, "x", &shape).batch_norm([gamma, beta, mean, variance + 1.5], 1e-3)
        }));
    }

    #[test]
    fn transpose(shape in shape(4..5), perm in Just(vec![0, 1, 2, 3]).prop_shuffle(), from in source()) {
        check(&build(|b| from.operand(b, "x", &shape).transpose(&perm)));
    }

    #[test]
    fn unary(
        name in select(&["Neg", "Abs", "Sqrt", "Exp", "Sigmoid", "Tanh", "Erf", "HardSwish", "HardSigmoid", "LeakyRelu", "Relu", "Reciprocal", "Gelu"][..]),
        shape in shape(0..5), from in source(),
    ) {
        check(&build(|b| (from.operand(b, "x", &shape) * 8.0).apply(OpKind::parse("", name))));
    }

    #[test]
    fn broadcasting(
        name in select(&["Add", "Sub", "Mul", "Div", "Min", "Max"][..]), shape in shape(0..6),
        ones in any::<[[bool; 5]; 2]>(), dropped in 0..4usize, swapped: bool, from in [source(), source()],
    ) {
        let [left, right] = ones.map(|ones| shape.iter().zip(ones).map(|(&size, one)| if one { 1 } else { size }).collect::<Vec<_>>());
        check(&build(|b| {
            let (x, z) = (from[0].operand(b, "x", &left), from[1].operand(b, "z", &right[dropped.min(right.len())..]));
            b.op(OpKind::parse("", name), if swapped { [z, x] } else { [x, z] })
        }));
    }

    #[test]
    fn gradients_of_broadcast_operands(shape in shape(0..6), ones: [bool; 5], dropped in 0..4usize, from in source()) {
        let small: Vec<_> = shape.iter().zip(ones).map(|(&size, one)| if one { 1 } else { size }).skip(dropped).collect();
        check_with_gradients(&build(|b| from.operand(b, "x", &shape) * input(b, "z", &small)));
    }

    #[test]
    fn rectifiers(shape in shape(0..5), bounded: bool, from in source()) {
        check_with_gradients(&build(|b| {
            let x = from.operand(b, "x", &shape);
            if bounded { x.clip(-0.25, 0.5) } else { x.relu() }
        }));
    }

    #[test]
    fn moments(mut shape in shape(2..5), channels in channels(), from in source()) {
        shape[1] = channels;
        check_with_gradients(&build(|b| from.operand(b, "x", &shape).apply(OpKind::Moments)));
    }

    #[test]
    fn reductions(
        name in select(&["ReduceSum", "ReduceMean", "ReduceMin", "ReduceMax"][..]), shape in shape(3..5),
        reduced: [bool; 4], keep_dims: bool, from in source(),
    ) {
        let axes: Vec<_> = (0..shape.len()).filter(|&axis| reduced[axis]).map(|axis| axis as i64).collect();
        check_with_gradients(&build(|b| from.operand(b, "x", &shape).reduce(OpKind::parse("", name), &axes, keep_dims)));
    }

    #[test]
    fn fake_quant(
        shape in shape(4..5), axis in proptest::option::of(0..4usize), bits in 2..=16u32, narrow_range: bool,
        rounding in select(&[Rounding::HalfEven, Rounding::HalfUp][..]), from in source(),
    ) {
        check_with_gradients(&build(|b| {
            let max = input(b, "max", axis.map(|axis| shape[axis]).as_slice()).abs();
            b.op(FakeQuant { bits, narrow_range, axis, block: None, rounding }, [from.operand(b, "x", &shape), max * -0.5, max])
        }));
    }

    #[test]
    fn quantize_and_dequantize(shape in shape(0..5), zero_point: u8, signed: bool, from in source()) {
        check(&build(|b| {
            let zero_point = if signed { Tensor::scalar(zero_point.cast_signed()) } else { Tensor::scalar(zero_point) };
            let [scale, zero_point] = [Tensor::scalar(0.01f32), zero_point].map(|tensor| b.constant(tensor));
            let levels = b.op(OpKind::QuantizeLinear, [from.operand(b, "x", &shape), scale, zero_point]);
            b.op(OpKind::DequantizeLinear, [levels, scale, zero_point])
        }));
    }
}

/// Only a channels-last kernel can sum over these axes, and a constant does not lie that way.
#[test]
fn a_constant_is_summed_by_channel() {
    check(&build(|b| weight(b, &[2, 3, 4, 5]).sum(&[0, 2, 3])));
}

/// A NaN that a kernel swallowed would hide a broken model from calibration and from `compare`.
#[test]
fn nan_is_never_lost() {
    let pool = Op::new(OpKind::MaxPool).with("kernel_shape", [2, 2]);
    let kinds = [
        OpKind::Relu,
        OpKind::HardSigmoid,
        OpKind::Tanh,
        OpKind::Exp,
        OpKind::ReduceMax,
        OpKind::ReduceMin,
        OpKind::Softmax,
        OpKind::Gelu,
    ];
    for op in kinds.map(Op::new).into_iter().chain([pool]) {
        // One in twenty of these roots is that of a negative number.
        check(&build(|b| (input(b, "x", &[2, 17, 3, 3]) + 0.9).sqrt().apply(op)));
    }
}
