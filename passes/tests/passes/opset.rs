//! Raising the opset keeps each op's meaning.

use regraft_graph::{Attr, Graph, Op, OpKind, Tensor};
use regraft_passes::raise_opset;

use crate::check::Expect::{Fires, FiresUnrun, Ignores};
use crate::check::{check, refusal};
use crate::samples::{build_at, input, weight};

fn op(name: &str) -> Op {
    Op::new(OpKind::parse("", name))
}

fn alone(opset: i64, op: Op) -> Graph {
    build_at(opset, |b| input(b, &[2, 1, 3, 4]).apply(op))
}

#[test]
fn ops_that_changed_their_form_are_rewritten() {
    for (name, from, op) in [
        ("softmax_last", 11, op("Softmax").with("axis", 3)),
        ("softmax_flattening", 11, op("Softmax")),
        ("log_softmax", 9, op("LogSoftmax").with("axis", -2)),
        ("squeeze", 11, op("Squeeze").with("axes", [1])),
        ("unsqueeze", 12, op("Unsqueeze").with("axes", [0, -1])),
        ("reduce_sum", 11, op("ReduceSum").with("axes", [2])),
        ("reduce_mean", 17, op("ReduceMean").with("axes", [0, 3]).with("keepdims", false)),
        ("slice", 9, op("Slice").with("starts", [1]).with("ends", [-1]).with("axes", [3])),
        ("clip", 10, op("Clip").with("min", -0.5f32).with("max", 0.25f32)),
        ("clip_above", 10, op("Clip").with("max", 0.25f32)),
        ("dropout", 10, op("Dropout").with("ratio", 0.3f32)),
        ("pad", 10, op("Pad").with("pads", [0, 0, 1, 1, 0, 0, 1, 1]).with("value", 2f32)),
        ("split", 11, op("Split").with("axis", 1)),
        ("image_scaler", 8, op("ImageScaler").with("scale", 2f32).with("bias", Attr::Floats(vec![0.5]))),
        ("crop", 8, op("Crop").with("border", [1, 0, 1, 1])),
        ("upsample", 7, op("Upsample").with("scales", Attr::Floats(vec![1.0, 1.0, 2.0, 2.0]))),
    ] {
        let raised = check(
            &format!("raise_{name}"),
            &alone(from, op),
            |graph| raise_opset(graph, 21),
            Fires("raise-opset"),
        );
        assert_eq!(raised.opset(), 21, "{name}");
    }
}

#[test]
fn a_group_norm_gets_a_scale_for_each_channel() {
    let graph = build_at(18, |b| {
        let inputs = [input(b, &[2, 6, 3]), weight(b, "scale", &[2]), weight(b, "bias", &[2])];
        b.op(op("GroupNormalization").with("num_groups", 2), inputs)
    });
    check("raise_group_norm", &graph, |graph| raise_opset(graph, 29), Fires("raise-opset"));
}

#[test]
fn a_resize_keeps_its_rounding() {
    let resize = |scales: [f32; 2]| {
        build_at(10, |b| input(b, &[5, 7]).apply_with(op("Resize"), Tensor::vector(scales)))
    };
    check("raise_shrink", &resize([1.0, 0.6]), |graph| raise_opset(graph, 13), Fires("raise-opset"));
    check("raise_both_ways", &resize([1.5, 0.6]), |graph| raise_opset(graph, 13), Fires("raise-opset"));
    for mode in ["nearest", "linear"] {
        let resize = op("Resize").with("coordinate_transformation_mode", "tf_half_pixel_for_nn");
        let graph = build_at(11, |b| {
            let [crop, scales] = [&[][..], &[1f32, 1.5]].map(|list| b.constant(Tensor::vector(list)));
            b.op(resize.with("mode", mode), [input(b, &[5, 6]), crop, scales])
        });
        check(&format!("raise_tf_{mode}"), &graph, |graph| raise_opset(graph, 13), Fires("raise-opset"));
    }
}

#[test]
fn a_mask_that_nothing_reads_goes() {
    let graph = build_at(9, |b| b.op_with_outputs(OpKind::Dropout, [input(b, &[2])], 2)[0]);
    check("raise_unread_mask", &graph, |graph| raise_opset(graph, 13), Fires("raise-opset"));
    let graph = build_at(9, |b| b.op_with_outputs(OpKind::Dropout, [input(b, &[2])], 2)[1]);
    let error = refusal(&graph, |graph| raise_opset(graph, 13));
    assert!(error.ends_with("Dropout changed its meaning in opset 10"), "{error}");
}

#[test]
fn signals_keep_their_axis_and_their_window() {
    let spectrum = build_at(17, |b| input(b, &[2, 4, 3, 1]).apply(OpKind::DFT));
    let window =
        build_at(17, |b| input(b, &[5]) * b.constant(Tensor::scalar(5i64)).apply(OpKind::HammingWindow));
    for (name, graph) in [("raise_dft", spectrum), ("raise_hamming", window)] {
        check(name, &graph, |graph| raise_opset(graph, 29), Fires("raise-opset"));
    }
}

#[test]
fn an_opset_is_never_lowered() {
    let graph = check("raise_nothing", &alone(18, op("Softmax")), |graph| raise_opset(graph, 13), Ignores);
    assert_eq!(graph.opset(), 18);
}

#[test]
fn what_cannot_be_converted_is_refused() {
    for (from, to, name, cause) in [
        (6, 13, "Relu", "only opsets 7 to 29 can be converted"),
        (13, 99, "Relu", "only opsets 7 to 29 can be converted"),
        (8, 13, "Scan", "node `y`: Scan changed its meaning in opset 9"),
    ] {
        let error = refusal(&alone(from, op(name)), |graph| raise_opset(graph, to));
        assert_eq!(error, format!("cannot go from opset {from} to {to}: {cause}"));
    }
}

#[test]
fn an_op_that_regraft_cannot_compute_is_rewritten_too() {
    let graph = alone(11, op("Hardmax").with("axis", 3));
    check("raise_hardmax", &graph, |graph| raise_opset(graph, 13), FiresUnrun("raise-opset"));
}
