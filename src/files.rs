//! Reading and writing a graph in the format that its file's extension names.

use std::io::Write;
use std::path::Path;

use regraft_graph::file;
use regraft_graph::text::ron;

use crate::{Error, Graph, Result};

pub(crate) enum Format {
    Onnx,
    Ron,
    Dot,
    Listing,
}

impl Format {
    pub fn of(path: &Path) -> Result<Self> {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("onnx") => Ok(Self::Onnx),
            Some("ron") => Ok(Self::Ron),
            Some("dot") => Ok(Self::Dot),
            Some("txt") => Ok(Self::Listing),
            _ => Err(refusal(path, "the extension must be .onnx, .ron, .dot or .txt")),
        }
    }
}

/// Reads a graph: RON if the name ends in `.ron`, and else ONNX.
///
/// Weights are mapped, not copied, so the file must not be changed in place while the graph is in use.
pub fn load(path: impl AsRef<Path>) -> Result<Graph> {
    let path = path.as_ref();
    Ok(if matches!(Format::of(path), Ok(Format::Ron)) { ron::load(path)? } else { regraft_onnx::load(path)? })
}

/// Writes a graph as `.onnx`, `.ron`, `.dot`, or its listing as `.txt`. The file is complete or untouched.
pub fn save(graph: &Graph, path: impl AsRef<Path>) -> Result<()> {
    let path = path.as_ref();
    let text = match Format::of(path)? {
        Format::Onnx => return Ok(regraft_onnx::save(graph, path)?),
        Format::Ron => return Ok(ron::save(graph, path)?),
        Format::Dot => graph.to_dot(),
        Format::Listing => graph.to_string(),
    };
    file::write(path, |out| out.write_all(text.as_bytes())).map_err(|error| refusal(path, error))
}

pub(crate) fn refusal(path: &Path, cause: impl ToString) -> Error {
    Error::Destination { path: path.to_owned(), cause: cause.to_string() }
}
