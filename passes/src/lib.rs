//! Rewrites that need no data: simplify, raise the opset, fold batch norms, mask, quantize, finalize.
//!
//! Each pass changes a graph in place and returns a [`Log`] of what it did and what it left, with reasons.

mod channels;
mod error;
mod finalize;
mod fold;
mod layer;
mod mask;
mod opset;
mod pipeline;
mod quantize;
mod select;
mod simplify;
pub mod summaries;
mod target;
mod training;

pub use channels::{Channels, Removal, remove_channels};
pub use error::{Error, Result};
pub use finalize::{finalize, finalize_for};
pub use fold::fold_batch_norms;
pub use layer::{Layer, behind};
pub use mask::{
    IdleSetting, LayerPruning, Padding, Pooling, Pruning, Schedule, UNFINISHED_SCHEDULE, UNMATCHED_ENTRY,
    apply_mask, expand_tensor, factorized_pool, insert_masks, mask_zeros, prune_masks, weight_sparsity,
};
pub use opset::raise_opset;
pub use pipeline::{Pipeline, Promise, Step, Supervisor, Unchecked};
pub use quantize::{
    Activations, Embedding, EqualizingSite, Precision, Promotion, Promotions, Scheme, Tracker,
    insert_fake_quant, insert_promoted, leave_headroom,
};
pub use simplify::{apply_rules, optimize, optimize_with, rules, simplify, training_rules};
pub use target::{Kernel, Onnxruntime, Target};
pub use training::{
    GraphOptions, Part, activate_dropout, count_steps, create_eval_graph, create_training_graph, eval_mode,
    make_trainable, recognize_batch_norms, train_mode,
};

use regraft_graph::{Graph, Log, Node, NodeId, Outcome, Patch, Rule, Skip};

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
fn rewrite_once(graph: &mut Graph, name: &str, mut rule: impl FnMut(Node, &Patch) -> Outcome) -> Result<Log> {
    let mut log = Log::default();
    for id in graph.nodes().map(Node::id).collect::<Vec<NodeId>>() {
        let Ok(node) = graph.node(id) else { continue };
        let patch = Patch::at(node).evaluating(regraft_runtime::evaluate);
        match rule(node, &patch) {
            Ok(()) => graph.apply(patch).map(|()| log.fired(name, 1))?,
            Err(Skip::Because(reason)) => log.skip(name, node.label(), reason),
            Err(_) => {}
        }
    }
    Ok(log)
}
