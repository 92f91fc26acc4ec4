//! Where a value comes from.

use regraft_graph::{OpKind, Value};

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
