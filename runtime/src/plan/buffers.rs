//! Buffers that are used again, since fresh pages cost more than most kernels.

use regraft_graph::Tensor;
use regraft_kernels::{Buffer, LINE};

/// Idle buffers, sorted by length.
#[derive(Debug, Default)]
pub(crate) struct Buffers(Vec<Vec<f32>>);

impl Buffers {
    /// `len` floats of any contents.
    pub fn take(&mut self, len: usize) -> Buffer {
        let at = self.0.partition_point(|storage| storage.len() < len + LINE);
        // A small result may outlive the run, and should not take a large buffer with it.
        match self.0.get(at).is_some_and(|storage| storage.len() <= 8 * len + LINE) {
            true => Buffer::within(self.0.remove(at), len),
            false => Buffer::zeroed(len),
        }
    }

    pub fn tensor(shape: &[usize], buffer: Buffer) -> Tensor {
        let (storage, start) = buffer.into_parts();
        Tensor::from_buffer_at(shape, storage, start)
    }

    /// Keeps the tensor's buffer, unless another tensor shares it.
    pub fn give(&mut self, tensor: Tensor) {
        if let Ok((storage, _)) = tensor.into_buffer() {
            self.keep(storage);
        }
    }

    pub fn keep(&mut self, storage: Vec<f32>) {
        // In front of its equals, so that the one most likely in the cache is taken first.
        self.0.insert(self.0.partition_point(|other| other.len() < storage.len()), storage);
    }
}
