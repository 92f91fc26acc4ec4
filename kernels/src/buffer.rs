//! Memory that starts on a cache line, so that no vector straddles two.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

/// Floats in a cache line.
pub const LINE: usize = 16;

/// The fewest pixels of `channels` that are a whole number of `floats`, which is a power of two.
pub(crate) fn pixels_to_fill(floats: usize, channels: usize) -> usize {
    floats >> channels.trailing_zeros().min(floats.ilog2())
}

/// Floats that start on a cache line.
#[derive(Debug, Default)]
pub struct Buffer {
    storage: Vec<f32>,
    start: usize,
    len: usize,
}

impl Buffer {
    /// `len` zeros.
    pub fn zeroed(len: usize) -> Self {
        let storage = vec![0.0; len + LINE];
        prefer_huge_pages(&storage);
        Self::within(storage, len)
    }

    /// `len` floats of `storage`, which must be longer than that by a [`LINE`].
    pub fn within(storage: Vec<f32>, len: usize) -> Self {
        assert!(storage.len() >= len + LINE);
        let start = storage.as_ptr().addr().wrapping_neg() / size_of::<f32>() % LINE;
        Self { storage, start, len }
    }

    /// The storage, and where in it the buffer starts.
    pub fn into_parts(self) -> (Vec<f32>, usize) {
        (self.storage, self.start)
    }
}

/// Filling fresh memory is mostly page faults, and there are 512 times fewer with huge pages.
fn prefer_huge_pages(memory: &[f32]) {
    const HUGE_PAGE: usize = 1 << 21;
    let skipped = memory.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
    let len = size_of_val(memory).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if len > 0 {
        #[cfg(target_os = "linux")]
        #[allow(unsafe_code)]
        // SAFETY: the range lies within `memory`, and this advice changes none of its contents.
        unsafe {
            libc::madvise(memory.as_ptr().byte_add(skipped).cast_mut().cast(), len, libc::MADV_HUGEPAGE);
        }
    }
}

impl Deref for Buffer {
    type Target = [f32];

    #[inline(always)]
    fn deref(&self) -> &[f32] {
        &self.storage[self.start..][..self.len]
    }
}

impl DerefMut for Buffer {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.storage[self.start..][..self.len]
    }
}

/// The floats that a thread keeps for later use.
const MOST_SPARE: usize = 1 << 25;

thread_local! {
    static SPARE: RefCell<Vec<Vec<f32>>> = const { RefCell::new(Vec::new()) };
}

/// A buffer of arbitrary contents, which its thread keeps for the next use.
#[derive(Debug)]
pub struct Scratch(Buffer);

impl Scratch {
    /// Takes the latest spare of about this size, as that is the most likely to be in the cache.
    pub fn new(len: usize) -> Self {
        // Few sizes, so that a spare is used again soon. Pages that are never touched cost nothing.
        let size = if len <= 1 << 12 { 1 << 12 } else { len.next_power_of_two().max(1 << 16) } + LINE;
        let spare = SPARE.with_borrow_mut(|spare| {
            spare.iter().rposition(|storage| storage.len() == size).map(|at| spare.remove(at))
        });
        Self(Buffer::within(spare.unwrap_or_else(|| vec![0.0; size]), len))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        SPARE.with_borrow_mut(|spare| {
            spare.push(std::mem::take(&mut self.0.storage));
            while spare.iter().map(Vec::len).sum::<usize>() > MOST_SPARE {
                spare.remove(0);
            }
        });
    }
}

impl Deref for Scratch {
    type Target = [f32];

    #[inline(always)]
    fn deref(&self) -> &[f32] {
        &self.0
    }
}

impl DerefMut for Scratch {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.0
    }
}
