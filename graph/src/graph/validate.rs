//! The invariants, checked from scratch.

use super::{Graph, Item, ScopeId, check_agrees};
use crate::{DType, Error, Fact, OpError, OpKind, Result, ops};

impl Graph {
    /// Checks that there is no cycle, that every name read means the value read, that updates fit their
    /// variables, that each node of the main scope obeys its op's shape rule, and that no patch has added
    /// an op or an attribute that the graph's opset lacks.
    pub fn validate(&self) -> Result<()> {
        self.check_links()?;
        for node in self.nodes().filter(|node| node.scope() == ScopeId::MAIN) {
            if let Err(cause @ OpError::Invalid(_)) = ops::infer_node(node) {
                return Err(node.error(cause));
            }
        }
        self.check_portable()
    }

    /// Checks that another runtime would find every op and attribute in the graph's opset.
    ///
    /// A graph with variables or with regraft's own ops is for regraft alone, which runs any op in any opset.
    #[doc(hidden)]
    pub fn check_portable(&self) -> Result<()> {
        let mut rows = self.nodes().filter_map(|node| node.kind().row());
        let has_own_ops = rows.any(|row| row.domain == OpKind::OWN_DOMAIN);
        if has_own_ops || self.variables().next().is_some() { Ok(()) } else { self.check_opset() }
    }

    pub(crate) fn check_opset(&self) -> Result<()> {
        for node in self.nodes() {
            self.oddities.check_opset(&node.call()).map_err(|cause| node.error(cause))?;
        }
        Ok(())
    }

    /// The invariants that every graph keeps, whatever its ops.
    pub(crate) fn check_links(&self) -> Result<()> {
        let order = self.order()?;
        debug_assert_eq!(order, self.sorted()?, "an edit has left a stale order");
        for reader in self.arena.all(|item| matches!(item, Item::Node(_) | Item::Port(_))) {
            for value in self.arena.inputs(reader) {
                let name = self.value_at(value).name();
                if self.resolve(self.scope_of(reader), name) != Some(value) {
                    let reader = self.reader_at(reader, 0).to_string();
                    return Err(Error::Undefined { reader, name: name.to_owned() });
                }
            }
        }
        for update in self.updates() {
            update.variable.data().check_update(update.value.fact())?;
            if let Some(condition) = update.condition {
                check_condition(condition.name(), condition.fact())?;
            }
        }
        Ok(())
    }
}

pub(crate) fn check_condition(name: &str, fact: &Fact) -> Result<()> {
    check_agrees(name, fact, &Fact::shaped(DType::Bool, Some(Vec::new())))
}
