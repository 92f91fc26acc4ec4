//! Taking the layers out of fused ops.

use regraft_graph::{DType, Fact, Op, OpKind};
use regraft_passes::{Layer, expose_layers};

use crate::check::Expect::{Fires, Ignores};
use crate::check::check;
use crate::samples::{build, input, weight};

#[test]
fn weights_end_up_in_layers_and_the_rest_stays_fused() {
    let attention = build(|b| {
        let op = Op::new(OpKind::MicrosoftAttention).with("num_heads", 2);
        b.op(op, [input(b, &[2, 3, 4]), weight(b, "qkv", &[4, 12]), weight(b, "bias", &[12])])
    });
    let conv = build(|b| {
        let op = Op::new(OpKind::FusedConv).with("activation", "Relu");
        b.op(op, [input(b, &[1, 2, 3, 3]), weight(b, "kernel", &[4, 2, 1, 1])])
    });
    for (name, graph) in [("attention", attention), ("conv", conv)] {
        let exposed = check(&format!("exposed_{name}"), &graph, expose_layers, Fires("expose-layers"));
        assert_eq!([&graph, &exposed].map(|graph| Layer::all(graph).count()), [0, 1], "{name}");
    }
}

#[test]
fn a_fused_product_of_two_activations_stays() {
    let graph = build(|b| {
        let other = b.input("other", Fact::new(DType::F32, [5, 4]));
        input(b, &[3, 4]).apply_with(Op::new(OpKind::FusedMatMul).with("transB", true), other)
    });
    check("kept_fused_product", &graph, expose_layers, Ignores);
}
