//! Copies, and the ids that lead from one graph to another.

use regraft_graph::{Error, OpKind, Patch, Tensor};

use crate::samples::{chain, network};
use crate::{edit, replace, try_apply, value};

#[test]
fn a_copy_shares_weights_and_nothing_else() {
    let original = network();
    let (mut copy, before) = (original.copy(), original.to_def());
    assert_eq!(copy.to_def(), before);
    let weight = value(&original, "stem/weight");
    assert!(copy.value(weight.id()).unwrap().stored().unwrap().shares_memory_with(weight.stored().unwrap()));

    copy.set_initial(weight.id(), Tensor::from_fn(&[4, 1, 3, 3], |_| 0f32)).unwrap();
    copy.remove_collection("weights");
    copy.remove_updates();
    replace(&mut copy, "stem/activation/clip", "stem/conv").unwrap();
    assert_eq!(copy.remove_dead_code(), 1);
    assert_eq!(original.to_def(), before);
}

#[test]
fn a_counterpart_is_the_same_thing_or_what_took_its_name() {
    let original = chain();
    let mut copy = original.copy();
    edit(&mut copy, "b", |_, b, patch| {
        let node = b.producer().unwrap();
        patch.replace(b, patch.rebuild(node, OpKind::Abs.into(), patch.inputs_of(node)));
    })
    .unwrap();
    let [a, b] = ["a", "b"].map(|name| value(&original, name));
    assert_eq!(copy.counterpart(&original, a.id()).unwrap(), a.id());
    assert_eq!(copy.counterpart(&original, b.id()).unwrap(), value(&copy, "b").id());
    let node = copy.counterpart(&original, b.producer().unwrap().id()).unwrap();
    assert_eq!(copy.node(node).unwrap().kind(), &OpKind::Abs);

    replace(&mut copy, "a", "x").unwrap();
    assert!(matches!(copy.counterpart(&original, a.id()), Err(Error::NotFound { .. })));
}

#[test]
fn a_stale_or_foreign_id_is_an_error_and_never_another_value() {
    let (mut graph, twin) = (chain(), chain());
    let foreign = value(&twin, "a");
    assert!(matches!(graph.value(foreign.id()), Err(Error::StaleId)));
    assert!(matches!(graph.node(foreign.producer().unwrap().id()), Err(Error::StaleId)));
    assert!(matches!(graph.collect("foreign", foreign.id()), Err(Error::StaleId)));
    assert!(matches!(graph.counterpart(&graph, foreign.id()), Err(Error::StaleId)));

    let (stale, late) = (value(&graph, "a").id(), Patch::new(&graph));
    late.output("z", late.value(value(&graph, "a")));
    // Enough replacements for the places of removed values to be used again.
    for _ in 0..100 {
        edit(&mut graph, "a", |graph, a, patch| patch.replace(a, patch.value(value(graph, "x")).relu()))
            .unwrap();
        assert!(matches!(graph.value(stale), Err(Error::StaleId)));
    }
    assert!(matches!(try_apply(&mut graph, late), Err(Error::StaleId)));
}
