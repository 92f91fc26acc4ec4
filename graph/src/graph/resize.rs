//! Carrying a change of sizes through to later values, and to what the outputs declare.

use super::{At, Graph, Output, Port};
use crate::{Dim, Fact, Result};

/// Whether a size that was known of `old` no longer holds once `new` stands in its place.
///
/// Of a computed value, inference may just know less, or know a size by another name. So unless `new` is
/// `fed` from outside, only a number that becomes a name counts.
pub(crate) fn changes_sizes(old: &Fact, new: &Fact, fed: bool) -> bool {
    old.shape().unwrap_or_default().iter().enumerate().any(|(axis, was)| {
        let now = new.shape().and_then(|dims| dims.get(axis)).unwrap_or(&Dim::Unknown);
        let is_opened = was.number().is_some() && !now.is_nameless();
        was != now && !was.is_nameless() && (fed || is_opened)
    })
}

/// `fact` with the names that were `declared` for the sizes that it does not know.
fn with_names_of(fact: Fact, declared: &Fact) -> Fact {
    let Some((dims, names)) = fact.shape().zip(declared.shape()).filter(|(a, b)| a.len() == b.len()) else {
        return fact;
    };
    let named = |(dim, name): (&Dim, &Dim)| {
        if *dim == Dim::Unknown && name.name().is_some() { name } else { dim }.clone()
    };
    Fact::new(fact.dtype(), dims.iter().zip(names).map(named))
}

impl Graph {
    /// Whether a patch has changed sizes, so that those which the graph's file declared may be untrue.
    #[doc(hidden)]
    pub fn is_resized(&self) -> bool {
        self.is_resized
    }

    /// Infers all shapes again, since `readers` now read values of other sizes.
    pub(crate) fn resize(&mut self, readers: &[At]) -> Result<()> {
        let shape = |graph: &Self, port| Output::new(graph, port).value.fact().declarable();
        let ports = self.scopes.iter().flat_map(|scope| &scope.outputs);
        let before: Vec<_> = ports.map(|&port| (port, shape(self, port))).collect();
        self.infer_all()?;
        for (port, was) in before {
            let now = shape(self, port);
            if (now != was || readers.contains(&port))
                && let Port::Output { declared, .. } = self.arena.port_mut(port)
            {
                *declared = with_names_of(now.or_hint(declared), declared);
            }
        }
        self.is_resized = true;
        Ok(())
    }

    /// Infers all shapes again after the inputs have changed, and declares no size that may hold no longer.
    #[doc(hidden)]
    pub fn redeclare(&mut self) -> Result<()> {
        for declared in self.scopes.iter_mut().flat_map(|scope| &mut scope.declared) {
            *declared = Fact::default().or_hint(declared);
        }
        self.resize(&Vec::from_iter(self.scopes.iter().flat_map(|scope| &scope.outputs).copied()))
    }
}
