//! Data files, how their arrays become a model's inputs, and training on them.

mod feeds;
mod files;
mod folders;
mod layouts;
mod samples;
mod training;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use regraft_graph::{Builder, DType, Dim, Fact, Graph, Tensor, dims};
use regraft_runtime::Tensors;
use regraft_train::data::{Batch, Data, DataError, Samples, save_npz};
use tempfile::tempdir;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// A graph that has these inputs and nothing else.
fn model<const N: usize>(inputs: [(&str, DType, Vec<Dim>); N]) -> Graph {
    let b = Builder::new();
    for (name, dtype, dims) in inputs {
        b.input(name, Fact::new(dtype, dims));
    }
    b.finish().unwrap()
}

fn floats(dims: Vec<Dim>) -> Graph {
    model([("x", DType::F32, dims)])
}

/// 0, 1, 2 and so on, as in the fixtures.
fn counting(shape: &[usize]) -> Tensor {
    Tensor::from_fn(shape, |i| i as f32)
}

fn batches(samples: &Samples, size: usize) -> Vec<Batch> {
    samples.batches(size).collect::<Result<_, _>>().unwrap()
}

/// The first fault on the way from arrays to batches.
fn fault(data: &Data, graph: &Graph) -> String {
    let read = |samples: Samples| samples.batches(2).try_for_each(|batch| batch.map(drop));
    data.samples(graph).and_then(read).unwrap_err().to_string()
}

#[track_caller]
fn assert_says(error: impl ToString, words: &str) {
    let message = error.to_string();
    assert!(message.contains(words) && !message.contains('\n'), "{message:?} does not say {words:?}");
}
