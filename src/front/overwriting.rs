//! Keeping a command from writing over what it reads.

use std::path::{Path, PathBuf};

use crate::files::{Format, refusal};
use crate::{Graph, Result};

/// The files that a command reads. Of those, only the model may be replaced, and only by a model.
pub struct Sources<'a> {
    pub model: &'a Path,
    /// The data, the inputs and the recipe.
    pub others: Vec<PathBuf>,
}

impl Sources<'_> {
    /// Fails if `path` is any of them.
    pub fn spare_all(&self, path: &Path) -> Result<()> {
        spare(path, || [self.model.to_owned()])?;
        self.spare_all_but_the_model(path)
    }

    /// Fails if saving a graph as `path` would destroy one of them.
    pub fn spare_from_model(&self, path: &Path) -> Result<()> {
        match Format::of(path)? {
            Format::Onnx | Format::Ron => self.spare_all_but_the_model(path),
            Format::Dot | Format::Listing => self.spare_all(path),
        }
    }

    /// Saves `graph`, unless that or the file of its tensors would destroy one of them.
    pub fn save(&self, graph: &Graph, path: &Path) -> Result<()> {
        self.spare_from_model(path)?;
        let tensors = match Format::of(path)? {
            Format::Ron => Some(path.with_added_extension("safetensors")),
            Format::Onnx => Some(path.with_added_extension("data")).filter(|data| {
                data.exists()
                    && regraft_onnx::encoded_len(graph).is_ok_and(|len| len > regraft_onnx::MOST_BYTES as u64)
            }),
            Format::Dot | Format::Listing => None,
        };
        match tensors {
            Some(tensors) if is_same(path, self.model) => spare(&tensors, || self.others.clone())?,
            Some(tensors) => self.spare_all(&tensors)?,
            None => {}
        }
        crate::save(graph, path)
    }

    fn spare_all_but_the_model(&self, path: &Path) -> Result<()> {
        spare(path, || self.others.iter().cloned().chain(self.tensor_files()))
    }

    /// A model that cannot be read has none, and is refused where it is loaded.
    fn tensor_files(&self) -> Vec<PathBuf> {
        match Format::of(self.model) {
            Ok(Format::Ron) => vec![self.model.with_added_extension("safetensors")],
            // A pipe can be read only once.
            _ if !self.model.is_file() => Vec::new(),
            _ => regraft_onnx::external_files(self.model).unwrap_or_default(),
        }
    }
}

/// A new file destroys nothing, so the `sources` are then not even listed.
fn spare<I: IntoIterator<Item = PathBuf>>(path: &Path, sources: impl FnOnce() -> I) -> Result<()> {
    if !path.exists() {
        return Ok(());
    }
    match sources().into_iter().find(|source| is_same(path, source)) {
        Some(source) => {
            Err(refusal(path, format!("writing it would replace {}, which is an input", source.display())))
        }
        None => Ok(()),
    }
}

/// Whether both lead to one file. A hard link is another, since a file is replaced by renaming.
pub(super) fn is_same(a: &Path, b: &Path) -> bool {
    matches!((a.canonicalize(), b.canonicalize()), (Ok(a), Ok(b)) if a == b)
}
