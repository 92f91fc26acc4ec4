//! RON: the lossless, versioned file of a graph. Large tensors go into a safetensors file beside it.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use ron::extensions::Extensions;
use safetensors::{SafeTensorError, SafeTensors};
use serde::{Deserialize, Serialize};

use super::tensor::{TensorText, safetensors_view};
use crate::def::GraphDef;
use crate::file;
use crate::{Error, Graph, Result, Tensor};

const VERSION: u32 = 1;

/// A tensor of more bytes than this goes into the safetensors file.
const MOST_INLINE_BYTES: usize = 1024;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    version: u32,
    /// The name of the safetensors file, while that has not yet replaced an older one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tensors: Option<String>,
    graph: GraphDef<TensorText>,
}

/// Just the version, which is readable whatever the rest looks like.
#[derive(Deserialize)]
struct VersionOnly {
    version: u32,
}

impl Graph {
    /// The graph as RON, with every tensor in the text.
    pub fn to_ron(&self) -> Result<String> {
        print(self.to_def().map_tensors(&mut |_, tensor| TensorText::inline(&tensor))?, None)
    }

    /// The graph that [`to_ron`](Self::to_ron) wrote.
    pub fn from_ron(text: &str) -> Result<Self> {
        parse(text, |_, key| Err(Error::Format(format!("the tensor `{key}` is in a file beside the text"))))
    }
}

/// Writes `graph` to `path`, and its large tensors to `path` with `.safetensors` added.
pub fn save(graph: &Graph, path: &Path) -> Result<()> {
    let mut stored = BTreeMap::new();
    let def = graph.to_def().map_tensors(&mut |name, tensor: Tensor| {
        if tensor.bytes().len() <= MOST_INLINE_BYTES {
            return TensorText::inline(&tensor);
        }
        // Subgraphs may repeat a name, and safetensors reserves one.
        let taken = stored.contains_key(name) || name == "__metadata__" || name.contains('#');
        let key = if taken { format!("{name}#{}", stored.len()) } else { name.to_owned() };
        stored.insert(key.clone(), tensor.clone());
        Ok(TensorText::stored(&tensor, key))
    })?;

    let (companion, usual) = (beside(path), |name: &str| beside(path).ends_with(name));
    let fill = |name: &str, out: &mut BufWriter<&std::fs::File>| {
        let text = print(def.clone(), Some(name).filter(|name| !name.is_empty() && !usual(name)));
        out.write_all(text.map_err(io::Error::other)?.as_bytes())
    };
    let written = match stored.is_empty() {
        true => file::write(path, |out| fill("", out)),
        false => file::write_pair(path, fill, &companion, |out| {
            out.write_all(&serialize_tensors(&stored).map_err(io::Error::other)?)
        }),
    };
    written.map_err(at(path))
}

/// Reads what [`save`] wrote. Large tensors are mapped, not copied.
pub fn load(path: &Path) -> Result<Graph> {
    let text = std::fs::read_to_string(path).map_err(at(path))?;
    let mut stored = None;
    let graph = parse(&text, |name, key| {
        let name = name.and_then(|name| Path::new(name).file_name());
        let companion = name.map_or_else(|| beside(path), |name| path.with_file_name(name));
        let tensors = match &mut stored {
            Some(tensors) => tensors,
            None => stored.insert(map_tensors(&companion).map_err(at(&companion))?),
        };
        let missing = || Error::Format(format!("{} has no tensor `{key}`", companion.display()));
        tensors.get(key).cloned().ok_or_else(missing)
    });
    graph.map_err(|cause| Error::InFile { path: path.to_owned(), cause: Box::new(cause) })
}

fn serialize_tensors(tensors: &BTreeMap<String, Tensor>) -> Result<Vec<u8>, SafeTensorError> {
    let views = tensors.values().map(safetensors_view).collect::<Result<Vec<_>, _>>()?;
    safetensors::serialize(tensors.keys().zip(views), None)
}

fn map_tensors(path: &Path) -> io::Result<BTreeMap<String, Bytes>> {
    let bytes = file::map(path)?;
    let tensors = SafeTensors::deserialize(&bytes).map_err(io::Error::other)?;
    Ok(tensors.iter().map(|(key, view)| (key.to_owned(), bytes.slice_ref(view.data()))).collect())
}

fn beside(path: &Path) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(".safetensors");
    name.into()
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> Error + use<> {
    let path = path.to_owned();
    |cause| Error::Io { path, cause }
}

fn options() -> ron::Options {
    ron::Options::default().with_default_extension(Extensions::IMPLICIT_SOME).with_recursion_limit(512)
}

fn print(graph: GraphDef<TensorText>, tensors: Option<&str>) -> Result<String> {
    let file = File { version: VERSION, tensors: tensors.map(String::from), graph };
    // One line for each node, input and constant.
    let style = ron::ser::PrettyConfig::new().depth_limit(4).indentor("  ").new_line("\n");
    let text = options().to_string_pretty(&file, style).map_err(|error| Error::Format(error.to_string()))?;
    Ok(text + "\n")
}

fn parse(text: &str, mut stored: impl FnMut(Option<&str>, &str) -> Result<Bytes>) -> Result<Graph> {
    let text = text.trim_start_matches('\u{feff}');
    let file = options().from_str::<File>(text);
    let version = match &file {
        Ok(file) => Ok(file.version),
        Err(_) => options().from_str(text).map(|header: VersionOnly| header.version),
    };
    if let Some(other) = version.ok().filter(|&version| version != VERSION) {
        let cause = format!("its format is version {other}, and this release reads version {VERSION}");
        return Err(Error::Format(cause));
    }
    let file = file.map_err(|error| Error::Format(format!("not a graph in RON: {error}")))?;
    Graph::from_def(file.graph.map_tensors(&mut |name, text| {
        text.into_tensor(|key| stored(file.tensors.as_deref(), key))
            .map_err(|cause| Error::Format(format!("tensor `{name}`: {cause}")))
    })?)
}
