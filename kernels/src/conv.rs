//! Convolution and its gradients.

use crate::depthwise::{self, Fold};
use crate::stencil::Stencil;
use crate::{Epilogue, Packed, Window, dense, weight_grad};

/// The shape of a convolution. Its weight is in ONNX order: `[out, in / groups, height, width]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conv {
    /// The geometry.
    pub window: Window,
    /// The channels of the input, over all the groups.
    pub in_channels: usize,
    /// The channels of the output, over all the groups.
    pub out_channels: usize,
    /// The number of groups, which divides both numbers of channels.
    pub groups: usize,
}

/// A weight laid out for [`Conv::run`] on this CPU. It serves any batch and image size.
#[derive(Debug)]
pub struct Filter(Layout);

#[derive(Debug)]
enum Layout {
    Dense(Packed),
    /// `[taps, channels]`.
    Depthwise(Vec<f32>),
}

impl Conv {
    /// Lays out `weight` for any number of runs.
    pub fn pack(&self, weight: &[f32]) -> Filter {
        assert_eq!(weight.len(), self.weight_len());
        let (taps, [ins, outs]) = (self.taps(), self.group_channels());
        if self.is_depthwise() {
            return self.pack_depthwise(weight, 0..taps);
        }
        let rows: Vec<_> = (0..ins * taps).collect();
        Filter(Layout::Dense(Packed::gather(weight, self.groups, &rows, outs, ins * taps)))
    }

    /// Convolves `x` with `filter`.
    pub fn run(&self, x: &[f32], filter: &Filter, epilogue: Epilogue, out: &mut [f32]) {
        self.check(x, out);
        epilogue.check(self.out_channels, out.len());
        filter.apply(&self.stencil(), x, epilogue, out);
    }

    /// The gradient of the input, which is also the transposed convolution of `dy`.
    pub fn input_grad(&self, weight: &[f32], dy: &[f32], dx: &mut [f32]) {
        self.check(dx, dy);
        assert_eq!(weight.len(), self.weight_len());
        let (taps, [ins, outs]) = (self.taps(), self.group_channels());
        for (stencil, used) in Stencil::backward(&self.window, self.in_channels, self.out_channels) {
            let filter = if self.is_depthwise() {
                self.pack_depthwise(weight, used)
            } else {
                let rows: Vec<_> =
                    (0..outs).flat_map(|o| used.iter().map(move |t| o * ins * taps + t)).collect();
                Filter(Layout::Dense(Packed::gather(weight, self.groups, &rows, ins, taps)))
            };
            filter.apply(&stencil, dy, Epilogue::default(), dx);
        }
    }

    /// The gradient of the weight, in ONNX order.
    pub fn weight_grad(&self, x: &[f32], dy: &[f32], dw: &mut [f32]) {
        self.check(x, dy);
        assert_eq!(dw.len(), self.weight_len());
        if dy.is_empty() || dw.is_empty() {
            dw.fill(0.0);
        } else if self.is_depthwise() {
            weight_grad::depthwise(&self.stencil(), x, dy, dw);
        } else {
            weight_grad::dense(&self.stencil(), self.groups, x, dy, dw);
        }
    }

    fn pack_depthwise(&self, weight: &[f32], used: impl IntoIterator<Item = usize>) -> Filter {
        let rows = used.into_iter().flat_map(|tap| weight[tap..].iter().step_by(self.taps()));
        Filter(Layout::Depthwise(rows.copied().collect()))
    }

    fn stencil(&self) -> Stencil {
        Stencil::forward(&self.window, self.in_channels, self.out_channels)
    }

    fn is_depthwise(&self) -> bool {
        self.group_channels() == [1, 1]
    }

    fn group_channels(&self) -> [usize; 2] {
        [self.in_channels, self.out_channels].map(|channels| {
            assert!(channels.is_multiple_of(self.groups), "the groups do not divide the channels");
            channels / self.groups
        })
    }

    fn taps(&self) -> usize {
        self.window.kernel[0] * self.window.kernel[1]
    }

    fn weight_len(&self) -> usize {
        self.out_channels * self.group_channels()[0] * self.taps()
    }

    fn check(&self, input: &[f32], output: &[f32]) {
        assert_eq!(input.len(), self.window.input_len(self.in_channels));
        assert_eq!(output.len(), self.window.output_len(self.out_channels));
    }
}

impl Filter {
    fn apply(&self, stencil: &Stencil, x: &[f32], epilogue: Epilogue, out: &mut [f32]) {
        match &self.0 {
            Layout::Dense(packed) => dense::slide(stencil, packed, x, epilogue, out),
            Layout::Depthwise(weight) => {
                assert_eq!(
                    weight.len(),
                    stencil.taps.len() * stencil.in_channels,
                    "packed for another shape"
                );
                depthwise::slide(stencil, Fold::Weighted(weight), x, epilogue, out);
            }
        }
    }
}
