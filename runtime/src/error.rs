//! Why a graph could not be run.

use regraft_graph::OpError;

/// A result whose error is this crate's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A fault in running or comparing graphs.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum Error {
    #[error(transparent)]
    Graph(#[from] regraft_graph::Error),
    #[error("the input `{0}` was not given")]
    MissingInput(String),
    #[error("`{name}` must be {expected}, but is {found}")]
    #[non_exhaustive]
    WrongTensor { name: String, expected: String, found: String },
    #[error("cannot make up values for the input `{name}` of type {fact}")]
    #[non_exhaustive]
    Unguessable { name: String, fact: String },
    #[error("`{name}` is {fact}, and only floats have gradients")]
    #[non_exhaustive]
    NoGradient { name: String, fact: String },
    #[error("most of the outputs are NaN on these inputs, and NaN is no evidence; give real inputs")]
    MostlyNan,
    #[error("no variable of the graph has a name that the state has")]
    ForeignState,
    #[error("the graphs have different outputs: {0} and {1}")]
    DifferentOutputs(String, String),
}

impl Error {
    /// Whether the graph may well be valid, but has something that regraft cannot compute.
    pub fn is_unsupported(&self) -> bool {
        matches!(
            self,
            Self::Graph(regraft_graph::Error::Node {
                cause: OpError::Unsupported(_) | OpError::Limit(_),
                ..
            })
        )
    }
}
