//! Subgraphs and functions.

use regraft_graph::def::{AttrDef, FunctionDef, GraphDef, NodeDef, OutputDef, Real, ScopeDef};
use regraft_graph::{Fact, Graph, Tensor};
use regraft_runtime::{Interpreter, Result, Tensors, gradients};

use crate::samples::{floats, named};

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(|word| word.trim_matches('_').to_owned()).collect()
}

/// A node from `outputs = Op inputs`, where `_` is left out. An op in lower case is a function.
fn node(line: &str, attrs: Vec<(&str, AttrDef)>) -> NodeDef {
    let (outputs, call) = line.split_once('=').unwrap();
    let mut inputs = words(call);
    let op = inputs.remove(0);
    NodeDef {
        name: String::new(),
        domain: if op.starts_with(char::is_lowercase) { "local".into() } else { String::new() },
        op,
        inputs,
        outputs: words(outputs),
        attrs: attrs.into_iter().map(|(name, attr)| (name.to_owned(), attr)).collect(),
        device: String::new(),
        residue: Default::default(),
    }
}

fn plain(lines: &[&str]) -> Vec<NodeDef> {
    lines.iter().map(|line| node(line, Vec::new())).collect()
}

fn scope(inputs: &str, nodes: Vec<NodeDef>, outputs: &str) -> ScopeDef {
    let output = |name: String| OutputDef { value: name.clone(), name, fact: Fact::default() };
    ScopeDef {
        inputs: words(inputs).into_iter().map(|name| (name, Fact::default())).collect(),
        constants: Vec::new(),
        nodes,
        outputs: words(outputs).into_iter().map(output).collect(),
        hints: Vec::new(),
        residue: Default::default(),
    }
}

fn branch(line: &str, then: ScopeDef, otherwise: ScopeDef) -> NodeDef {
    node(
        line,
        vec![("then_branch", AttrDef::Graph(then.into())), ("else_branch", AttrDef::Graph(otherwise.into()))],
    )
}

fn repeat(line: &str, body: ScopeDef) -> NodeDef {
    node(line, vec![("body", AttrDef::Graph(body.into()))])
}

fn function(name: &str, defaults: Vec<(String, AttrDef)>, body: ScopeDef) -> FunctionDef {
    FunctionDef { domain: "local".into(), name: name.into(), opsets: Vec::new(), defaults, body }
}

/// A graph whose inputs are like the feeds.
fn graph(feeds: &Tensors, nodes: Vec<NodeDef>, outputs: &str, functions: Vec<FunctionDef>) -> Graph {
    let inputs = feeds.iter().map(|(name, tensor)| (name.clone(), Fact::like(tensor))).collect();
    let def = GraphDef {
        opsets: vec![(String::new(), 18)],
        main: ScopeDef { inputs, ..scope("", nodes, outputs) },
        variables: Vec::new(),
        updates: Vec::new(),
        collections: Default::default(),
        functions,
        residue: Default::default(),
    };
    Graph::from_def(def).unwrap()
}

fn run(feeds: &Tensors, nodes: Vec<NodeDef>, outputs: &str) -> Result<Tensors> {
    Interpreter::new(&graph(feeds, nodes, outputs, Vec::new())).run(feeds)
}

fn pair() -> Tensor {
    Tensor::vector([1f32, -2.0])
}

#[test]
fn only_the_branch_that_is_taken_runs() {
    let feeds = |condition| named([("c", Tensor::scalar(condition)), ("x", pair())]);
    let choice = branch("y = If c", scope("", vec![], "a"), scope("", plain(&["t = Unheard a"]), "t"));
    let nodes = vec![node("a = Neg x", vec![]), choice, node("z = Relu y", vec![])];
    assert_eq!(run(&feeds(true), nodes.clone(), "z").unwrap()["z"], Tensor::vector([0f32, 2.0]));
    let error = run(&feeds(false), nodes, "z").unwrap_err();
    assert_eq!(error.to_string(), "node `t` (Unheard): this op is not supported");
}

#[test]
fn an_if_has_what_its_branches_agree_on() {
    let feeds = named([("c", Tensor::scalar(true)), ("x", floats(&[2, 1], &[1.0, 2.0]))]);
    let fact = |other: &str| {
        let choice = branch("y = If c", scope("", vec![], "x"), scope("", plain(&[other]), "t"));
        graph(&feeds, vec![choice], "y", Vec::new()).value_named("y").unwrap().fact().to_string()
    };
    assert_eq!(
        ["t = Neg x", "t = Concat x x", "t = Squeeze x"].map(fact),
        ["f32[2, 1]", "f32[2, ?]", "f32[..]"]
    );
}

#[test]
fn a_loop_carries_stacks_and_reads_outer_values_from_any_depth() {
    let step = branch("next = If go", scope("", plain(&["t = Add sum x"]), "t"), scope("", vec![], "sum"));
    let nodes = vec![repeat("y rows = Loop n _ x", scope("i go sum", vec![step], "go next i"))];
    let after =
        |rounds: i64| run(&named([("n", Tensor::scalar(rounds)), ("x", pair())]), nodes.clone(), "y rows");
    assert_eq!(
        after(3).unwrap(),
        named([("y", Tensor::vector([4f32, -8.0])), ("rows", Tensor::vector([0i64, 1, 2]))])
    );
}

#[test]
fn a_loop_ends_on_its_condition_while_its_value_grows() {
    let body = plain(&["next = Concat old old", "size = Size next", "more = Less size most"]);
    let nodes = vec![repeat("y = Loop _ c x", scope("i go old", body, "more next"))];
    let feeds = |go| {
        named([("c", Tensor::scalar(go)), ("most", Tensor::scalar(5i64)), ("x", floats(&[1, 1], &[7.0]))])
    };
    assert_eq!(run(&feeds(true), nodes.clone(), "y").unwrap()["y"], floats(&[1, 8], &[7.0; 8]));
    assert_eq!(run(&feeds(false), nodes, "y").unwrap()["y"], floats(&[1, 1], &[7.0]));
}

#[test]
fn a_loop_that_never_ends_is_an_error() {
    let nodes = vec![repeat("y = Loop _ _ x", scope("i go old", vec![], "go old"))];
    let error = run(&named([("x", pair())]), nodes, "y").unwrap_err();
    assert_eq!(error.to_string(), "node `y` (Loop): running more than 1000000 rounds is not supported");
}

#[test]
fn functions_run_and_have_gradients() {
    let leak = node("b = LeakyRelu a", vec![("alpha", AttrDef::Parameter("slope".into()))]);
    let half = vec![("slope".into(), AttrDef::Float(Real(0.5)))];
    let functions = vec![
        function("leak", half, scope("a", vec![leak], "b")),
        function("twice", vec![], scope("a", plain(&["x = leak a", "b = leak x"]), "b a")),
    ];
    let nodes = vec![
        node("u same = twice x", vec![]),
        node("y = leak u", vec![("slope", AttrDef::Float(Real(3.0)))]),
    ];
    let feeds = named([("x", pair())]);
    let graph = graph(&feeds, nodes, "y same", functions);
    let want = named([("y", Tensor::vector([1f32, -1.5])), ("same", pair())]);
    assert_eq!(Interpreter::new(&graph).run(&feeds).unwrap(), want);
    let backward = Interpreter::new(&gradients(&graph, &["y"], &["x"]).unwrap());
    assert_eq!(backward.run(&feeds).unwrap()["x.grad"], Tensor::vector([1f32, 0.75]));
}

#[test]
fn a_function_that_calls_itself_is_an_error() {
    let feeds = named([("x", pair())]);
    let endless = function("again", vec![], scope("a", plain(&["b = again a"]), "b"));
    let graph = graph(&feeds, plain(&["y = again x"]), "y", vec![endless]);
    let error = Interpreter::new(&graph).run(&feeds).unwrap_err();
    assert!(error.is_unsupported() && error.to_string().ends_with("deeper than the limit of 64"), "{error}");
    let error = gradients(&graph, &["y"], &["x"]).unwrap_err();
    assert_eq!(error.to_string(), "the calls of the function `again` are nested deeper than the limit of 64");
}
