//! Rules, and their answers.

use std::fmt;
use std::sync::Arc;

use super::Patch;
use crate::pattern::{Match, Pattern};
use crate::{Expr, Node, OpError};

/// A rule's answer: `Ok` if it filled its patch.
pub type Outcome<T = ()> = Result<T, Skip>;

/// Why a rule left a node alone.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Skip {
    /// The rule is not about such nodes.
    NoMatch,
    /// The rule is about such nodes, and the user may want to know what stopped it.
    Because(String),
}

impl Skip {
    /// A reason for the user.
    pub fn because(reason: impl Into<String>) -> Self {
        Self::Because(reason.into())
    }
}

impl From<OpError> for Skip {
    fn from(error: OpError) -> Self {
        if error == OpError::OtherKind { Self::NoMatch } else { Self::Because(error.to_string()) }
    }
}

impl From<crate::Error> for Skip {
    fn from(error: crate::Error) -> Self {
        Self::Because(error.to_string())
    }
}

/// A named function that is tried on every node.
#[derive(Clone)]
pub struct Rule<'r> {
    name: Arc<str>,
    start: Arc<dyn Fn() -> Sweep<'r> + Send + Sync + 'r>,
    pub(super) is_once: bool,
    is_lossy: bool,
}

/// A rule during one sweep over a graph.
pub(super) type Sweep<'r> = Box<dyn FnMut(Node<'_>, &Patch) -> Outcome + 'r>;

impl<'r> Rule<'r> {
    /// A rule that calls `apply` with a node and an empty patch in that node's scope.
    pub fn new(name: &str, apply: impl Fn(Node<'_>, &Patch) -> Outcome + Send + Sync + 'r) -> Self {
        Self::remembering(name, move |(), node, patch| apply(node, patch))
    }

    /// A rule that replaces each value which matches `pattern` by what `build` makes of the match.
    pub fn replacing(
        name: &str,
        pattern: Pattern,
        build: impl for<'p> Fn(&Match<'_>, &'p Patch) -> Outcome<Expr<'p>> + Send + Sync + 'r,
    ) -> Self {
        Self::new(name, move |node, patch| {
            let found = pattern.matches(node)?;
            patch.replace(found.output(), build(&found, patch)?);
            Ok(())
        })
    }

    /// As [`new`](Self::new), with a memory that starts empty in each sweep. A sweep goes from the inputs on.
    #[doc(hidden)]
    pub fn remembering<M: Default + 'r>(
        name: &str,
        apply: impl Fn(&mut M, Node<'_>, &Patch) -> Outcome + Send + Sync + 'r,
    ) -> Self {
        let apply = Arc::new(apply);
        let start = move || -> Sweep<'r> {
            let (apply, mut memory) = (apply.clone(), M::default());
            Box::new(move |node, patch| apply(&mut memory, node, patch))
        };
        Self { name: name.into(), start: Arc::new(start), is_once: false, is_lossy: false }
    }

    /// The same rule, which gives no reasons. That suits one whose near matches are ordinary nodes.
    #[must_use]
    pub fn quiet(self) -> Self {
        let start = self.start;
        let start = move || -> Sweep<'r> {
            let mut apply = start();
            Box::new(move |node, patch| apply(node, patch).map_err(|_| Skip::NoMatch))
        };
        Self { start: Arc::new(start), ..self }
    }

    /// The same rule, tried in a single sweep before the others, and not on the nodes that it makes.
    /// That suits one which would match its own result, such as "a Clip after each Conv".
    #[must_use]
    pub fn once(self) -> Self {
        Self { is_once: true, ..self }
    }

    /// The same rule, declared to change the outputs. A job then measures by how much, and does not refuse it.
    #[must_use]
    pub fn lossy(self) -> Self {
        Self { is_lossy: true, ..self }
    }

    /// Whether it was declared [lossy](Self::lossy).
    #[doc(hidden)]
    pub fn is_lossy(&self) -> bool {
        self.is_lossy
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn start(&self) -> Sweep<'r> {
        (self.start)()
    }
}

impl fmt::Debug for Rule<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Rule").field(&self.name).finish()
    }
}
