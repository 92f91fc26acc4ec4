//! ONNX in and out, through the public functions.

mod external;
mod refusals;
mod rewritten;
mod round_trip;

use std::path::{Path, PathBuf};

use regraft_graph::Graph;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn load(name: &str) -> Graph {
    regraft_onnx::load(fixture(name)).unwrap()
}

#[track_caller]
fn assert_refused<T>(result: Result<T, regraft_onnx::Error>, words: &str) {
    let message = result.err().expect("it is accepted").to_string();
    assert!(message.contains(words) && !message.contains('\n'), "{message:?} does not say {words:?}");
}
