//! Convolutions and matrix products of words.

use super::dot::with_dot;
use super::filter::{ByteFilter, Packing};
use super::finish::{Finish, Scales};
use super::{ByteGrid, ByteOutput, Rounder, WORD, windows};
use crate::buffer::Scratch;
use crate::dense::for_each_panel;
use crate::stencil::Stencil;
use crate::{Conv2d, Epilogue};

impl Conv2d {
    /// Whether [`run_bytes`](Self::run_bytes) can give this `output`.
    pub fn gives(&self, output: ByteOutput) -> bool {
        /// With more products, a sum might not fit.
        const MOST_PRODUCTS: usize = 1 << 16;
        let [ins, outs] = self.group_channels();
        let is_dense = (self.groups == 1 || ins.is_multiple_of(WORD)) && ins * self.taps() <= MOST_PRODUCTS;
        match self.is_depthwise() {
            true => matches!(output, ByteOutput::Words(_)),
            false => is_dense && outs.is_multiple_of(output.in_float()),
        }
    }

    /// Convolves the words `x`, which are on the `input` grid.
    pub fn run_bytes(
        &self,
        (x, input): (&[f32], ByteGrid),
        filter: &ByteFilter,
        epilogue: Epilogue,
        (out, output): (&mut [f32], ByteOutput),
    ) {
        let in_words = self.in_channels.div_ceil(WORD);
        let stencil = Stencil::forward(&self.window, in_words, self.out_channels.div_ceil(output.in_float()));
        assert!(self.gives(output));
        assert!(
            output == ByteOutput::Floats
                || epilogue.residual.is_some() == matches!(output, ByteOutput::Sum(_))
        );
        assert_eq!(x.len(), self.window.input_len(in_words));
        assert_eq!(out.len(), self.window.output_len(stencil.out_channels));
        epilogue.check(self.out_channels, out.len());

        let (x, scales) = ((x, input.zeros()), Scales::new(filter, input, epilogue.bias, output));
        match (&filter.packing, output) {
            (Packing::Dense(weight, _is_small), _) => {
                let words = in_words / self.groups;
                let patch = Vec::from_iter(stencil.taps.iter().flat_map(|&tap| tap..tap + words));
                for_each_panel(&stencil, weight, &patch, x, out, |a, origin, out| {
                    let (b, epilogue) = (weight.panel(out.panel), epilogue.starting_at(origin));
                    let sums = &mut Scratch::new(a.rows.len() * out.panel.width);
                    let finish = Finish { scales, output, epilogue, out };
                    with_dot!(weight.isa, *_is_small, |dot| finish.after(dot, a, b, sums));
                });
            }
            (Packing::Depthwise(weight), ByteOutput::Words(grid)) => {
                windows::depthwise(&stencil, weight, scales, Rounder::new(grid, epilogue.clamp), x, out)
            }
            (Packing::Depthwise(_), _) => unreachable!("a depthwise convolution gives words"),
        }
    }
}
