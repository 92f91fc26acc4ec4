//! What a report says of the kernels that its layers get.

use std::collections::BTreeMap;

use super::figures::{MOST_NAMED, some_of};
use crate::LayerReport;

/// How many layers run in integers and in which kernels, and why the others do not.
pub(super) fn kernels(layers: &[LayerReport]) -> Vec<String> {
    let mut integer = BTreeMap::<&str, usize>::new();
    let mut float = BTreeMap::<&str, Vec<&str>>::new();
    for layer in layers {
        match &layer.float_because {
            Some(reason) => float.entry(reason).or_default().push(&layer.name),
            None if layer.is_embedding() => {}
            None => *integer.entry(&layer.kernel).or_default() += 1,
        }
    }
    let mut lines = Vec::new();
    if let all @ 1.. = layers.iter().filter(|layer| !layer.is_embedding()).count() {
        let kernels = Vec::from_iter(integer.iter().map(|(kernel, count)| format!("{count} {kernel}")));
        let kernels = if kernels.is_empty() { String::new() } else { format!(": {}", kernels.join(", ")) };
        lines.push(format!(
            "{} of {all} layers will run in integers{kernels}.",
            integer.values().sum::<usize>()
        ));
    }
    lines.extend(
        float.iter().map(|(reason, names)| format!("In float, {}: {reason}.", some_of(names, MOST_NAMED))),
    );
    lines
}
