//! Settings for single layers.

use serde::{Deserialize, Serialize};

#[cfg(doc)]
use crate::Pruning;

/// The settings of some layers, where they differ from the [`Pruning`]'s.
///
/// A layer with a sparsity of its own has its own threshold. No two entries may set the same for one layer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct LayerPruning {
    pub(super) matching: String,
    pub(super) sparsity: Option<f64>,
    pub(super) channels: Option<f64>,
    pub(super) block: Option<(i64, i64)>,
    pub(super) m_by_n: Option<(u32, u32)>,
}

impl LayerPruning {
    /// For each layer in whose node name or weight name this regular expression is found.
    pub fn matching(pattern: &str) -> Self {
        Self { matching: pattern.to_owned(), sparsity: None, channels: None, block: None, m_by_n: None }
    }

    /// As [`Pruning::sparsity`].
    pub fn sparsity(self, sparsity: f64) -> Self {
        Self { sparsity: Some(sparsity), m_by_n: None, ..self }
    }

    /// As [`Pruning::channels`], for the channels that these layers make and all that are tied to them.
    pub fn channels(self, channels: f64) -> Self {
        Self { channels: Some(channels), ..self }
    }

    /// As [`Pruning::block`].
    pub fn block(self, inputs: i64, outputs: i64) -> Self {
        Self { block: Some((inputs, outputs)), ..self }
    }

    /// As [`Pruning::m_by_n`].
    pub fn m_by_n(self, m: u32, n: u32) -> Self {
        Self { m_by_n: Some((m, n)), ..self }
    }
}
