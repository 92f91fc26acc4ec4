//! What a report says in sentences.

use std::collections::BTreeMap;

use super::figures::{MOST_NAMED, decibels, some_of};
use crate::{LayerReport, Report};

impl Report {
    /// What was measured and checked.
    pub(crate) fn remarks(&self) -> Vec<String> {
        let measured = self.fidelity.map(|fidelity| format!("Measured on {} samples.", fidelity.samples));
        let budget = self.verdict.as_ref().map(|verdict| match &*verdict.raised {
            [] => format!("The budget is met: {verdict}."),
            raised => {
                format!("The budget is met: {verdict}. Left at a higher precision: {}.", raised.join(", "))
            }
        });
        let checks: Vec<_> =
            self.checks.iter().map(|check| format!("{} ({})", check.step, decibels(check.sqnr_db))).collect();
        let checked = (!checks.is_empty()).then(|| format!("Checked by running: {}.", checks.join(", ")));
        let fired: Vec<_> = self.log.applied.iter().map(|(rule, times)| format!("{times} {rule}")).collect();
        // Beside pruning and quantizing, they would only be noise.
        let is_exact =
            self.recipe.as_ref().is_none_or(|recipe| recipe.pruning.is_none() && recipe.scheme.is_none());
        let rewrites = (is_exact && !fired.is_empty()).then(|| format!("Rewrites: {}.", fired.join(", ")));
        measured
            .into_iter()
            .chain(budget)
            .chain(kernels(&self.layers))
            .chain(rewrites)
            .chain(checked)
            .collect()
    }
}

/// How many layers run in integers, and why the others do not.
fn kernels(layers: &[LayerReport]) -> Vec<String> {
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
