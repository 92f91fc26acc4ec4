//! The geometry of a sliding window.

/// A window that slides over a batch of images. Pairs are `[height, width]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window2d {
    /// The number of images.
    pub batch: usize,
    /// The size of an input image.
    pub input: [usize; 2],
    /// The size of an output image.
    pub output: [usize; 2],
    /// The number of taps.
    pub kernel: [usize; 2],
    /// The distance between neighbouring windows.
    pub strides: [usize; 2],
    /// The distance between neighbouring taps.
    pub dilations: [usize; 2],
    /// The padding at the top and left. That at the bottom and right follows from `output`.
    pub pads: [usize; 2],
}

impl Window2d {
    /// Where each tap of the first window lies in the input, row by row.
    pub(crate) fn taps(&self) -> Vec<[isize; 2]> {
        let along = |axis: usize| {
            (0..self.kernel[axis])
                .map(move |k| (k * self.dilations[axis]) as isize - self.pads[axis] as isize)
        };
        along(0).flat_map(|y| along(1).map(move |x| [y, x])).collect()
    }

    pub(crate) fn input_len(&self, channels: usize) -> usize {
        self.batch * self.input[0] * self.input[1] * channels
    }

    pub(crate) fn output_len(&self, channels: usize) -> usize {
        self.batch * self.output[0] * self.output[1] * channels
    }
}
