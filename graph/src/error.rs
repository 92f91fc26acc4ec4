//! What can be wrong with a tensor, an op or a graph.

use std::path::PathBuf;

use crate::DType;
use crate::fact::MOST_AXES;

/// A result whose error is this crate's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A fault in a graph, in an edit of one, or in its file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum Error {
    #[error("node `{node}` ({op}): {cause}")]
    #[non_exhaustive]
    Node { node: String, op: String, cause: OpError },
    #[error("the id belongs to another graph, or to something that was removed")]
    StaleId,
    #[error("the graph has no {what} named `{name}`")]
    #[non_exhaustive]
    NotFound { what: &'static str, name: String },
    #[error("{reader} reads `{name}`, which nothing in its scope defines")]
    #[non_exhaustive]
    Undefined { reader: String, name: String },
    #[error("the name `{0}` is given twice")]
    Duplicate(String),
    #[error("the graph has a cycle: `{0}` depends on itself")]
    Cycle(String),
    #[error("`{name}` is {was} and cannot become {now}")]
    #[non_exhaustive]
    Incompatible { name: String, was: String, now: String },
    #[error("`{0}` is not a variable, so it cannot be updated")]
    NotVariable(String),
    #[error("cannot go from opset {from} to {to}: {cause}")]
    #[non_exhaustive]
    Opset { from: i64, to: i64, cause: String },
    #[error("the model cannot be called: {0}")]
    Call(String),
    #[error("`{0}` is computed or fed, so it has no tensor to replace")]
    NotStored(String),
    #[error("the rule `{rule}` made a faulty patch: {cause}")]
    #[non_exhaustive]
    InRule { rule: String, cause: Box<Error> },
    #[error("the rewrite does not settle; these rules keep firing: {0}")]
    Unsettled(String),
    #[error("{dtype}{shape:?} needs {needed} {unit}, but {found} are there")]
    #[non_exhaustive]
    Length { dtype: DType, shape: Vec<usize>, needed: usize, found: usize, unit: &'static str },
    #[error("a tensor of shape {0:?} is too large")]
    TooLarge(Vec<usize>),
    #[error("`{name}` has {rank} axes, and the limit is {MOST_AXES}")]
    #[non_exhaustive]
    TooManyAxes { name: String, rank: usize },
    #[error("the list holds no tensor")]
    NoTensors,
    #[error("expected a tensor of {expected}, found {found}")]
    #[non_exhaustive]
    ElementType { expected: &'static str, found: DType },
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: std::io::Error },
    #[error("{0}")]
    Format(String),
    #[error("{}: {cause}", path.display())]
    #[non_exhaustive]
    InFile { path: PathBuf, cause: Box<Error> },
}

/// Why one op cannot be read, inferred or computed. [`Error::Node`] adds which node it was.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum OpError {
    /// The inputs or attributes break the op's definition.
    #[error("{0}")]
    Invalid(String),
    /// The op is valid, but regraft cannot compute it.
    #[error("{0} is not supported")]
    Unsupported(String),
    /// The op is valid, but goes past one of regraft's limits.
    #[error("{0}")]
    Limit(String),
    /// The answer depends on something that is known only at run time.
    #[error("{0} is not known before the graph runs")]
    Unknown(String),
    /// A view was asked of another kind of op.
    #[error("it is another kind of op")]
    OtherKind,
}

impl From<Error> for OpError {
    fn from(error: Error) -> Self {
        match error {
            Error::ElementType { found, .. } => Self::Unsupported(format!("the element type {found}")),
            other => Self::Invalid(other.to_string()),
        }
    }
}

/// Returns [`OpError::Invalid`] with a formatted message unless the condition holds.
#[macro_export]
#[doc(hidden)]
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::OpError::Invalid(format!($($message)+)).into());
        }
    };
}
