//! Where a value comes from.

use regraft_graph::{OpKind, Source, Value};

/// `value`, and the main input of each node before it for as long as that is of a kind to see through.
pub(crate) fn chain<'g>(
    value: Value<'g>,
    see_through: impl Fn(&OpKind) -> bool,
) -> impl Iterator<Item = Value<'g>> {
    std::iter::successors(Some(value), move |value| {
        let node = value.producer().filter(|node| see_through(node.kind()))?;
        node.input(usize::from(*node.kind() == OpKind::Switch))
    })
}

/// The value that `value` comes from, seen through nodes of some kinds by their main inputs.
pub fn behind<'g>(value: Value<'g>, see_through: impl Fn(&OpKind) -> bool) -> Value<'g> {
    chain(value, see_through).last().unwrap_or(value)
}

/// Whether `value` is computed from constants and variables alone.
pub(crate) fn is_static(value: Value) -> bool {
    // Masking, folding and quantizing a weight take a few dozen nodes. Beyond that it is an activation.
    const MOST_VALUES: usize = 128;
    let mut seen = vec![value];
    for next in 0..MOST_VALUES {
        let Some(&value) = seen.get(next) else { return true };
        match value.source() {
            _ if value.constant().is_some() => {}
            Source::Constant | Source::Variable => {}
            // A subgraph may read values that are not among its node's inputs.
            Source::Node(node, _) if node.op().subgraphs().next().is_some() => return false,
            Source::Node(node, _) if !matches!(node.kind(), OpKind::Other { .. }) => {
                for input in node.inputs().flatten() {
                    if !seen.contains(&input) {
                        seen.push(input);
                    }
                }
            }
            _ => return false,
        }
    }
    false
}
