//! Where a try starts to differ from the graph that it was made of.

use std::collections::{BTreeSet, HashSet};

use regraft_graph::{DType, Graph, Node, ScopeId, Source, Value};

/// The names of the activations that `tried` computes just as `float` does, and that a changed node reads.
///
/// Integers are left out, since a plan that is fed a shape knows less than one that computes it.
pub(super) fn last_unchanged(float: &Graph, tried: &Graph) -> Vec<String> {
    let (mut computed, mut last) = (HashSet::new(), BTreeSet::new());
    for node in tried.nodes().filter(|node| node.scope() == ScopeId::MAIN) {
        let is_same = |own: Value, old: Value| match (own.stored(), old.stored()) {
            (Some(own), Some(old)) => own.shares_memory_with(old),
            _ => own.name() == old.name() && (own.source() == Source::Input || computed.contains(&own.id())),
        };
        let is_as_before = |old: Node| {
            let mut inputs = node.inputs().zip(old.inputs());
            (old.op(), old.inputs().len()) == (node.op(), node.inputs().len())
                && node.op().subgraphs().next().is_none()
                && names(old).eq(names(node))
                && inputs.all(|pair| match pair {
                    (Some(own), Some(old)) => is_same(own, old),
                    (own, old) => own.is_none() && old.is_none(),
                })
        };
        let old = node.output(0).and_then(|own| float.value_named(own.name()).ok()?.producer());
        if old.is_some_and(is_as_before) {
            computed.extend(node.outputs().flatten().map(Value::id));
        } else {
            let floats = node.inputs().flatten().filter(|own| own.fact().dtype() == DType::F32);
            last.extend(
                floats.filter(|own| computed.contains(&own.id()) && !own.is_static()).map(Value::name),
            );
        }
    }
    last.into_iter().map(str::to_owned).collect()
}

fn names(node: Node<'_>) -> impl Iterator<Item = Option<&str>> {
    node.outputs().map(|output| output.map(Value::name))
}

#[cfg(test)]
mod tests {
    use regraft_graph::{Builder, Fact, Patch, Tensor};

    use super::*;

    #[test]
    fn a_try_starts_at_what_its_changed_nodes_read() {
        let b = Builder::new();
        let early = b.input("x", Fact::new(DType::F32, [2])).relu().named("early");
        let middle = (early * 3.0).named("middle");
        b.output("y", (middle * b.constant(Tensor::scalar(2f32)).named("weight")).relu() + early);
        let float = b.finish().unwrap();
        assert_eq!(last_unchanged(&float, &float.copy()), [""; 0]);

        let (mut tried, patch) = (float.copy(), Patch::new(&float));
        patch.replace(float.value_named("weight").unwrap(), patch.constant(Tensor::scalar(5f32)));
        tried.apply(patch).unwrap();
        assert_eq!(last_unchanged(&float, &tried), ["early", "middle"]);
    }
}
