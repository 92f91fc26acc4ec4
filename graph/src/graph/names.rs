//! Which value has which name.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::{At, Graph, ScopeId};
use crate::{Error, Result};

#[derive(Clone, Debug, Default)]
pub(crate) struct Names {
    /// A name is unique within a scope, but files may use it again in another.
    holders: HashMap<Arc<str>, SmallVec<[At; 2]>>,
    /// The last suffix given to each stem, so that finding a free name stays cheap.
    suffixes: HashMap<Arc<str>, usize>,
}

impl Names {
    pub fn reserve(&mut self, names: usize) {
        self.holders.reserve(names);
    }

    pub fn holders(&self, name: &str) -> &[At] {
        self.holders.get(name).map_or(&[], SmallVec::as_slice)
    }

    pub fn release(&mut self, name: &str, value: At) {
        if let Some(holders) = self.holders.get_mut(name) {
            holders.retain(|holder| *holder != value);
            if holders.is_empty() {
                self.holders.remove(name);
            }
        }
    }

    /// `stem`, or `stem_1` and so on: a name that no scope uses.
    fn fresh(&mut self, stem: Arc<str>) -> Arc<str> {
        let mut name = stem.clone();
        while self.holders.contains_key(&name) {
            let suffix = self.suffixes.entry(stem.clone()).or_default();
            *suffix += 1;
            name = format!("{stem}_{suffix}").into();
        }
        name
    }
}

impl Graph {
    /// Gives a suffix to each value and node of a subgraph whose name is in use elsewhere too.
    #[doc(hidden)]
    pub fn make_names_unique(&mut self) {
        let inner = self.values().filter(|value| value.scope() != ScopeId::MAIN).map(|value| value.at);
        for value in inner.collect::<Vec<_>>() {
            let name = self.arena.value(value).name.clone();
            if self.names.holders(&name).len() > 1 {
                self.name_like(value, name);
            }
        }
        let (outer, inner): (Vec<_>, Vec<_>) = self.nodes().partition(|node| node.scope() == ScopeId::MAIN);
        let mut labels: HashSet<_> = outer.iter().map(|node| node.label().to_owned()).collect();
        let inner: Vec<_> = inner.iter().map(|node| (node.at, node.label().to_owned())).collect();
        for (node, label) in inner {
            if !labels.insert(label.clone()) {
                let mut names = (1usize..).map(|suffix| format!("{label}_{suffix}"));
                self.arena.node_mut(node).name =
                    names.find(|name| labels.insert(name.clone())).map(Arc::from);
            }
        }
    }

    /// The value that `name` means inside `scope`.
    pub(crate) fn resolve(&self, scope: ScopeId, name: &str) -> Option<At> {
        self.enclosing(scope).find_map(|scope| self.defined_in(scope, name))
    }

    pub(crate) fn defined_in(&self, scope: ScopeId, name: &str) -> Option<At> {
        self.names.holders(name).iter().copied().find(|&at| self.arena.value(at).scope == scope)
    }

    /// Gives `value` exactly this name.
    pub(crate) fn name(&mut self, value: At, name: Arc<str>) -> Result<()> {
        if self.defined_in(self.arena.value(value).scope, &name).is_some() {
            return Err(Error::Duplicate(name.to_string()));
        }
        self.set_name(value, name);
        Ok(())
    }

    /// Gives `value` this name, with a suffix if it is taken.
    pub(crate) fn name_like(&mut self, value: At, stem: Arc<str>) {
        let name = self.names.fresh(stem);
        self.set_name(value, name);
    }

    /// Renames what a subgraph defines under the name of an outer value that `reader` now reads.
    pub(crate) fn unhide_inputs(&mut self, reader: At) {
        let scope = self.scope_of(reader);
        if scope == ScopeId::MAIN {
            return;
        }
        for value in self.arena.inputs(reader).collect::<Vec<_>>() {
            let name = self.arena.value(value).name.clone();
            while let Some(hider) = self.resolve(scope, &name).filter(|&found| found != value) {
                self.name_like(hider, name.clone());
            }
        }
    }

    fn set_name(&mut self, value: At, name: Arc<str>) {
        let old = std::mem::replace(&mut self.arena.value_mut(value).name, name.clone());
        // A new value only claims its name.
        if !Arc::ptr_eq(&old, &name) {
            self.names.release(&old, value);
        }
        self.names.holders.entry(name).or_default().push(value);
    }
}
