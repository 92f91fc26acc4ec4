//! Shape rules, with named dims.

use regraft_graph::{Builder, DType, Dim, Expr, Fact, Op, OpKind, Tensor, dims};

use crate::samples::network;

/// An f32 input from `n 3 ?`, or a constant list of integers from `=0 -1`.
fn operand<'b>(b: &'b Builder, slot: usize, text: &str) -> Expr<'b> {
    if let Some(list) = text.strip_prefix('=') {
        return b.constant(Tensor::vector(list.split(' ').map(|x| x.parse().unwrap()).collect::<Vec<i64>>()));
    }
    let dim =
        |word: &str| if word == "?" { Dim::Unknown } else { word.parse().map_or(word.into(), Dim::Fixed) };
    b.input(&slot.to_string(), Fact::new(DType::F32, text.split_whitespace().map(dim)))
}

/// The fact of the op's result, or its fault.
fn infer(op: Op, inputs: &[&str]) -> Result<String, String> {
    let b = Builder::new();
    let fact = b.op(op, inputs.iter().enumerate().map(|(slot, text)| operand(&b, slot, text))).fact();
    b.finish().map(|_| fact.to_string()).map_err(|error| error.to_string())
}

#[test]
fn results() {
    use OpKind::*;
    let (op, pool) = (Op::new, |kind| Op::new(kind).with("kernel_shape", [2, 2]).with("strides", [2, 2]));
    let table: &[(Op, &[&str], &str)] = &[
        (op(Add), &["n 1 4", "3 1"], "f32[n, 3, 4]"),
        (op(Add), &["n", "n"], "f32[n]"),
        (op(Add), &["n", "m"], "f32[?]"),
        (op(Add), &["n ?", "5 4"], "f32[5, 4]"),
        (op(Less), &["n 2", ""], "bool[n, 2]"),
        (op(Cast).with("to", DType::F16.code()), &["n"], "f16[n]"),
        (op(MatMul), &["n 1 s 4", "8 4 t"], "f32[n, 8, s, t]"),
        (op(MatMul), &["4", "n 4 5"], "f32[n, 5]"),
        (op(Gemm).with("transB", 1), &["n 4", "5 4", "5"], "f32[n, 5]"),
        (op(Reshape), &["n 4 6", "=0 -1"], "f32[n, 24]"),
        (op(Reshape), &["n s 6", "=-1 3"], "f32[2*n*s, 3]"),
        (op(Reshape), &["n 5", "=-1 2"], "f32[?, 2]"),
        (op(Flatten), &["n 3 h w"], "f32[n, 3*h*w]"),
        (op(Squeeze), &["n 1 3", "=-2"], "f32[n, 3]"),
        (op(Squeeze), &["n 1 3"], "f32[..]"),
        (op(Unsqueeze), &["n 3", "=-1 0"], "f32[1, n, 3, 1]"),
        (op(Expand), &["n 1", "=2 1 4"], "f32[2, n, 4]"),
        (op(Transpose), &["n s 3"], "f32[3, s, n]"),
        (op(Concat).with("axis", -1), &["? s", "n 1", "n s"], "f32[n, 2*s + 1]"),
        (op(Slice), &["n 10", "=-1", "=0", "=1", "=-4"], "f32[n, 3]"),
        (op(Slice), &["n 10", "=1", "=5"], "f32[?, 10]"),
        (op(Gather).with("axis", 1), &["n 9 s", "=0 -1"], "f32[n, 2, s]"),
        (op(ReduceMean), &["n s 3", "=1"], "f32[n, 1, 3]"),
        (op(ReduceSum).with("keepdims", 0), &["n 3"], "f32[]"),
        (op(GlobalAveragePool), &["n 8 h w"], "f32[n, 8, 1, 1]"),
        (
            op(Conv).with("strides", [2, 1]).with("dilations", [1, 2]),
            &["n 3 9 9", "8 3 3 3"],
            "f32[n, 8, 4, 5]",
        ),
        (
            op(Conv).with("auto_pad", "SAME_UPPER").with("strides", [2]).with("group", 3),
            &["n 3 9", "6 1 3"],
            "f32[n, 6, 5]",
        ),
        (op(ConvTranspose).with("strides", [2]).with("group", 2), &["n 4 5", "4 3 3"], "f32[n, 6, 11]"),
        (pool(MaxPool), &["n c 5 h"], "f32[n, c, 2, ?]"),
        (pool(AveragePool).with("ceil_mode", 1), &["n c 5 4"], "f32[n, c, 3, 2]"),
        (op(BatchNormalization), &["n 2 h", "2", "2", "2", "2"], "f32[n, 2, h]"),
        (op(QuantizeLinear), &["n 2", ""], "u8[n, 2]"),
        (op(Conv).with("pads", [1, 0, 1, 0]), &["n 3 h w", "8 3 3 3"], "f32[n, 8, h, w + -2]"),
        (op(DepthToSpace).with("blocksize", 2), &["n 8 h 3"], "f32[n, 2, 2*h, 6]"),
        (op(Einsum).with("equation", "...qd,...kd->...qk"), &["n 8 s 4", "1 t 4"], "f32[n, 8, s, t]"),
        (op(GatherND), &["n s 3", "=0 1"], "f32[3]"),
        (op(ArgMax).with("axis", -1).with("keepdims", 0), &["n s 3"], "i64[n, s]"),
        (op(TopK), &["n 9", "=4"], "f32[n, 4]"),
        (op(NonZero), &["n 9"], "i64[2, ?]"),
        (op(LSTM), &["s n 5", "1 12 5", "1 12 3"], "f32[s, 1, n, 3]"),
        (op(GRU).with("layout", 1), &["n s 5", "1 9 5", "1 9 3"], "f32[n, s, 1, 3]"),
        (op(OpKind::parse("", "Unheard")), &["n"], "?[..]"),
    ];
    for (op, inputs, expected) in table {
        assert_eq!(infer(op.clone(), inputs).as_deref(), Ok(*expected), "{} of {inputs:?}", op.kind());
    }
}

#[test]
fn faults() {
    use OpKind::*;
    let op = Op::new;
    let table: &[(Op, &[&str])] = &[
        (op(Add), &["n 3", "4"]),
        (op(Add), &["n"]),
        (op(MatMul), &["n 3", "4 5"]),
        (op(Gemm), &["n 1 3", "3 5"]),
        (op(Reshape), &["2 3", "=4 -1"]),
        (op(Reshape), &["n 3", "=-1 -1"]),
        (op(Squeeze), &["n 3", "=1"]),
        (op(Transpose).with("perm", [0, 0]), &["n 3"]),
        (op(Concat).with("axis", 0), &["n 3", "n 4"]),
        (op(Softmax).with("axis", 2), &["n 3"]),
        (op(Slice), &["n", "=0", "=1", "=0", "=0"]),
        (op(Conv), &["n 3 9 9", "8 4 3 3"]),
        (op(Conv).with("strides", [0, 0]), &["n 3 9 9", "8 3 3 3"]),
        (op(MaxPool), &["n 3 9 9"]),
        (op(BatchNormalization), &["n 2", "2", "2", "3", "2"]),
        (op(Split), &["4", "=3"]),
        (op(SpaceToDepth).with("blocksize", 2), &["n 1 3 4"]),
        (op(Einsum).with("equation", "ij->ik"), &["n 3"]),
        (op(LayerNormalization), &["n 3", "4"]),
        (op(GroupNormalization).with("num_groups", 2), &["n 3 5", "3", "3"]),
        (op(LSTM), &["s n 5", "1 9 5", "1 9 3"]),
    ];
    let messages: Vec<_> = table.iter().map(|(op, inputs)| infer(op.clone(), inputs).unwrap_err()).collect();
    insta::assert_snapshot!(messages.join("\n"));
}

#[test]
fn shape_arithmetic_is_followed_by_name() {
    let b = Builder::new();
    let x = b.input("x", Fact::new(DType::F32, dims!["n", "s", 12]));
    let size = |axis: i64| x.shape().apply_with(OpKind::Gather, Tensor::scalar(axis)).unsqueeze(&[0]);
    let sizes = [size(0) * size(1), size(2) / 4.0, b.constant(Tensor::vector([-1i64]))];
    let reshaped = x.apply_with(OpKind::Reshape, b.op(Op::new(OpKind::Concat).with("axis", 0), sizes));
    assert_eq!(reshaped.fact().to_string(), "f32[n*s, 3, 4]");
    assert_eq!(sizes[1].constant(), Some(Tensor::vector([3i64])));
}

#[test]
fn fixing_an_input_fixes_what_follows() {
    let mut graph = network();
    assert!(graph.set_input_shape("image", &[5, 3, 8, 8]).is_err());
    graph.set_input_shape("image", &[5, 1, 8, 8]).unwrap();
    assert_eq!(graph.value_named("scores").unwrap().fact().sizes(), Some(vec![5, 4]));
}
