//! The masked weights of a graph, and how each lies in memory.

use foldhash::HashMap;
use regraft_graph::ops::Transpose;
use regraft_graph::{Graph, OpKind, Tensor, Value};
use regraft_runtime::{Interpreter, Tensors};

use crate::layer::chain;
use crate::select::names;
use crate::{Error, Layer, Result, collections};

/// A weight that has a mask and a threshold.
pub(super) struct Masked<'g> {
    pub weight: Value<'g>,
    pub mask: Value<'g>,
    pub threshold: Value<'g>,
    /// The weight as it starts.
    pub tensor: Tensor,
    /// The weight's axes in TensorFlow's order, which ends in inputs and outputs.
    pub axes: Vec<usize>,
    /// The layers that read it with other axes as their inputs and outputs.
    pub crosswise: Vec<&'g str>,
    /// What a pattern is searched for in: the names of the weight and of its layers.
    pub names: Vec<&'g str>,
}

impl<'g> Masked<'g> {
    /// All of them, in the order of the collection. The first layer to read one says where its inputs are.
    pub fn all(graph: &'g Graph) -> Result<Vec<Self>> {
        let mut layers = HashMap::<_, Vec<_>>::default();
        Layer::all(graph).for_each(|layer| layers.entry(layer.source().id()).or_default().push(layer));
        let pairs = graph.collection(collections::MASKS).zip(graph.collection(collections::THRESHOLDS));
        let mut all = Vec::new();
        for (mask, threshold) in pairs {
            let product = mask.consumers().find(|node| *node.kind() == OpKind::ApplyMask);
            let Some((weight, masked)) = product.and_then(|node| node.input(0).zip(node.output(0))) else {
                continue;
            };
            let (tensor, layers) = (initial(graph, weight)?, layers.remove(&masked.id()).unwrap_or_default());
            let axes = layers.first().map_or_else(|| usual_axes(tensor.rank()), stored_axes);
            let crosswise = layers.iter().filter(|layer| stored_axes(layer) != axes);
            let crosswise = crosswise.map(|layer| layer.node.label()).collect();
            let names = layers.iter().flat_map(names).chain([weight.name()]).collect();
            all.push(Self { weight, mask, threshold, tensor, axes, crosswise, names });
        }
        Ok(all)
    }

    /// What TensorFlow calls the layer: the scope of its `weights` or `kernel`, or else the weight itself.
    pub fn scope(&self) -> &'g str {
        let name = self.weight.name();
        name.strip_suffix("/weights").or_else(|| name.strip_suffix("/kernel")).unwrap_or(name)
    }
}

fn initial(graph: &Graph, weight: Value) -> Result<Tensor> {
    let tensor = match weight.constant().or(weight.stored()) {
        Some(tensor) => tensor.clone(),
        None => Interpreter::new(graph).fetch(&Tensors::new(), &[weight.name()])?[weight.name()].clone(),
    };
    if tensor.is_finite() { Ok(tensor) } else { Err(Error::NotFinite(weight.name().to_owned())) }
}

/// For a weight that no layer reads: a Conv's layout from rank 3 on, and a MatMul's below.
fn usual_axes(rank: usize) -> Vec<usize> {
    if rank > 2 { (2..rank).chain([1, 0]).collect() } else { (0..rank).collect() }
}

/// The layer's axes, followed back through each Transpose to where the weight is masked.
fn stored_axes(layer: &Layer) -> Vec<usize> {
    let channels = [layer.input_axis, layer.output_axis];
    let mut axes: Vec<_> =
        (0..layer.shape.len()).filter(|axis| !channels.contains(axis)).chain(channels).collect();
    let source = layer.source();
    for node in chain(layer.weight, |_| true).take_while(|&value| value != source).filter_map(Value::producer)
    {
        if let Ok(Transpose { perm, .. }) = node.view() {
            axes.iter_mut().for_each(|axis| *axis = perm[*axis]);
        }
    }
    axes
}
