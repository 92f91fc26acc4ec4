//! Lossless ONNX reading and writing.
//!
//! [`load`] and then [`save`] give an equal message, but for the order of nodes and where tensor data is
//! stored: whatever the graph does not model travels with it as a residue. After a rewrite, what has
//! become untrue is left out, so that the file is still valid.
//!
//! Weights are mapped on loading and streamed on saving, so neither holds a copy of them.
//!
//! ```no_run
//! let graph = regraft_onnx::load("model.onnx")?;
//! regraft_onnx::save(&graph, "copy.onnx")?;
//! # Ok::<(), regraft_onnx::Error>(())
//! ```

mod convert;
mod decode;
mod encode;
mod error;
mod external;
mod proto;
mod sparse;

use std::path::{Path, PathBuf};

use bytes::Bytes;
use prost::Message;
use regraft_graph::Graph;
use regraft_graph::file;

pub use error::Error;
#[doc(hidden)]
pub use sparse::densified;

use error::Result;
use external::{DataFile, Folders};
use proto::ModelProto;

/// The longest message that protobuf's readers accept.
#[doc(hidden)]
pub const MOST_BYTES: usize = i32::MAX as usize;

/// Reads a model. Its weights stay in the file, which must not be changed in place while they are in use.
///
/// External data is read from the model's folder, or from the one that its symbolic link leads to.
pub fn load(path: impl AsRef<Path>) -> Result<Graph> {
    let path = path.as_ref();
    let bytes = file::map(path).map_err(Error::io(path))?;
    read(bytes, Folders::of(path)).map_err(Error::in_file(path))
}

/// The files that hold a model's external data.
pub fn external_files(path: &Path) -> Result<Vec<PathBuf>> {
    let bytes = file::map(path).map_err(Error::io(path))?;
    let mut model = decode::model(bytes).map_err(Error::in_file(path))?;
    Ok(external::files(&mut model, &Folders::of(path)))
}

/// Reads a model from memory, without copying its weights. It cannot have external data.
pub fn from_bytes(bytes: impl AsRef<[u8]> + Send + 'static) -> Result<Graph> {
    read(Bytes::from_owner(bytes), Folders::default())
}

/// Writes a model. The file is complete or untouched, and may be the one that the graph was loaded from.
///
/// If the model would pass 2 GiB, this is [`save_with_external_data`]. Collections and devices are not
/// written. A graph with variables is refused, and so is one to which a patch has added an op or an attribute
/// that its opset lacks. The domain of a new op is imported at version 1.
pub fn save(graph: &Graph, path: impl AsRef<Path>) -> Result<()> {
    write(graph, path.as_ref(), MOST_BYTES)
}

/// Writes a model, with its large tensors in a second file: `model.onnx.data` for `model.onnx`.
pub fn save_with_external_data(graph: &Graph, path: impl AsRef<Path>) -> Result<()> {
    write(graph, path.as_ref(), 0)
}

/// The model as one message, which must stay below 2 GiB.
pub fn to_bytes(graph: &Graph) -> Result<Vec<u8>> {
    let model = convert::write(graph)?;
    check_size(&model)?;
    Ok(model.encode_to_vec())
}

/// How many bytes [`save`] would write. Above 2 GiB this counts both files, for the name `model.onnx`.
pub fn encoded_len(graph: &Graph) -> Result<u64> {
    let (model, data) = lay_out(graph, Path::new("model.onnx"), MOST_BYTES)?;
    Ok(model.encoded_len() as u64 + data.map_or(0, |data| data.len()))
}

fn read(bytes: Bytes, folders: Folders) -> Result<Graph> {
    let mut model = decode::model(bytes)?;
    external::resolve(&mut model, folders)?;
    convert::read(model)
}

fn write(graph: &Graph, path: &Path, most_inline: usize) -> Result<()> {
    let (model, data) = lay_out(graph, path, most_inline).map_err(Error::in_file(path))?;
    let written = match data {
        None => file::write(path, |out| encode::model(model, out)),
        Some(data) => file::write_pair(
            path,
            |location, out| encode::model(external::relocated(&model, location), out),
            data.path(),
            |out| data.write(out),
        ),
    };
    written.map_err(Error::io(path))
}

/// The message, and the data file that takes its tensors if it is longer than `most_inline`.
fn lay_out(graph: &Graph, path: &Path, most_inline: usize) -> Result<(ModelProto, Option<DataFile>)> {
    let mut model = convert::write(graph)?;
    if model.encoded_len() <= most_inline {
        return Ok((model, None));
    }
    let data = DataFile::extract(&mut model, path)?;
    check_size(&model)?;
    Ok((model, data))
}

fn check_size(model: &ModelProto) -> Result<()> {
    match model.encoded_len() {
        ..=MOST_BYTES => Ok(()),
        len => Err(Error::TooLarge(len)),
    }
}
