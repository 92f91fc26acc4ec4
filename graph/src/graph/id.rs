//! Ids of nodes, values and scopes.

use std::sync::atomic::{AtomicU64, Ordering};

use super::Graph;
use crate::{Error, Result};

/// A node's identity, in its graph and in that graph's copies.
///
/// No id is ever given out twice, so a stale or foreign one is an error and never another node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub(crate) u64);

/// A value's identity. See [`NodeId`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ValueId(pub(crate) u64);

/// The main graph or one of its subgraphs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ScopeId(pub(crate) usize);

impl ScopeId {
    /// The outermost scope.
    pub const MAIN: Self = Self(0);
}

/// A number greater than all before it, so that ids also tell the order of creation.
pub(crate) fn fresh_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// A [`NodeId`] or a [`ValueId`].
pub trait Id: Copy + Counterpart {}

impl Id for NodeId {}
impl Id for ValueId {}

/// Out of users' reach, which seals [`Id`].
pub trait Counterpart: Sized {
    fn counterpart(self, original: &Graph, copy: &Graph) -> Result<Self>;
}

impl Counterpart for NodeId {
    fn counterpart(self, original: &Graph, copy: &Graph) -> Result<Self> {
        let node = original.node(self)?;
        let heir = || copy.value(node.output(0)?.id().counterpart(original, copy).ok()?).ok()?.producer();
        let found = copy.node(self).or_else(|_| copy.node_named(node.label()));
        found.or_else(|error| heir().ok_or(error)).map(|node| node.id())
    }
}

impl Counterpart for ValueId {
    fn counterpart(self, original: &Graph, copy: &Graph) -> Result<Self> {
        let value = original.value(self)?;
        let namesake = || copy.resolve(value.scope(), value.name()).map(|at| ValueId(copy.arena.id(at)));
        let found = copy.value(self).ok().map(|_| self).or_else(namesake);
        found.ok_or_else(|| Error::NotFound { what: "value", name: value.name().to_owned() })
    }
}
