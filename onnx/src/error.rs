//! What can go wrong between a graph and an ONNX file.

use std::io;
use std::path::{Path, PathBuf};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// A file that is no usable ONNX model, or a graph that cannot become one.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum Error {
    #[error("not an ONNX model: {0}")]
    NotOnnx(&'static str),
    #[error("the model is truncated or corrupt: {0}")]
    Corrupt(String),
    #[error("its subgraphs nest more than 31 deep, which protobuf's readers refuse")]
    TooDeep,
    #[error("tensor `{name}`: {cause}")]
    #[non_exhaustive]
    Tensor { name: String, cause: String },
    #[error("tensor `{name}`: its external data file `{location}` {cause}")]
    #[non_exhaustive]
    ExternalData { name: String, location: String, cause: String },
    #[error(transparent)]
    Graph(#[from] regraft_graph::Error),
    #[error("ONNX cannot hold the variable `{0}`: finalize the graph first, or save it as .ron")]
    Variable(String),
    #[error("the message would take {0} bytes, and protobuf holds less than 2 GiB")]
    TooLarge(usize),
    #[error("the graph has a `residue` that no ONNX file left")]
    Residue,
    #[error("{}: {cause}", path.display())]
    #[non_exhaustive]
    Io { path: PathBuf, cause: io::Error },
    #[error("{}: {cause}", path.display())]
    #[non_exhaustive]
    InFile { path: PathBuf, cause: Box<Error> },
}

impl Error {
    pub(crate) fn io(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { path: path.to_owned(), cause }
    }

    pub(crate) fn in_file(path: &Path) -> impl FnOnce(Self) -> Self {
        move |cause| Self::InFile { path: path.to_owned(), cause: Box::new(cause) }
    }
}
