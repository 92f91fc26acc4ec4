//! What a builder has made, before it enters a graph.

use std::sync::Arc;

use super::Calls;
use crate::graph::{NodeData, Port, ValueData};
use crate::{Error, NodeId, ScopeId};

/// What was built so far. Its parts refer to values by their index in `values`.
#[derive(Debug, Default)]
pub(crate) struct Draft {
    pub values: Vec<DraftValue>,
    pub nodes: Vec<DraftNode>,
    pub ports: Vec<(Port, Vec<usize>)>,
    pub error: Option<Error>,
    pub scope: ScopeId,
    pub device: Option<Arc<str>>,
    /// What the names of unnamed values start with, before `prefix`.
    pub stem: Option<Arc<str>>,
    pub prefix: String,
    pub calls: Option<Box<Calls>>,
}

#[derive(Clone, Debug)]
pub(crate) struct DraftValue {
    pub id: u64,
    pub data: ValueData,
    pub naming: Naming,
}

/// How a value came by its name, from the best claim to the weakest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Naming {
    /// The value is in the graph already.
    Existing,
    /// It keeps the name of a value that it replaces.
    Inherited,
    Given,
    MadeUp,
}

#[derive(Clone, Debug)]
pub(crate) struct DraftNode {
    pub id: u64,
    pub data: NodeData,
    pub inputs: Vec<Option<usize>>,
    pub outputs: Vec<Option<usize>>,
    /// The node whose name it takes, if that one goes.
    pub heir_of: Option<NodeId>,
}

impl Draft {
    pub fn made_up(&self, kind: &str) -> String {
        match &self.stem {
            Some(stem) if self.prefix.is_empty() => format!("{stem}/{}", kind.to_lowercase()),
            _ => format!("{}{}", self.prefix, kind.to_lowercase()),
        }
    }
}
