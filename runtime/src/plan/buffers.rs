//! Buffers that are used again, since fresh pages cost more than most kernels.

use regraft_graph::Tensor;

/// Idle buffers, sorted by length.
#[derive(Debug, Default)]
pub(crate) struct Buffers(Vec<Vec<f32>>);

impl Buffers {
    /// A buffer of at least `len` elements, with any contents.
    pub fn take(&mut self, len: usize) -> Vec<f32> {
        let at = self.0.partition_point(|buffer| buffer.len() < len);
        // A small result may outlive the run, and should not take a large buffer with it.
        match self.0.get(at).is_some_and(|buffer| buffer.len() <= 8 * len) {
            true => self.0.remove(at),
            false => vec![0.0; len],
        }
    }

    /// Keeps the tensor's buffer, unless another tensor shares it.
    pub fn give(&mut self, tensor: Tensor) {
        if let Ok(buffer) = tensor.into_buffer::<f32>() {
            // In front of its equals, so that the one most likely in the cache is taken first.
            self.0.insert(self.0.partition_point(|other| other.len() < buffer.len()), buffer);
        }
    }
}
