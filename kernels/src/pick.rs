//! Moving elements: one loop for slices, transposes, padding, tiling and look-ups.

use crate::parallel::{self, CHUNK};

/// The offset of an element that is not in the input. Any sum with it saturates, and so stays outside.
pub const OUTSIDE: usize = usize::MAX;

/// Fills `out`, in row-major order, with the element of `x` at each sum of one offset from every axis.
/// Where that lies outside `x`, it takes `fill`.
pub fn pick<T: Copy + Send + Sync>(x: &[T], mut axes: &[Vec<usize>], fill: T, out: &mut [T]) {
    assert_eq!(out.len(), axes.iter().map(Vec::len).product());
    if out.is_empty() {
        return;
    }
    // The last axes often name neighbours, which are then copied in runs.
    let mut run = 1;
    while let [outer @ .., last] = axes
        && last.iter().enumerate().all(|(i, &offset)| offset == i * run)
    {
        (axes, run) = (outer, run * last.len());
    }
    let (last, outer) = axes.split_last().map_or((&[0][..], axes), |(last, outer)| (last, outer));
    let row = last.len() * run;
    let rows = CHUNK.div_ceil(row);
    parallel::for_each(out.len(), out.chunks_mut(rows * row).enumerate(), |(chunk, out)| {
        for (i, out) in out.chunks_mut(row).enumerate() {
            pick_row(x.get(start(outer, chunk * rows + i)..).unwrap_or_default(), last, fill, out);
        }
    });
}

/// The sum of offsets at this row-major position.
fn start(axes: &[Vec<usize>], mut position: usize) -> usize {
    axes.iter().rfold(0, |sum: usize, offsets| {
        let offset = offsets[position % offsets.len()];
        position /= offsets.len();
        sum.saturating_add(offset)
    })
}

fn pick_row<T: Copy>(x: &[T], offsets: &[usize], fill: T, out: &mut [T]) {
    let run = out.len() / offsets.len();
    if run == 1 {
        return out.iter_mut().zip(offsets).for_each(|(out, &at)| *out = x.get(at).copied().unwrap_or(fill));
    }
    for (out, &at) in out.chunks_mut(run).zip(offsets) {
        match x.get(at..at.saturating_add(run)) {
            Some(elements) => out.copy_from_slice(elements),
            None => out.fill(fill),
        }
    }
}
