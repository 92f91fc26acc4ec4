//! Equal work done once, and equal constants stored once.

use std::hash::{BuildHasher, Hash};

use foldhash::HashMap;
use foldhash::fast::FixedState;
use regraft_graph::ops::Class;
use regraft_graph::{Dim, Graph, Node, OpKind, Outcome, Patch, Rule, Skip, Source, Tensor, Value, ValueId};

/// How many bytes from each end of a tensor go into its hash. Reading all would page in a whole mapped file.
const SAMPLE: usize = 512;

/// The values that a sweep has passed, by a hash of what makes two of them equal.
#[derive(Default)]
struct Seen(HashMap<u64, Vec<ValueId>>);

impl Seen {
    /// An earlier value that may stand in for `value`. Without one, `value` is remembered.
    fn twin<'g>(
        &mut self,
        graph: &'g Graph,
        value: Value<'g>,
        key: impl Hash,
        is_equal: impl Fn(Value<'g>) -> bool,
    ) -> Option<Value<'g>> {
        let bucket = self.0.entry(FixedState::default().hash_one(key)).or_default();
        bucket.retain(|&id| graph.value(id).is_ok());
        let mut earlier = bucket.iter().filter_map(|&id| graph.value(id).ok());
        let found =
            earlier.find(|&other| other == value || (other.is_visible_in(value.scope()) && is_equal(other)));
        if found.is_none() {
            bucket.push(value.id());
        }
        found.filter(|&other| other != value)
    }
}

/// Merges the equal constants among those that are `wanted`.
pub(super) fn constants(name: &str, wanted: fn(&Tensor) -> bool) -> Rule<'static> {
    Rule::remembering(name, move |seen: &mut Seen, node, patch| {
        for input in node.inputs().flatten().filter(|input| input.source() == Source::Constant) {
            let Some(tensor) = input.constant().filter(|tensor| wanted(tensor)) else { continue };
            let (bytes, ends) = (tensor.bytes(), tensor.bytes().len().min(SAMPLE));
            let key = (tensor.shape(), &bytes[..ends], &bytes[bytes.len() - ends..]);
            if let Some(twin) = seen.twin(node.graph(), input, key, |other| other.constant() == Some(tensor))
            {
                patch.replace(input, patch.value(twin));
            }
        }
        Ok(())
    })
}

/// Merges the nodes that apply one op to the same values, or that compute the same sizes in any way.
pub(super) fn nodes() -> Rule<'static> {
    Rule::remembering("merge-nodes", |seen: &mut Seen, node, patch| {
        let output = node.output(0).filter(|_| may_merge(node)).ok_or(Skip::NoMatch)?;
        match sizes(output).filter(|_| node.outputs().len() == 1) {
            Some(key) => {
                let is_equal = |other: Value| other.fact() == output.fact();
                let twin = seen.twin(node.graph(), output, key, is_equal).ok_or(Skip::NoMatch)?;
                patch.replace(output, patch.value(twin));
                Ok(())
            }
            None => merge_twins(seen, node, output, patch),
        }
    })
}

/// Random ops differ from call to call, and unknown ones may. Quantizers are repeated on purpose, for runtimes.
fn may_merge(node: Node) -> bool {
    let kind = node.kind();
    kind.domain() != OpKind::OWN_DOMAIN
        && !matches!(kind.class(), Class::Quantizer | Class::Random)
        && !matches!(kind, OpKind::Dropout | OpKind::Constant | OpKind::Other { .. } | OpKind::Custom { .. })
}

/// The elements of a list of sizes, if each is known by name or number.
fn sizes(value: Value) -> Option<Vec<Dim>> {
    value.fact().elements().filter(|sizes| !sizes.contains(&Dim::Unknown) && value.constant().is_none())
}

fn merge_twins<'g>(seen: &mut Seen, node: Node<'g>, output: Value<'g>, patch: &Patch) -> Outcome {
    let key = (node.kind(), operands(node));
    let is_equal = |other: Value| {
        other.producer().is_some_and(|other| {
            (other.kind(), operands(other)) == key
                && other.device() == node.device()
                && other.op().attrs().count() == node.op().attrs().count()
                && other.op().attrs().all(|(name, attr)| node.op().attr(name) == Some(attr))
                && other.outputs().map(|slot| slot.is_some()).eq(node.outputs().map(|slot| slot.is_some()))
        })
    };
    let twin =
        seen.twin(node.graph(), output, &key, is_equal).and_then(Value::producer).ok_or(Skip::NoMatch)?;
    for (old, new) in node.outputs().flatten().zip(twin.outputs().flatten()) {
        patch.replace(old, patch.value(new));
    }
    Ok(())
}

fn operands(node: Node) -> Vec<Option<ValueId>> {
    let mut ids: Vec<_> = node.inputs().map(|input| input.map(Value::id)).collect();
    if matches!(node.kind(), OpKind::Add | OpKind::Mul) {
        ids.sort_unstable();
    }
    ids
}
