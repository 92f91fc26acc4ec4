//! Copying a whole model into a builder.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::join::{Calls, Subgraph};
use super::{Builder, DraftNode, DraftValue, Expr, Naming};
use crate::graph::{At, Port, Role, check_agrees, is_standard};
use crate::{Error, Fact, Graph, Result, ScopeId};

impl Builder {
    /// Copies `model` in, with these values as its inputs, and returns its outputs by name.
    ///
    /// Subgraphs, variables, updates and collections come along, and functions are inlined. Weights are shared.
    /// Names get the prefix of the current [scope](Self::scope). An input with a default may be left out.
    /// Where opsets differ, the older parts are raised to the newest.
    ///
    /// ```
    /// # use regraft_graph::{Builder, DType, Fact};
    /// let b = Builder::with_opset(11);
    /// b.output("y", b.input("x", Fact::new(DType::F32, [4])).tanh().named("squashed"));
    /// let model = b.finish()?;
    ///
    /// let b = Builder::new();
    /// let once = b.scope("first", || b.call(&model, [("x", b.constant([1f32, 2.0, 3.0, 4.0]))]));
    /// let twice = b.scope("second", || b.call(&model, [("x", once["y"])]));
    /// b.output("result", twice["y"]);
    /// assert!(b.finish()?.to_string().contains("second/y: f32[4] = Tanh(first/y)"));
    /// # Ok::<(), regraft_graph::Error>(())
    /// ```
    pub fn call<'b, 'n>(
        &'b self,
        model: &Graph,
        inputs: impl IntoIterator<Item = (&'n str, Expr<'b>)>,
    ) -> BTreeMap<String, Expr<'b>> {
        let inputs = Vec::from_iter(inputs);
        match instance(model, &inputs) {
            Ok(instance) => Copier::new(self, &instance).copy(&inputs),
            Err(error) => {
                self.check(Err(error));
                let stand_in = |fact: &Fact| self.add_value(Role::Computed, fact.clone(), None, "output");
                model.outputs().map(|output| (output.name.to_owned(), stand_in(output.declared))).collect()
            }
        }
    }
}

/// `model` with ids of its own, and with the facts that follow from these inputs.
fn instance(model: &Graph, given: &[(&str, Expr)]) -> Result<Graph> {
    let mut inlined = model.with_functions_inlined()?;
    if inlined.has_functions() {
        return Err(Error::Call("it has overloaded functions".into()));
    }
    for (index, &(name, value)) in given.iter().enumerate() {
        if given[..index].iter().any(|&(earlier, _)| earlier == name) {
            return Err(Error::Duplicate(name.to_owned()));
        }
        let input = inlined.input_named(name)?;
        check_agrees(name, input.fact(), &value.fact())?;
        inlined.arena.value_mut(input.at).stored = None;
    }
    inlined.freeze_weights()?;

    let mut def = inlined.with_named_outputs()?.to_def();
    for (name, fact) in &mut def.main.inputs {
        let Some((_, value)) = given.iter().find(|(given, _)| given == name) else {
            return Err(Error::Call(format!("its input `{name}` is not given")));
        };
        *fact = value.fact().without_contents().or_hint(fact);
    }
    inlined.reassembled(def)
}

struct Copier<'b, 'g> {
    builder: &'b Builder,
    model: &'g Graph,
    /// The index in the draft of each of the model's values.
    indices: HashMap<At, usize>,
    /// The scope that each of the model's scopes becomes.
    scopes: Vec<ScopeId>,
}

impl<'b, 'g> Copier<'b, 'g> {
    fn new(builder: &'b Builder, model: &'g Graph) -> Self {
        let draft = builder.draft.borrow();
        let first = builder.scopes + draft.calls.as_ref().map_or(0, |calls| calls.subgraphs.len());
        let scopes = [draft.scope].into_iter().chain((first..).map(ScopeId)).take(model.scopes.len());
        Self { builder, model, indices: HashMap::default(), scopes: scopes.collect() }
    }

    fn copy(mut self, given: &[(&str, Expr<'b>)]) -> BTreeMap<String, Expr<'b>> {
        self.values(given);
        self.nodes();
        self.ports();
        self.subgraphs_and_imports();
        let expr = |at| Expr { builder: self.builder, index: self.indices[&at] };
        self.model.outputs().map(|output| (output.name.to_owned(), expr(output.value.at))).collect()
    }

    fn values(&mut self, given: &[(&str, Expr<'b>)]) {
        for &(name, value) in given {
            let input = self.model.defined_in(ScopeId::MAIN, name);
            self.indices.extend(input.map(|input| (input, self.builder.index(value))));
        }
        let prefix = self.builder.draft.borrow().prefix.clone();
        for value in self.model.values() {
            self.indices.entry(value.at).or_insert_with(|| {
                let mut data = value.data().clone();
                data.name = format!("{prefix}{}", data.name).into();
                if data.role != Role::Variable {
                    data.scope = self.scopes[data.scope.0];
                }
                self.builder.push(DraftValue { id: value.id().0, data, naming: Naming::Given }).index
            });
        }
    }

    fn nodes(&self) {
        let mut draft = self.builder.draft.borrow_mut();
        for node in self.model.nodes() {
            let mut data = node.data().clone();
            data.name = data.name.map(|name| format!("{}{name}", draft.prefix).into());
            data.scope = self.scopes[data.scope.0];
            data.device = data.device.or_else(|| draft.device.clone());
            data.op.move_subgraphs(|scope| self.scopes[scope.0]);
            let inputs = node.inputs().map(|input| Some(self.indices[&input?.at])).collect();
            let outputs = node.outputs().map(|output| Some(self.indices[&output?.at])).collect();
            draft.nodes.push(DraftNode { id: node.id().0, data, inputs, outputs, heir_of: None });
        }
    }

    fn ports(&self) {
        let Graph { collections, updates, .. } = self.model;
        let ports = collections.values().flatten().chain(updates).map(|&port| self.port(port));
        self.builder.draft.borrow_mut().ports.extend(ports);
    }

    fn port(&self, at: At) -> (Port, Vec<usize>) {
        let mut port = self.model.arena.port(at).clone();
        if let Port::Output { scope, declared, .. } = &mut port {
            // Its sizes were declared for the model's own inputs.
            (*scope, *declared) = (self.scopes[scope.0], Fact::default().or_hint(declared));
        }
        (port, self.model.arena.inputs(at).map(|value| self.indices[&value]).collect())
    }

    fn subgraphs_and_imports(&self) {
        let (model, mut draft) = (self.model, self.builder.draft.borrow_mut());
        let calls = draft.calls.get_or_insert_with(|| Box::new(Calls::after(self.builder.scopes)));
        for scope in &model.scopes[1..] {
            calls.subgraphs.push(Subgraph {
                parent: self.scopes[scope.parent.unwrap_or_default().0],
                inputs: scope.inputs.iter().map(|input| self.indices[input]).collect(),
                declared: scope.declared.iter().map(|fact| Fact::default().or_hint(fact)).collect(),
                outputs: scope.outputs.iter().map(|&port| self.port(port)).collect(),
                residue: scope.residue.clone(),
            });
        }
        calls.opsets.extend(model.nodes().map(|node| (node.id(), model.opset())));
        let imports = model
            .opsets
            .iter()
            .filter(|(domain, _)| model.nodes().any(|node| node.kind().domain() == domain));
        calls.imports.extend(imports.filter(|(domain, _)| !is_standard(domain)).cloned());
        calls.oddities.extend(&model.oddities);
    }
}
