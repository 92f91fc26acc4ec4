//! The ops of detectors and of speech models, fused ops and random ones. `tests/judge/ops.py` has many more forms.

use regraft_graph::{DType, Fact, Op, OpKind, Tensor};
use regraft_runtime::{Difference, Interpreter, Tensors, Tolerance, random_inputs};

use crate::plain::{check, ints, op, ramp, row, run};
use crate::samples::{build, floats, input};

#[test]
fn boxes_are_chosen_and_sampled() {
    let boxes = floats(&[1, 3, 4], &[0.0, 0.0, 2.0, 2.0, 0.0, 0.5, 2.0, 2.5, 5.0, 5.0, 6.0, 6.0]);
    let suppress = |overlap, least| {
        vec![boxes.clone(), floats(&[1, 1, 3], &[0.8, 0.9, 0.2]), ints(&[9]), row(&[overlap]), row(&[least])]
    };
    let chosen = |boxes: &[i64]| Tensor::from_fn(&[boxes.len(), 3], |i| [0, 0, boxes[i / 3]][i % 3]);
    let region = vec![ramp(&[1, 1, 2, 2]), floats(&[1, 4], &[0.0, 0.0, 2.0, 2.0]), ints(&[0])];
    let grid = floats(&[1, 1, 3, 2], &[0.0, 0.0, 1.0, -1.0, 3.0, 3.0]);
    check([
        (op("NonMaxSuppression"), suppress(0.5, 0.0), chosen(&[1, 2])),
        (op("NonMaxSuppression"), suppress(0.7, 0.3), chosen(&[1, 0])),
        (op("NonMaxSuppression"), suppress(0.5, 1.0), chosen(&[])),
        (op("RoiAlign").with("output_width", 2), region, floats(&[1, 1, 1, 2], &[2.0, 3.0])),
        (
            op("GridSample").with("align_corners", true),
            vec![ramp(&[1, 1, 2, 2]), grid],
            floats(&[1, 1, 1, 3], &[2.5, 2.0, 0.0]),
        ),
    ]);
}

#[test]
fn a_spectrum_is_that_of_each_frame() {
    let signal = floats(&[1, 6], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    let got = run(&op("STFT"), &[signal, Tensor::scalar(2i64), row(&[1.0; 4])]).unwrap();
    let want = floats(&[1, 2, 3, 2], &[10.0, 0.0, -2.0, 2.0, -2.0, 0.0, 18.0, 0.0, -2.0, 2.0, -2.0, 0.0]);
    assert!(Difference::between("y", &want, &got, Tolerance::default()).agrees, "{:?}", got.to_floats());
}

#[test]
fn a_fused_op_runs_although_its_rank_shows_only_in_the_run() {
    let graph = build(|b| {
        let x = b.input("x", Fact::shaped(DType::F32, None));
        b.op(Op::new(OpKind::MultiHeadAttention).with("num_heads", 1), [x * 0.0, x, x])
    });
    // Queries of 0 weigh all values alike.
    let outputs = Interpreter::new(&graph).run(&Tensors::from([("x".into(), ramp(&[1, 2, 2]))])).unwrap();
    assert_eq!(outputs["y"], floats(&[1, 2, 2], &[2.0, 3.0, 2.0, 3.0]));
}

#[test]
fn a_setting_that_an_expansion_lacks_is_not_ignored() {
    let fused = Op::new(OpKind::MicrosoftAttention).with("num_heads", 1).with("do_rotary", true);
    let error = run(&fused, &[ramp(&[1, 2, 2]), ramp(&[2, 6]), ramp(&[6])]).unwrap_err();
    assert!(error.is_unsupported() && error.to_string().contains("do_rotary"), "{error}");
}

#[test]
fn random_nodes_draw_apart_from_each_other_and_alike_in_each_copy() {
    let graph = build(|b| {
        let x = input(b, "x", &[4000]);
        let noise = || x.apply(Op::new(OpKind::RandomNormalLike).with("scale", 3f32));
        noise() - noise()
    });
    let inputs = random_inputs(&graph, 1, 0).unwrap();
    let [a, b] = [&graph, &graph.copy()].map(|graph| Interpreter::new(graph).run(&inputs).unwrap());
    assert_eq!(a, b);
    let variance = a["y"].to_floats().unwrap().iter().map(|x| x * x).sum::<f64>() / 4000.0;
    assert!((16.5..19.5).contains(&variance), "{variance}");
}

#[test]
fn odd_shapes_and_types_go_as_in_onnxruntime() {
    let pool = op("MaxPool").with("kernel_shape", [3]).with("strides", [2]).with("ceil_mode", true);
    let norm = [&[1.0, 3.0][..], &[2.0], &[1.0], &[1.0], &[4.0]].map(row).into();
    let nibbles = Tensor::from_ints(DType::I4, &[3], &[2, -2, 0]).unwrap();
    check([
        (pool, vec![ramp(&[1, 1, 2])], floats(&[1, 1, 1], &[2.0])),
        (op("BatchNormalization").with("epsilon", 0f32), norm, row(&[1.0, 3.0])),
        (op("Cast").with("to", DType::I4.code()), vec![row(&[1.7, -1.6, 0.4])], nibbles),
    ]);
}
