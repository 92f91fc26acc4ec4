//! The layers of a network, as methods on expressions.

use super::Expr;
use crate::{Op, OpKind, Tensor};

/// How a convolution slides, alike along every spatial axis. The default is dense, with stride 1 and no padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct ConvOptions {
    stride: u32,
    dilation: u32,
    /// `None` pads so that the output is the input divided by the stride.
    padding: Option<u32>,
    groups: u32,
}

impl Default for ConvOptions {
    fn default() -> Self {
        Self { stride: 1, dilation: 1, padding: Some(0), groups: 1 }
    }
}

impl ConvOptions {
    /// Pads as TensorFlow's `SAME` does: the output is the input divided by the stride, rounded up.
    pub fn same() -> Self {
        Self { padding: None, ..Self::default() }
    }

    /// Pads by this much on each side.
    pub fn padding(self, padding: u32) -> Self {
        Self { padding: Some(padding), ..self }
    }

    /// Sets the distance between places of the window.
    pub fn stride(self, stride: u32) -> Self {
        Self { stride, ..self }
    }

    /// Sets the distance between taps of the window.
    pub fn dilation(self, dilation: u32) -> Self {
        Self { dilation, ..self }
    }

    /// Splits the channels into groups. One group for each input channel is a depthwise convolution.
    pub fn groups(self, groups: u32) -> Self {
        Self { groups, ..self }
    }

    fn op(self, axes: usize) -> Op {
        let mut op = Op::new(OpKind::Conv);
        for (name, value, default, count) in [
            ("strides", self.stride, 1, axes),
            ("dilations", self.dilation, 1, axes),
            ("pads", self.padding.unwrap_or(0), 0, 2 * axes),
        ] {
            if value != default {
                op = op.with(name, vec![i64::from(value); count]);
            }
        }
        if self.padding.is_none() {
            op = op.with("auto_pad", "SAME_UPPER");
        }
        if self.groups == 1 { op } else { op.with("group", i64::from(self.groups)) }
    }
}

impl Expr<'_> {
    /// A convolution of `[batch, channels, ...]` with a weight `[outputs, channels / groups, ...]`.
    pub fn conv(self, weight: Self, bias: Option<Self>, options: ConvOptions) -> Self {
        let axes = weight.fact().rank().map_or(2, |rank| rank.saturating_sub(2));
        self.builder.op(options.op(axes), [Some(self), Some(weight), bias])
    }

    /// `self·kernel + bias` for `[batch, inputs]`, with the new constants `dense/kernel` and `dense/bias`.
    pub fn dense(self, kernel: Tensor, bias: Tensor) -> Self {
        let b = self.builder;
        b.scope("dense", || {
            b.op(OpKind::Gemm, [self, b.constant(kernel).named("kernel"), b.constant(bias).named("bias")])
        })
    }

    /// Drops this share of the elements and scales up the rest, once a pass has activated it for training.
    pub fn dropout(self, rate: f32) -> Self {
        match self.builder.opset {
            12.. => self.apply_with(OpKind::Dropout, Tensor::scalar(rate)),
            _ => self.apply(Op::new(OpKind::Dropout).with("ratio", rate)),
        }
    }

    /// Batch normalisation along axis 1, by the given statistics.
    pub fn batch_norm(self, [gamma, beta, mean, variance]: [Self; 4], epsilon: f32) -> Self {
        let op = Op::new(OpKind::BatchNormalization).with("epsilon", epsilon);
        self.builder.op(op, [self, gamma, beta, mean, variance])
    }

    /// Softmax along the last axis.
    pub fn softmax(self) -> Self {
        self.apply(Op::new(OpKind::Softmax).with("axis", -1))
    }
}
