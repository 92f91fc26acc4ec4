//! A model in figures.

use std::collections::{BTreeMap, HashSet};

use regraft_graph::ops::{FakeQuant, Gemm};
use regraft_passes::Layer;
use serde::Serialize;

use crate::{Dim, Fact, Graph, Interpreter, Node, OpKind, Tensor, Tensors, Value};

/// What a model takes and gives, and how large it is.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// Each input's name and type.
    pub inputs: Vec<(String, String)>,
    /// Each output's name and type.
    pub outputs: Vec<(String, String)>,
    /// The version of the standard ops.
    pub opset: i64,
    /// The number of nodes, subgraphs included.
    pub nodes: usize,
    /// The number of nodes of each op.
    pub ops: BTreeMap<String, usize>,
    /// The number of elements in stored tensors.
    pub parameters: usize,
    /// The multiply-accumulates of convolutions and matrix products, with an open batch taken as 1.
    /// Unknown if they depend on another open size.
    pub macs: Option<u64>,
    /// The size of the ONNX file; for a graph with variables, that of its tensors.
    pub bytes: u64,
    /// The share of zeros among the elements of all `weights`.
    pub sparsity: f64,
    /// Each layer's weight. A shared one is listed once.
    pub weights: Vec<Weight>,
}

/// The weight of one layer, as the layer sees it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Weight {
    /// The name of the stored tensor.
    pub name: String,
    /// The layer's op.
    pub op: String,
    /// Its shape.
    pub shape: Vec<usize>,
    /// The share of its elements that are 0, unless regraft cannot compute them.
    pub zeros: Option<f64>,
    /// The bits of one element.
    pub bits: usize,
}

impl Summary {
    /// Takes the figures of `graph`.
    pub fn of(graph: &Graph) -> Self {
        let typed = |name: &str, fact: &Fact| (name.to_owned(), fact.to_string());
        let mut ops = BTreeMap::new();
        let mut stored: Vec<&Tensor> = graph.values().filter_map(Value::stored).collect();
        for node in graph.nodes() {
            *ops.entry(node.kind().to_string()).or_default() += 1;
            stored.extend(node.op().tensor("value").filter(|_| *node.kind() == OpKind::Constant));
        }
        let weights = weights(graph);
        let sizes = || {
            weights
                .iter()
                .filter_map(|weight| Some((weight.shape.iter().product::<usize>() as f64, weight.zeros?)))
        };
        let (zeros, elements) =
            sizes().fold((0.0, 0.0), |(zeros, all), (size, share)| (zeros + size * share, all + size));
        Self {
            inputs: graph.inputs().map(|input| typed(input.name(), input.fact())).collect(),
            outputs: graph.outputs().map(|output| typed(output.name, output.declared)).collect(),
            opset: graph.opset(),
            nodes: ops.values().sum(),
            ops,
            parameters: stored.iter().map(|tensor| tensor.len()).sum(),
            macs: macs(graph),
            bytes: regraft_onnx::encoded_len(graph)
                .unwrap_or_else(|_| stored.iter().map(|tensor| tensor.bytes().len() as u64).sum()),
            sparsity: zeros / f64::max(elements, 1.0),
            weights,
        }
    }
}

fn weights(graph: &Graph) -> Vec<Weight> {
    let mut seen = HashSet::new();
    let mut interpreter = None;
    let describe = |layer: Layer| {
        let source = layer.source();
        let tensor = source.constant().cloned().or_else(|| {
            let interpreter = interpreter.get_or_insert_with(|| Interpreter::new(graph));
            interpreter.fetch(&Tensors::new(), &[source.name()]).ok()?.into_values().next()
        });
        let zeros = tensor.and_then(|tensor| Some(tensor.count_zeros().ok()? as f64 / tensor.len() as f64));
        let bits = match layer.quantizer() {
            Some(node) if let Ok(settings) = node.view::<FakeQuant>() => settings.bits as usize,
            quantizer => quantizer.and_then(|node| node.input(0)).unwrap_or(source).fact().dtype().bits(),
        };
        Weight {
            name: layer.weight_name().to_owned(),
            op: layer.node.kind().to_string(),
            shape: layer.shape,
            zeros,
            bits,
        }
    };
    Layer::all(graph).filter(|layer| seen.insert(layer.source().id())).map(describe).collect()
}

fn macs(graph: &Graph) -> Option<u64> {
    let mut fixed = graph.copy();
    for input in graph.inputs() {
        if let Some([batch, rest @ ..]) = input.fact().shape().filter(|_| input.fact().sizes().is_none()) {
            let sizes: Option<Vec<_>> =
                [batch.size().or(Some(1))].into_iter().chain(rest.iter().map(Dim::size)).collect();
            sizes.map_or(Ok(()), |sizes| fixed.set_input_shape(input.name(), &sizes)).ok()?;
        }
    }
    fixed.nodes().try_fold(0u64, |total, node| total.checked_add(node_macs(node)?))
}

fn node_macs(node: Node) -> Option<u64> {
    let sizes = |value: Option<Value>| value?.fact().sizes();
    let product =
        |sizes: &[usize]| sizes.iter().try_fold(1u64, |product, &size| product.checked_mul(size as u64));
    // Each element on one side of the node takes part in this many products.
    let (side, each) = match node.kind() {
        OpKind::Conv => (node.output(0), product(sizes(node.input(1))?.get(1..)?)?),
        OpKind::ConvTranspose => (node.input(0), product(sizes(node.input(1))?.get(1..)?)?),
        OpKind::MatMul => (node.output(0), *sizes(node.input(0))?.last()? as u64),
        OpKind::Gemm => (
            node.output(0),
            *sizes(node.input(1))?.get(usize::from(node.view::<Gemm>().ok()?.trans_b))? as u64,
        ),
        _ => return Some(0),
    };
    product(&sizes(side)?)?.checked_mul(each)
}
