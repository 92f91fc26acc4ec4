//! What became of each layer of a quantized model.

use regraft_passes::{Embedding, Kernel, Layer, Target};
use regraft_train::Damage;

use crate::{DType, Graph, LayerReport, Log, Node, OpKind, Value};

/// The layers and the embeddings of a finalized graph, in order.
pub(super) fn layers(graph: &Graph, target: &dyn Target, log: &Log, damages: &[Damage]) -> Vec<LayerReport> {
    let total: f64 = damages.iter().map(|damage| damage.noise).sum();
    let reports = graph.nodes().filter_map(|node| {
        let (name, weight_bits, kernel) = match Layer::within(node) {
            Ok(layers) => (node.label(), layers[0].weight_bits(), target.kernel(&layers[0])),
            Err(_) => {
                let (name, table) = embedding(node)?;
                (name, table.fact().dtype().bits(), Kernel::Integer("Gather"))
            }
        };
        let (kernel, reason) = match kernel {
            Kernel::Integer(kernel) => (kernel.to_owned(), None),
            Kernel::Float(reason) => (node.kind().to_string(), Some(reason)),
        };
        let damage = damages.iter().find(|damage| damage.layer == name);
        let skipped =
            log.skipped.iter().find(|skipped| skipped.rule == "insert-fake-quant" && skipped.node == name);
        Some(LayerReport {
            name: name.to_owned(),
            op: node.kind().to_string(),
            weight_bits,
            kernel,
            float_because: skipped.map(|skipped| skipped.reason.clone()).or(reason.map(String::from)),
            damage: damage.map(|damage| damage.noise / total),
            sqnr_db: damage.map(|damage| -10.0 * damage.noise.log10()),
        })
    });
    reports.collect()
}

/// The label and the table of an embedding, in float or as finalizing writes it: Gather, Cast and Mul.
fn embedding(node: Node<'_>) -> Option<(&str, Value<'_>)> {
    if let Some(embedding) = Embedding::of(node) {
        return Some((node.label(), embedding.table));
    }
    let table = node.input(0).filter(|_| *node.kind() == OpKind::Gather)?;
    matches!(table.constant()?.dtype(), DType::I8 | DType::I16).then_some(())?;
    let scaling = node.output(0)?.sole_consumer()?.output(0)?.sole_consumer()?;
    // A node without a name goes by its result's, which the Mul now gives.
    Some((node.name().unwrap_or(scaling.label()), table))
}
