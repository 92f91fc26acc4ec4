//! Files: mapped for reading, and written whole or not at all.

mod mapping;
mod staging;

pub use mapping::{LARGE, map, pieces, release_pages};
pub use staging::{Staged, write, write_pair};
