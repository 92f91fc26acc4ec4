//! What to quantize, and to which grids.

use regraft_graph::{Graph, Node};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// Where FakeQuant nodes go, and with which grid. The default is [`Scheme::onnxruntime`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Scheme {
    pub(super) weight_bits: u32,
    pub(super) activation_bits: u32,
    pub(super) keep_float: Vec<String>,
    pub(super) placement: Placement,
    pub(super) per_channel: bool,
    pub(super) symmetric: bool,
    pub(super) ema_decay: f64,
    pub(super) quant_delay: u64,
    scope: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Placement {
    Onnxruntime,
    Contrib,
}

impl Default for Scheme {
    fn default() -> Self {
        Self::onnxruntime()
    }
}

impl Scheme {
    /// The layout that onnxruntime turns into integer kernels: symmetric int8 weights with a scale for
    /// each output channel, and uint8 activations with one scale for each tensor.
    ///
    /// Its FakeQuant nodes round as QuantizeLinear does, so what is simulated is what ships.
    pub fn onnxruntime() -> Self {
        Self {
            weight_bits: 8,
            activation_bits: 8,
            keep_float: Vec::new(),
            placement: Placement::Onnxruntime,
            per_channel: true,
            symmetric: false,
            ema_decay: 0.99,
            quant_delay: 0,
            scope: None,
        }
    }

    /// TensorFlow's contrib.quantize: its placement, its rounding, and one tracked range for each tensor.
    pub fn contrib() -> Self {
        Self { placement: Placement::Contrib, per_channel: false, ema_decay: 0.999, ..Self::onnxruntime() }
    }

    /// Sets the bits of weights, from 2 to 16. Under `onnxruntime`, the first and last layers keep 8.
    pub fn weight_bits(self, weight_bits: u32) -> Self {
        Self { weight_bits, ..self }
    }

    /// Sets the bits of activations, from 2 to 16. Under `onnxruntime`, those layers' inputs keep 8.
    pub fn activation_bits(self, activation_bits: u32) -> Self {
        Self { activation_bits, ..self }
    }

    /// Leaves in float each layer in whose node name or weight name this regular expression is found.
    pub fn keep_float(mut self, pattern: &str) -> Self {
        self.keep_float.push(pattern.to_owned());
        self
    }

    /// Sets whether a weight has a range for each output channel.
    pub fn per_channel(self, per_channel: bool) -> Self {
        Self { per_channel, ..self }
    }

    /// Sets whether tracked ranges reach equally far to both sides of 0.
    pub fn symmetric(self, symmetric: bool) -> Self {
        Self { symmetric, ..self }
    }

    /// Sets the share of an activation's range that each training step keeps, in [0, 1).
    pub fn ema_decay(self, ema_decay: f64) -> Self {
        Self { ema_decay, ..self }
    }

    /// Sets the step of a training graph, counted from 1, before which quantizers only track their ranges.
    pub fn quant_delay(self, quant_delay: u64) -> Self {
        Self { quant_delay, ..self }
    }

    /// Quantizes only the layers whose names lie under `scope/`.
    pub fn scope(self, scope: &str) -> Self {
        Self { scope: Some(scope.trim_matches('/').to_owned()), ..self }
    }

    /// Whether any grid has fewer than 8 bits.
    #[doc(hidden)]
    pub fn is_coarse(&self) -> bool {
        self.weight_bits.min(self.activation_bits) < 8
    }

    pub(super) fn covers(&self, node: Node) -> bool {
        let inside = |scope: &String| {
            let rest = node.label().trim_start_matches('/').strip_prefix(scope.as_str());
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        self.scope.as_ref().is_none_or(inside)
    }

    pub(super) fn check(&self, graph: &Graph) -> Result<()> {
        if let Some(scope) = self.scope.as_ref().filter(|_| !graph.nodes().any(|node| self.covers(node))) {
            return Err(Error::UnusedPattern(scope.clone()));
        }
        if !(0.0..1.0).contains(&self.ema_decay) {
            return Err(Error::Setting {
                setting: "the decay",
                value: self.ema_decay.to_string(),
                expected: "at least 0 and below 1",
            });
        }
        for (setting, bits) in
            [("the weights' width", self.weight_bits), ("the activations' width", self.activation_bits)]
        {
            if !(2..=16).contains(&bits) {
                return Err(Error::Setting { setting, value: bits.to_string(), expected: "2 to 16 bits" });
            }
        }
        Ok(())
    }
}
