//! Raising the opset keeps each op's meaning.

use regraft_graph::{Attr, Graph, Op, OpKind};
use regraft_passes::raise_opset;

use crate::check::Expect::{Fires, FiresUnrun, Ignores};
use crate::check::{check, refusal};
use crate::samples::{build_at, input};

fn op(name: &str) -> Op {
    Op::new(OpKind::parse("", name))
}

fn alone(opset: i64, op: Op) -> Graph {
    build_at(opset, |b| input(b, &[2, 1, 3, 4]).apply(op))
}

#[test]
fn ops_that_changed_their_form_are_rewritten() {
    let (runs, opaque) = (Fires("raise-opset"), FiresUnrun("raise-opset"));
    for (name, from, op, expect) in [
        ("softmax_last", 11, op("Softmax").with("axis", 3), runs),
        ("softmax_flattening", 11, op("Softmax"), runs),
        ("log_softmax", 9, op("LogSoftmax").with("axis", -2), runs),
        ("squeeze", 11, op("Squeeze").with("axes", [1]), runs),
        ("unsqueeze", 12, op("Unsqueeze").with("axes", [0, -1]), runs),
        ("reduce_sum", 11, op("ReduceSum").with("axes", [2]), runs),
        ("reduce_mean", 17, op("ReduceMean").with("axes", [0, 3]).with("keepdims", false), runs),
        ("slice", 9, op("Slice").with("starts", [1]).with("ends", [-1]).with("axes", [3]), runs),
        ("clip", 10, op("Clip").with("min", -0.5f32).with("max", 0.25f32), runs),
        ("clip_above", 10, op("Clip").with("max", 0.25f32), runs),
        ("dropout", 10, op("Dropout").with("ratio", 0.3f32), runs),
        ("pad", 10, op("Pad").with("pads", [0, 0, 1, 1, 0, 0, 1, 1]).with("value", 2f32), opaque),
        ("split", 11, op("Split").with("axis", 1), opaque),
        ("upsample", 7, op("Upsample").with("scales", Attr::Floats(vec![1.0, 1.0, 2.0, 2.0])), opaque),
    ] {
        let raised =
            check(&format!("raise_{name}"), &alone(from, op), |graph| raise_opset(graph, 21), expect);
        assert_eq!(raised.opset(), 21, "{name}");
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
        (6, 13, "Relu", "only opsets 7 to 23 can be converted"),
        (13, 99, "Relu", "only opsets 7 to 23 can be converted"),
        (18, 21, "GroupNormalization", "node `y`: GroupNormalization changed its meaning in opset 21"),
    ] {
        let error = refusal(&alone(from, op(name)), |graph| raise_opset(graph, to));
        assert_eq!(error, format!("cannot go from opset {from} to {to}: {cause}"));
    }
}
