//! Data sets: arrays in files or in memory, matched to a model's inputs.
//!
//! [`Data`] is the arrays as they are. [`Samples`] is those that one model takes, checked once and then
//! read a batch at a time, so that memory does not grow with the files.

mod array;
mod convert;
mod error;
mod feed;
mod idx;
mod labels;
mod npy;
mod npz;
mod samples;
mod stored;

use std::collections::BTreeMap;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use regraft_graph::{Graph, Tensor};

pub use error::DataError;
pub use npz::save_npz;
pub use samples::{Batch, Samples};

use array::{Array, Arrays};
use error::{Result, invalid};

/// Tensors by name.
pub type Tensors = BTreeMap<String, Tensor>;

/// The name of the array that holds each sample's class.
const LABELS: &str = "labels";

/// Named arrays, which are read only when they are used. A clone shares them.
///
/// An input takes the array of its name. A model with one input takes the one array that is not
/// `labels`, whatever its name. Elements are converted where no value is lost, and from f64 to f32; an
/// axis of length 1 may be missing.
#[derive(Clone)]
pub struct Data {
    path: Option<Arc<Path>>,
    arrays: Arrays,
}

impl Data {
    /// Opens an `.npz` file, an `.npy` file, or an IDX file of images with the labels file beside it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Ok(Self { arrays: open(path).map_err(DataError::io(path))?, path: Some(path.into()) })
    }

    /// Data in memory.
    pub fn from_arrays(arrays: impl IntoIterator<Item = (impl Into<String>, Tensor)>) -> Self {
        let arrays = arrays.into_iter().map(|(name, tensor)| (name.into(), Ok(Arc::new(tensor) as _)));
        Self { path: None, arrays: arrays.collect() }
    }

    /// The data without its `labels`, which then need not be classes.
    #[must_use]
    pub fn without_labels(mut self) -> Self {
        self.arrays.remove(LABELS);
        self
    }

    /// One whole array, if there is one of this name.
    pub fn array(&self, name: &str) -> Result<Option<Tensor>> {
        let read = |array: &Arc<dyn Array>| array.whole().map_err(|error| DataError::array(name, error));
        self.locate(self.get(name).and_then(|array| array.map(read).transpose()))
    }

    /// The whole arrays as the inputs of one run. An input with a default needs none.
    pub fn feeds(&self, graph: &Graph) -> Result<Tensors> {
        let read = |feed: &feed::Feed| Ok((feed.input.clone(), feed.whole()?));
        self.locate(feed::assign(self, graph).and_then(|feeds| feeds.iter().map(read).collect()))
    }

    /// The arrays as samples for `graph`, which lie along axis 0.
    ///
    /// `labels` holds whole numbers, as a vector or a column, or is one-hot. An array for a scalar input,
    /// or one that has the shape of its input's default, goes whole into every batch.
    pub fn samples(&self, graph: &Graph) -> Result<Samples> {
        self.locate(Samples::new(self, graph))
    }

    fn get(&self, name: &str) -> Result<Option<&Arc<dyn Array>>> {
        self.arrays.get(name).map(Result::as_ref).transpose().map_err(|cause| DataError::array(name, cause))
    }

    fn locate<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| error.at(self.path.as_deref()))
    }
}

impl fmt::Debug for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Data").field("path", &self.path).field("arrays", &self.arrays.keys()).finish()
    }
}

/// Tells the format by the contents, since IDX files have no extension.
fn open(path: &Path) -> io::Result<Arrays> {
    if !fs::metadata(path)?.is_file() {
        return Err(invalid("it is not a regular file"));
    }
    match &*magic(path)? {
        [] => Err(invalid("the file is empty")),
        [b'P', b'K', ..] => npz::open(path),
        npy::MAGIC => Ok(Arrays::from([("array".to_owned(), Ok(Arc::new(npy::open(path)?) as _))])),
        magic if magic.starts_with(&[0, 0]) || magic.starts_with(idx::GZIP_MAGIC) => idx::open(path),
        _ => Err(invalid("it is not an .npz, .npy or IDX file")),
    }
}

fn magic(path: &Path) -> io::Result<Vec<u8>> {
    let mut magic = Vec::new();
    File::open(path)?.take(npy::MAGIC.len() as u64).read_to_end(&mut magic)?;
    Ok(magic)
}
