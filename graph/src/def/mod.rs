//! A graph as plain data, in which names do the linking. File formats convert to and from this.
//!
//! [`Graph::from_def`](crate::Graph::from_def) resolves the names and infers shapes, and
//! [`Graph::to_def`](crate::Graph::to_def) puts the nodes in order, so no format does either.
//! `T` is how tensors are held. With serde, these types *are* the RON format: change them only
//! together with its version.

mod assemble;
mod describe;
mod inline;
mod map;
mod scalars;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub(crate) use describe::ByScope;
pub use scalars::{Real, Residue};

use crate::{Fact, Tensor};

/// A whole graph.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, bound(deserialize = "T: Deserialize<'de>"))]
pub struct GraphDef<T = Tensor> {
    /// Each domain with its version. The standard domain is `""` or `"ai.onnx"`.
    pub opsets: Vec<(String, i64)>,
    /// The outermost scope.
    pub main: ScopeDef<T>,
    /// State, with its initial tensors. It belongs to the main scope.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub variables: Vec<TensorDef<T>>,
    /// How variables change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub updates: Vec<UpdateDef>,
    /// Named lists of values in the main scope.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub collections: BTreeMap<String, Vec<String>>,
    /// The functions that nodes may call.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub functions: Vec<FunctionDef<T>>,
    /// What the file said of the model besides.
    #[serde(default, skip_serializing_if = "Residue::is_empty")]
    pub residue: Residue,
}

/// The main graph or a subgraph. It may read the values of the scopes around it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, bound(deserialize = "T: Deserialize<'de>"))]
pub struct ScopeDef<T = Tensor> {
    /// The inputs, with their declared types.
    pub inputs: Vec<(String, Fact)>,
    /// Stored tensors. One with the name of an input is that input's default.
    pub constants: Vec<TensorDef<T>>,
    /// The nodes, in any order.
    pub nodes: Vec<NodeDef<T>>,
    /// The outputs.
    pub outputs: Vec<OutputDef>,
    /// Types of node outputs. They give the element type and the rank where inference cannot.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hints: Vec<(String, Fact)>,
    /// What the file said of the scope besides.
    #[serde(default, skip_serializing_if = "Residue::is_empty")]
    pub residue: Residue,
}

/// A function of the model's own. A node calls it by its domain and name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, bound(deserialize = "T: Deserialize<'de>"))]
pub struct FunctionDef<T = Tensor> {
    /// Its domain.
    pub domain: String,
    /// Its name.
    pub name: String,
    /// Each domain that its body uses, with its version.
    pub opsets: Vec<(String, i64)>,
    /// The attributes that a call need not give.
    pub defaults: Vec<(String, AttrDef<T>)>,
    /// Its inputs, nodes and outputs. It has no constants but Constant nodes.
    pub body: ScopeDef<T>,
}

/// A named tensor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TensorDef<T = Tensor> {
    /// Its name.
    pub name: String,
    /// Its elements.
    pub tensor: T,
    /// What the file said of it besides. A tensor that a rewrite made has none.
    #[serde(default, skip_serializing_if = "Residue::is_empty")]
    pub residue: Residue,
}

/// An output of a scope.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OutputDef {
    /// The name that callers know.
    pub name: String,
    /// The name of the value. See [`Graph::with_named_outputs`](crate::Graph::with_named_outputs).
    pub value: String,
    /// The declared type.
    pub fact: Fact,
}

/// A node. An empty name among its inputs or outputs marks an optional one that is left out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, bound(deserialize = "T: Deserialize<'de>"))]
pub struct NodeDef<T = Tensor> {
    /// Its name, which may be empty.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// The op's name.
    pub op: String,
    /// The op's domain; empty for the standard one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub domain: String,
    /// The values that it reads.
    pub inputs: Vec<String>,
    /// The values that it defines.
    pub outputs: Vec<String>,
    /// The attributes, as written.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attrs: Vec<(String, AttrDef<T>)>,
    /// Where it should run; empty for anywhere.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub device: String,
    /// What the file said of it besides. It stays when a rewrite changes the node's inputs or attributes.
    #[serde(default, skip_serializing_if = "Residue::is_empty")]
    pub residue: Residue,
}

/// An attribute, as [`Attr`](crate::Attr) but with subgraphs in place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the variants mirror those of Attr")]
pub enum AttrDef<T = Tensor> {
    Int(i64),
    Ints(Vec<i64>),
    Float(Real),
    Floats(Vec<Real>),
    String(String),
    Strings(Vec<String>),
    Tensor(T),
    Graph(Box<ScopeDef<T>>),
    Graphs(Vec<ScopeDef<T>>),
    Opaque(Residue),
    /// In a function's body, the call's attribute of this name.
    Parameter(String),
}

impl<T> AttrDef<T> {
    /// The subgraphs that it holds.
    pub fn subgraphs_mut(&mut self) -> &mut [ScopeDef<T>] {
        match self {
            Self::Graph(scope) => std::slice::from_mut(scope),
            Self::Graphs(scopes) => scopes,
            _ => &mut [],
        }
    }
}

/// An update of a variable.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UpdateDef {
    /// The group that a run names to commit it.
    pub group: String,
    /// The variable.
    pub variable: String,
    /// Its new value.
    pub value: String,
    /// A boolean scalar; the update happens only if it is true.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub condition: Option<String>,
}
