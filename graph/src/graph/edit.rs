//! Edits that cannot break a graph's invariants, and so need no patch.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{At, Graph, Item, NodeId, Port, Role, ScopeId, ValueData, ValueId, fresh_id, is_standard};
use crate::def::Residue;
use crate::{Dim, Error, Fact, Result, Tensor, ops};

impl Graph {
    /// Adds a value of the main scope to a collection. It stays there through copies and replacements.
    pub fn collect(&mut self, collection: &str, value: ValueId) -> Result<()> {
        let value = self.value(value)?.at;
        self.check_visible(ScopeId::MAIN, value, || format!("the collection `{collection}`"))?;
        self.add_port(Port::Member { collection: collection.into() }, &[Some(value)]);
        Ok(())
    }

    /// Removes a collection, but not its values.
    pub fn remove_collection(&mut self, collection: &str) {
        for member in self.collections.remove(collection).unwrap_or_default() {
            self.arena.remove(member);
        }
    }

    /// Removes all updates, which leaves each variable at its initial tensor.
    pub fn remove_updates(&mut self) {
        for update in std::mem::take(&mut self.updates) {
            self.arena.remove(update);
        }
    }

    /// Says where a node should run.
    pub fn set_device(&mut self, node: NodeId, device: Option<&str>) -> Result<()> {
        let node = self.node(node)?.at;
        self.arena.node_mut(node).device = device.map(Arc::from);
        Ok(())
    }

    /// Sets the tensor that a variable starts with.
    pub fn set_initial(&mut self, variable: ValueId, tensor: Tensor) -> Result<()> {
        let variable = self.value(variable)?.at;
        self.arena.value(variable).check_update(&Fact::like(&tensor))?;
        self.arena.value_mut(variable).stored = Some(tensor);
        Ok(())
    }

    /// Fixes the shape of an input. It must agree with the declared one.
    pub fn set_input_shape(&mut self, name: &str, shape: &[usize]) -> Result<()> {
        let input = self.input_named(name)?;
        let fact = Fact::new(input.fact().dtype(), shape.iter().copied().map(Dim::from));
        check_agrees(name, input.fact(), &fact)?;
        self.arena.value_mut(input.at).fact = fact;
        self.resize(&[])
    }

    /// Declares another opset. The caller rewrites the nodes whose meaning changes.
    #[doc(hidden)]
    pub fn set_opset(&mut self, version: i64) {
        if !self.opsets.iter().any(|(domain, _)| is_standard(domain)) {
            self.opsets.push((String::new(), version));
        }
        self.opsets.iter_mut().filter(|(domain, _)| is_standard(domain)).for_each(|(_, old)| *old = version);
    }

    /// Replaces what the file said of the model besides, for a format that needs the graph to work it out.
    #[doc(hidden)]
    pub fn set_residue(&mut self, residue: Residue) {
        self.residue = residue;
    }

    /// Removes the nodes, constants and variables that no output, update or collection needs.
    /// Returns how many nodes went.
    pub fn remove_dead_code(&mut self) -> usize {
        let before = self.nodes().len();
        self.prune(self.arena.all(|item| matches!(item, Item::Value(_))));
        self.arena.sweep();
        before - self.nodes().len()
    }

    /// Removes those of `values` that nothing reads, and whatever only they needed.
    pub(crate) fn prune(&mut self, mut values: Vec<At>) {
        while let Some(value) = values.pop() {
            let Item::Value(data) = self.arena.item(value) else { continue };
            if data.role == Role::Input || self.arena.uses(value) > 0 {
                continue;
            }
            let Some((node, _)) = self.arena.producer(value) else {
                self.remove(value, &mut values);
                continue;
            };
            let outputs: Vec<At> = self.arena.outputs(node).iter().flatten().copied().collect();
            if outputs.iter().all(|&output| self.arena.uses(output) == 0) {
                let inner = self.contents(self.arena.node(node).op.subgraphs().collect());
                for at in inner.into_iter().chain([node]).chain(outputs) {
                    self.remove(at, &mut values);
                }
            }
        }
    }

    /// Removes one vertex, and notes the values that have lost a reader.
    fn remove(&mut self, at: At, released: &mut Vec<At>) {
        if !matches!(self.arena.item(at), Item::Value(_)) {
            released.extend(self.arena.inputs(at));
        }
        match self.arena.remove(at) {
            Item::Value(data) => self.names.release(&data.name, at),
            Item::Node(data) => {
                data.op.subgraphs().for_each(|scope| self.scopes[scope.0] = Default::default())
            }
            _ => {}
        }
    }

    /// Everything inside these subgraphs, however deep.
    pub(super) fn contents(&self, scopes: Vec<ScopeId>) -> Vec<At> {
        if scopes.is_empty() {
            return Vec::new();
        }
        self.arena.all(|item| match item {
            Item::Node(super::NodeData { scope, .. })
            | Item::Value(ValueData { scope, .. })
            | Item::Port(Port::Output { scope, .. }) => {
                self.enclosing(*scope).any(|scope| scopes.contains(&scope))
            }
            _ => false,
        })
    }

    pub(crate) fn add_value(&mut self, id: u64, data: ValueData) -> At {
        self.arena.add(id, Item::Value(data), &[], &[])
    }

    pub(crate) fn add_port(&mut self, port: Port, inputs: &[Option<At>]) {
        let at = self.arena.add(fresh_id(), Item::Port(port.clone()), inputs, &[]);
        match port {
            Port::Output { scope, .. } => self.scopes[scope.0].outputs.push(at),
            Port::Member { collection } => self.collections.entry(collection).or_default().push(at),
            Port::Update { .. } => self.updates.push(at),
        }
    }

    pub(crate) fn infer_all(&mut self) -> Result<()> {
        self.order()?.to_vec().into_iter().for_each(|node| self.infer(node));
        Ok(())
    }

    /// Brings the facts of a node's outputs up to date with those of its inputs.
    ///
    /// A node that breaks its shape rule gets unknown facts: it may lie in a branch that is never taken.
    /// [`validate`](Self::validate) and the interpreter report it.
    pub(crate) fn infer(&mut self, node: At) {
        let mut facts = ops::infer_node(self.node_at(node)).unwrap_or_default().into_iter();
        for slot in 0..self.arena.outputs(node).len() {
            let fact = facts.next().unwrap_or_default();
            if let Some(output) = self.arena.outputs(node)[slot] {
                let id = self.arena.id(output);
                let known = &mut self.arena.value_mut(output).fact;
                *known = fact.or_hint(known).with_named_sizes(id);
            }
        }
    }

    /// Infers again those of `readers` whose results were known, and on from there while results change.
    ///
    /// A patch keeps types and shapes true, but not contents. Stopping there keeps its cost its own.
    pub(crate) fn refresh_contents(&mut self, readers: impl IntoIterator<Item = At>) {
        // Oldest first is nearly in order, so a node is seldom visited twice.
        let mut open: BTreeMap<u64, At> = readers.into_iter().map(|at| (self.arena.id(at), at)).collect();
        while let Some((_, node)) = open.pop_first() {
            let Item::Node(_) = self.arena.item(node) else { continue };
            let outputs = self.node_at(node).outputs().flatten().filter(|value| value.fact().has_contents());
            let known: Vec<_> = outputs.map(|value| (value.at, value.fact().clone())).collect();
            if !known.is_empty() {
                self.infer(node);
            }
            for (value, _) in known.into_iter().filter(|(at, old)| self.arena.value(*at).fact != *old) {
                open.extend(self.arena.readers(value).into_iter().map(|(at, _)| (self.arena.id(at), at)));
            }
        }
    }

    pub(crate) fn check_visible(&self, scope: ScopeId, value: At, reader: impl Fn() -> String) -> Result<()> {
        if self.sees(scope, value) {
            return Ok(());
        }
        Err(Error::Undefined { reader: reader(), name: self.value_at(value).name().to_owned() })
    }
}

impl ValueData {
    pub fn new(name: Arc<str>, role: Role, fact: Fact, stored: Option<Tensor>, scope: ScopeId) -> Self {
        Self { name, role, fact, stored, scope, residue: Default::default() }
    }

    pub fn is_graph_input(&self) -> bool {
        (self.role, self.scope) == (Role::Input, ScopeId::MAIN)
    }

    pub fn check_update(&self, new: &Fact) -> Result<()> {
        if self.role != Role::Variable {
            return Err(Error::NotVariable(self.name.to_string()));
        }
        check_agrees(&self.name, &self.fact, new)
    }
}

pub(crate) fn check_agrees(name: &str, was: &Fact, now: &Fact) -> Result<()> {
    if was.agrees_with(now) {
        return Ok(());
    }
    Err(Error::Incompatible { name: name.to_owned(), was: was.to_string(), now: now.to_string() })
}
