//! Transposes around ops that work in any layout.

use regraft_graph::{Expr, Op, OpKind};
use regraft_passes::simplify;

use crate::check::Expect::{Fires, Ignores};
use crate::check::{check, count};
use crate::samples::{build, build_at, conv, input, weight, with_lists};

/// A Conv as a channels-last exporter writes it.
fn wrapped<'b>(x: Expr<'b>, name: &str) -> Expr<'b> {
    conv(x.transpose(&[0, 3, 1, 2]), name, 4).transpose(&[0, 2, 3, 1])
}

#[test]
fn only_the_outermost_transposes_stay() {
    let residual = build(|b| {
        let x = (wrapped(input(b, &[1, 5, 6, 3]), "stem") + weight(b, "shift", &[4])).relu();
        let block = wrapped(x, "block") * x.reduce(OpKind::ReduceMean, &[1, 2], true).sigmoid() + x;
        wrapped(with_lists(block, OpKind::Pad, &[&[0, 1, 0, 0, 0, 0, 2, 0]]), "head")
    });
    let joined = build_at(13, |b| {
        let x = wrapped(input(b, &[1, 5, 6, 3]), "stem");
        let parts = [x.softmax(), with_lists(x, OpKind::Slice, &[&[1], &[3], &[-1]])];
        wrapped(b.op(Op::new(OpKind::Concat).with("axis", 3), parts), "head")
    });
    let pooled = build(|b| wrapped(input(b, &[1, 5, 6, 3]), "stem").relu().mean(&[1, 2]));
    for (name, graph, left) in [("residual", residual, 2), ("joined", joined, 2), ("pooled", pooled, 1)] {
        let simple = check(&format!("layout_{name}"), &graph, simplify, Fires("cancel-transposes"));
        assert_eq!(count(&simple, OpKind::Transpose), left, "{name}");
    }
}

#[test]
fn a_transpose_that_could_only_move_stays() {
    let graph = build(|b| input(b, &[2, 3]).transpose(&[1, 0]).relu());
    check("layout_kept", &graph, simplify, Ignores);
}
