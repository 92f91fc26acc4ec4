//! A part of a graph as a graph.

use regraft_graph::{Builder, DType, Fact, Graph, Tensor, Value, dims};

fn whole() -> Graph {
    let b = Builder::new();
    let [x, gain] = ["x", "gain"].map(|name| b.input(name, Fact::new(DType::F32, dims!["batch", 2])));
    let weight = b.constant(Tensor::vector([1f32, 2.0])).named("weight");
    let middle = ((x.exp().named("first") * weight).named("second") + gain).named("third");
    b.output("y", middle.relu());
    b.finish().unwrap()
}

#[test]
fn the_part_has_the_named_ends_and_what_lies_between() {
    let whole = whole();
    let part = whole.extract(&["first"], &["third", "second"]).unwrap();
    part.validate().unwrap();
    insta::assert_snapshot!(part);
    assert_eq!(part.inputs().map(Value::name).collect::<Vec<_>>(), ["first", "gain"]);
    let [original, shared] =
        [&whole, &part].map(|graph| graph.value_named("weight").unwrap().constant().unwrap());
    assert!(shared.shares_memory_with(original));
}

#[test]
fn an_unknown_name_is_refused() {
    let error = whole().extract(&["x"], &["fourth"]).unwrap_err();
    assert_eq!(error.to_string(), "the graph has no value named `fourth`");
}
