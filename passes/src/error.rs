//! Why a pass could not be done.

/// A result whose error is this crate's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A fault in a pass's settings, or a graph that it cannot take.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum Error {
    #[error(transparent)]
    Graph(#[from] regraft_graph::Error),
    #[error(transparent)]
    Run(#[from] regraft_runtime::Error),
    #[error("{setting} is {value}, but must be {expected}")]
    Setting { setting: &'static str, value: String, expected: &'static str },
    #[error("`{pattern}` is no regular expression: {cause}")]
    #[non_exhaustive]
    BadPattern { pattern: String, cause: String },
    #[error("`{0}` matches no layer's name and no weight's name")]
    UnusedPattern(String),
    #[error("`{first}` and `{second}` both set the {setting} of `{weight}`")]
    #[non_exhaustive]
    Ambiguous { first: String, second: String, setting: &'static str, weight: String },
    #[error("the hparams cannot be read at `{at}`: {cause}")]
    #[non_exhaustive]
    Hparams { at: String, cause: &'static str },
    #[error("the weight `{0}` holds NaN or infinity")]
    NotFinite(String),
    #[error("the model is quantized already (see node `{0}`); start from the float model")]
    AlreadyQuantized(String),
    #[error("cannot go from opset {from} to {to}: {cause}")]
    #[non_exhaustive]
    Opset { from: i64, to: i64, cause: String },
    #[error("the axis cannot be opened at node `{node}`: {cause}")]
    #[non_exhaustive]
    FixedSize { node: String, cause: String },
    #[error("node `{node}` cannot be finalized: {cause}")]
    #[non_exhaustive]
    Finalize { node: String, cause: String },
}

impl Error {
    #[doc(hidden)]
    pub fn fixed_size(node: &str, cause: impl Into<String>) -> Self {
        Self::FixedSize { node: node.to_owned(), cause: cause.into() }
    }
}
