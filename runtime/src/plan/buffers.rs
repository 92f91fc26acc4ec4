//! Buffers that are used again, since fresh pages cost more than most kernels.

use regraft_graph::Tensor;
use regraft_kernels::{Buffer, LINE};

/// A buffer that this many runs have not needed is freed, or inputs that keep growing would pile them up.
const MOST_IDLE_RUNS: u8 = 8;

/// How many times longer than its result a buffer may be. A result may outlive the run, and keeps its buffer.
const MOST_OVERSIZE: usize = 8;

/// Idle buffers, sorted by length, each with the number of runs since it was used.
#[derive(Debug, Default)]
pub(crate) struct Buffers(Vec<(Vec<f32>, u8)>);

impl Buffers {
    /// `len` floats of any contents.
    pub fn take(&mut self, len: usize) -> Buffer {
        let at = self.0.partition_point(|(storage, _)| storage.len() < len + LINE);
        match self.0.get(at).is_some_and(|(storage, _)| storage.len() <= MOST_OVERSIZE * len + LINE) {
            true => Buffer::within(self.0.remove(at).0, len),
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
        self.0.insert(self.0.partition_point(|(other, _)| other.len() < storage.len()), (storage, 0));
    }

    pub fn end_run(&mut self) {
        self.0.retain_mut(|(_, idle)| {
            *idle += 1;
            *idle <= MOST_IDLE_RUNS
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_that_runs_have_outgrown_are_freed() {
        let mut buffers = Buffers::default();
        for len in 1..100 {
            let (storage, _) = buffers.take(len).into_parts();
            buffers.keep(storage);
            buffers.end_run();
        }
        assert_eq!(buffers.0.len(), usize::from(MOST_IDLE_RUNS));
    }
}
