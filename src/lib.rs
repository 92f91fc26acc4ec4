//! Fold, prune and quantize ONNX models, and check each result by running it.
//!
//! # The main job
//!
//! A [`Recipe`] says what to do, and a [`Job`] does it with data:
//!
//! ```no_run
//! use regraft::{Data, Job, Pruning, Recipe, Scheme};
//!
//! let model = regraft::load("model.onnx")?;
//! let recipe = Recipe::default().prune(Pruning::default().sparsity(0.3)).quantize(Scheme::default());
//! let (small, report) = Job::new(recipe).data(Data::open("images.npz")?).run(&model)?;
//! regraft::save(&small, "small.onnx")?;
//! println!("{} bytes, down from {}", report.after.bytes, report.before.bytes);
//! # Ok::<(), regraft::Error>(())
//! ```
//!
//! # The parts
//!
//! | To | Use |
//! |---|---|
//! | make a graph | [`load`], or a [`Builder`] and its [`Expr`]s |
//! | look at it | its `Display`, [`Node`] and [`Value`], [`Summary`] |
//! | run it | [`Interpreter`], [`evaluate`], [`compare`] |
//! | change it | [`Graph::copy`], then the [`passes`] |
//! | differentiate and train it | [`gradients`], [`create_training_graph`], [`train`], [`create_eval_graph`] |
//! | change it your way | a [`Rule`] that fills a [`Patch`], and [`passes::rewrite`] |
//!
//! A rule looks at one node. It either says what should replace it, or why not:
//!
//! ```
//! use regraft::{Builder, DType, Fact, OpKind, Rule, Skip, passes};
//!
//! let b = Builder::new();
//! b.output("y", b.input("x", Fact::new(DType::F32, [4])).relu().relu());
//! let mut graph = b.finish()?;
//!
//! let relu_twice = Rule::new("relu-twice", |node, patch| {
//!     let (input, output) = node.input(0).zip(node.output(0)).ok_or(Skip::NoMatch)?;
//!     let inner = input.producer().ok_or(Skip::NoMatch)?;
//!     if [node.kind(), inner.kind()] != [&OpKind::Relu; 2] {
//!         return Err(Skip::NoMatch);
//!     }
//!     patch.replace(output, patch.value(input));
//!     Ok(())
//! });
//! assert_eq!(passes::rewrite(&mut graph, &[relu_twice])?.changes(), 1);
//! assert_eq!(graph.nodes().len(), 1);
//! # Ok::<(), regraft::Error>(())
//! ```

mod error;
mod files;
mod job;
mod recipe;
mod report;
mod summary;
mod timing;

pub use error::{Error, Result};
#[doc(hidden)]
pub use files::check_destination;
pub use files::{load, save};
pub use job::Job;
pub use recipe::Recipe;
#[doc(hidden)]
pub use regraft_graph::text::Plain;
pub use regraft_graph::{
    Attr, Builder, Combiner, ConvOptions, CustomOp, DType, Dim, Element, Error as GraphError, Expr, Fact,
    Graph, Id, Log, Nested, Node, NodeId, Op, OpError, OpKind, Operand, Outcome, Output, Patch, Reader, Rule,
    ScopeId, Skip, Skipped, Source, Tensor, Update, Value, ValueId, dims, zero_fraction,
};
pub use regraft_passes::{
    Error as PassError, GraphOptions, LayerPruning, Padding, Part, Pooling, Pruning, Schedule, Scheme,
    apply_mask, collections, create_eval_graph, create_training_graph, expand_tensor, factorized_pool,
    summaries, weight_sparsity,
};
pub use regraft_runtime::{
    Comparison, Difference, Error as RunError, Initializer, Interpreter, Profile, Run, State, Tensors,
    Tolerance, compare, compare_gradients, gradients, random_inputs,
};
pub use regraft_train::data::{Batch, Data, DataError, Samples, save_npz};
pub use regraft_train::{
    Accuracy, Epoch, Error as TrainError, EventFile, Fidelity, Histogram, Observer, Optimizer, Progress,
    Silent, Summaries, Trainer, Training, calibrate, evaluate, fidelity, train,
};
pub use report::{Check, Report};
pub use summary::{Summary, Weight};
pub use timing::{OpTime, Timing, time_inference, time_training};
pub use {half, ndarray};

/// Rewrites that need no data. Each changes a graph in place, and returns a [`Log`] of what it did and left.
pub mod passes {
    pub use regraft_passes::{
        activate_dropout, finalize, fold_batch_norms, insert_fake_quant, insert_masks, make_trainable,
        mask_zeros, optimize, prune_masks, raise_opset, rewrite, simplify, train_mode,
    };
}

/// ONNX in memory, and with external data. For plain files there are [`load`] and [`save`].
pub mod onnx {
    pub use regraft_onnx::{Error, from_bytes, save_with_external_data, to_bytes};
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../docs/quantization.md")]
struct QuantizationPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/pruning.md")]
struct PruningPage;
