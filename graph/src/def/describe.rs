//! From a graph to its definition.

use super::{AttrDef, GraphDef, NodeDef, OutputDef, Real, ScopeDef, TensorDef, UpdateDef};
use crate::{Attr, Fact, Graph, Node, ScopeId, Source, Value};

/// A graph's nodes and stored values, sorted into their scopes.
pub(crate) struct ByScope<'g> {
    pub graph: &'g Graph,
    nodes: Vec<Vec<Node<'g>>>,
    stored: Vec<Vec<Value<'g>>>,
}

impl<'g> ByScope<'g> {
    pub fn of(graph: &'g Graph) -> Self {
        let scopes = graph.scopes.len();
        let mut by_scope = Self { graph, nodes: vec![Vec::new(); scopes], stored: vec![Vec::new(); scopes] };
        graph.nodes().for_each(|node| by_scope.nodes[node.scope().0].push(node));
        let stored = graph.values().filter(|value| value.stored().is_some());
        stored.for_each(|value| by_scope.stored[value.scope().0].push(value));
        by_scope
    }

    pub fn nodes(&self, scope: ScopeId) -> impl Iterator<Item = Node<'g>> {
        self.nodes[scope.0].iter().copied()
    }

    pub fn stored(&self, scope: ScopeId) -> impl Iterator<Item = Value<'g>> {
        self.stored[scope.0].iter().copied()
    }

    fn scope(&self, scope: ScopeId) -> ScopeDef {
        let typed = |value: Value| (name(value), value.fact().declarable());
        let opaque = self.nodes(scope).filter(|node| node.kind().is_foreign() || node.kind().has_expansion());
        let hinted =
            opaque.flat_map(Node::outputs).flatten().filter(|value| *value.fact() != Fact::default());
        let outputs = self.graph.outputs_of(scope).map(|output| OutputDef {
            name: output.name.to_owned(),
            value: name(output.value),
            fact: output.declared.declarable(),
        });
        let declared = &self.graph.scopes[scope.0].declared;
        let as_declared =
            |(slot, (name, fact)): (usize, _)| (name, declared.get(slot).cloned().unwrap_or(fact));
        let constants = self.stored(scope).filter(|value| value.source() != Source::Variable);
        ScopeDef {
            inputs: self.graph.inputs_of(scope).map(typed).enumerate().map(as_declared).collect(),
            constants: constants.filter_map(tensor).collect(),
            nodes: self.nodes(scope).map(|node| self.node(node)).collect(),
            outputs: outputs.collect(),
            hints: hinted.map(typed).collect(),
            residue: self.graph.scopes[scope.0].residue.clone(),
        }
    }

    fn node(&self, node: Node) -> NodeDef {
        let slot = |value: Option<Value>| value.map(name).unwrap_or_default();
        NodeDef {
            name: node.name().unwrap_or_default().to_owned(),
            op: node.kind().name().to_owned(),
            domain: node.kind().domain().to_owned(),
            inputs: node.inputs().map(slot).collect(),
            outputs: node.outputs().map(slot).collect(),
            attrs: node.op().attrs().map(|(name, attr)| (name.to_owned(), self.attr(attr))).collect(),
            device: node.device().unwrap_or_default().to_owned(),
            residue: node.data().residue.clone(),
        }
    }

    fn attr(&self, attr: &Attr) -> AttrDef {
        match attr.clone() {
            Attr::Int(x) => AttrDef::Int(x),
            Attr::Ints(x) => AttrDef::Ints(x),
            Attr::Float(x) => AttrDef::Float(Real(x)),
            Attr::Floats(x) => AttrDef::Floats(x.into_iter().map(Real).collect()),
            Attr::String(x) => AttrDef::String(x),
            Attr::Strings(x) => AttrDef::Strings(x),
            Attr::Tensor(x) => AttrDef::Tensor(x),
            Attr::Graph(scope) => AttrDef::Graph(Box::new(self.scope(scope))),
            Attr::Graphs(scopes) => {
                AttrDef::Graphs(scopes.into_iter().map(|scope| self.scope(scope)).collect())
            }
            Attr::Opaque(x) => AttrDef::Opaque(x),
        }
    }
}

fn name(value: Value) -> String {
    value.name().to_owned()
}

fn tensor(value: Value) -> Option<TensorDef> {
    let tensor = value.stored()?.clone();
    Some(TensorDef { name: name(value), tensor, residue: value.data().residue.clone() })
}

impl Graph {
    /// The graph as plain data, with its nodes in order. Tensors are shared.
    #[doc(hidden)]
    pub fn to_def(&self) -> GraphDef {
        let updates = self.updates().map(|update| UpdateDef {
            group: update.group.to_owned(),
            variable: name(update.variable),
            value: name(update.value),
            condition: update.condition.map(name),
        });
        let members =
            |collection: &str| (collection.to_owned(), self.collection(collection).map(name).collect());
        GraphDef {
            opsets: self.opsets.clone(),
            main: ByScope::of(self).scope(ScopeId::MAIN),
            variables: self.variables().filter_map(tensor).collect(),
            updates: updates.collect(),
            collections: self.collections().map(members).collect(),
            functions: self.functions.to_vec(),
            residue: self.residue.clone(),
        }
    }
}
