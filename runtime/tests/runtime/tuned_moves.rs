//! More tuned kernels against the plain ones: those that move elements, and those of transformers.

use proptest::prelude::*;
use regraft_graph::{DType, Fact, Op, OpKind, Operand, Tensor};
use regraft_runtime::Interpreter;

use crate::samples::{build, check, input, named, seeded, weight};
use crate::tuned::{channels, shape, source};

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn moving(shape in shape(1..5), which in 0..6usize, numbers in [0..3i64, 0..3, 0..3, 0..3], from in source()) {
        let each = |f: fn(i64) -> i64| numbers[..shape.len()].iter().map(|&number| f(number)).collect::<Vec<_>>();
        check(&build(|b| {
            let x = from.operand(b, "x", &shape);
            let list = |numbers: Vec<i64>| Tensor::vector(numbers).beside(x);
            let pads = list([each(|n| n), each(|n| 2 - n)].concat());
            match which {
                0 => b.op(OpKind::Pad, [x, pads, 0.5.beside(x)]),
                1 => b.op(Op::new(OpKind::Pad).with("mode", "reflect"), [x, pads]),
                2 => b.op(OpKind::Tile, [x, list(each(|n| n + 1))]),
                3 => b.op(OpKind::Slice, [x, list(each(|n| n - 1)), list(each(|_| 4))]),
                4 => b.op(OpKind::Resize, [Some(x), None, None, Some(list(each(|n| 3 * n + 1)))]),
                _ => b.op(Op::new(OpKind::Concat).with("axis", numbers[0] % shape.len() as i64), [x, input(b, "z", &shape)]),
            }
        }));
    }

    #[test]
    fn softmax(mut shape in shape(3..5), channels in channels(), axis in 0..3usize, from in source()) {
        shape[axis] = channels;
        check(&build(|b| (from.operand(b, "x", &shape) * 30.0).apply(Op::new(OpKind::Softmax).with("axis", axis as i64))));
    }

    #[test]
    fn normalisation(mut shape in shape(3..5), width in channels(), which in 0..5usize, biased: bool, from in source()) {
        (shape[1], shape[2]) = (6, width + 2);
        let groups = Op::new(OpKind::GroupNormalization).with("num_groups", 2);
        let (op, scale) = match which {
            0 => (Op::new(OpKind::LayerNormalization).with("axis", 2), &shape[2..]),
            1 => (Op::new(OpKind::RMSNormalization).with("axis", 1), &shape[1..]),
            2 => (Op::new(OpKind::InstanceNormalization), &shape[1..2]),
            3 => (groups, &shape[1..2]),
            _ => (groups, &[2][..]),
        };
        check(&build(|b| {
            let bias = (biased && which != 1).then(|| input(b, "bias", scale));
            b.op(op, [Some(from.operand(b, "x", &shape)), Some(weight(b, scale)), bias])
        }));
    }
}

#[test]
fn powers_and_the_other_gelu() {
    for exponent in [1.0, 2.0, 3.0] {
        check(&build(|b| input(b, "x", &[3, 17]).pow(exponent)));
    }
    check(&build(|b| {
        (input(b, "x", &[3, 17]) * 8.0).apply(Op::new(OpKind::Gelu).with("approximate", "tanh"))
    }));
}

#[test]
fn batches_of_matrices_broadcast() {
    check(&build(|b| input(b, "x", &[2, 1, 3, 4]).matmul(input(b, "z", &[5, 4, 2]))));
}

/// The sums are far above 2²⁴, where an f32 would round.
#[test]
fn integer_products_are_exact() {
    let x = Tensor::from_fn(&[2, 3, 700], |i| 255 - (i % 7) as u8);
    let graph = build(|b| {
        let weight = b.constant(Tensor::from_fn(&[700, 2], |i| 127 - (i % 5) as i8));
        let zero_points = b.constant(Tensor::vector([-128i8, -101]));
        let x = b.input("x", Fact::new(DType::U8, [2, 3, 700]));
        b.op(OpKind::MatMulInteger, [Some(x), Some(weight), None, Some(zero_points)])
    });
    let feeds = named([("x", x)]);
    assert_eq!(
        Interpreter::new(&graph).run(&feeds).unwrap(),
        Interpreter::plain(&graph).run(&feeds).unwrap()
    );
}
