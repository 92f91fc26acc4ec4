//! The listing and DOT.

use insta::assert_snapshot;
use regraft_graph::{Builder, Graph, Op, OpKind};

use crate::samples::{branching, network, vector};

/// A graph with this text in every place that a file can fill.
fn named(text: &str) -> Graph {
    let b = Builder::new();
    let op = Op::new(OpKind::parse(text, text)).with(text, text);
    let y = b.on_device(text, || b.input(text, regraft_graph::Fact::new(vector().dtype(), [text])).apply(op));
    b.output(text, y);
    b.collect(text, y);
    b.finish().unwrap()
}

#[test]
fn listing_of_a_network() {
    assert_snapshot!(network());
}

#[test]
fn listing_of_subgraphs() {
    assert_snapshot!(branching());
}

#[test]
fn dot_of_a_network() {
    assert_snapshot!(network().to_dot());
}

#[test]
fn dot_of_subgraphs() {
    assert_snapshot!(branching().to_dot());
}

#[test]
fn hostile_names_stay_text() {
    let (plain, hostile) = (named("name"), named("\"]; n9 [image=\"a\\\n\x1b[2J\u{202e}&lt;\\N\\"));
    for show in [Graph::to_string, Graph::to_dot] {
        let text = show(&hostile);
        assert_eq!(text.lines().count(), show(&plain).lines().count());
        assert!(!text.contains(['\x1b', '\u{202e}']));
    }
    let outside_quotes = |graph: &Graph| {
        let unescaped = graph.to_dot().replace(r"\\", "").replace("\\\"", "");
        unescaped.split('"').step_by(2).collect::<String>()
    };
    assert_eq!(outside_quotes(&hostile), outside_quotes(&plain));
    assert!(!hostile.to_dot().contains("&lt;"));
}
