//! The tuned kernels of Grad.

use regraft_graph::OpKind;
use regraft_graph::ops::{Clip, FakeQuant, Grad, Grid, Rounding, View};
use regraft_kernels::{self as kernels, Epilogue};

use super::elementwise::{grid_runs, grids, kernel_grid};
use super::{Kernel, Layout, Site, Tuned, kernel, reduce, window};

pub(super) fn grad(site: &Site) -> Option<Tuned> {
    let grad = Grad::of(site.call).ok()?;
    let (forward, dy) = grad.split(site.call);
    let (dy_shape, forward) = (site.input(dy)?, &Site { call: &forward, ..*site });
    let last = Layout::ChannelsLast;
    let tuned = |reads: &[(usize, Layout)], layout, kernel| {
        Some(Tuned { reads: reads.to_vec(), layout, fuses: false, kernel })
    };
    match (grad.forward.kind(), grad.input) {
        (OpKind::Expand, 0) => reduce::unbroadcast(site, dy),
        (OpKind::Relu | OpKind::Clip, 0) => {
            let (bounds, layout) = (Clip::of(forward.call).ok()?, site.layouts[0]);
            let (low, high) = ((bounds.min as f32).next_up(), (bounds.max as f32).next_down());
            tuned(
                &[(0, layout), (dy, layout)],
                layout,
                kernel(move |x, _, dx| kernels::pass_between(x[0], low, high, x[1], dx)),
            )
        }
        (kind @ (OpKind::Conv | OpKind::ConvTranspose), input @ (0 | 1)) => {
            let conv = window::geometry(forward)?;
            let kernel = match (kind, input) {
                (OpKind::Conv, 0) => kernel(move |x, _, dx| conv.input_grad(x[0], x[1], dx)),
                (OpKind::Conv, _) => kernel(move |x, _, dw| conv.weight_grad(x[0], x[1], dw)),
                (_, 0) => kernel(move |x, _, dx| conv.run(x[1], &conv.pack(x[0]), Epilogue::default(), dx)),
                _ => kernel(move |x, _, dw| conv.weight_grad(x[1], x[0], dw)),
            };
            match input {
                0 => tuned(&[(1, Layout::Plain), (dy, last)], last, kernel),
                _ => tuned(&[(0, last), (dy, last)], Layout::Plain, kernel),
            }
        }
        (OpKind::MaxPool, 0) => {
            let (window, channels, _) = window::pooling(forward)?;
            tuned(
                &[(0, last), (dy, last)],
                last,
                kernel(move |x, _, dx| kernels::max_pool_grad(&window, channels, x[0], x[1], dx)),
            )
        }
        (OpKind::AveragePool, 0) => {
            let (window, channels, divisors) = window::pooling(forward)?;
            tuned(
                &[(dy, last)],
                last,
                kernel(move |x, _, dx| kernels::average_pool_grad(&window, channels, &divisors, x[0], dx)),
            )
        }
        (OpKind::ScaleShift, 2) => {
            let channels = dy_shape[1];
            let kernel = kernel(move |x, _, dots| {
                kernels::channel_dots(channels, x[2], x[0], x[1], &mut vec![0.0; channels], dots)
            });
            tuned(&[(0, last), (1, Layout::Plain), (dy, last)], Layout::Plain, kernel)
        }
        (OpKind::FakeQuant, input) => {
            let settings = FakeQuant::of(forward.call).ok()?;
            let (layout, run) = grid_runs(forward, settings)?;
            let reads = [(0, layout), (1, Layout::Plain), (2, Layout::Plain), (dy, layout)];
            match input {
                0 => tuned(&reads, layout, straight_through(settings, run)),
                _ => tuned(&reads, Layout::Plain, range_end(settings, run, input == 2)),
            }
        }
        _ => None,
    }
}

fn straight_through(settings: FakeQuant, run: usize) -> Box<Kernel> {
    Box::new(move |x, _, dx| {
        let runs = x[0].chunks(run).zip(x[3].chunks(run)).zip(dx.chunks_mut(run));
        for (((x, dy), dx), grid) in runs.zip(grids(settings, x[1], x[2])?.iter().cycle()) {
            match grid.range() {
                _ if grid.scale == 0.0 => dx.copy_from_slice(dy),
                (low, high) => kernels::pass_between(x, low, high, dy, dx),
            }
        }
        Ok(())
    })
}

fn range_end(settings: FakeQuant, run: usize, upper: bool) -> Box<Kernel> {
    let learns_step = f32::from(settings.rounding == Rounding::HalfEven);
    let part = move |x: &[f32], dy: &[f32], grid: Grid| {
        let [below, above, error] = kernels::fake_quant_sums(x, kernel_grid(grid, settings.rounding), dy);
        let step = learns_step * error / (grid.max - grid.min);
        if upper { above + step } else { below - step }
    };
    Box::new(move |x, _, ends| {
        ends.fill(0.0);
        let grids = grids(settings, x[1], x[2])?;
        for ((x, dy), channel) in x[0].chunks(run).zip(x[3].chunks(run)).zip((0..grids.len()).cycle()) {
            if grids[channel].scale > 0.0 {
                ends[channel] += part(x, dy, grids[channel]);
            }
        }
        Ok(())
    })
}
