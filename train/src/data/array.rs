//! An array, whether it lies in a file or in memory.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use regraft_graph::{DType, Tensor};

use super::error::invalid;

/// The arrays of a source by name, each with the reason if it is unusable. That matters only once it is used.
pub type Arrays = BTreeMap<String, Result<Arc<dyn Array>, String>>;

/// An array whose elements are read on demand.
pub trait Array: Send + Sync {
    fn dtype(&self) -> DType;

    fn shape(&self) -> &[usize];

    fn whole(&self) -> io::Result<Tensor>;

    /// These positions along axis 0, which must be in range.
    fn rows(&self, rows: &[usize]) -> io::Result<Tensor>;
}

impl Array for Tensor {
    fn dtype(&self) -> DType {
        self.dtype()
    }

    fn shape(&self) -> &[usize] {
        self.shape()
    }

    fn whole(&self) -> io::Result<Tensor> {
        Ok(self.clone())
    }

    fn rows(&self, rows: &[usize]) -> io::Result<Tensor> {
        let shape = with_rows(self.shape(), rows.len());
        let len: usize = shape[1..].iter().product();
        let spans = |unit: usize| rows.iter().map(move |row| row * len * unit..(row + 1) * len * unit);
        let tensor = match self.dtype().bits() / 8 {
            0 => self.take(&shape, &spans(1).flatten().collect::<Vec<_>>()),
            width => {
                let parts: Vec<&[u8]> = spans(width).map(|span| &self.bytes()[span]).collect();
                Self::from_bytes(self.dtype(), &shape, parts.concat().into())
            }
        };
        tensor.map_err(invalid)
    }
}

/// `shape` with another length of axis 0.
pub fn with_rows(shape: &[usize], rows: usize) -> Vec<usize> {
    [&[rows], &shape[1..]].concat()
}
