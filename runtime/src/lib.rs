//! What a graph computes: kernels, the interpreter, gradients, and comparing two graphs.
//!
//! Every op has one *plain* kernel, which serves all element types and is written to be plainly right.
//! The ops that take the time also have a *tuned* one for f32, which is tested against the plain one.

mod batch_norm;
mod compare;
mod error;
mod expansion;
mod gradient;
mod halves;
mod initializer;
mod interpreter;
mod plain;
mod plan;
mod profile;
mod random;
mod run;
mod state;
mod tuned;
mod watched;

use std::collections::BTreeMap;

pub use batch_norm::Statistics;
pub use compare::{Comparison, Difference, Tolerance, check_numbers, compare, compare_gradients};
pub use error::{Error, Result};
pub use gradient::gradients;
pub use initializer::Initializer;
pub use interpreter::Interpreter;
pub use profile::Profile;
pub use random::{random_inputs, random_inputs_sized};
pub use run::Run;
pub use state::State;
#[doc(hidden)]
pub use watched::Watched;

use regraft_graph::ops::{self, Call};
use regraft_graph::{Fact, OpError, Tensor};

/// Tensors by name: what a run is fed, and what it returns.
pub type Tensors = BTreeMap<String, Tensor>;

/// Computes an op whose inputs are all constants. This is the evaluator that rewrites are given.
pub fn evaluate(call: &Call) -> Result<Vec<Tensor>, OpError> {
    let facts = ops::infer(call)?;
    match tuned::evaluate(call, &facts)? {
        Some(tensors) => Ok(tensors),
        None => plain::run(call, &facts),
    }
}

/// The shape of a result that is about to be allocated.
fn checked_shape(fact: &Fact) -> Result<Vec<usize>, OpError> {
    // A failed allocation would abort the process, so absurd sizes are refused first.
    const MOST_ELEMENTS: usize = 1 << 31;
    const LARGE: usize = 1 << 24;
    let shape = fact.sizes().ok_or_else(|| OpError::Unsupported(format!("a result of type {fact}")))?;
    // Kernels make tables along each axis, which an axis of size 0 elsewhere does not shorten.
    match Tensor::count(&shape.iter().map(|&size| size.max(1)).collect::<Vec<_>>())? {
        ..LARGE => Ok(shape),
        // Asking for the memory touches none of it. Plain kernels work in 8 bytes or more for each element.
        count @ ..=MOST_ELEMENTS if Vec::<[f64; 2]>::new().try_reserve_exact(count).is_ok() => Ok(shape),
        _ => Err(OpError::Unsupported(format!("a result as large as {fact}"))),
    }
}
