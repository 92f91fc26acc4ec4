//! A patch that changes sizes carries them through to the outputs.

use regraft_graph::{Builder, DType, Dim, Fact, Graph, OpKind, dims};

use crate::{edit, value};

fn fixed() -> Graph {
    let b = Builder::new();
    let x = b.input("x", Fact::new(DType::F32, [1, 2]));
    b.output("y", x.relu().named("hidden").transpose(&[1, 0]));
    b.output("same", x);
    b.output("total", x.sum(&[0]));
    b.finish().unwrap()
}

fn declared(graph: &Graph) -> Vec<String> {
    graph.outputs().map(|output| output.declared.to_string()).collect()
}

#[test]
fn later_values_and_outputs_follow_an_input_that_is_opened() {
    for batch in [Dim::from("N"), Dim::Unknown] {
        let mut graph = fixed();
        let open = Fact::new(DType::F32, [batch.clone(), Dim::Fixed(2)]);
        edit(&mut graph, "x", |_, x, patch| patch.replace(x, patch.input("open", open.clone()))).unwrap();
        assert_eq!(value(&graph, "hidden").fact().declarable(), open);
        assert_eq!(declared(&graph), [format!("f32[2, {batch}]"), open.to_string(), "f32[2]".into()]);
    }
}

#[test]
fn they_also_follow_one_node_that_is_rewired() {
    let mut graph = fixed();
    edit(&mut graph, "hidden", |_, hidden, patch| {
        let open = patch.input("open", Fact::new(DType::F32, dims!["N", 2]));
        patch.rewire(hidden.producer().unwrap(), 0, -open);
    })
    .unwrap();
    assert_eq!(declared(&graph), ["f32[2, N]", "f32[1, 2]", "f32[2]"]);
}

#[test]
fn an_op_of_unknown_shape_leaves_the_declared_ones_alone() {
    let mut graph = fixed();
    edit(&mut graph, "hidden", |_, hidden, patch| {
        patch.insert_after(hidden, patch.value(hidden).apply(OpKind::parse("com.example", "Any")));
    })
    .unwrap();
    assert_eq!(declared(&graph), declared(&fixed()));
}
