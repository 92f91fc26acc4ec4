//! Finding out before long work whether its result can be written.

use std::path::Path;

use regraft_graph::file;

use crate::Result;
use crate::files::{Format, refusal};

/// Checks that [`save`](crate::save) could write to `path`.
pub fn check_destination(path: &Path) -> Result<()> {
    Format::of(path).and_then(|_| check_writable(path))
}

/// As [`check_destination`], for a report. Its extension keeps a slip from overwriting a model.
pub fn check_page(path: &Path) -> Result<()> {
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("html" | "htm") => check_writable(path),
        _ => Err(refusal(path, "the extension must be .html")),
    }
}

fn check_writable(path: &Path) -> Result<()> {
    file::Staged::new(path, |_| Ok(())).map(drop).map_err(|error| refusal(path, error))
}
