//! Changing a model's interface and its stored tensors. After an error the graph is as it was.

use std::sync::Arc;

use super::{At, Graph, Output, Port, Role, ScopeId, Source, Value};
use crate::{Error, Fact, Patch, Result, Tensor};

impl Graph {
    /// Renames an input, an output, or another value of the main scope. The new name must be free.
    pub fn rename(&mut self, old: &str, new: &str) -> Result<()> {
        self.value_named(old)?;
        if old == new {
            return Ok(());
        } else if new.is_empty() {
            return Err(Error::Format(format!("`{old}` cannot be given an empty name")));
        } else if self.value_named(new).is_ok() {
            return Err(Error::Duplicate(new.to_owned()));
        }
        let new: Arc<str> = new.into();
        if let Some(port) = self.output_port(old)
            && let Port::Output { name, .. } = self.arena.port_mut(port)
        {
            *name = new.clone();
        }
        let Some(value) = self.defined_in(ScopeId::MAIN, old) else { return Ok(()) };
        // A subgraph gives way, or its own value would hide this one from it.
        for holder in self.names.holders(&new).to_vec() {
            self.name_like(holder, new.clone());
        }
        self.name(value, new)
    }

    /// Makes these values the outputs, in this order, and removes what only the others needed. Inputs stay.
    pub fn set_outputs(&mut self, names: &[impl AsRef<str>]) -> Result<()> {
        let mut outputs: Vec<(&str, At, Fact)> = Vec::new();
        for name in names.iter().map(AsRef::as_ref) {
            if outputs.iter().any(|&(earlier, ..)| earlier == name) {
                return Err(Error::Duplicate(name.to_owned()));
            }
            let value = self.value_named(name)?;
            let declared = self.output_port(name).map(|port| Output::new(self, port).declared.clone());
            outputs.push((name, value.at, declared.unwrap_or_else(|| value.fact().declarable())));
        }
        let released = self.outputs().map(|output| output.value.at).collect();
        for port in std::mem::take(&mut self.scopes[0].outputs) {
            self.arena.remove(port);
        }
        for (name, value, declared) in outputs {
            self.add_port(Port::Output { name: name.into(), declared, scope: ScopeId::MAIN }, &[Some(value)]);
        }
        self.prune(released);
        Ok(())
    }

    /// Makes a value an output too, after the others.
    pub fn add_output(&mut self, name: &str) -> Result<()> {
        let names = self.outputs().map(|output| output.name).chain([name]);
        self.set_outputs(&Vec::from_iter(names.map(str::to_owned)))
    }

    /// Removes an output, and what only it needed.
    pub fn remove_output(&mut self, name: &str) -> Result<()> {
        self.output_port(name).ok_or_else(|| Error::NotFound { what: "output", name: name.to_owned() })?;
        let names = self.outputs().map(|output| output.name).filter(|&other| other != name);
        self.set_outputs(&Vec::from_iter(names.map(str::to_owned)))
    }

    /// Replaces the tensor of a constant, the initial one of a variable, or an input's default.
    ///
    /// A constant may get another shape or type, if the nodes after it can take that.
    pub fn set_constant(&mut self, name: &str, tensor: impl Into<Tensor>) -> Result<()> {
        let (mut value, tensor) = (self.value_named(name)?, tensor.into());
        let mut edited = self.copy();
        // A Constant node, or what is computed from constants alone, first becomes a stored value.
        if let (Source::Node(..), Some(old)) = (value.source(), value.constant()) {
            let patch = Patch::beside(value);
            patch.replace(value, patch.constant(old.clone()));
            edited.apply(patch)?;
            value = edited.value_named(name)?;
        }
        let at = value.stored().map(|_| value.at).ok_or_else(|| Error::NotStored(name.to_owned()))?;
        let data = edited.arena.value_mut(at);
        if data.role == Role::Constant {
            data.fact = tensor.clone().into();
        } else {
            super::check_agrees(name, &data.fact, &Fact::like(&tensor))?;
        }
        (data.stored, data.residue) = (Some(tensor), Default::default());
        edited.resize(&[])?;
        edited.validate().map(|()| *self = edited)
    }

    /// Gives an input another type or shape, and infers all later shapes again.
    ///
    /// Fails with the first node that cannot take it. Sizes that are written into constants stay as they are;
    /// `regraft::open_axes` changes those too.
    pub fn set_input_fact(&mut self, name: &str, fact: Fact) -> Result<()> {
        let mut edited = self.copy();
        edited.declare_inputs([(name, fact)])?;
        edited.validate().map(|()| *self = edited)
    }

    /// As [`set_input_fact`](Self::set_input_fact) for several at once. The caller mends the nodes that it breaks.
    #[doc(hidden)]
    pub fn declare_inputs<'n>(&mut self, facts: impl IntoIterator<Item = (&'n str, Fact)>) -> Result<()> {
        for (name, fact) in facts {
            let input = self.input_named(name)?;
            if let Some(default) = input.stored() {
                super::check_agrees(name, &Fact::like(default), &fact)?;
            }
            self.arena.value_mut(input.at).fact = fact.declarable();
        }
        self.redeclare()
    }

    /// Makes constants of the inputs that have a stored default, as old exporters wrote weights.
    /// Returns how many there were.
    pub fn freeze_weights(&mut self) -> Result<usize> {
        self.freeze_inputs(|_| true)
    }

    /// The same for those of them that are `chosen`.
    #[doc(hidden)]
    pub fn freeze_inputs(&mut self, chosen: impl Fn(Value) -> bool) -> Result<usize> {
        let inputs = self.inputs().filter(|&input| chosen(input));
        let stored: Vec<_> = inputs.filter_map(|input| Some((input.at, input.stored()?.clone()))).collect();
        for (at, tensor) in &stored {
            let data = self.arena.value_mut(*at);
            (data.role, data.fact) = (Role::Constant, tensor.clone().into());
        }
        self.scopes[0].inputs.retain(|&at| self.arena.value(at).role == Role::Input);
        self.infer_all().map(|()| stored.len())
    }

    pub(super) fn output_port(&self, name: &str) -> Option<At> {
        self.scopes[0].outputs.iter().copied().find(|&port| Output::new(self, port).name == name)
    }
}
