//! Taking the layers out of fused ops, where no pass would find their weights.

use regraft_graph::ops::{self, Property};
use regraft_graph::{Graph, Log, Node, Skip};

use crate::{Result, rewrite_once};

/// Whether `node` is a fused op with a weight, such as onnxruntime's Attention.
pub fn hides_layer(node: Node) -> bool {
    node.kind().has(Property::HoldsLayer)
        && node.inputs().flatten().any(|input| input.fact().rank() > Some(1) && input.is_static())
}

/// Splits each such op into its layers and embeddings, and a rest that stays fused where the runtime has an op for it.
pub fn expose_layers(graph: &mut Graph) -> Result<Log> {
    rewrite_once(graph, "expose-layers", |node, patch| {
        if hides_layer(node) { Ok(ops::expand(node, patch)?) } else { Err(Skip::NoMatch) }
    })
}
