//! A tuned kernel as a plan runs it.

use std::sync::Arc;

use regraft_graph::OpError;
use regraft_kernels::{Epilogue, Operation};

use crate::tuned::{Cut, Kernel, Prepare, Tuned};

/// The inputs of a stage's step are the settings, then what the kernel reads, and then any residual.
#[derive(Clone)]
pub(super) struct Stage {
    pub prepare: Arc<Prepare>,
    pub settings: usize,
    pub bias: Option<Arc<[f32]>>,
    pub residual: bool,
    pub clamp: Option<(f32, f32)>,
    /// The shape of the output.
    pub shape: Vec<usize>,
    /// What it computes, if it is a formula.
    pub operations: Vec<Operation>,
    pub cut: Cut,
    /// The length of the longest tensor that is cut.
    pub longest: usize,
}

impl Stage {
    pub fn new(Tuned { settings, prepare, operations, cut, .. }: Tuned, shape: Vec<usize>) -> Self {
        let longest = cut.merge.map_or(shape.iter().product(), |_| 0);
        Self {
            prepare,
            settings: settings.len(),
            bias: None,
            residual: false,
            clamp: None,
            shape,
            operations,
            cut,
            longest,
        }
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn run(&self, inputs: &[&[f32]], out: &mut [f32]) -> Result<(), OpError> {
        let (settings, reads) = inputs.split_at(self.settings);
        self.apply(&(self.prepare)(settings)?, reads, out);
        Ok(())
    }

    pub fn apply(&self, kernel: &Arc<Kernel>, reads: &[&[f32]], out: &mut [f32]) {
        let (reads, residual) = reads.split_at(reads.len() - usize::from(self.residual));
        kernel(
            reads,
            Epilogue { bias: self.bias.as_deref(), residual: residual.first().copied(), clamp: self.clamp },
            out,
        );
    }
}
