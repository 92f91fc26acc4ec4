//! Tuned fake quantization, and its gradients.

use regraft_graph::ops::{Call, FakeQuant, Grid, Rounding, View};
use regraft_kernels as kernels;

use super::{CallSite, Layout, Merge, Tuned, kernel};

fn kernel_grid(Grid { scale, zero_point, min, max }: Grid, rounding: Rounding) -> kernels::Levels {
    let rounding = if rounding == Rounding::HalfUp { kernels::Ties::HalfUp } else { kernels::Ties::HalfEven };
    kernels::Levels { scale, zero_point, min, max, rounding }
}

/// The grids of a FakeQuant, each for its turn of `run` neighbouring elements.
struct Grids {
    grids: Vec<Grid>,
    run: usize,
    rounding: Rounding,
}

/// A kernel that is given the [`Grids`] of the FakeQuant at `site`, and these of its inputs.
fn with_grids(
    site: &CallSite,
    slots: &[usize],
    body: impl Fn(&Grids, &[&[f32]], &mut [f32]) + Copy + Send + Sync + 'static,
) -> Option<Tuned> {
    let settings = FakeQuant::of(site.call).ok().filter(|settings| settings.block.is_none())?;
    let shape = site.input(1).and(site.input(2)).and(site.input(0))?;
    let run = shape[settings.axis.map_or(0, |axis| axis + 1)..].iter().product();
    let (layout, parts) = match settings.axis {
        None => (site.layouts[0], run),
        Some(axis) => (Layout::Plain, shape[..axis].iter().product()),
    };
    let tuned = Tuned::prepared(layout, vec![1, 2], move |ends| {
        let grids = ends[0].iter().zip(ends[1]).map(|(&min, &max)| settings.grid(min, max));
        let grids = Grids { grids: grids.collect::<Result<_, _>>()?, run, rounding: settings.rounding };
        Ok(kernel(move |x, _, out| body(&grids, x, out)))
    });
    Some(tuned.reading(slots.iter().map(|&slot| (slot, layout))).in_parts(parts))
}

pub(super) fn fake_quant(site: &CallSite) -> Option<Tuned> {
    with_grids(site, &[0], |&Grids { ref grids, run, rounding }, x, out| {
        if run == 1 {
            for (x, out) in x[0].chunks(grids.len()).zip(out.chunks_mut(grids.len())) {
                out.iter_mut().zip(x).zip(grids).for_each(|((out, &x), grid)| *out = grid.round(x, rounding));
            }
            return;
        }
        for ((x, out), &grid) in x[0].chunks(run).zip(out.chunks_mut(run)).zip(grids.iter().cycle()) {
            match grid.scale {
                0.0 => out.fill(0.0),
                _ => kernels::fake_quant(x, kernel_grid(grid, rounding), out),
            }
        }
    })
    .map(Tuned::cheap)
}

pub(super) fn straight_through(forward: &CallSite, dy: usize) -> Option<Tuned> {
    with_grids(forward, &[0, dy], |&Grids { ref grids, run, rounding }, x, dx| {
        let runs = x[0].chunks(run).zip(x[1].chunks(run)).zip(dx.chunks_mut(run));
        for (((x, dy), dx), &grid) in runs.zip(grids.iter().cycle()) {
            match kernel_grid(grid, rounding).unclipped() {
                _ if grid.scale == 0.0 => dx.copy_from_slice(dy),
                (low, high) => kernels::pass_between(x, low, high, dy, dx),
            }
        }
    })
}

pub(super) fn range_end(forward: &CallSite, dy: usize, upper: bool) -> Option<Tuned> {
    let tuned = with_grids(forward, &[0, dy], move |&Grids { ref grids, run, rounding }, x, ends| {
        ends.fill(0.0);
        for ((x, dy), (channel, &grid)) in
            x[0].chunks(run).zip(x[1].chunks(run)).zip(grids.iter().enumerate().cycle())
        {
            if grid.scale > 0.0 {
                let [below, above, error] = kernels::fake_quant_sums(x, kernel_grid(grid, rounding), dy);
                let step = f32::from(rounding == Rounding::HalfEven) * error / (grid.max - grid.min);
                ends[channel] += if upper { above + step } else { below - step };
            }
        }
    })?;
    Some(Tuned { layout: Layout::Plain, ..tuned.merged(Merge::Sum) })
}

/// A QuantizeLinear followed by a DequantizeLinear, if both have the same one scale.
pub(crate) fn round_trip(quantize: &CallSite, dequantize: &Call) -> Option<Tuned> {
    let parameters =
        |call: &Call| Some((call.tensor(1).ok()?.item().ok()? as f32, call.item_or(2, 0.0).ok()? as f32));
    let (scale, zero_point) =
        parameters(quantize.call).filter(|&own| own.0 != 0.0 && Some(own) == parameters(dequantize))?;
    let (min, max) = dequantize.input(0).ok()?.dtype().int_range().filter(|&(_, max)| max < 1 << 16)?;
    let grid = kernel_grid(Grid { scale, zero_point, min: min as f32, max: max as f32 }, Rounding::HalfEven);
    let tuned = Tuned::new(quantize.layouts[0], move |x, _, out| kernels::fake_quant(x[0], grid, out));
    quantize.input(0).map(|_| tuned.in_parts(quantize.len()))
}
