//! The plain kernels, against values that can be worked out on paper.

use regraft_graph::{DType, Fact, Op, OpKind, Tensor};
use regraft_runtime::{Difference, Interpreter, Result, Tensors, Tolerance};

use crate::samples::{build, floats};

pub fn op(name: &str) -> Op {
    Op::new(OpKind::parse("", name))
}

pub fn run(op: &Op, operands: &[Tensor]) -> Result<Tensor> {
    let feeds: Tensors =
        operands.iter().enumerate().map(|(slot, x)| (format!("x{slot}"), x.clone())).collect();
    let graph = build(|b| b.op(op.clone(), feeds.iter().map(|(name, x)| b.input(name, Fact::like(x)))));
    Ok(Interpreter::plain(&graph).run(&feeds)?["y"].clone())
}

#[track_caller]
pub fn check<const N: usize>(cases: [(Op, Vec<Tensor>, Tensor); N]) {
    for (op, operands, want) in cases {
        let got = run(&op, &operands).unwrap();
        let difference = Difference::between("y", &want, &got, Tolerance::default().atol(0.0).rtol(1e-6));
        assert!(difference.agrees, "{op:?}: {:?} of {got:?}", got.to_floats());
    }
}

pub fn row(elements: &[f32]) -> Tensor {
    Tensor::vector(elements)
}

pub fn ints(elements: &[i64]) -> Tensor {
    Tensor::vector(elements)
}

/// 1, 2, 3 and so on.
pub fn ramp(shape: &[usize]) -> Tensor {
    Tensor::from_fn(shape, |i| i as f32 + 1.0)
}

#[test]
fn elementwise() {
    let nan = f32::NAN;
    check([
        (op("Round"), vec![row(&[0.5, 1.5, -2.5])], row(&[0.0, 2.0, -2.0])),
        (op("Sign"), vec![row(&[-3.0, 0.0, nan])], row(&[-1.0, 0.0, nan])),
        (op("Relu"), vec![row(&[-1.0, 2.0, nan])], row(&[0.0, 2.0, nan])),
        (op("HardSwish"), vec![row(&[-4.0, 1.5, 4.0])], row(&[0.0, 1.125, 4.0])),
        (op("Sigmoid"), vec![row(&[0.0, 3f32.ln(), -1e4])], row(&[0.5, 0.75, 0.0])),
        (op("Softsign"), vec![row(&[-3.0, 0.0, 1.0])], row(&[-0.75, 0.0, 0.5])),
        (op("Sub"), vec![ramp(&[2, 1]), ramp(&[2])], floats(&[2, 2], &[0.0, -1.0, 1.0, 0.0])),
        (op("Max"), vec![row(&[1.0, nan]), row(&[3.0]), row(&[2.0, 0.0])], row(&[3.0, nan])),
        (op("Div"), vec![ints(&[7, -7]), ints(&[2])], ints(&[3, -3])),
        (op("Mod"), vec![ints(&[7, -7]), ints(&[-3, 3])], ints(&[-2, 2])),
        (op("Add"), vec![ints(&[i64::MAX - 1, i64::MAX]), ints(&[1])], ints(&[i64::MAX, i64::MIN])),
        (op("Less"), vec![row(&[1.0, 2.0, nan]), row(&[2.0])], Tensor::vector([true, false, false])),
        (op("Where"), vec![Tensor::vector([true, false]), row(&[7.0]), ramp(&[2])], row(&[7.0, 2.0])),
        (op("Cast").with("to", DType::I64.code()), vec![row(&[1.9, -1.9])], ints(&[1, -1])),
    ]);
}

#[test]
fn moving_elements() {
    let backwards = vec![ramp(&[5]), ints(&[-1]), ints(&[i64::MIN]), ints(&[0]), ints(&[-2])];
    check([
        (op("Transpose"), vec![ramp(&[2, 3])], floats(&[3, 2], &[1.0, 4.0, 2.0, 5.0, 3.0, 6.0])),
        (op("Slice"), backwards, row(&[5.0, 3.0, 1.0])),
        (
            op("Gather").with("axis", 1),
            vec![ramp(&[2, 3]), ints(&[-1, 0])],
            floats(&[2, 2], &[3.0, 1.0, 6.0, 4.0]),
        ),
        (
            op("Concat").with("axis", -1),
            vec![ramp(&[2, 1]), ramp(&[2, 0]), ramp(&[2, 1])],
            floats(&[2, 2], &[1.0, 1.0, 2.0, 2.0]),
        ),
        (op("Expand"), vec![ramp(&[2, 1]), ints(&[2])], floats(&[2, 2], &[1.0, 1.0, 2.0, 2.0])),
        (op("Reshape"), vec![ramp(&[2, 3, 2]), ints(&[0, -1])], ramp(&[2, 6])),
    ]);
}

#[test]
fn sums_and_products() {
    let gemm = op("Gemm").with("transB", true).with("alpha", 2f32).with("beta", 10f32);
    let norm = vec![ramp(&[1, 2]), row(&[2.0, 3.0]), row(&[0.5, 0.0]), row(&[0.0, 8.0]), row(&[3.0, 8.0])];
    check([
        (op("ReduceMean").with("keepdims", false), vec![ramp(&[2, 3]), ints(&[0])], row(&[2.5, 3.5, 4.5])),
        (op("ReduceSum"), vec![ramp(&[2, 0]), ints(&[1])], floats(&[2, 1], &[0.0, 0.0])),
        (op("Softmax"), vec![row(&[1e4, 1e4, f32::NEG_INFINITY])], row(&[0.5, 0.5, 0.0])),
        (op("MatMul"), vec![ramp(&[2, 1, 2]), ramp(&[2])], floats(&[2, 1], &[5.0, 11.0])),
        (gemm, vec![ramp(&[1, 2]), ramp(&[2, 2]), ramp(&[2])], floats(&[1, 2], &[20.0, 42.0])),
        (op("BatchNormalization").with("epsilon", 1f32), norm, floats(&[1, 2], &[1.5, -6.0])),
    ]);
}

#[test]
fn windows() {
    let line = |elements: &[f32]| floats(&[1, 1, elements.len()], elements);
    let (x, taps) = (ramp(&[1, 1, 4]), line(&[10.0, 1.0]));
    let average = op("AveragePool").with("kernel_shape", [2]).with("strides", [2]).with("pads", [1, 1]);
    let max = op("MaxPool").with("kernel_shape", [3]).with("strides", [2]).with("ceil_mode", true);
    check([
        (
            op("Conv"),
            vec![ramp(&[1, 1, 2, 3]), ramp(&[1, 1, 2, 2]), row(&[0.5])],
            floats(&[1, 1, 1, 2], &[37.5, 47.5]),
        ),
        (
            op("Conv").with("auto_pad", "SAME_UPPER"),
            vec![x.clone(), taps.clone()],
            line(&[12.0, 23.0, 34.0, 40.0]),
        ),
        (
            op("Conv").with("auto_pad", "SAME_LOWER"),
            vec![x.clone(), taps.clone()],
            line(&[1.0, 12.0, 23.0, 34.0]),
        ),
        (op("Conv").with("dilations", [2]), vec![x.clone(), taps.clone()], line(&[13.0, 24.0])),
        (
            op("Conv").with("group", 2),
            vec![ramp(&[1, 4, 1]), ramp(&[2, 2, 1])],
            floats(&[1, 2, 1], &[5.0, 25.0]),
        ),
        (
            op("ConvTranspose").with("strides", [3]),
            vec![ramp(&[1, 1, 2]), taps],
            line(&[10.0, 1.0, 0.0, 20.0, 2.0]),
        ),
        (average.clone(), vec![x.clone()], line(&[1.0, 2.5, 4.0])),
        (average.with("count_include_pad", true), vec![x.clone()], line(&[0.5, 2.5, 2.0])),
        (max, vec![x], line(&[3.0, 4.0])),
    ]);
}

/// As in onnxruntime and PyTorch. ONNX's reference implementation counts the overhang, and gets 7/3.
#[test]
fn an_average_does_not_count_what_ceil_mode_adds() {
    let average = op("AveragePool").with("kernel_shape", [3]).with("strides", [2]);
    let average = average.with("ceil_mode", true).with("count_include_pad", true);
    check([(average, vec![ramp(&[1, 1, 4])], floats(&[1, 1, 2], &[2.0, 3.5]))]);
}

/// There the standard's tests count the overhang and onnxruntime does not.
#[test]
fn a_dilated_average_that_overhangs_its_padding_is_refused() {
    let average = op("AveragePool").with("kernel_shape", [2]).with("strides", [2]).with("dilations", [2]);
    let average = average.with("ceil_mode", true).with("count_include_pad", true);
    assert!(run(&average, &[ramp(&[1, 1, 4])]).unwrap_err().is_unsupported());
    check([(average, vec![ramp(&[1, 1, 5])], floats(&[1, 1, 2], &[2.0, 4.0]))]);
}

#[test]
fn quantizers() {
    let halves = vec![row(&[1.0, 3.0, -99.0, 999.0]), Tensor::scalar(2f32), Tensor::scalar(10u8)];
    let by_channel = vec![Tensor::vector([-128i8, 3]), row(&[0.5, 2.0]), Tensor::vector([0i8, 1])];
    check([
        (op("QuantizeLinear"), halves, Tensor::vector([10u8, 12, 0, 255])),
        (op("DequantizeLinear").with("axis", 0), by_channel, row(&[-64.0, 4.0])),
        (
            op("DequantizeLinear").with("axis", 0).with("block_size", 2),
            vec![Tensor::vector([1i8, 2, 3]), row(&[2.0, 10.0])],
            row(&[2.0, 4.0, 30.0]),
        ),
        (op("DynamicQuantizeLinear"), vec![row(&[-10.0, 0.0, 500.0])], Tensor::vector([0u8, 5, 255])),
        (
            op("MatMulInteger"),
            vec![
                Tensor::vector([3u8, 255]),
                Tensor::vector([-2i8, 4]),
                Tensor::scalar(5u8),
                Tensor::scalar(1i8),
            ],
            Tensor::scalar(756i32),
        ),
    ]);
}

#[test]
fn bad_values_are_errors_that_name_the_node() {
    for (op, operands, cause) in [
        (op("Div"), vec![ints(&[1]), ints(&[0])], "it divides an integer by 0"),
        (op("Gather"), vec![ramp(&[3]), ints(&[3])], "index 3 is outside an axis of 3"),
        (op("Reshape"), vec![ramp(&[3]), ints(&[2, -1])], "cannot take the shape [2, -1]"),
        (op("Expand"), vec![ramp(&[1]), ints(&[-2])], "[-2] is no shape"),
        (op("ConstantOfShape"), vec![ints(&[1 << 20, 1 << 20])], "a result as large as"),
        (op("Unheard"), vec![ramp(&[1])], "this op"),
    ] {
        let error = run(&op, &operands).unwrap_err().to_string();
        assert!(error.contains("`y`") && error.contains(cause), "{error}");
    }
}
