//! Tensor data in files beside the model.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

use bytes::Bytes;
use prost::Message;
use regraft_graph::file;

use crate::convert::tensor;
use crate::proto::{GraphProto, ModelProto, StringStringEntryProto, TensorProto};
use crate::{Error, Result};

/// The `data_location` of a tensor whose data is in another file.
const EXTERNAL: i32 = 1;

/// Smaller tensors stay in the model, where shape inference can read them.
const LEAST_BYTES: usize = 1024;

/// A page, as the standard advises, so that a reader can map each tensor on its own.
const ALIGNMENT: usize = 4096;

/// The folders that external data may come from. A model must not name any other file of its user.
#[derive(Default)]
pub struct Folders(Vec<PathBuf>);

impl Folders {
    /// The model's folder, and the one that it leads to if it is a link. In a Hugging Face cache, the
    /// model and its data are both links into one folder of blobs.
    pub fn of(model: &Path) -> Self {
        let paths = [std::path::absolute(model), model.canonicalize()].into_iter().flatten();
        Self(paths.filter_map(|path| path.parent()?.canonicalize().ok()).collect())
    }

    fn map(&self, location: &str) -> Result<Bytes, String> {
        file::map(&self.find(location)?).map_err(|error| format!("cannot be read: {error}"))
    }

    fn find(&self, location: &str) -> Result<PathBuf, String> {
        if self.0.is_empty() {
            return Err("cannot be found from a model in memory; load the model from its file".into());
        }
        let stays_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if !Path::new(location).components().all(stays_inside) {
            return Err("must be named by a relative path without `..`".into());
        }
        match self.0.iter().find_map(|folder| folder.join(location).canonicalize().ok()) {
            None => Err("is missing from the model's folder".into()),
            Some(path) if !self.0.iter().any(|folder| path.starts_with(folder)) => {
                Err("is a link that leads out of the model's folder".into())
            }
            Some(path) if !path.is_file() => Err("is not a regular file".into()),
            Some(path) => Ok(path),
        }
    }
}

/// Makes the data of each external tensor its raw data, as a slice of the mapped file.
pub fn resolve(model: &mut ModelProto, folders: Folders) -> Result<()> {
    let mut files = HashMap::new();
    for tensor in model.tensors().into_iter().filter(|tensor| tensor.data_location == Some(EXTERNAL)) {
        let location = entry(tensor, "location").unwrap_or_default().to_owned();
        let file = files.entry(location.clone()).or_insert_with(|| folders.map(&location));
        let data = file.clone().and_then(|file| slice(tensor, &file));
        let data =
            data.map_err(|cause| Error::ExternalData { name: tensor.name().into(), location, cause })?;
        (tensor.raw_data, tensor.external_data, tensor.data_location) = (Some(data), Vec::new(), None);
    }
    Ok(())
}

/// The files that [`resolve`] reads.
pub fn files(model: &mut ModelProto, folders: &Folders) -> Vec<PathBuf> {
    let external = model.tensors().into_iter().filter(|tensor| tensor.data_location == Some(EXTERNAL));
    let locations: BTreeSet<_> = external.filter_map(|tensor| entry(tensor, "location")).collect();
    locations.into_iter().filter_map(|location| folders.find(location).ok()).collect()
}

fn entry<'t>(tensor: &'t TensorProto, key: &str) -> Option<&'t str> {
    tensor.external_data.iter().find(|entry| entry.key() == key).map(|entry| entry.value())
}

fn slice(tensor: &TensorProto, file: &Bytes) -> Result<Bytes, String> {
    let number = |key| {
        let parse = |text: &str| text.parse::<usize>().map_err(|_| format!("is given the {key} `{text}`"));
        entry(tensor, key).map(parse).transpose()
    };
    let start = number("offset")?.unwrap_or(0);
    let len = number("length")?.filter(|&len| len > 0).or_else(|| tensor::raw_len(tensor)).unwrap_or(0);
    match start.checked_add(len) {
        Some(end) if end <= file.len() => Ok(file.slice(start..end)),
        _ => Err(format!("is truncated: it has {} bytes, but {len} are to be read at {start}", file.len())),
    }
}

/// `model` with its external tensors in the file of this name.
pub fn relocated(model: &ModelProto, location: &str) -> ModelProto {
    let mut model = model.clone();
    let entries = model.tensors().into_iter().flat_map(|tensor| &mut tensor.external_data);
    for entry in entries.filter(|entry| entry.key() == "location") {
        entry.value = Some(location.to_owned());
    }
    model
}

/// The data file of a model that is about to be written.
pub struct DataFile {
    path: PathBuf,
    tensors: Vec<Bytes>,
    len: u64,
}

impl DataFile {
    /// Moves the large tensors, if there are any, out of the model that will be written to `model_path`.
    pub fn extract(model: &mut ModelProto, model_path: &Path) -> Result<Option<Self>> {
        let location = format!("{}.data", model_path.file_name().unwrap_or_default().display());
        let mut file = Self { path: model_path.with_file_name(&location), tensors: Vec::new(), len: 0 };
        let tensors = model.graph.iter_mut().flat_map(GraphProto::tensors);
        for tensor in tensors.filter(|tensor| tensor.encoded_len() >= LEAST_BYTES) {
            let Some(data) = tensor::take_raw(tensor)? else { continue };
            let entries = [
                ("location", location.clone()),
                ("offset", file.len.to_string()),
                ("length", data.len().to_string()),
            ];
            let entry = |(key, value): (&str, _)| StringStringEntryProto {
                key: Some(key.into()),
                value: Some(value),
            };
            (tensor.external_data, tensor.data_location) = (entries.map(entry).into(), Some(EXTERNAL));
            file.len += data.len().next_multiple_of(ALIGNMENT) as u64;
            file.tensors.push(data);
        }
        Ok((!file.tensors.is_empty()).then_some(file))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        self.tensors.iter().try_for_each(|data| {
            file::pieces(data).try_for_each(|piece| out.write_all(piece))?;
            out.write_all(&[0; ALIGNMENT][..data.len().next_multiple_of(ALIGNMENT) - data.len()])
        })
    }
}
