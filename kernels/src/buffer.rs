//! Memory that starts on a cache line, so that no vector straddles two.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

/// Floats in a cache line.
pub(crate) const LINE: usize = 16;

/// Floats that start on a cache line.
#[derive(Debug, Default)]
pub(crate) struct Buffer {
    storage: Vec<f32>,
    start: usize,
    len: usize,
}

thread_local! {
    // A stack, since a thread that waits in rayon may start another kernel meanwhile.
    static SPARE: RefCell<Vec<Vec<f32>>> = const { RefCell::new(Vec::new()) };
}

impl Buffer {
    pub fn zeroed(len: usize) -> Self {
        Self::within(Vec::new(), len)
    }

    /// Lends `body` a buffer of arbitrary contents, which this thread keeps for its next call.
    pub fn with_scratch<T>(len: usize, body: impl FnOnce(&mut [f32]) -> T) -> T {
        let mut buffer = Self::within(SPARE.with_borrow_mut(Vec::pop).unwrap_or_default(), len);
        let result = body(&mut buffer);
        SPARE.with_borrow_mut(|spare| spare.push(buffer.storage));
        result
    }

    fn within(mut storage: Vec<f32>, len: usize) -> Self {
        if storage.len() < len + LINE {
            storage = vec![0.0; len + LINE];
        }
        let start = storage.as_ptr().addr().wrapping_neg() / size_of::<f32>() % LINE;
        Self { storage, start, len }
    }
}

impl Deref for Buffer {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &self.storage[self.start..][..self.len]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.storage[self.start..][..self.len]
    }
}
