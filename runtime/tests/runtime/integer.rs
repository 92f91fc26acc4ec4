//! Quantized graphs, which get integer kernels, against the plain kernels. Scales are powers of two, so both are exact.

use regraft_graph::ops::{FakeQuant, Rounding};
use regraft_graph::{Builder, ConvOptions, DType, Expr, Graph, Op, OpKind, Tensor};
use regraft_runtime::{Interpreter, random_inputs};

use crate::samples::{build, check, input};

const BYTE: FakeQuant =
    FakeQuant { bits: 8, narrow_range: false, axis: None, block: None, rounding: Rounding::HalfEven };

/// The ways in which a graph rounds.
#[derive(Clone, Copy, Debug)]
enum Form {
    Pair(DType),
    Fake,
}

impl Form {
    const ALL: [Self; 3] = [Self::Pair(DType::U8), Self::Pair(DType::I8), Self::Fake];

    fn round(self, x: Expr<'_>) -> Expr<'_> {
        let (b, scale) = (x.builder(), 1f32 / 32.0);
        let Self::Pair(dtype) = self else {
            let [least, greatest] = [-100.0, 155.0].map(|steps| b.constant(Tensor::scalar(steps * scale)));
            return b.op(BYTE, [x, least, greatest]);
        };
        let [scale, zero_point] =
            [Tensor::scalar(scale), Tensor::full(dtype, &[], 100.0).unwrap()].map(|own| b.constant(own));
        b.op(
            OpKind::DequantizeLinear,
            [b.op(OpKind::QuantizeLinear, [x, scale, zero_point]), scale, zero_point],
        )
    }

    fn weight<'b>(self, b: &'b Builder, shape: &[usize], axis: usize) -> Expr<'b> {
        let scales = b.constant(Tensor::from_fn(&[shape[axis]], |at| [1f32, 2.0][at % 2] / 1024.0));
        let levels = b.constant(Tensor::from_fn(shape, |at| (at * at % 251) as i8 | 1));
        let weight = b.op(Op::new(OpKind::DequantizeLinear).with("axis", axis as i64), [levels, scales]);
        let Self::Fake = self else { return weight };
        let ends = [-127f32, 127.0]
            .map(|end| b.constant(Tensor::from_fn(&[shape[axis]], |at| end * [1.0, 2.0][at % 2] / 1024.0)));
        b.op(FakeQuant { narrow_range: true, axis: Some(axis), ..BYTE }, [weight, ends[0], ends[1]])
    }

    fn conv(self, x: Expr<'_>, shape: [usize; 4], groups: usize) -> Expr<'_> {
        let bias = x.builder().constant(Tensor::from_fn(&[shape[0]], |at| at as f32 / 16.0));
        x.conv(self.weight(x.builder(), &shape, 0), Some(bias), ConvOptions::same().groups(groups as u32))
    }

    fn network(self, batch: usize, width: usize) -> Graph {
        build(|b| {
            let stem = self.conv(self.round(input(b, "x", &[batch, 3, 12, 12])), [width, 3, 3, 3], 1).relu();
            let pool = Op::new(OpKind::MaxPool).with("kernel_shape", [2, 2]);
            let x = self.round(self.round(stem.named("stem")).apply(pool)).named("pooled");
            let mixed = self.round(self.conv(x, [width, 1, 3, 3], width));
            let x = self.round((self.round(self.conv(mixed, [width, width, 1, 1], 1)) + x).relu());
            let rows = self.round(x.matmul(self.weight(b, &[11, 8], 1)).reshape(&[-1, 8]));
            b.op(Op::new(OpKind::Gemm).with("transB", 1), [rows, self.weight(b, &[5, 8], 0)])
        })
    }
}

#[test]
fn a_quantized_network_computes_the_same() {
    for form in Form::ALL {
        for (batch, width) in [(1, 6), (2, 16), (32, 20)] {
            check(&form.network(batch, width));
        }
    }
}

#[test]
fn a_large_weight_gets_its_floats_only_where_no_integer_kernel_takes_it() {
    for form in Form::ALL {
        check(&build(|b| {
            let (x, weight) = (form.round(input(b, "x", &[6, 256])), form.weight(b, &[256, 260], 1));
            let twice = x.matmul(weight).matmul(weight.transpose(&[1, 0]));
            twice + (x * 0.5).matmul(form.weight(b, &[256, 256], 1))
        }));
    }
}

#[test]
fn a_value_inside_an_integer_kernel_can_be_fetched_and_fed() {
    for form in Form::ALL {
        let graph = form.network(2, 8);
        let (plain, tuned) = (Interpreter::plain(&graph), Interpreter::new(&graph));
        let mut feeds = random_inputs(&graph, 2, 0).unwrap();
        let names = ["stem", "pooled", "y"];
        assert_eq!(tuned.fetch(&feeds, &names).unwrap(), plain.fetch(&feeds, &names).unwrap());

        // These are not on the grid, and so must not be rounded to it.
        feeds.insert("pooled".into(), Tensor::from_fn(&[2, 8, 11, 11], |at| (at % 97) as f32 / 128.0));
        assert_eq!(tuned.run(&feeds).unwrap(), plain.run(&feeds).unwrap(), "{form:?}");
    }
}

#[test]
fn a_dynamic_range_spans_the_whole_input() {
    check(&build(|b| {
        let parts = b.op_with_outputs(OpKind::DynamicQuantizeLinear, [input(b, "x", &[4, 300, 30])], 3);
        b.op(OpKind::DequantizeLinear, parts).matmul(Form::ALL[0].weight(b, &[30, 24], 1))
    }));
}
