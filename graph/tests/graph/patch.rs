//! A patch is committed whole, or leaves the graph as it was. `edit` checks that for each one.

use proptest::prelude::*;
use regraft_graph::{Builder, DType, Error, Graph, OpKind, Patch, Tensor, Value};

use crate::samples::{branching, chain, network, vector};
use crate::{edit, nodes, quick, replace, try_apply, value};

#[test]
fn a_replacement_inherits_the_name_and_leaves_nothing_unread() {
    let mut graph = chain();
    edit(&mut graph, "b", |graph, b, patch| {
        let x = patch.value(value(graph, "x"));
        x.sqrt();
        patch.replace(b, x.abs().tanh());
    })
    .unwrap();
    assert_eq!(nodes(&graph), ["b/abs = Abs(x)", "b = Tanh(b/abs)", "y = Exp(b)"]);
}

#[test]
fn a_node_put_in_front_of_an_output_leaves_both_names() {
    let mut graph = chain();
    edit(&mut graph, "y", |_, y, patch| patch.insert_after(y, patch.value(y).abs())).unwrap();
    assert_eq!(nodes(&graph)[2..], ["y = Exp(b)", "y/abs = Abs(y)"]);
    assert_eq!(graph.value_named("y").unwrap().name(), "y/abs");
}

#[test]
fn one_rebuilt_node_gets_the_name_and_only_if_the_old_one_goes() {
    let names = |keep_old: bool| {
        let mut graph = chain();
        edit(&mut graph, "a", |_, a, patch| {
            let node = a.producer().unwrap();
            let rebuilt = || patch.rebuild(node, OpKind::Abs.into(), patch.inputs_of(node));
            patch.replace(a, rebuilt() + if keep_old { patch.value(a) } else { rebuilt() });
        })
        .unwrap();
        graph
            .nodes()
            .filter(|node| node.name() == Some("A"))
            .map(|node| node.kind().clone())
            .collect::<Vec<_>>()
    };
    assert_eq!((names(false), names(true)), (vec![OpKind::Abs], vec![OpKind::Relu]));
}

#[test]
fn collections_and_updates_follow_a_replacement_but_not_an_insertion() {
    let mut graph = network();
    graph.collect("summaries", value(&graph, "add").id()).unwrap();
    let readers = |graph: &Graph| {
        let (member, update) =
            (graph.collection("summaries").next().unwrap(), graph.updates().next().unwrap());
        [member, update.value].map(|value| value.producer().unwrap().kind().clone())
    };
    edit(&mut graph, "add", |_, old, patch| patch.insert_after(old, patch.value(old).abs())).unwrap();
    assert_eq!(readers(&graph), [OpKind::Add, OpKind::Add]);
    edit(&mut graph, "add", |graph, old, patch| patch.replace(old, patch.value(value(graph, "step")) * 2.0))
        .unwrap();
    assert_eq!(readers(&graph), [OpKind::Mul, OpKind::Mul]);

    edit(&mut graph, "step", |_, old, patch| patch.replace(old, patch.value(old).abs())).unwrap();
    assert_eq!(graph.updates().next().unwrap().variable.name(), "step");
}

#[test]
fn what_is_known_downstream_follows_a_replaced_constant() {
    let b = Builder::new();
    let weight = b.constant(Tensor::vector([1f32, 2.0])).named("weight");
    b.output("y", weight.apply(OpKind::Identity).reshape(&[2, 1]));
    let mut graph = b.finish().unwrap();
    let known = |graph: &Graph| value(graph, "y").constant().map(|tensor| tensor.to_floats().unwrap());

    edit(&mut graph, "weight", |_, old, patch| {
        patch.replace(old, patch.constant(Tensor::vector([3f32, 4.0])))
    })
    .unwrap();
    assert_eq!(known(&graph), Some(vec![3.0, 4.0]));
    edit(&mut graph, "weight", |_, old, patch| {
        patch.replace(old, patch.variable("v", Tensor::vector([0f32; 2])))
    })
    .unwrap();
    assert_eq!(known(&graph), None);
}

#[test]
fn a_cycle_is_rolled_back_with_the_edits_before_it() {
    let mut graph = chain();
    assert!(matches!(replace(&mut graph, "a", "y"), Err(Error::Cycle(_))));
    let result = edit(&mut graph, "a", |graph, a, patch| {
        let (b, y) = (value(graph, "b"), value(graph, "y"));
        patch.insert_after(b, patch.value(b) + 1.0);
        patch.collect("new", patch.value(a));
        patch.rewire(a.producer().unwrap(), 0, patch.value(y).abs());
    });
    assert!(matches!(result, Err(Error::Cycle(_))));
}

#[test]
fn added_slots_are_rolled_back_too() {
    let result = edit(&mut chain(), "a", |graph, a, patch| {
        let inputs =
            [patch.input_of(a.producer().unwrap(), 0).ok(), None, Some(patch.constant(Tensor::scalar(6f32)))];
        patch.redefine(a.producer().unwrap(), OpKind::Clip.into(), inputs);
        patch.replace(a, patch.value(value(graph, "y")));
    });
    assert!(matches!(result, Err(Error::Cycle(_))));
}

#[test]
fn a_value_keeps_its_type_and_an_input_or_output_its_name() {
    type Fill = fn(&Graph, Value, &Patch);
    let faults: [(Fill, &str); 5] = [
        (
            |_, a, patch| patch.replace(a, patch.value(a).cast(DType::I64)),
            "`a` is f32[2] and cannot become i64[2]",
        ),
        (
            |_, a, patch| patch.insert_after(a, patch.value(a).sum(&[])),
            "`a` is f32[2] and cannot become f32[]",
        ),
        (
            |_, a, patch| patch.rewire(a.producer().unwrap(), 0, patch.constant(Tensor::vector([0f32; 3]))),
            "`a` is f32[2] and cannot become f32[3]",
        ),
        (|_, _, patch| _ = patch.input("b", vector()), "the name `b` is given twice"),
        (|_, a, patch| patch.output("y", patch.value(a)), "the name `y` is given twice"),
    ];
    for (fill, message) in faults {
        assert_eq!(edit(&mut chain(), "a", fill).unwrap_err().to_string(), message);
    }
}

proptest! {
    #![proptest_config(quick())]

    /// The edits pick values blindly, so many close a cycle or leave a scope.
    #[test]
    fn any_patches_keep_the_graph_valid(
        patches in prop::collection::vec(prop::collection::vec((0..6, 0..64usize, 0..64usize), 1..4), 1..12),
    ) {
        let mut graph = branching();
        for edits in patches {
            let values: Vec<Value> = graph.values().collect();
            let patch = Patch::beside(values[edits[0].1 % values.len()]);
            for (kind, old, new) in edits {
                let (old, new) = (values[old % values.len()], patch.value(values[new % values.len()]));
                match (kind, old.producer()) {
                    (0, _) => patch.replace(old, new),
                    (1, _) => patch.replace(old, new.relu()),
                    (2, _) => patch.insert_after(old, patch.value(old) + new),
                    (3, _) => patch.collect("seen", new),
                    (4, Some(node)) => patch.rewire(node, 0, new),
                    _ => patch.insert_after(old, new.abs().named("t")),
                }
            }
            _ = try_apply(&mut graph, patch);
            // Names alone must say the same as the edges do.
            let def = graph.to_def();
            prop_assert_eq!(Graph::from_def(def.clone()).unwrap().to_def(), def);
            let named = graph.with_named_outputs();
            prop_assert!(named.is_ok_and(|named| named.validate().is_ok()), "{}", graph);
        }
    }
}
