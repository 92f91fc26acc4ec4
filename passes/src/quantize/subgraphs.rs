//! Layers in subgraphs. A runtime fuses a layer only with the quantizers of its own scope.

use regraft_graph::{Graph, Node, OpKind, Outcome, Patch, Skip, Value};

use crate::{Layer, Result, rewrite_once};

/// Gives each layer of a subgraph an input and a weight of that scope, unless another scope reads the weight too.
pub fn localize(graph: &mut Graph) -> Result<()> {
    rewrite_once(graph, "localize", localize_layer).map(drop)
}

fn localize_layer(node: Node, patch: &Patch) -> Outcome {
    let Layer { input, weight, .. } = Layer::of(node).map_err(|_| Skip::NoMatch)?;
    let is_here = |reader: &Node| reader.scope() == node.scope();
    let redirect = |old: Value, new| {
        for reader in old.consumers().filter(is_here).filter(|&reader| Layer::of(reader).is_ok()) {
            let slots = reader.inputs().enumerate().filter(|&(_, read)| read == Some(old));
            slots.for_each(|(slot, _)| patch.rewire(reader, slot, new));
        }
    };
    if input.scope() != node.scope() {
        redirect(input, patch.value(input).apply(OpKind::Identity));
    }
    let is_only_read_here = weight.consumers().filter(is_here).count() == weight.uses();
    if let Some(tensor) = weight.constant().filter(|_| weight.scope() != node.scope() && is_only_read_here) {
        redirect(weight, patch.constant(tensor.clone()).named(weight.name()));
    }
    Ok(())
}
