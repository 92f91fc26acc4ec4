//! The graph, and what can be asked of it.

mod arena;
mod edit;
mod export;
mod extract;
mod handle;
mod id;
mod inline;
mod names;
mod node;
mod order;
mod outputs;
mod resize;
mod surgery;
mod validate;
mod value;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use arena::{At, Item, NodeData, Port, Role, ValueData};
pub(crate) use edit::check_agrees;
pub use handle::{Output, Reader, Update};
pub(crate) use id::fresh_id;
pub use id::{Id, NodeId, ScopeId, ValueId};
pub use node::Node;
pub(crate) use resize::changes_sizes;
pub(crate) use validate::check_condition;
pub use value::{Source, Value};

use crate::def::{FunctionDef, Residue};
use crate::ops::Oddities;
use crate::{Error, Fact, Result};

/// A computation graph: nodes that apply ops to values, with subgraphs, variables and collections.
///
/// Every `Graph` is acyclic, and every value that is read is defined and in scope.
///
/// ```
/// # use regraft_graph::{Builder, DType, Fact, OpKind};
/// let b = Builder::new();
/// b.output("y", b.input("x", Fact::new(DType::F32, [2])).relu().named("positive"));
/// let graph = b.finish()?;
///
/// let node = graph.nodes().next().unwrap();
/// assert_eq!((node.kind(), node.input(0).unwrap().name()), (&OpKind::Relu, "x"));
/// println!("{graph}");
/// # Ok::<(), regraft_graph::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Graph {
    pub(crate) arena: arena::Arena,
    pub(crate) names: names::Names,
    pub(crate) scopes: Vec<Scope>,
    pub(crate) opsets: Vec<(String, i64)>,
    pub(crate) collections: BTreeMap<Arc<str>, Vec<At>>,
    pub(crate) updates: Vec<At>,
    pub(crate) functions: Arc<[FunctionDef]>,
    pub(crate) residue: Residue,
    pub(crate) oddities: Arc<Oddities>,
    /// Whether a patch has changed sizes that were known.
    pub(crate) is_resized: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Scope {
    pub parent: Option<ScopeId>,
    pub inputs: Vec<At>,
    /// What a subgraph declares of its inputs. Their facts have no sizes, which a loop may change in each round.
    pub declared: Vec<Fact>,
    pub outputs: Vec<At>,
    pub residue: Residue,
}

pub(crate) fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

impl Graph {
    pub(crate) fn empty(opsets: Vec<(String, i64)>) -> Self {
        Self {
            arena: Default::default(),
            names: Default::default(),
            scopes: vec![Scope::default()],
            opsets,
            collections: BTreeMap::new(),
            updates: Vec::new(),
            functions: Arc::default(),
            residue: Residue::default(),
            oddities: Arc::default(),
            is_resized: false,
        }
    }

    /// An independent graph with the same names, collections and values. Weights are shared, not copied.
    ///
    /// Every id of this graph is valid in the copy. Once the copy is rewritten, ask
    /// [`counterpart`](Self::counterpart).
    pub fn copy(&self) -> Self {
        self.clone()
    }

    /// What stands in this graph for a node or value of the `original` that it was copied from: the same
    /// one while it exists, and else the one that has taken its name or computes its output.
    pub fn counterpart<I: Id>(&self, original: &Self, id: I) -> Result<I> {
        id.counterpart(original, self)
    }

    /// The version of the standard ONNX ops.
    ///
    /// Of several imports the last counts, as in onnxruntime. Without any, that of the model's functions does.
    pub fn opset(&self) -> i64 {
        let of = |imports: &[(String, i64)]| {
            imports.iter().rfind(|(domain, _)| is_standard(domain)).map(|&(_, version)| version)
        };
        let of_functions = || self.functions.iter().filter_map(|function| of(&function.opsets)).max();
        of(&self.opsets).or_else(of_functions).unwrap_or(1)
    }

    /// The node with this id.
    pub fn node(&self, id: NodeId) -> Result<Node<'_>> {
        Ok(self.node_at(self.arena.find(id.0).ok_or(Error::StaleId)?))
    }

    /// The value with this id.
    pub fn value(&self, id: ValueId) -> Result<Value<'_>> {
        Ok(self.value_at(self.arena.find(id.0).ok_or(Error::StaleId)?))
    }

    /// The first node with this [label](Node::label). This searches the whole graph.
    pub fn node_named(&self, label: &str) -> Result<Node<'_>> {
        let found = self.nodes().find(|node| node.label() == label);
        found.ok_or_else(|| Error::NotFound { what: "node", name: label.to_owned() })
    }

    /// The output, or else the value of the main scope, that has this name.
    pub fn value_named(&self, name: &str) -> Result<Value<'_>> {
        let output = self.outputs().find(|output| output.name == name).map(|output| output.value);
        let found = output.or_else(|| Some(self.value_at(self.defined_in(ScopeId::MAIN, name)?)));
        found.ok_or_else(|| Error::NotFound { what: "value", name: name.to_owned() })
    }

    #[doc(hidden)]
    pub fn input_named(&self, name: &str) -> Result<Value<'_>> {
        let found = self.inputs().find(|input| input.name() == name);
        found.ok_or_else(|| Error::NotFound { what: "input", name: name.to_owned() })
    }

    /// All nodes, subgraphs included, each after those that it depends on. The order is deterministic.
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = Node<'_>> + ExactSizeIterator {
        self.order().expect("a graph has no cycle").iter().map(|&at| self.node_at(at))
    }

    /// All values, oldest first.
    pub fn values(&self) -> impl Iterator<Item = Value<'_>> {
        self.arena.all(|item| matches!(item, Item::Value(_))).into_iter().map(|at| self.value_at(at))
    }

    /// The inputs, in order. Those with a [stored](Value::stored) default need not be fed.
    pub fn inputs(&self) -> impl Iterator<Item = Value<'_>> {
        self.inputs_of(ScopeId::MAIN)
    }

    /// The outputs, in order.
    pub fn outputs(&self) -> impl Iterator<Item = Output<'_>> {
        self.outputs_of(ScopeId::MAIN)
    }

    /// The variables, oldest first.
    pub fn variables(&self) -> impl Iterator<Item = Value<'_>> {
        let is_variable = |item: &Item| matches!(item, Item::Value(ValueData { role: Role::Variable, .. }));
        self.arena.all(is_variable).into_iter().map(|at| self.value_at(at))
    }

    /// The updates of all variables.
    pub fn updates(&self) -> impl Iterator<Item = Update<'_>> {
        self.updates.iter().map(|&at| Update::new(self, at))
    }

    /// The names of the collections, sorted.
    pub fn collections(&self) -> impl Iterator<Item = &str> {
        self.collections.keys().map(|name| &**name)
    }

    /// The members of a collection; none if there is no such collection.
    pub fn collection(&self, name: &str) -> impl Iterator<Item = Value<'_>> + use<'_> {
        let members = self.collections.get(name).into_iter().flatten();
        members.filter_map(|&member| self.input_at(member, 0))
    }

    /// The inputs of the graph or of a subgraph, in order.
    pub fn inputs_of(&self, scope: ScopeId) -> impl Iterator<Item = Value<'_>> {
        self.scopes[scope.0].inputs.iter().map(|&at| self.value_at(at))
    }

    /// The outputs of the graph or of a subgraph, in order.
    pub fn outputs_of(&self, scope: ScopeId) -> impl Iterator<Item = Output<'_>> {
        self.scopes[scope.0].outputs.iter().map(|&at| Output::new(self, at))
    }

    /// `scope`, its parent, and so on out to the main scope.
    pub(crate) fn enclosing(&self, scope: ScopeId) -> impl Iterator<Item = ScopeId> {
        std::iter::successors(Some(scope), |scope| self.scopes.get(scope.0)?.parent)
    }

    /// Whether a reader in `scope` may read `value`.
    pub(crate) fn sees(&self, scope: ScopeId, value: At) -> bool {
        self.enclosing(scope).any(|scope| scope == self.arena.value(value).scope)
    }

    pub(crate) fn scope_of(&self, reader: At) -> ScopeId {
        match self.arena.item(reader) {
            Item::Node(NodeData { scope, .. }) | Item::Port(Port::Output { scope, .. }) => *scope,
            _ => ScopeId::MAIN,
        }
    }
}
