//! Spreading work over rayon's current pool, when there is enough of it.

use std::cell::Cell;
use std::ops::Range;

use rayon::prelude::*;

use crate::isa::vectorize;

/// Elements in a task that is bound by memory: some microseconds of work.
pub(crate) const CHUNK: usize = 1 << 14;

/// Multiply-adds of a matrix product that take about as long as streaming one element.
pub(crate) const PRODUCTS_PER_ELEMENT: usize = 8;

thread_local! {
    static ALONE: Cell<bool> = const { Cell::new(false) };
}

/// Runs `body`, whose kernels use no other thread: for a caller that has work for each of them.
pub fn on_this_thread<T>(body: impl FnOnce() -> T) -> T {
    struct Restore(bool);

    impl Drop for Restore {
        fn drop(&mut self) {
            ALONE.set(self.0);
        }
    }

    let _restore = Restore(ALONE.replace(true));
    body()
}

/// How many threads a kernel may use.
pub(crate) fn threads() -> usize {
    if ALONE.get() { 1 } else { rayon::current_num_threads() }
}

/// Runs `task` on each item, where all of them together cost as much as streaming `work` elements.
pub(crate) fn map<T: Send, U: Send>(
    work: usize,
    items: impl IntoIterator<Item = T>,
    task: impl Fn(T) -> U + Sync,
) -> Vec<U> {
    if work < 4 * CHUNK || threads() == 1 {
        return items.into_iter().map(task).collect();
    }
    Vec::from_iter(items).into_par_iter().with_max_len(1).map(&task).collect()
}

/// Like [`map`], for tasks without a result.
pub(crate) fn for_each<T: Send>(work: usize, items: impl IntoIterator<Item = T>, task: impl Fn(T) + Sync) {
    map(work, items, task);
}

/// Runs `task`, vectorised, on pieces of `out` of `size` elements, with the range that each covers.
pub(crate) fn for_each_chunk(out: &mut [f32], size: usize, task: impl Fn(Range<usize>, &mut [f32]) + Sync) {
    let (len, size) = (out.len(), size.max(1));
    for_each(len, pieces(0..len, size).zip(out.chunks_mut(size)), |(range, out)| {
        vectorize(
            #[inline(always)]
            || task(range, out),
        )
    });
}

/// Cuts `range` into pieces of `size`, of which the last may be shorter.
pub fn pieces(range: Range<usize>, size: usize) -> impl DoubleEndedIterator<Item = Range<usize>> {
    let end = range.end;
    range.step_by(size).map(move |start| start..end.min(start + size))
}
