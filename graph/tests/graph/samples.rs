//! Graphs that several tests start from.

use regraft_graph::def::{AttrDef, GraphDef, NodeDef, OutputDef, ScopeDef};
use regraft_graph::{Builder, ConvOptions, DType, Fact, Graph, Result, Tensor, dims};

pub fn vector() -> Fact {
    Fact::new(DType::F32, [2])
}

/// A layer with scopes, a device, a variable, an update and a collection.
pub fn network() -> Graph {
    let b = Builder::new();
    let image = b.input("image", Fact::new(DType::F32, dims!["batch", 1, 8, 8]));
    let features = b.scope("stem", || {
        let weight = b.variable("weight", Tensor::from_fn(&[4, 1, 3, 3], |i| i as f32));
        let conv = b.on_device("gpu:0", || image.conv(weight, None, ConvOptions::default().padding(1)));
        b.collect("weights", weight);
        b.scope("activation", || conv.clip(0.0, 6.0))
    });
    let (step, training) =
        (b.variable("step", Tensor::scalar(0i64)), Fact::shaped(DType::Bool, Some(vec![])));
    b.update_if(b.input("training", training), "train", step, step + 1.0);
    b.output("scores", features.mean(&[2, 3]).softmax());
    b.finish().unwrap()
}

/// `x`, then `a`, `b` and `y`, each computed from the one before.
pub fn chain() -> Graph {
    graph(scope(&["x"], vec![node("a = Relu x"), node("b = Neg a"), node("y = Exp b")], &["y"])).unwrap()
}

/// An If whose branches both read the outer `a` and both define a `t`.
pub fn branching() -> Graph {
    let then = scope(&[], vec![node("t = Neg a"), node("u = Add t b")], &["u"]);
    let otherwise = scope(&[], vec![node("t = Exp a")], &["t"]);
    let nodes = vec![node("a = Relu x"), node("b = Abs x"), if_node("y = If c", then, otherwise)];
    graph(scope(&["x", "c"], nodes, &["y"])).unwrap()
}

/// A node from `output = Op input input`, named after its output in capitals.
pub fn node(line: &str) -> NodeDef {
    let words: Vec<String> = line.split(' ').map(str::to_owned).collect();
    NodeDef {
        name: words[0].to_uppercase(),
        op: words[2].clone(),
        domain: String::new(),
        inputs: words[3..].to_vec(),
        outputs: words[..1].to_vec(),
        attrs: Vec::new(),
        device: String::new(),
        residue: Default::default(),
    }
}

pub fn if_node(line: &str, then: ScopeDef, otherwise: ScopeDef) -> NodeDef {
    let branches = [("then_branch", then), ("else_branch", otherwise)];
    NodeDef {
        attrs: branches.map(|(name, def)| (name.into(), AttrDef::Graph(def.into()))).into(),
        ..node(line)
    }
}

/// A scope of [`vector`]s. An output is `name`, or `name=value`.
pub fn scope(inputs: &[&str], nodes: Vec<NodeDef>, outputs: &[&str]) -> ScopeDef {
    let output = |text: &&str| {
        let (name, value) = text.split_once('=').unwrap_or((text, text));
        OutputDef { name: name.into(), value: value.into(), fact: vector() }
    };
    ScopeDef {
        inputs: inputs.iter().map(|&name| (name.into(), vector())).collect(),
        constants: Vec::new(),
        nodes,
        outputs: outputs.iter().map(output).collect(),
        hints: Vec::new(),
        residue: Default::default(),
    }
}

pub fn graph(main: ScopeDef) -> Result<Graph> {
    Graph::from_def(GraphDef {
        opsets: vec![(String::new(), 18)],
        main,
        variables: Vec::new(),
        updates: Vec::new(),
        functions: Vec::new(),
        collections: Default::default(),
        residue: Default::default(),
    })
}
