//! Rewriting in and around subgraphs.

use regraft_graph::{Error, ScopeId};

use crate::samples::{branching, graph, if_node, node, scope};
use crate::{edit, nodes, replace, value};

#[test]
fn a_subgraph_keeps_outer_values_alive_and_follows_their_replacement() {
    let mut graph = branching();
    assert_eq!(graph.remove_dead_code(), 0);
    replace(&mut graph, "a", "x").unwrap();
    assert_eq!(nodes(&graph), ["b = Abs(x)", "t = Neg(x)", "u = Add(t, b)", "t = Exp(x)", "y = If(c)"]);
}

#[test]
fn a_patch_in_a_subgraph_stays_there_and_inherits_a_name_that_a_sibling_has_too() {
    let mut graph = branching();
    edit(&mut graph, "t", |graph, t, patch| patch.replace(t, patch.value(value(graph, "x")).tanh())).unwrap();
    let new = value(&graph, "u").producer().unwrap().input(0).unwrap();
    assert_eq!((new.name(), new.scope()), ("t", value(&graph, "u").scope()));
    assert_ne!(new.scope(), ScopeId::MAIN);
}

#[test]
fn an_inner_value_cannot_be_read_from_outside() {
    let mut graph = branching();
    for result in [
        edit(&mut graph, "y", |graph, y, patch| patch.replace(y, patch.value(value(graph, "t")))),
        edit(&mut graph, "y", |graph, y, patch| patch.replace(y, patch.value(value(graph, "t")).abs())),
        edit(&mut graph, "t", |_, t, patch| patch.collect("inner", patch.value(t))),
        graph.collect("inner", value(&graph, "t").id()),
    ] {
        assert!(matches!(result, Err(Error::Undefined { .. })), "{result:?}");
    }
}

#[test]
fn a_cycle_through_a_subgraph_is_refused() {
    let mut graph = branching();
    for inner_or_captured in ["a", "t", "u"] {
        assert!(matches!(replace(&mut graph, inner_or_captured, "y"), Err(Error::Cycle(_))));
    }
}

#[test]
fn an_inner_name_gives_way_to_the_outer_value_that_it_would_hide() {
    let branch = || scope(&[], vec![node("x = Neg a"), node("u = Add x a")], &["u"]);
    let main = scope(&["x", "c"], vec![node("a = Relu x"), if_node("y = If c", branch(), branch())], &["y"]);
    let mut graph = graph(main).unwrap();
    replace(&mut graph, "a", "x").unwrap();
    assert_eq!(nodes(&graph)[..2], ["x_1 = Neg(x)", "u = Add(x_1, x)"]);
}

#[test]
fn a_removed_node_takes_its_subgraphs_and_what_only_they_read() {
    let mut graph = branching();
    replace(&mut graph, "y", "b").unwrap();
    assert_eq!(nodes(&graph), ["b = Abs(x)"]);
    assert_eq!(graph.values().map(|value| value.name()).collect::<Vec<_>>(), ["x", "c", "b"]);
}
