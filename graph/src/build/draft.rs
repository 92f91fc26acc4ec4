//! What a builder has made, before it enters a graph.

use std::sync::Arc;

use super::Calls;
use crate::graph::{NodeData, Port, Role, ValueData};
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
    /// A constant that was only a step towards others, and stays out of the graph.
    Unread,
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
    /// Marks the new constants that neither its own parts read, nor the caller those at these indices.
    pub fn mark_unread(&mut self, by_caller: impl Iterator<Item = usize>) {
        let mut is_read = vec![self.calls.is_some(); self.values.len()];
        let by_nodes = self.nodes.iter().flat_map(|node| node.inputs.iter().flatten());
        let by_parts = by_nodes.chain(self.ports.iter().flat_map(|(_, inputs)| inputs)).copied();
        for index in by_parts.chain(by_caller) {
            is_read.get_mut(index).into_iter().for_each(|is_read| *is_read = true);
        }
        for (value, _) in self.values.iter_mut().zip(is_read).filter(|(_, is_read)| !is_read) {
            if value.naming != Naming::Existing && value.data.role == Role::Constant {
                value.naming = Naming::Unread;
            }
        }
    }

    pub fn made_up(&self, kind: &str) -> String {
        match &self.stem {
            Some(stem) if self.prefix.is_empty() => format!("{stem}/{}", kind.to_lowercase()),
            _ => format!("{}{}", self.prefix, kind.to_lowercase()),
        }
    }
}
