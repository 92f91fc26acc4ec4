//! Rewrites that need no data: simplify, raise the opset, fold batch norms, mask, quantize, finalize.
//!
//! Each pass changes a graph in place and returns a [`Log`] of what it did and what it left, with reasons.

mod axes;
mod cast;
mod channels;
mod decoder;
mod error;
mod expose;
mod finalize;
mod fold;
mod layer;
mod mask;
mod pipeline;
mod quantize;
mod select;
mod simplify;
pub mod summaries;
mod target;
mod training;

pub use axes::open_axes;
pub use cast::{
    Casting, Float, Kept, Magnitudes, cast_interface, has_narrow_floats, narrow, narrow_all_but, widen,
    widen_lazily,
};
pub use channels::{Channels, Removal, Width, remove_channels};
pub use decoder::Decoder;
pub use error::{Error, Result};
pub use expose::{
    einsums_to_matmuls, expose_layers, hides_layers, listed_weights, repeats_embedding, tie_embeddings,
    unlist_weights,
};
pub use finalize::{finalize, finalize_for, freeze_variables};
pub use fold::fold_batch_norms;
pub use layer::{Layer, behind, computed};
pub use mask::{
    IdleSetting, LayerPruning, MaskPattern, Padding, Pooling, Pruning, Schedule, UNFINISHED_SCHEDULE,
    UNMATCHED_ENTRY, apply_mask, expand_tensor, factorized_pool, insert_masks, mask_zeros, prune_masks,
    weight_sparsity,
};
pub use pipeline::{Pipeline, Promise, Step, Supervisor, Unchecked};
pub use quantize::{
    Activations, Embedding, EqualizingSite, Levels, Matrix, Precision, Promotion, Promotions, Scheme,
    Tracker, insert_fake_quant, insert_promoted, learn_weight_ranges, leave_headroom, localize,
};
pub use simplify::{apply_rules, optimize, optimize_with, rules, simplify, training_rules};
pub use target::{Kernel, Onnxruntime, Target, Tensorrt};
pub use training::{
    GraphOptions, Part, activate_dropout, count_steps, create_eval_graph, create_training_graph, eval_mode,
    make_trainable, recognize_batch_norms, train_mode,
};

use regraft_graph::{Graph, Log, Node, Outcome, Patch, Rule};

/// The names of the collections that passes fill, and of the groups of updates that they add.
pub mod collections {
    /// The group of updates that a training step commits.
    pub const TRAIN: &str = "train";
    /// The group that selects masks again if their schedule says so. It is committed before each step.
    pub const PRUNE: &str = "prune";
    /// The group that selects masks again, whatever their schedule says.
    pub const PRUNE_NOW: &str = "prune_now";
    /// The variables that an optimizer moves by their gradients.
    pub const TRAINABLE: &str = "trainable";
    /// The variables that set the ranges of quantizers below 8 bits. They learn too, by relative steps.
    pub const RANGES: &str = "ranges";
    /// Each pruned weight's mask.
    pub const MASKS: &str = "masks";
    /// Each mask's threshold: the least magnitude that it keeps.
    pub const THRESHOLDS: &str = "thresholds";
    /// Each pruned weight times its mask.
    pub const MASKED_WEIGHTS: &str = "masked_weights";
    /// The values to log while training, each named by its tag.
    pub const SUMMARIES: &str = "summaries";
}

/// Applies rules to every node until none fires. Ops of constants in their patches are computed at once.
pub fn rewrite(graph: &mut Graph, rules: &[Rule]) -> regraft_graph::Result<Log> {
    regraft_graph::rewrite(graph, rules, regraft_runtime::evaluate)
}

/// Tries a rule once on each node that is there now, for rules that would match their own result.
fn rewrite_once(graph: &mut Graph, name: &str, rule: impl FnMut(Node, &Patch) -> Outcome) -> Result<Log> {
    Ok(regraft_graph::rewrite_once(graph, name, Some(regraft_runtime::evaluate), rule)?)
}

/// Raises the graph to at least this version of the standard ops. After an error the graph is as it was.
///
/// The model's own functions are inlined on the way.
pub fn raise_opset(graph: &mut Graph, to: i64) -> Result<Log> {
    let from = graph.opset();
    if from >= to {
        return Ok(Log::default());
    }
    let mut raised = graph.with_functions_inlined()?;
    let log =
        raised.raise_nodes(to, |_| from, Some(regraft_runtime::evaluate)).map_err(|error| match error {
            regraft_graph::Error::Opset { cause, .. } => Error::Opset { from, to, cause },
            other => other.into(),
        })?;
    *graph = raised;
    Ok(log)
}
