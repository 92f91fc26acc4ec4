//! What to do to a model.

use crate::{Pruning, Scheme, Training};

/// The settings of a [`Job`](crate::Job). The default optimizes, and checks that the outputs stay equal.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Recipe {
    pub(crate) optimize: bool,
    pub(crate) verify: bool,
    pub(crate) opset: Option<i64>,
    pub(crate) pruning: Option<Pruning>,
    pub(crate) scheme: Option<Scheme>,
    pub(crate) training: Option<Training>,
    pub(crate) seed: u64,
}

impl Default for Recipe {
    fn default() -> Self {
        Self {
            optimize: true,
            verify: true,
            opset: None,
            pruning: None,
            scheme: None,
            training: None,
            seed: 0,
        }
    }
}

impl Recipe {
    /// Sets whether to make the exact rewrites. Without them, a pruned graph keeps all its nodes.
    pub fn optimize(self, optimize: bool) -> Self {
        Self { optimize, ..self }
    }

    /// Sets whether to check each exact step, by running the graph before and after it.
    pub fn verify(self, verify: bool) -> Self {
        Self { verify, ..self }
    }

    /// Raises the model to at least this opset.
    pub fn opset(self, opset: i64) -> Self {
        Self { opset: Some(opset), ..self }
    }

    /// Prunes weights.
    pub fn prune(self, pruning: Pruning) -> Self {
        Self { pruning: Some(pruning), ..self }
    }

    /// Quantizes weights and activations, which needs data.
    pub fn quantize(self, scheme: Scheme) -> Self {
        Self { scheme: Some(scheme), ..self }
    }

    /// Fine-tunes the pruned or quantized model, which needs data. The recipe's seed is the one that counts.
    pub fn train(self, training: Training) -> Self {
        Self { training: Some(training), ..self }
    }

    /// Sets the seed of every random choice. The same seed, model and data give the same bytes.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }
}
