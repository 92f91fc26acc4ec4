//! A value as a run shows it.

use regraft_graph::Tensor;

use crate::tuned::{self, Layout};

/// A tensor whose elements lie as its kernel left them.
#[derive(Clone, Copy)]
pub struct Watched<'a> {
    /// It has the value's shape, whatever the order of its elements.
    pub unordered: &'a Tensor,
    /// Whether they lie as if axis 1 were the last.
    pub is_channels_last: bool,
}

impl Watched<'_> {
    /// The value itself.
    pub fn ordered(self) -> Tensor {
        let layout = if self.is_channels_last { Layout::ChannelsLast } else { Layout::Plain };
        tuned::convert(self.unordered, layout, Layout::Plain).expect("only floats lie channels-last")
    }
}

impl<'a> From<&'a Tensor> for Watched<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Self { unordered: tensor, is_channels_last: false }
    }
}
