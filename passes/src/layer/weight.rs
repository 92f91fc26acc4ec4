//! Reading and replacing the numbers of a layer's weight, whatever lies between them and the layer.

use foldhash::HashMap;
use regraft_graph::ops::{Call, Transpose};
use regraft_graph::{Fact, Node, OpKind, Outcome, Patch, Skip, Source, Tensor, Value, ValueId};
use regraft_runtime::evaluate;

use super::{Layer, chain};

impl<'g> Layer<'g> {
    /// The weight as the layer reads it when variables are at their start: in its [`shape`](Self::shape), masked
    /// and rounded.
    pub fn effective_weight(&self) -> Outcome<Tensor> {
        computed(self.weight)
    }

    /// Stores `tensor`, of the layer's [`shape`](Self::shape), in place of its weight and under that name.
    ///
    /// A mask or a FakeQuant stays, and a variable stays one. Other layers that share a constant keep the old one.
    pub fn replace_weight(&self, patch: &Patch, tensor: impl Into<Tensor>) -> Outcome {
        let (tensor, name) = (tensor.into(), self.weight_name());
        if tensor.shape() != self.shape {
            let fact = Fact::like(&tensor);
            return Err(Skip::because(format!("{fact} does not fit `{name}`, which is {:?}", self.shape)));
        }
        let way: Vec<_> = chain(self.weight, keeps_numbers).collect();
        let (stored, mut new) = (way[way.len() - 1], patch.constant(tensor));
        let nodes: Vec<Node> = way[..way.len() - 1].iter().copied().filter_map(Value::producer).collect();
        if stored.constant().is_some() && nodes.iter().all(|node| only_rearranges(node.kind())) {
            patch.rewire(self.node, self.weight_slot(), new.cast(self.weight.fact().dtype()).named(name));
            return Ok(());
        }

        if Layer::all(self.node.graph()).any(|other| other.node != self.node && other.weight_name() == name) {
            return Err(Skip::because(format!("another layer reads `{name}` too")));
        }
        for Transpose { perm, .. } in nodes.iter().filter_map(|node| node.view().ok()) {
            let mut inverse: Vec<_> = (0..perm.len() as i64).collect();
            inverse.sort_by_key(|&axis| perm[axis as usize]);
            new = new.transpose(&inverse);
        }
        let new = new.cast(stored.fact().dtype());
        match (stored.source(), new.constant()) {
            (Source::Variable, Some(initial)) => patch.replace(stored, patch.variable(name, initial)),
            _ if stored.constant().is_some() => patch.replace(stored, new),
            _ => return Err(Skip::because(format!("the weight of `{}` is computed", self.node.label()))),
        }
        Ok(())
    }
}

/// What a [static](Value::is_static) value of any scope holds when variables are at their start.
pub fn computed(value: Value) -> Outcome<Tensor> {
    computed_with(value, &mut HashMap::default())
}

fn computed_with(value: Value, known: &mut HashMap<ValueId, Tensor>) -> Outcome<Tensor> {
    if let Some(tensor) = value.constant().or(value.stored()).or(known.get(&value.id())) {
        return Ok(tensor.clone());
    }
    let Source::Node(node, slot) = value.source() else { return Err(Skip::NoMatch) };
    let fact = |input| computed_with(input, known).map(Fact::from);
    let mut facts = node.inputs().flatten().map(fact).collect::<Outcome<Vec<_>>>()?.into_iter();
    let facts: Vec<_> = node.inputs().map(|input| input.and_then(|_| facts.next())).collect();
    let outputs = evaluate(&Call { inputs: facts.iter().map(Option::as_ref).collect(), ..node.call() })?;
    let tensor = outputs.into_iter().nth(slot).ok_or(Skip::NoMatch)?;
    known.insert(value.id(), tensor.clone());
    Ok(tensor)
}

fn only_rearranges(kind: &OpKind) -> bool {
    matches!(kind, OpKind::Identity | OpKind::Transpose | OpKind::Cast)
}

/// Whether the op at most moves, drops or rounds the elements of a weight.
fn keeps_numbers(kind: &OpKind) -> bool {
    only_rearranges(kind) || matches!(kind, OpKind::ApplyMask | OpKind::FakeQuant)
}
