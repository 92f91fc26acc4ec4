//! Rewriting: a rule looks at a node and fills a patch, or says why not; the driver commits the patch.

mod commit;
mod driver;
mod patch;

use std::fmt;

pub use driver::{Log, Skipped, rewrite};
pub use patch::Patch;

use crate::ops::Call;
use crate::{Node, OpError, Tensor};

/// Computes an op whose inputs are all constants.
pub type Evaluator = fn(&Call) -> Result<Vec<Tensor>, OpError>;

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
pub struct Rule<'r> {
    name: String,
    apply: Box<Apply<'r>>,
}

type Apply<'r> = dyn Fn(Node<'_>, &Patch) -> Outcome + Send + Sync + 'r;

impl<'r> Rule<'r> {
    /// A rule that calls `apply` with a node and an empty patch in that node's scope.
    pub fn new(name: &str, apply: impl Fn(Node<'_>, &Patch) -> Outcome + Send + Sync + 'r) -> Self {
        Self { name: name.to_owned(), apply: Box::new(apply) }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl fmt::Debug for Rule<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Rule").field(&self.name).finish()
    }
}
