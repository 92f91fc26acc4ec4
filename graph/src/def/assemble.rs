//! From a definition to a graph.

use std::sync::Arc;

use super::{AttrDef, GraphDef, NodeDef, ScopeDef, TensorDef};
use crate::fact::MOST_AXES;
use crate::graph::{At, Item, NodeData, Port, Role, Scope, ValueData, fresh_id};
use crate::ops::Oddities;
use crate::{Attr, Error, Fact, Graph, Op, OpKind, Result, ScopeId};

impl Graph {
    /// Resolves the names of a definition, checks the invariants and infers shapes.
    #[doc(hidden)]
    pub fn from_def(def: GraphDef) -> Result<Self> {
        let mut graph = Self::empty(def.opsets);
        (graph.functions, graph.residue) = (def.functions.into(), def.residue);
        for variable in def.variables {
            graph.define_stored(ScopeId::MAIN, Role::Variable, variable)?;
        }
        graph.assemble(ScopeId::MAIN, def.main)?;
        for (collection, members) in def.collections {
            for member in members {
                let value =
                    graph.look_up(ScopeId::MAIN, &member, || format!("the collection `{collection}`"))?;
                graph.add_port(Port::Member { collection: collection.as_str().into() }, &[Some(value)]);
            }
        }
        for update in def.updates {
            let names = [&update.variable, &update.value].into_iter().chain(&update.condition);
            let reader = || format!("an update in `{}`", update.group);
            let inputs = names.map(|name| graph.look_up(ScopeId::MAIN, name, reader).map(Some));
            let inputs = inputs.collect::<Result<Vec<_>>>()?;
            graph.add_port(Port::Update { group: update.group.into() }, &inputs);
        }
        if let Some(value) = graph.values().find(|value| value.fact().rank() > Some(MOST_AXES)) {
            let (name, rank) = (value.name().to_owned(), value.fact().rank().unwrap_or_default());
            return Err(Error::TooManyAxes { name, rank });
        }
        graph.infer_all()?;
        graph.oddities = Arc::new(Oddities::of(&graph));
        if !graph.updates.is_empty() {
            graph.check_links()?;
        }
        Ok(graph)
    }

    fn assemble(&mut self, scope: ScopeId, def: ScopeDef) -> Result<()> {
        self.scopes[scope.0].residue = def.residue;
        self.arena.reserve(def.constants.len() + 2 * def.nodes.len());
        self.names.reserve(def.constants.len() + def.nodes.len());
        for constant in def.constants {
            self.define_stored(scope, Role::Constant, constant)?;
        }
        for (name, fact) in def.inputs {
            let default =
                self.defined_in(scope, &name).filter(|&at| self.arena.value(at).role == Role::Constant);
            let input = default.map_or_else(|| self.define(scope, Role::Input, &name), Ok)?;
            let data = self.arena.value_mut(input);
            (data.role, data.fact) = (Role::Input, fact);
            if scope != ScopeId::MAIN {
                let open = Fact::default().or_hint(&data.fact);
                self.scopes[scope.0].declared.push(std::mem::replace(&mut data.fact, open));
            }
            self.scopes[scope.0].inputs.push(input);
        }

        // All outputs first, since a node may come before those that it reads from.
        let mut outputs = Vec::with_capacity(def.nodes.len());
        for node in &def.nodes {
            let define = |name: &String| {
                (!name.is_empty()).then(|| self.define(scope, Role::Computed, name)).transpose()
            };
            outputs.push(node.outputs.iter().map(define).collect::<Result<Vec<_>>>()?);
        }
        let declared = def.outputs.iter().map(|output| (&output.value, &output.fact));
        for (name, hint) in def.hints.iter().map(|(name, hint)| (name, hint)).chain(declared) {
            if let Some(data) = self.defined_in(scope, name).map(|at| self.arena.value_mut(at))
                && data.role == Role::Computed
            {
                data.fact = std::mem::take(&mut data.fact).or_hint(hint);
            }
        }
        for (node, outputs) in def.nodes.into_iter().zip(outputs) {
            self.assemble_node(scope, node, outputs)?;
        }
        for output in def.outputs {
            let value = self.look_up(scope, &output.value, || format!("the output `{}`", output.name))?;
            let port = Port::Output { name: output.name.into(), declared: output.fact, scope };
            self.add_port(port, &[Some(value)]);
        }
        Ok(())
    }

    fn assemble_node(&mut self, scope: ScopeId, def: NodeDef, outputs: Vec<Option<At>>) -> Result<()> {
        let label =
            [&def.name].into_iter().chain(&def.outputs).find(|name| !name.is_empty()).unwrap_or(&def.op);
        let reader = || format!("node `{label}`");
        let look_up =
            |name: &String| (!name.is_empty()).then(|| self.look_up(scope, name, reader)).transpose();
        let inputs = def.inputs.iter().map(look_up).collect::<Result<Vec<_>>>()?;

        let mut op = Op::new(OpKind::parse(&def.domain, &def.op));
        for (name, attr) in def.attrs {
            op.push(name, self.assemble_attr(scope, attr)?);
        }
        let text = |text: String| (!text.is_empty()).then(|| Arc::from(text));
        let data =
            NodeData { name: text(def.name), op, scope, device: text(def.device), residue: def.residue };
        self.arena.add(fresh_id(), Item::Node(data), &inputs, &outputs);
        Ok(())
    }

    fn assemble_attr(&mut self, parent: ScopeId, def: AttrDef) -> Result<Attr> {
        let mut subgraph = |def: ScopeDef| {
            let scope = ScopeId(self.scopes.len());
            self.scopes.push(Scope { parent: Some(parent), ..Scope::default() });
            self.assemble(scope, def).map(|()| scope)
        };
        Ok(match def {
            AttrDef::Int(x) => Attr::Int(x),
            AttrDef::Ints(x) => Attr::Ints(x),
            AttrDef::Float(x) => Attr::Float(x.0),
            AttrDef::Floats(x) => Attr::Floats(x.iter().map(|x| x.0).collect()),
            AttrDef::String(x) => Attr::String(x),
            AttrDef::Strings(x) => Attr::Strings(x),
            AttrDef::Tensor(x) => Attr::Tensor(x),
            AttrDef::Graph(def) => Attr::Graph(subgraph(*def)?),
            AttrDef::Graphs(defs) => Attr::Graphs(defs.into_iter().map(subgraph).collect::<Result<_>>()?),
            AttrDef::Opaque(x) => Attr::Opaque(x),
            AttrDef::Parameter(name) => {
                return Err(Error::NotFound { what: "attribute of a function", name });
            }
        })
    }

    fn define(&mut self, scope: ScopeId, role: Role, name: &str) -> Result<At> {
        let name: Arc<str> = name.into();
        let at = self.add_value(fresh_id(), ValueData::new(name.clone(), role, Fact::default(), None, scope));
        self.name(at, name).map(|()| at)
    }

    fn define_stored(&mut self, scope: ScopeId, role: Role, def: TensorDef) -> Result<()> {
        let at = self.define(scope, role, &def.name)?;
        let data = self.arena.value_mut(at);
        data.fact = if role == Role::Constant { def.tensor.clone().into() } else { Fact::like(&def.tensor) };
        (data.stored, data.residue) = (Some(def.tensor), def.residue);
        Ok(())
    }

    fn look_up(&self, scope: ScopeId, name: &str, reader: impl Fn() -> String) -> Result<At> {
        self.resolve(scope, name).ok_or_else(|| Error::Undefined { reader: reader(), name: name.to_owned() })
    }
}
