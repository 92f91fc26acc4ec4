//! A part of a graph as a graph of its own.

use foldhash::{HashMap, HashSet};

use super::{At, Graph, Item, Port, Role, Scope, ScopeId};
use crate::Result;

impl Graph {
    /// The part that computes the values named `outputs` from those named `inputs`.
    ///
    /// Inputs of this graph that the part needs besides come after those. Names and ids stay, and weights are
    /// shared. Collections and updates are left behind.
    pub fn extract(&self, inputs: &[impl AsRef<str>], outputs: &[impl AsRef<str>]) -> Result<Self> {
        let at = |name: &str| self.value_named(name).map(|value| value.at);
        let inputs = inputs.iter().map(|name| at(name.as_ref())).collect::<Result<Vec<_>>>()?;
        let outputs = outputs.iter().map(|name| Ok((name.as_ref(), at(name.as_ref())?)));
        self.part(&inputs, &[], &outputs.collect::<Result<Vec<_>>>()?, |_| true)
    }

    /// As [`extract`](Self::extract), with the values `kept` too, and only of the nodes that are `wanted`.
    /// What another node computes is an input or a constant. The cost is the part's size.
    pub(crate) fn part(
        &self,
        inputs: &[At],
        kept: &[At],
        outputs: &[(&str, At)],
        wanted: impl Fn(At) -> bool,
    ) -> Result<Self> {
        let starts = inputs.iter().chain(kept).copied().chain(outputs.iter().map(|&(_, value)| value));
        let (mut open, mut items): (Vec<_>, HashSet<_>) = (starts.collect(), HashSet::default());
        while let Some(value) = open.pop() {
            let producer =
                self.arena.producer(value).filter(|&(node, _)| wanted(node) && !inputs.contains(&value));
            if items.insert(value)
                && let Some((node, _)) = producer
                && items.insert(node)
            {
                let inner = self.contents(self.arena.node(node).op.subgraphs().collect());
                items.extend(&inner);
                open.extend(self.arena.outputs(node).iter().flatten());
                open.extend(inner.into_iter().chain([node]).flat_map(|reader| self.arena.inputs(reader)));
            }
        }

        let mut copier = Copier::new(self, items);
        copier.values(inputs);
        copier.readers();
        for &(name, value) in outputs {
            let declared = self.arena.value(value).fact.declarable();
            let port = Port::Output { name: name.into(), declared, scope: ScopeId::MAIN };
            copier.part.add_port(port, &[Some(copier.places[&value])]);
        }
        copier.part.infer_all().map(|()| copier.part)
    }
}

/// Copies some vertices. Subgraphs of the nodes among them keep their ids, and all else goes to the main scope.
struct Copier<'g> {
    whole: &'g Graph,
    /// Oldest first.
    items: Vec<At>,
    part: Graph,
    places: HashMap<At, At>,
}

impl<'g> Copier<'g> {
    fn new(whole: &'g Graph, items: HashSet<At>) -> Self {
        let mut items = Vec::from_iter(items);
        items.sort_by_key(|&at| whole.arena.id(at));
        let mut part = Graph::empty(whole.opsets.clone());
        (part.oddities, part.is_resized) = (whole.oddities.clone(), whole.is_resized);
        (part.functions, part.residue) = (whole.functions.clone(), whole.residue.clone());
        part.scopes.resize(whole.scopes.len(), Scope::default());
        part.scopes[0].residue = whole.scopes[0].residue.clone();
        for &at in &items {
            let Item::Node(data) = whole.arena.item(at) else { continue };
            for scope in data.op.subgraphs() {
                let Scope { declared, residue, .. } = whole.scopes[scope.0].clone();
                part.scopes[scope.0] =
                    Scope { parent: Some(ScopeId::MAIN), declared, residue, ..Scope::default() };
            }
        }
        Self { whole, items, part, places: HashMap::default() }
    }

    fn scope(&self, scope: ScopeId) -> ScopeId {
        if self.part.scopes[scope.0].parent.is_some() { scope } else { ScopeId::MAIN }
    }

    fn values(&mut self, inputs: &[At]) {
        let (arena, copied): (_, HashSet<_>) = (&self.whole.arena, self.items.iter().copied().collect());
        let others = self.items.iter().filter(|at| !inputs.contains(at));
        for &at in inputs.iter().chain(others) {
            let (Item::Value(data), false) = (arena.item(at), self.places.contains_key(&at)) else {
                continue;
            };
            let mut data = data.clone();
            data.scope = self.scope(data.scope);
            let is_cut = arena.producer(at).is_some_and(|(node, _)| !copied.contains(&node));
            match data.fact.constant().cloned() {
                Some(tensor) if is_cut && !inputs.contains(&at) => {
                    (data.role, data.stored) = (Role::Constant, Some(tensor));
                }
                _ if is_cut || inputs.contains(&at) => {
                    (data.role, data.fact, data.stored) = (Role::Input, data.fact.declarable(), None);
                }
                _ => {}
            }
            let (name, role, scope) = (data.name.clone(), data.role, data.scope);
            let place = self.part.add_value(arena.id(at), data);
            if self.part.name(place, name.clone()).is_err() {
                self.part.name_like(place, name);
            }
            if role == Role::Input && scope == ScopeId::MAIN {
                self.part.scopes[0].inputs.push(place);
            }
            self.places.insert(at, place);
        }
    }

    fn readers(&mut self) {
        let Graph { arena, scopes, .. } = self.whole;
        for &at in &self.items {
            let slots = 0..arena.input_count(at);
            let inputs: Vec<_> = slots.map(|slot| Some(self.places[&arena.input(at, slot)?])).collect();
            match arena.item(at).clone() {
                Item::Port(port) => self.part.add_port(port, &inputs),
                Item::Node(mut data) => {
                    data.scope = self.scope(data.scope);
                    for ScopeId(inner) in data.op.subgraphs() {
                        self.part.scopes[inner].parent = Some(data.scope);
                        self.part.scopes[inner].inputs =
                            scopes[inner].inputs.iter().map(|input| self.places[input]).collect();
                    }
                    let outputs = arena.outputs(at).iter().map(|&output| {
                        Some(self.places[&output?])
                            .filter(|&at| self.part.arena.value(at).role == Role::Computed)
                    });
                    let outputs = outputs.collect::<Vec<_>>();
                    self.part.arena.add(arena.id(at), Item::Node(data), &inputs, &outputs);
                }
                _ => {}
            }
        }
    }
}
