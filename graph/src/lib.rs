//! What a graph is: tensors, ops and their shape rules, the builder, patches, and the text forms.
//!
//! A [`Graph`] is read through the handles [`Node`] and [`Value`]. It is made by a [`Builder`] or
//! from a [`def::GraphDef`], and changed by a [`Patch`], which is checked and then committed whole.

#[cfg(target_endian = "big")]
compile_error!("tensors are mapped from little-endian files");

mod build;
pub mod def;
mod dim;
mod error;
mod fact;
pub mod file;
mod graph;
pub mod ops;
pub mod pattern;
mod rewrite;
mod tensor;
pub mod text;
mod zeros;

pub use build::{Builder, Combiner, ConvOptions, Expr, Operand};
pub use dim::Dim;
pub use error::{Error, OpError, Result};
pub use fact::Fact;
pub use graph::{Graph, Id, Node, NodeId, Output, Reader, ScopeId, Source, Update, Value, ValueId};
pub use ops::{Attr, CustomOp, Op, OpKind};
pub use petgraph;
pub use rewrite::{
    Evaluator, Log, Outcome, Patch, Rule, Skip, Skipped, Watch, rewrite, rewrite_once, rewrite_watching,
};
pub use tensor::{DType, Element, Tensor};
pub use text::{Change, Diff, diff};
pub use zeros::{Nested, zero_fraction};
