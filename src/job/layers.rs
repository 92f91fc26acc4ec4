//! What became of each layer of a quantized model.

use regraft_passes::{Layer, why_not_integer};
use regraft_train::{Damage, POOR_DB};

use crate::{Fidelity, Graph, LayerReport, Log, OpKind};

/// How many layers a warning names.
const MOST_BLAMED: usize = 3;

/// A classifier that loses more points of top-1 than this, and two standard errors, is poor.
const HARMLESS_DROP: f64 = 1.0;

/// Scores that agree this often are not poor, whatever their noise.
const GOOD_AGREEMENT: f64 = 90.0;

/// The layers and the quantized embeddings of a finalized graph, in order.
pub(super) fn layers(graph: &Graph, log: &Log, damages: &[Damage]) -> Vec<LayerReport> {
    let total: f64 = damages.iter().map(|damage| damage.noise).sum();
    let reports = graph.nodes().filter_map(|node| {
        let name = node.label();
        let damage = damages.iter().find(|damage| damage.layer == name);
        let (weight, reason) = match Layer::of(node) {
            Ok(layer) => (
                layer.quantizer().and_then(|node| node.input(0)).unwrap_or(layer.weight),
                why_not_integer(&layer),
            ),
            Err(_) => (node.input(0).filter(|_| *node.kind() == OpKind::Gather && damage.is_some())?, None),
        };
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
