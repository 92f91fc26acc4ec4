//! A model in figures.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};

use regraft_graph::ops::macs;
use regraft_passes::{
    Embedding, Layer, computed, expose_layers, hides_layers, listed_weights, unlist_weights,
};
use serde::Serialize;

use crate::{Dim, Fact, Graph, Node, OpKind, Result, Tensor, Value};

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
    /// Each layer's weight, and each large matrix that an unknown op reads. A shared one is listed once.
    pub weights: Vec<Weight>,
}

/// The weight of one layer, as the layer sees it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Weight {
    /// The name of the stored tensor.
    pub name: String,
    /// The label of the first layer that reads it.
    pub layer: String,
    /// The layer's op.
    pub op: String,
    /// Its shape.
    pub shape: Vec<usize>,
    /// The share of its elements that are 0, unless regraft cannot compute them.
    pub sparsity: Option<f64>,
    /// The bits of one element.
    pub bits: usize,
    /// That layer's multiply-accumulates, counted as the [`Summary`]'s are.
    pub macs: Option<u64>,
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
        let exposed = with_layers_exposed(graph).unwrap_or(Cow::Borrowed(graph));
        let fixed = with_one_sample(&exposed);
        let weights = weights(&exposed, &fixed);
        let (mut zeros, mut elements) = (0.0, 0.0);
        for weight in &weights {
            let Some(share) = weight.sparsity else { continue };
            let size = weight.shape.iter().product::<usize>() as f64;
            (zeros, elements) = (zeros + size * share, elements + size);
        }
        Self {
            inputs: graph.inputs().map(|input| typed(input.name(), input.fact())).collect(),
            outputs: graph.outputs().map(|output| typed(output.name, output.declared)).collect(),
            opset: graph.opset(),
            nodes: ops.values().sum(),
            ops,
            parameters: stored.iter().map(|tensor| tensor.len()).sum(),
            macs: fixed.nodes().try_fold(0u64, |total, node| total.checked_add(node_macs(node)?)),
            bytes: regraft_onnx::encoded_len(graph)
                .unwrap_or_else(|_| stored.iter().map(|tensor| tensor.bytes().len() as u64).sum()),
            sparsity: zeros / f64::max(elements, 1.0),
            weights,
        }
    }

    pub(crate) fn blank() -> Self {
        let (inputs, outputs, opset, nodes, ops, parameters, macs, bytes, sparsity, weights) =
            Default::default();
        Self { inputs, outputs, opset, nodes, ops, parameters, macs, bytes, sparsity, weights }
    }
}

/// `graph` with the layers that a job would find in it.
fn with_layers_exposed(graph: &Graph) -> Result<Cow<'_, Graph>> {
    let mut graph = regraft_onnx::densified(graph)?.map_or(Cow::Borrowed(graph), Cow::Owned);
    if let listed @ [_, ..] = &*listed_weights(&graph) {
        unlist_weights(graph.to_mut(), listed)?;
    }
    if hides_layers(&graph) {
        expose_layers(graph.to_mut())?;
    }
    Ok(graph)
}

/// Each large float matrix that is no layer's weight and no embedding, with the first node that reads it in a run.
pub(crate) fn loose_matrices(graph: &Graph) -> impl Iterator<Item = (Value<'_>, &Tensor, Node<'_>)> {
    const FEWEST_ELEMENTS: usize = 4096;
    graph.values().filter_map(|value| {
        let is_large = |tensor: &&Tensor| tensor.rank() > 1 && tensor.len() >= FEWEST_ELEMENTS;
        let tensor = value.constant().filter(|tensor| is_large(tensor) && tensor.dtype().is_float())?;
        let is_loose = |&reader: &Node| {
            Layer::within(reader).is_err()
                && Embedding::of(reader).is_none()
                && !reader.output(0).is_some_and(Value::is_static)
                && !Embedding::reads_scales(reader)
        };
        Some((value, tensor, value.consumers().find(is_loose)?))
    })
}

/// The first layer on each weight, with the weight's tensor if regraft can compute it.
pub(crate) fn stored_weights(graph: &Graph) -> impl Iterator<Item = (Layer<'_>, Option<Tensor>)> {
    let mut seen = HashSet::new();
    Layer::all(graph).filter(move |layer| seen.insert(layer.source().id())).map(|layer| {
        let tensor = computed(layer.source()).ok();
        (layer, tensor)
    })
}

fn weights(graph: &Graph, fixed: &Graph) -> Vec<Weight> {
    let zeros = |tensor: &Tensor| Some(tensor.count_zeros().ok()? as f64 / tensor.len() as f64);
    let describe = |(layer, tensor): (Layer, Option<Tensor>)| Weight {
        name: layer.weight_name().to_owned(),
        layer: layer.node.label().to_owned(),
        macs: fixed.node(layer.node.id()).ok().and_then(node_macs),
        op: layer.node.kind().to_string(),
        bits: layer.weight_bits(),
        shape: layer.shape,
        sparsity: tensor.as_ref().and_then(zeros),
    };
    let of_unknown_ops = loose_matrices(graph).filter(|(.., reader)| reader.kind().is_foreign());
    let of_unknown_ops = of_unknown_ops.map(|(value, tensor, reader)| Weight {
        name: value.name().to_owned(),
        layer: reader.label().to_owned(),
        op: reader.kind().to_string(),
        shape: tensor.shape().to_vec(),
        sparsity: zeros(tensor),
        bits: tensor.dtype().bits(),
        macs: None,
    });
    stored_weights(graph).map(describe).chain(of_unknown_ops).collect()
}

/// `graph` with 1 for an open batch, where that settles an input's shape.
fn with_one_sample(graph: &Graph) -> Cow<'_, Graph> {
    let mut fixed = Cow::Borrowed(graph);
    for input in graph.inputs().filter(|input| input.fact().sizes().is_none()) {
        let Some([batch, rest @ ..]) = input.fact().shape() else { continue };
        let sizes = [batch.size().or(Some(1))].into_iter().chain(rest.iter().map(Dim::size));
        let Some(sizes) = sizes.collect::<Option<Vec<_>>>() else { continue };
        // The shape agrees with the declared one, so this cannot fail.
        let _ = fixed.to_mut().set_input_shape(input.name(), &sizes);
    }
    fixed
}

fn node_macs(node: Node) -> Option<u64> {
    macs(node, |value| value.fact().sizes())
}
