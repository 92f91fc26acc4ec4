//! What to quantize, and to which grids.

use crate::{Error, Result};

/// Where FakeQuant nodes go, and with which grid. The default is [`Scheme::onnxruntime`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Scheme {
    pub(super) weight_bits: u32,
    pub(super) activation_bits: u32,
    pub(super) keep_float: Vec<String>,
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
        Self { weight_bits: 8, activation_bits: 8, keep_float: Vec::new() }
    }

    /// Sets the bits of weights, from 2 to 16. Below 8, the first and last layers keep 8.
    pub fn weight_bits(self, weight_bits: u32) -> Self {
        Self { weight_bits, ..self }
    }

    /// Sets the bits of activations, from 2 to 16. Below 8, the inputs of the first and last layers keep 8.
    pub fn activation_bits(self, activation_bits: u32) -> Self {
        Self { activation_bits, ..self }
    }

    /// Leaves in float each layer in whose node name or weight name this regular expression is found.
    pub fn keep_float(mut self, pattern: &str) -> Self {
        self.keep_float.push(pattern.to_owned());
        self
    }

    pub(super) fn check(&self) -> Result<()> {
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
