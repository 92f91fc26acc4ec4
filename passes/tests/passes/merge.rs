//! Nodes that do nothing, chains, shape arithmetic, equal work, and decided branches.

use regraft_graph::def::{AttrDef, TensorDef};
use regraft_graph::{Builder, DType, Expr, Fact, Graph, Op, OpKind, Tensor, dims};
use regraft_passes::optimize;
use regraft_runtime::{Interpreter, random_inputs};

use crate::check::check_optimize;
use crate::samples::{build, build_at, conv, in_branches, input, weight, with_lists};

fn sequence(b: &Builder) -> Expr<'_> {
    b.input("x", Fact::new(DType::F32, dims!["batch", "length", 6]))
}

fn size(x: Expr<'_>, axis: i64) -> Expr<'_> {
    x.shape().apply_with(OpKind::Gather, Tensor::scalar(axis)).unsqueeze(&[0])
}

fn concat<'b, const N: usize>(parts: [Expr<'b>; N]) -> Expr<'b> {
    parts[0].builder().op(Op::new(OpKind::Concat).with("axis", 0), parts)
}

fn slice(x: Expr<'_>, [start, end, axis, step]: [i64; 4]) -> Expr<'_> {
    with_lists(x, OpKind::Slice, &[&[start], &[end], &[axis], &[step]])
}

fn pad<'b>(x: Expr<'b>, mode: &str, pads: &[i64]) -> Expr<'b> {
    with_lists(x, Op::new(OpKind::Pad).with("mode", mode), &[pads])
}

#[test]
fn nodes_that_return_their_input_go() {
    let moves = build(|b| {
        let x = slice(sequence(b).reshape(&[0, 0, 6]).transpose(&[0, 1, 2]), [0, i32::MAX.into(), 1, 1]);
        concat([with_lists(pad(x, "reflect", &[0; 6]), OpKind::Expand, &[&[1, 6]])]).relu()
    });
    let arithmetic = build(|b| ((0.0 + sequence(b)) * Tensor::vector([1f32; 6]) / 1.0 - 0.0).relu());
    check_optimize([
        ("no_op_moves", moves, "remove-identity", 1),
        ("no_op_arithmetic", arithmetic, "remove-neutral", 1),
        ("kept_reversal", build(|b| slice(input(b, &[3]), [-1, i64::MIN, 0, -1])), "merge-integers", 1),
        ("kept_cut_of_open_axis", build(|b| slice(sequence(b), [0, 512, 1, 1])), "merge-integers", 1),
        ("kept_widening_zero", build(|b| input(b, &[2, 1]) + Tensor::vector([0f32; 3])), "", 1),
        ("kept_zero_minus", build(|b| 0.0 - input(b, &[2])), "", 1),
    ]);
}

#[test]
fn a_chain_becomes_one_node() {
    let old_slice =
        |axis: i64| Op::new(OpKind::Slice).with("starts", [1]).with("ends", [3]).with("axes", [axis]);
    let old_slices = build_at(9, |b| input(b, &[4, 5, 6]).apply(old_slice(0)).apply(old_slice(2)));
    let slices = build(|b| slice(slice(slice(sequence(b), [2, 9, 1, 1]), [1, 99, 1, 2]), [-1, 0, 2, -2]));
    let pads = build(|b| pad(pad(input(b, &[2, 3]), "constant", &[0, 1, 2, 0]), "constant", &[1, 1, 0, 0]));
    let expands = build(|b| {
        with_lists(with_lists(input(b, &[1, 1]), OpKind::Expand, &[&[1, 3]]), OpKind::Expand, &[&[2, 3]])
    });
    let concats = build(|b| {
        let x = input(b, &[2]);
        concat([concat([x, weight(b, "w", &[3])]), weight(b, "empty", &[0]), x])
    });
    check_optimize([
        ("casts", build(|b| sequence(b).cast(DType::F64).cast(DType::F16)), "merge-casts", 1),
        (
            "transposes",
            build(|b| sequence(b).transpose(&[1, 2, 0]).transpose(&[0, 2, 1])),
            "merge-transposes",
            1,
        ),
        ("reshapes", build(|b| sequence(b).reshape(&[0, 0, 2, 3]).reshape(&[0, -1])), "merge-reshapes", 1),
        ("unsqueezes", build(|b| sequence(b).unsqueeze(&[1]).unsqueeze(&[0, 3])), "merge-reshapes", 1),
        ("scales", build(|b| sequence(b) * 3.0 / weight(b, "w", &[6])), "merge-scales", 1),
        ("relus", build(|b| sequence(b).relu().relu()), "merge-relus", 1),
        ("slices", slices, "merge-slices", 1),
        ("old_slices", old_slices, "merge-slices", 1),
        ("pads", pads, "merge-pads", 1),
        ("expands", expands, "merge-expands", 1),
        ("concats", concats, "merge-concats", 1),
    ]);
}

#[test]
fn a_chain_that_loses_something_stays() {
    let mirrors = build(|b| pad(pad(input(b, &[4]), "reflect", &[1, 2]), "reflect", &[2, 1]));
    let crop = build(|b| pad(pad(input(b, &[4]), "constant", &[-1, 0]), "constant", &[1, 0]));
    check_optimize([
        ("kept_rounding_casts", build(|b| sequence(b).cast(DType::F16).cast(DType::F32)), "", 2),
        ("kept_truncating_casts", build(|b| sequence(b).cast(DType::I64).cast(DType::F32)), "", 2),
        ("kept_extreme_scales", build(|b| sequence(b) * 1e-30 * 1e-20), "", 2),
        (
            "kept_flatten_of_a_batch_that_may_be_empty",
            build(|b| sequence(b).unsqueeze(&[3]).apply(OpKind::Flatten)),
            "",
            2,
        ),
        ("kept_mirrors", mirrors, "", 2),
        ("kept_crop_and_pad", crop, "", 2),
    ]);
}

#[test]
fn shape_arithmetic_folds_while_axes_stay_open() {
    fn reshaped<'b>(b: &'b Builder, shape: impl FnOnce(Expr<'b>) -> Expr<'b>) -> Expr<'b> {
        let x = sequence(b).relu();
        x.apply_with(OpKind::Reshape, shape(x))
    }
    fn list<'b>(x: Expr<'b>, list: &[i64]) -> Expr<'b> {
        x.builder().constant(Tensor::vector(list))
    }
    let heads = build(|b| reshaped(b, |x| concat([size(x, 0), size(x, 1), list(x, &[2, 3])])));
    let rows = build(|b| reshaped(b, |x| concat([size(x, 0) * size(x, 1), size(x, 2)])));
    let swapped = build(|b| reshaped(b, |x| concat([size(x, 1), size(x, 0), list(x, &[6])])));
    let same_size = build(|b| {
        let x = sequence(b);
        size(x, 1) + size(x.exp().transpose(&[1, 0, 2]), 0)
    });
    check_optimize([
        ("shape_of_heads", heads, "fold-shape", 2),
        ("shape_of_rows", rows, "fold-shape", 2),
        ("shape_with_two_moved_axes", swapped, "keep-gathered-axis", 6),
        ("same_size", same_size, "merge-nodes", 3),
    ]);
}

#[test]
fn equal_work_is_done_once() {
    let twins = build(|b| {
        let x = sequence(b);
        (x + 2.0).tanh() * (2.0 + x).tanh()
    });
    let weights = build(|b| conv(conv(input(b, &[1, 2, 4, 4]), "layer", 2).relu(), "layer", 2));
    let other_axis = build(|b| {
        let x = input(b, &[3, 3]);
        x.apply(Op::new(OpKind::Softmax).with("axis", 0)) + x.apply(Op::new(OpKind::Softmax).with("axis", 1))
    });
    let random = build(|b| {
        let (x, kind) = (sequence(b), OpKind::parse("", "RandomUniformLike"));
        x.apply(kind.clone()) - x.apply(kind)
    });
    check_optimize([
        ("twins", twins, "merge-nodes", 3),
        ("equal_weights", weights, "merge-weights", 3),
        ("kept_other_attributes", other_axis, "", 3),
        ("kept_random_twins", random, "", 3),
        ("kept_twins_in_two_branches", in_branches(&build(|b| sequence(b).exp().tanh()), 1), "", 4),
    ]);
}

#[test]
fn an_if_with_a_known_condition_becomes_its_branch() {
    let inner = in_branches(&build(|b| input(b, &[2]).exp().tanh().relu()), 1);
    let mut def = inner.to_def();
    def.main.inputs.pop();
    let tensor = Tensor::scalar(false);
    def.main.constants.push(TensorDef { name: "condition".into(), tensor, residue: Default::default() });
    check_optimize([("decided_branch", Graph::from_def(def).unwrap(), "inline-branch", 3)]);
}

#[test]
fn a_loop_may_outgrow_the_sizes_that_its_body_declares() {
    let body = Builder::new();
    body.input("round", Fact::shaped(DType::I64, Some(Vec::new())));
    let going = body.input("going", Fact::shaped(DType::Bool, Some(Vec::new())));
    let list = body.input("list", Fact::new(DType::F32, [2]));
    body.output("going_on", going.apply(OpKind::Identity));
    body.output("longer", concat([list, list]));
    body.output("length", list.apply(OpKind::Size));
    let mut def = build(|b| {
        let inputs = [Some(b.constant(Tensor::scalar(3i64))), None, Some(input(b, &[2]))];
        b.op_with_outputs(OpKind::parse("", "Placeholder"), inputs, 2)[1]
    })
    .to_def();
    def.main.nodes[0].op = "Loop".into();
    def.main.nodes[0]
        .attrs
        .push(("body".into(), AttrDef::Graph(body.finish().unwrap().to_def().main.into())));

    let mut graph = Graph::from_def(def).unwrap();
    optimize(&mut graph).unwrap();
    let outputs = Interpreter::new(&graph).run(&random_inputs(&graph, 1, 0).unwrap()).unwrap();
    assert_eq!(outputs["y"], Tensor::vector([2i64, 4, 8]));
}
