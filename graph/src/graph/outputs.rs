//! The names of outputs: freeing one, and making each its value's name, for formats in which the two are one.

use std::borrow::Cow;
use std::sync::Arc;

use super::{At, Graph, Item, NodeData, Output, Port, Reader, Role, ScopeId, ValueData, fresh_id};
use crate::{Error, Op, OpKind, Result};

impl Graph {
    /// An equivalent graph in which every output is a value of its own scope, with the output's name.
    ///
    /// Values are renamed where possible. An input, or a value behind two outputs, gets an Identity.
    #[doc(hidden)]
    pub fn with_named_outputs(&self) -> Result<Cow<'_, Self>> {
        let mut graph = Cow::Borrowed(self);
        for (index, scope) in self.scopes.iter().enumerate() {
            for &port in &scope.outputs {
                let Output { name, value, .. } = Output::new(&graph, port);
                if name != value.name() || value.scope() != ScopeId(index) {
                    graph.to_mut().name_output(ScopeId(index), port)?;
                }
            }
        }
        Ok(graph)
    }

    /// Gives a suffix to the output and to the computed value that have this name, if there are any.
    #[doc(hidden)]
    pub fn free_name(&mut self, name: &str) {
        let port = self.output_port(name);
        let value = self.defined_in(ScopeId::MAIN, name);
        let value = value.filter(|&at| self.arena.value(at).role == Role::Computed);
        if port.is_none() && value.is_none() {
            return;
        }
        let is_free = |new: &String| self.names.holders(new).is_empty() && self.value_named(new).is_err();
        let Some(new) = (1usize..).map(|suffix| format!("{name}_{suffix}")).find(is_free) else { return };
        if let Some(value) = value {
            self.name_like(value, new.as_str().into());
        }
        if let Some(Port::Output { name, .. }) = port.map(|port| self.arena.port_mut(port)) {
            *name = new.into();
        }
    }

    fn name_output(&mut self, scope: ScopeId, port: At) -> Result<()> {
        let output = Output::new(self, port);
        let (name, value): (Arc<str>, _) = (output.name.into(), output.value);
        let names_an_output = value.readers().any(|reader| reader == Reader::Output(value.name()));
        let free = value.scope() == scope && value.data().role != Role::Input && !names_an_output;
        let value = if free { value.at } else { self.add_identity(scope, port, value.at) };

        // Only the main scope's outputs are known by name; a subgraph's go by position.
        if scope != ScopeId::MAIN {
            self.name_like(value, name);
            let given = self.arena.value(value).name.clone();
            if let Port::Output { name, .. } = self.arena.port_mut(port) {
                *name = given;
            }
            return Ok(());
        }
        // A subgraph gives way too, or its own value would hide this one from it.
        for holder in self.names.holders(&name).to_vec() {
            if self.scopes[scope.0].inputs.contains(&holder) {
                return Err(Error::Duplicate(name.to_string()));
            }
            self.name_like(holder, name.clone());
        }
        self.name(value, name)
    }

    fn add_identity(&mut self, scope: ScopeId, port: At, input: At) -> At {
        let fact = self.arena.value(input).fact.clone();
        let output = self.add_value(fresh_id(), ValueData::new("".into(), Role::Computed, fact, None, scope));
        let op = Op::new(OpKind::Identity);
        let node = NodeData { name: None, op, scope, device: None, residue: Default::default() };
        self.arena.add(fresh_id(), Item::Node(node), &[Some(input)], &[Some(output)]);
        self.arena.set_input(port, 0, Some(output));
        output
    }
}
