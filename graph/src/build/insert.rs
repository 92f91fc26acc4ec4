//! Moving a draft into a graph.

use std::sync::Arc;

use super::{Draft, Naming};
use crate::graph::{At, Item, Port, Role};
use crate::{Error, Graph, Result, ScopeId};

/// A draft whose values and nodes are in a graph, where nothing reads them yet and they have no names.
pub(crate) struct Inserted {
    /// The place and the naming of each of the draft's values.
    pub values: Vec<(At, Naming)>,
    pub nodes: Vec<At>,
    ports: Vec<(Port, Vec<usize>)>,
}

impl Graph {
    /// Checks the draft and adds its values and nodes. After an error the graph is as it was.
    pub(crate) fn insert(&mut self, mut draft: Draft) -> Result<Inserted> {
        if let Some(error) = draft.error.take() {
            return Err(error);
        }
        self.check_draft(&draft)?;
        let mut values = Vec::with_capacity(draft.values.len());
        for value in draft.values {
            let existing =
                if value.naming == Naming::Unread { Some(At::end()) } else { self.arena.find(value.id) };
            values.push((existing.unwrap_or_else(|| self.add_value(value.id, value.data)), value.naming));
        }
        let nodes = draft.nodes.into_iter().map(|node| {
            let inputs: Vec<_> = node.inputs.iter().map(|input| input.map(|index| values[index].0)).collect();
            let outputs: Vec<_> =
                node.outputs.iter().map(|output| output.map(|index| values[index].0)).collect();
            self.arena.add(node.id, Item::Node(node.data), &inputs, &outputs)
        });
        let nodes = nodes.collect();
        if let Some(calls) = draft.calls {
            calls.add_subgraphs(self, |index| values[index].0);
        }
        Ok(Inserted { nodes, values, ports: draft.ports })
    }

    fn check_draft(&self, draft: &Draft) -> Result<()> {
        let mut existing = draft.values.iter().filter(|value| value.naming == Naming::Existing);
        let has_other_scopes =
            draft.calls.as_ref().is_some_and(|calls| calls.first_scope != self.scopes.len());
        if draft.scope.0 >= self.scopes.len()
            || has_other_scopes
            || existing.any(|value| self.arena.find(value.id).is_none())
        {
            return Err(Error::StaleId);
        }
        let by_nodes =
            draft.nodes.iter().flat_map(|node| node.inputs.iter().flatten()).map(|&i| (draft.scope, i));
        let by_ports = draft.ports.iter().flat_map(|(_, inputs)| inputs).map(|&i| (ScopeId::MAIN, i));
        for (scope, index) in by_nodes.chain(by_ports) {
            let value = &draft.values[index].data;
            let is_in_new_subgraph = value.scope.0 >= self.scopes.len();
            if !is_in_new_subgraph && !self.enclosing(scope).any(|scope| scope == value.scope) {
                return Err(Error::Undefined { reader: "the patch".into(), name: value.name.to_string() });
            }
        }

        // Inputs and outputs are how callers find things, so they get no suffix.
        let new_values = draft.values.iter().filter(|value| value.naming != Naming::Existing);
        let new_inputs = new_values.filter(|value| value.data.is_graph_input());
        let new_outputs = draft.ports.iter().filter_map(|(port, _)| match port {
            Port::Output { name, .. } => Some(name),
            _ => None,
        });
        check_distinct(new_inputs.map(|input| &input.data.name), |name| {
            self.defined_in(ScopeId::MAIN, name).is_some()
        })?;
        check_distinct(new_outputs, |name| self.outputs().any(|output| output.name == name))
    }
}

fn check_distinct<'a>(names: impl Iterator<Item = &'a Arc<str>>, taken: impl Fn(&str) -> bool) -> Result<()> {
    let mut seen = foldhash::HashSet::default();
    match names.into_iter().find(|&name| !seen.insert(name) || taken(name)) {
        Some(name) => Err(Error::Duplicate(name.to_string())),
        None => Ok(()),
    }
}

impl Inserted {
    pub fn new_values(&self) -> impl Iterator<Item = At> {
        self.claims().map(|(at, _)| at)
    }

    fn claims(&self) -> impl Iterator<Item = (At, Naming)> {
        self.values.iter().copied().filter(|(_, naming)| !matches!(naming, Naming::Existing | Naming::Unread))
    }

    /// Adds the inputs, outputs, collection members and updates.
    pub fn connect_ports(&mut self, graph: &mut Graph) {
        for (port, inputs) in std::mem::take(&mut self.ports) {
            graph.add_port(port, &inputs.iter().map(|&index| Some(self.values[index].0)).collect::<Vec<_>>());
        }
        for at in self.new_values() {
            if graph.arena.value(at).is_graph_input() {
                graph.scopes[0].inputs.push(at);
            }
        }
    }

    /// Names the new values that are still there. Those with the better claim choose first.
    pub fn name_values(&self, graph: &mut Graph) {
        let claims = self.claims().filter_map(|(at, naming)| match graph.arena.item(at) {
            Item::Value(data) => Some(((data.role != Role::Input, naming), at, data.name.clone())),
            _ => None,
        });
        let mut claims: Vec<_> = claims.collect();
        claims.sort_by_key(|&(claim, ..)| claim);
        for ((_, naming), at, name) in claims {
            // An inherited name stays even if a sibling subgraph has it too.
            if naming != Naming::Inherited || graph.name(at, name.clone()).is_err() {
                graph.name_like(at, name);
            }
        }
    }
}
