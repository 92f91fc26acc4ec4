//! What became of each layer of a quantized model.

use regraft_passes::{Embedding, Layer, why_not_integer};
use regraft_train::{Damage, POOR_DB};

use crate::{DType, Fidelity, Graph, LayerReport, Log, Node, OpKind, Value};

/// How many layers a warning names.
const MOST_BLAMED: usize = 3;

/// A classifier that loses more points of top-1 than this, and two standard errors, is poor.
const HARMLESS_DROP: f64 = 1.0;

/// Scores that agree this often are not poor, whatever their noise.
const GOOD_AGREEMENT: f64 = 90.0;

/// The layers and the embeddings of a finalized graph, in order.
pub(super) fn layers(graph: &Graph, log: &Log, damages: &[Damage]) -> Vec<LayerReport> {
    let total: f64 = damages.iter().map(|damage| damage.noise).sum();
    let reports = graph.nodes().filter_map(|node| {
        let (name, weight, reason) = match Layer::of(node) {
            Ok(layer) => {
                let stored = layer.quantizer().and_then(|node| node.input(0));
                (node.label(), stored.unwrap_or(layer.weight), why_not_integer(&layer))
            }
            Err(_) => embedding(node).map(|(name, table)| (name, table, None))?,
        };
        let damage = damages.iter().find(|damage| damage.layer == name);
        let skipped =
            log.skipped.iter().find(|skipped| skipped.rule == "insert-fake-quant" && skipped.node == name);
        Some(LayerReport {
            name: name.to_owned(),
            op: node.kind().to_string(),
            weight_bits: weight.fact().dtype().bits(),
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

pub(super) fn is_poor(fidelity: &Fidelity) -> bool {
    let allowed = HARMLESS_DROP + 2.0 * fidelity.drop_error.unwrap_or_default();
    fidelity.top1_before.zip(fidelity.top1).is_some_and(|(before, after)| before - after > allowed)
        || (fidelity.sqnr_db < POOR_DB && fidelity.agreement.is_none_or(|share| share < GOOD_AGREEMENT))
}

/// The warning for a poor result, with the layers that did most of it.
pub(super) fn blame(fidelity: &Fidelity, layers: &[LayerReport]) -> String {
    let quantized = layers.iter().filter(|layer| layer.weight_bits < 32);
    let mut worst: Vec<_> = quantized.filter_map(|layer| Some((layer.damage?, &layer.name))).collect();
    worst.sort_by(|a, b| b.0.total_cmp(&a.0));
    let named = worst.iter().take(MOST_BLAMED).map(|(share, name)| format!("{name} ({:.0}%)", 100.0 * share));
    let advice = match named.collect::<Vec<_>>().join(", ") {
        named if named.is_empty() => named,
        named => format!(
            " Quantizing does most damage in {named}. Set a budget, keep those in float, or fine-tune."
        ),
    };
    format!("Warning: the result is poor, with an SQNR of {:.1} dB.{advice}", fidelity.sqnr_db)
}
