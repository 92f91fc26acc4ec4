//! What is known of the runtime that a quantized file is written for. Each runtime has a folder here.

mod onnxruntime;

use regraft_graph::ops::FakeQuant;
use regraft_graph::{DType, Value};

pub use onnxruntime::Onnxruntime;

use crate::Layer;
use crate::quantize::{Request, Site};

/// A runtime: its kernels, and the layout in which it finds them.
pub trait Target: Sync {
    /// Where quantizers go, and with which grids, so that it fuses them with the layers.
    fn sites(&self, request: &Request) -> Vec<Site>;

    /// Whether those sites round `value` as it is computed, before a node that is added could rescale it.
    fn rounds_at_source(&self, value: Value) -> bool;

    /// The unsigned and the signed type in which it takes levels of this many bits.
    fn storage(&self, bits: u32, is_weight: bool) -> [DType; 2];

    /// How it takes the bias of a layer whose input and weight are rounded like this.
    fn bias(&self, layer: &Layer, input: FakeQuant, weight: FakeQuant) -> BiasStorage;

    /// Why a layer of a finalized graph gets no integer kernel, if it gets none.
    fn why_float(&self, layer: &Layer) -> Option<&'static str>;
}

/// How a quantized layer's bias is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BiasStorage {
    /// As it is.
    Float,
    /// As int32 on the grid of the products, whose scale is the input's times the weight's.
    OnProducts,
    /// As int32 on a fine grid of its own.
    Fine,
}
