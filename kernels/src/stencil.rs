//! A sliding window as tables of offsets, which is all that the kernels know of geometry.
//!
//! Tap `t` of output pixel `p` is at `starts[p] + taps[t]`, with no test for the border: where there
//! is padding, each block of pixels first copies the band of rows that it reads into a padded scratch.

use std::ops::Range;

use crate::Window2d;
use crate::buffer::{LINE, Scratch};
use crate::parallel;

/// The offsets of a grid of pixels, counted image by image and row by row.
#[derive(Clone, Copy)]
struct Lattice {
    size: [usize; 2],
    first: usize,
    /// The steps to the next image, row and column.
    steps: [usize; 3],
}

impl Lattice {
    /// `size` pixels, `strides` apart from `first` on, of images of size `image` and `pitch` floats a pixel.
    fn new(
        size: [usize; 2],
        first: [usize; 2],
        strides: [usize; 2],
        image: [usize; 2],
        pitch: usize,
    ) -> Self {
        let row = image[1] * pitch;
        let steps = [image[0] * row, strides[0] * row, strides[1] * pitch];
        Self { size, first: first[0] * row + first[1] * pitch, steps }
    }

    fn offset(&self, pixel: usize) -> usize {
        let (row, x) = (pixel / self.size[1], pixel % self.size[1]);
        let (image, y) = (row / self.size[0], row % self.size[0]);
        self.first + image * self.steps[0] + y * self.steps[1] + x * self.steps[2]
    }

    /// The offsets of `pixels`, counted from `origin`.
    fn offsets(&self, mut pixels: Range<usize>, origin: usize) -> Vec<usize> {
        let mut offsets = Vec::with_capacity(pixels.len());
        while !pixels.is_empty() {
            let run = pixels.len().min(self.size[1] - pixels.start % self.size[1]);
            let (first, step) = (self.offset(pixels.start) - origin, self.steps[2]);
            offsets.extend((0..run).map(|x| first + x * step));
            pixels.start += run;
        }
        offsets
    }
}

/// Where a window reads for each output pixel, and where that pixel goes.
pub(crate) struct Stencil {
    /// The number of output pixels in the batch.
    pub pixels: usize,
    /// The offset of each tap from the start of its window.
    pub taps: Vec<usize>,
    /// The channels of an input pixel.
    pub in_channels: usize,
    /// The channels of an output pixel.
    pub out_channels: usize,
    /// The output pixels whose windows overlap one another's rows. A smaller block copies mostly overlap.
    pub overlap: usize,
    padding: Option<Padded>,
    source: Lattice,
    target: Lattice,
}

/// A run of output pixels, which is one task.
pub(crate) struct PixelBlock<'a> {
    pub pixels: Range<usize>,
    /// The input, and where each pixel's window starts in it.
    pub x: &'a [f32],
    pub starts: &'a [usize],
    /// The part of the output from `origin` on that this block owns, and where each pixel goes in it.
    pub out: &'a mut [f32],
    pub origin: usize,
    pub targets: &'a [usize],
}

impl Stencil {
    pub fn forward(window: &Window2d, in_channels: usize, out_channels: usize) -> Self {
        let target = Lattice::new(window.output, [0, 0], [1, 1], window.output, out_channels);
        Self::new(window, &window.taps(), [in_channels, out_channels], target)
    }

    /// The stencils that carry a gradient from the output of `window` to its input, each with the
    /// indices of its taps. Input pixels a stride apart are reached by the same taps, so each such phase
    /// is a window of stride 1 over the output, and no work goes into the zeros between.
    pub fn backward(window: &Window2d, in_channels: usize, out_channels: usize) -> Vec<(Self, Vec<usize>)> {
        let Window2d { input, strides, .. } = *window;
        let taps = window.taps();
        let phase = |first: [usize; 2]| {
            let reach = |tap: [isize; 2], axis: usize| {
                let (distance, stride) = (first[axis] as isize - tap[axis], strides[axis] as isize);
                (distance % stride == 0).then_some(distance / stride)
            };
            let (taps, indices): (Vec<_>, Vec<_>) = taps
                .iter()
                .zip(0..)
                .filter_map(|(&tap, i)| Some(([reach(tap, 0)?, reach(tap, 1)?], i)))
                .unzip();
            let output = [0, 1].map(|axis| (input[axis] - first[axis]).div_ceil(strides[axis]));
            let reverse = Window2d { input: window.output, output, strides: [1, 1], ..*window };
            let target = Lattice::new(output, first, strides, input, in_channels);
            (Self::new(&reverse, &taps, [out_channels, in_channels], target), indices)
        };
        let along = |axis: usize| 0..strides[axis].min(input[axis]);
        along(0).flat_map(|y| along(1).map(move |x| [y, x])).map(phase).collect()
    }

    /// Slides `taps`, in place of those of `window`.
    fn new(window: &Window2d, taps: &[[isize; 2]], channels: [usize; 2], target: Lattice) -> Self {
        let Window2d { input, output, strides, .. } = *window;
        let [in_channels, out_channels] = channels;
        let pads = [0, 1].map(|axis| taps.iter().fold(0, |min, tap| tap[axis].min(min)).unsigned_abs());
        let shifted = |tap: &[isize; 2], axis: usize| (tap[axis] + pads[axis] as isize) as usize;
        let extent = [0, 1].map(|axis| taps.iter().map(|tap| shifted(tap, axis) + 1).max().unwrap_or(0));
        let size = [0, 1].map(|axis| output[axis].saturating_sub(1) * strides[axis] + extent[axis]);
        let outside = pads != [0, 0] || size[0] > input[0] || size[1] > input[1];
        let padded = outside && in_channels * taps.len() > 0;
        // A power of two between pixels would put all the taps of a window into a few cache sets.
        let pitch = in_channels + if padded && in_channels.is_multiple_of(8 * LINE) { LINE } else { 0 };
        let image = if padded { size } else { input };
        Self {
            pixels: window.output_len(1),
            taps: taps.iter().map(|tap| (shifted(tap, 0) * image[1] + shifted(tap, 1)) * pitch).collect(),
            in_channels,
            out_channels,
            overlap: if padded { (extent[0] - 1) / strides[0] * output[1] } else { 0 },
            padding: padded.then_some(Padded { input, size, pads, pitch, window_rows: extent[0] }),
            source: Lattice::new(output, [0, 0], strides, image, pitch),
            target,
        }
    }

    /// The offsets within a window of the taps of its first `channels`, in the order of an ONNX weight.
    pub fn patch(&self, channels: usize) -> Vec<usize> {
        let mut patch = Vec::with_capacity(channels * self.taps.len());
        (0..channels).for_each(|channel| patch.extend(self.taps.iter().map(|tap| tap + channel)));
        patch
    }

    /// Calls `body` with the input that `pixels` read, padded with `fill`, and the starts of their windows.
    pub fn read(&self, x: &[f32], fill: f32, pixels: Range<usize>, body: impl FnOnce(&[f32], &[usize])) {
        let Some(padding) = &self.padding else { return body(x, &self.source.offsets(pixels, 0)) };
        let row_len = padding.size[1] * padding.pitch;
        let [first, last] = [pixels.start, pixels.end - 1].map(|pixel| self.source.offset(pixel) / row_len);
        let mut band = Scratch::new((last - first + padding.window_rows) * row_len);
        for (row, out) in (first..).zip(band.chunks_exact_mut(row_len)) {
            padding.copy_row(x, self.in_channels, fill, row, out);
        }
        body(&band, &self.source.offsets(pixels, first * row_len));
    }

    /// Runs `task` on blocks of `size` pixels, in parallel if `work` is worth it.
    pub fn for_each_block(
        &self,
        size: usize,
        work: usize,
        (x, fill): (&[f32], f32),
        mut out: &mut [f32],
        task: impl Fn(PixelBlock) + Sync,
    ) {
        if out.is_empty() {
            return;
        }
        let mut taken = 0;
        let blocks = parallel::pieces(0..self.pixels, size).map(|pixels| {
            let (origin, end) = (taken, self.target.offset(pixels.end - 1) + self.out_channels);
            taken = end;
            (pixels, origin, out.split_off_mut(..end - origin).expect("the output holds every pixel"))
        });
        parallel::for_each(work, blocks, |(pixels, origin, out)| {
            let targets = &self.target.offsets(pixels.clone(), origin);
            self.read(x, fill, pixels.clone(), |x, starts| {
                task(PixelBlock { pixels, x, starts, out, origin, targets })
            });
        });
    }
}

/// How an input image sits in its padded copy.
struct Padded {
    input: [usize; 2],
    size: [usize; 2],
    pads: [usize; 2],
    /// Floats from one padded pixel to the next.
    pitch: usize,
    window_rows: usize,
}

impl Padded {
    /// Writes one row of the padded batch.
    fn copy_row(&self, x: &[f32], channels: usize, fill: f32, row: usize, out: &mut [f32]) {
        let (image, y) = (row / self.size[0], (row % self.size[0]).wrapping_sub(self.pads[0]));
        if y >= self.input[0] || self.size[1] <= self.pads[1] {
            return out.fill(fill);
        }
        let width = self.input[1].min(self.size[1] - self.pads[1]);
        let x = &x[(image * self.input[0] + y) * self.input[1] * channels..][..width * channels];
        let (left, rest) = out.split_at_mut(self.pads[1] * self.pitch);
        let (middle, right) = rest.split_at_mut(width * self.pitch);
        left.fill(fill);
        if self.pitch == channels {
            middle.copy_from_slice(x);
        } else {
            for (out, x) in middle.chunks_exact_mut(self.pitch).zip(x.chunks_exact(channels)) {
                out[..channels].copy_from_slice(x);
            }
        }
        right.fill(fill);
    }
}
