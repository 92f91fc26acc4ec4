//! The layers of a quantized model, as text for people.

use std::collections::BTreeMap;

use crate::LayerReport;

use super::print::{MOST_NAMED, decibels, percent, some_of, table};

/// How many of the layers that do the most damage are listed.
const MOST_LISTED: usize = 10;

pub fn sensitivity(layers: &[LayerReport]) -> String {
    let mut worst: Vec<_> =
        layers.iter().filter_map(|layer| Some((layer, layer.damage?, layer.sqnr_db?))).collect();
    worst.sort_by(|a, b| b.1.total_cmp(&a.1));
    let rows = worst.iter().take(MOST_LISTED).map(|&(layer, damage, sqnr_db)| {
        [
            layer.name.clone(),
            layer.op.clone(),
            percent(damage),
            decibels(sqnr_db),
            layer.weight_bits.to_string(),
        ]
    });
    if worst.is_empty() {
        String::new()
    } else {
        table(["layer", "op", "damage", "alone", "bits"], rows) + "\n"
    }
}

/// How many layers run in integers, and why the others do not.
pub fn kernels(layers: &[LayerReport]) -> Vec<String> {
    let mut groups: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    layers.iter().for_each(|layer| groups.entry(layer.float_because.as_ref()).or_default().push(&layer.name));
    let integer = groups.get(&None).map_or(0, Vec::len);
    let count =
        (!layers.is_empty()).then(|| format!("{integer} of {} layers will run in integers.", layers.len()));
    let others = groups.iter().filter_map(|(reason, names)| {
        Some(format!("In float, {}: {}.", some_of(names, MOST_NAMED), (*reason)?))
    });
    count.into_iter().chain(others).collect()
}
