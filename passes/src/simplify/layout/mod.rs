//! Transposes that undo each other across ops which work in any layout, as in a channels-last export.

mod relaid;

use foldhash::{HashMap, HashSet};
use regraft_graph::ops::Transpose;
use regraft_graph::{
    Expr, Node, NodeId, OpKind, Outcome, Patch, Reader, Rule, ScopeId, Skip, Value, ValueId,
};

use relaid::{Relaid, operands};

/// The values that a sweep has found in a region already, with the order of axes that was tried on it.
type Tried = HashSet<(ValueId, Vec<usize>)>;

/// Computes the region behind a Transpose in the layout that came before, if fewer Transposes are then needed.
pub(super) fn rule() -> Rule<'static> {
    let rule = Rule::remembering("cancel-transposes", |tried: &mut Tried, node, patch| {
        let (Transpose { perm, .. }, seed) = (node.view()?, node.output(0).ok_or(Skip::NoMatch)?);
        let order = inverse(&perm);
        if tried.contains(&(seed.id(), order.clone())) {
            return Err(Skip::NoMatch);
        }
        let region = Region::around(seed, node.scope(), order);
        tried.extend(region.values.iter().map(|value| (value.id(), region.order.clone())));
        let pays = !region.nodes.is_empty() && !region.feeds_itself() && region.added_transposes() < 0;
        if pays { region.rebuild(patch) } else { Err(Skip::NoMatch) }
    });
    rule.quiet()
}

fn inverse(perm: &[usize]) -> Vec<usize> {
    let mut inverse = vec![0; perm.len()];
    perm.iter().enumerate().for_each(|(to, &from)| inverse[from] = to);
    inverse
}

fn perm_of(node: Node) -> Option<Vec<usize>> {
    node.view::<Transpose>().ok().map(|transpose| transpose.perm)
}

/// `x` with its axes in this order.
fn transposed<'p>(x: Expr<'p>, order: impl IntoIterator<Item = usize>) -> Expr<'p> {
    let perm: Vec<_> = order.into_iter().map(|axis| axis as i64).collect();
    if perm.is_sorted() { x } else { x.transpose(&perm) }
}

/// Connected nodes that can all work with their axes in another `order`, and the values that are then in it.
struct Region<'g> {
    order: Vec<usize>,
    nodes: HashMap<NodeId, Relaid<'g>>,
    values: Vec<Value<'g>>,
}

impl<'g> Region<'g> {
    fn around(seed: Value<'g>, scope: ScopeId, order: Vec<usize>) -> Self {
        let mut region = Self { order, nodes: HashMap::default(), values: vec![seed] };
        let (mut seen, mut next) = (HashSet::from_iter([seed.id()]), 0);
        while let Some(&value) = region.values.get(next) {
            for node in value.producer().into_iter().chain(value.consumers()) {
                let is_new = node.scope() == scope && !region.nodes.contains_key(&node.id());
                let Some(relaid) = is_new.then(|| Relaid::of(node, &region.order)).flatten() else {
                    continue;
                };
                let values: Vec<_> = operands(node).chain(relaid.results()).collect();
                if values.contains(&value) {
                    region.values.extend(values.into_iter().filter(|value| seen.insert(value.id())));
                    region.nodes.insert(node.id(), relaid);
                }
            }
            next += 1;
        }
        region
    }

    fn contains(&self, node: Node) -> bool {
        self.nodes.contains_key(&node.id())
    }

    /// Whether one of the region's nodes gives `value` in the new order.
    fn computes(&self, value: Value) -> bool {
        let maker = value.producer().and_then(|node| self.nodes.get(&node.id()));
        maker.is_some_and(|relaid| relaid.results().any(|result| result == value))
    }

    /// Whether it reads a Transpose of one of its own results, which would keep the old nodes alive.
    fn feeds_itself(&self) -> bool {
        let sources = self.values.iter().filter_map(|value| value.producer());
        sources
            .filter(|node| *node.kind() == OpKind::Transpose)
            .flat_map(|node| node.input(0))
            .any(|x| self.computes(x))
    }

    /// Whether a reader still needs a value in its old layout.
    fn needs_old(&self, reader: Reader) -> bool {
        !matches!(reader, Reader::Node(node, _) if self.contains(node) || *node.kind() == OpKind::Transpose)
    }

    fn added_transposes(&self) -> isize {
        let added = |&value: &Value| {
            let undoes = |node: &Node| perm_of(*node).is_some_and(|perm| perm == self.order);
            if self.computes(value) {
                let back = value.readers().any(|reader| self.needs_old(reader));
                return isize::from(back) - value.consumers().filter(undoes).count() as isize;
            }
            let source = value.producer().and_then(perm_of);
            let goes =
                value.readers().all(|reader| matches!(reader, Reader::Node(node, _) if self.contains(node)));
            isize::from(source != Some(inverse(&self.order))) - isize::from(source.is_some() && goes)
        };
        self.values.iter().map(added).sum()
    }

    fn rebuild(&self, patch: &Patch) -> Outcome {
        let mut relaid = HashMap::default();
        for &value in self.values.iter().filter(|&&value| !self.computes(value)) {
            let entry = match value.producer().and_then(|node| node.input(0).zip(perm_of(node))) {
                Some((source, perm)) => {
                    transposed(patch.value(source), self.order.iter().map(|&axis| perm[axis]))
                }
                None => transposed(patch.value(value), self.order.iter().copied()),
            };
            relaid.insert(value.id(), entry);
        }
        // A node is built as soon as the last of its operands is.
        let mut ready: Vec<_> = self.values.iter().copied().filter(|&value| !self.computes(value)).collect();
        let mut built = HashSet::default();
        while let Some(value) = ready.pop() {
            for node in value.consumers() {
                let Some(plan) = self.nodes.get(&node.id()) else { continue };
                if operands(node).all(|operand| relaid.contains_key(&operand.id())) && built.insert(node.id())
                {
                    let outputs =
                        plan.build(patch, &self.order, |operand| relaid.get(&operand.id()).copied())?;
                    relaid.extend(plan.results().map(Value::id).zip(outputs));
                    ready.extend(plan.results());
                }
            }
        }
        // Each Transpose that follows merges with the one that is put in here.
        for &value in self.values.iter().filter(|&&value| self.computes(value)) {
            if value.readers().any(|reader| !matches!(reader, Reader::Node(node, _) if self.contains(node))) {
                let new = relaid.get(&value.id()).ok_or(Skip::NoMatch)?;
                patch.replace(value, transposed(*new, inverse(&self.order)));
            }
        }
        Ok(())
    }
}
