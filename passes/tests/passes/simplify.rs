//! Constants, identities and dead code.

use regraft_graph::{DType, Fact, Op, OpKind, Tensor, dims};
use regraft_passes::simplify;

use crate::check::Expect::{Declines, Fires, Ignores};
use crate::check::{check, count};
use crate::samples::{build, in_branches, input, weight};

#[test]
fn needless_nodes_go() {
    let identities = build(|b| {
        let same_type = Op::new(OpKind::Cast).with("to", DType::F32.code());
        input(b, &[2, 3]).apply(OpKind::Identity).apply(same_type).relu().apply(OpKind::Dropout)
    });
    let constants = build(|b| input(b, &[2, 3]) * (weight(b, "w", &[3, 2]).transpose(&[1, 0]).exp() + 1.0));
    let dead_code = build(|b| {
        let x = input(b, &[2, 3]);
        x.exp().sqrt();
        x.relu()
    });
    let switch = build(|b| {
        let x = input(b, &[2, 3]);
        b.constant(Tensor::scalar(false)).switch(x.exp(), x.relu())
    });
    let cast_like = build(|b| {
        let x = input(b, &[2, 3]);
        x + b.constant(Tensor::scalar(2i64)).apply_with(OpKind::CastLike, x)
    });
    let known_size = build(|b| {
        let x = b.input("x", Fact::new(DType::F32, dims!["batch", 3]));
        x * x.shape().apply_with(OpKind::Gather, Tensor::scalar(1i64)).cast(DType::F32)
    });
    for (name, graph, rule) in [
        ("identities", identities, "remove-identity"),
        ("constants", constants, "fold-constant"),
        ("dead_code", dead_code, "remove-dead-code"),
        ("switch", switch, "remove-identity"),
        ("cast_like", cast_like, "resolve-cast-like"),
        ("known_size", known_size, "fold-constant"),
    ] {
        assert_eq!(
            check(&format!("simplify_{name}"), &graph, simplify, Fires(rule)).nodes().len(),
            1,
            "{name}"
        );
    }
}

#[test]
fn an_output_that_is_an_input_keeps_both_names() {
    let graph = build(|b| input(b, &[2]).apply(OpKind::Identity));
    let simple = check("simplify_pass_through", &graph, simplify, Fires("remove-identity"));
    assert_eq!(
        simple.outputs().map(|output| (output.name, output.value.name())).collect::<Vec<_>>(),
        [("y", "x")]
    );
}

#[test]
fn what_may_change_or_says_how_to_quantize_stays() {
    let variable = build(|b| b.variable("v", Tensor::scalar(1f32)).exp());
    let open_size = build(|b| b.input("x", Fact::new(DType::F32, dims!["batch", 3])).shape());
    let unknown_op = build(|b| weight(b, "w", &[2]).apply(OpKind::parse("com.example", "Mystery")));
    let random = build(|b| weight(b, "w", &[2]).apply(OpKind::RandomUniformLike));
    let dequantize = build(|b| {
        b.constant(Tensor::vector([1i8, 2])).apply_with(OpKind::DequantizeLinear, Tensor::scalar(0.5f32))
    });
    let training_dropout = build(|b| {
        let settings = [Tensor::scalar(0.5f32), Tensor::scalar(true)].map(|setting| b.constant(setting));
        b.op(OpKind::Dropout, [input(b, &[2]), settings[0], settings[1]])
    });
    for (name, graph) in [
        ("variable", variable),
        ("open_size", open_size),
        ("unknown_op", unknown_op),
        ("random", random),
        ("dequantize", dequantize),
        ("training_dropout", training_dropout),
    ] {
        check(&format!("kept_{name}"), &graph, simplify, Ignores);
    }
}

#[test]
fn a_constant_that_would_swell_the_file_stays_a_node() {
    let graph = build(|b| b.constant(Tensor::vector([256i64, 256])).apply(OpKind::ConstantOfShape));
    check("kept_large_fill", &graph, simplify, Declines("its result would add 262128 bytes to the file"));
}

#[test]
fn a_weight_keeps_the_narrow_type_that_it_is_stored_in() {
    for dtype in [DType::F16, DType::I8] {
        let graph = build(|b| {
            let stored = b.constant(Tensor::from_fn(&[8, 8], |i| i as f32).cast(dtype).unwrap());
            input(b, &[2, 8]).matmul(stored.cast(DType::F32) * 0.5)
        });
        let reason = Declines("it would store a weight in a wider type");
        check(&format!("kept_{dtype}_weight"), &graph, regraft_passes::optimize, reason);
    }
}

#[test]
fn an_outer_value_that_only_a_subgraph_reads_is_alive() {
    let graph = in_branches(&build(|b| input(b, &[2]).exp().apply(OpKind::Identity).relu()), 1);
    let simple = check("simplify_branches", &graph, simplify, Fires("remove-identity"));
    assert_eq!([OpKind::Exp, OpKind::Identity].map(|kind| count(&simple, kind)), [1, 0]);
}
