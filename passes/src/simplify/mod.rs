//! Exact rewrites that remove work.

mod chains;
mod constants;
mod fuse;
mod identities;
mod layers;
mod layout;
mod merge;
mod shapes;

use std::ops::ControlFlow;

pub(crate) use constants::{MOST_GROWTH, fold_constant};
use regraft_graph::{Graph, Log, Rule, Watch};

use crate::{Result, fold};

/// Computes what is constant or known from shapes, does equal work once, and removes needless nodes.
///
/// Layers and their parameters stay as they are, and so do inputs with a default, quantizers, random ops, and
/// constants that would make the file much larger.
pub fn simplify(graph: &mut Graph) -> Result<Log> {
    apply_rules(graph, &simplifying_rules())
}

/// All exact rewrites: [`simplify`], folding into layers, fusing ops from their parts, and sharing equal weights.
pub fn optimize(graph: &mut Graph) -> Result<Log> {
    apply_rules(graph, &rules())
}

/// The rules of [`simplify`], and the one that makes a spelled-out bias whole. Batch norms stay, for training.
pub fn training_rules() -> Vec<Rule<'static>> {
    [simplifying_rules(), vec![fold::affine_rule()]].concat()
}

/// The rules of [`optimize`], in the order in which they are tried on a node.
pub fn rules() -> Vec<Rule<'static>> {
    let folding = vec![
        Rule::new("remove-neutral", identities::remove_neutral),
        fold::batch_norm_rule(),
        fold::affine_rule(),
        fold::into_norm_rule(),
        fold::forward_rule(),
        chains::scales(),
    ];
    let sharing = vec![merge::constants("merge-weights", |_| true)];
    [simplifying_rules(), fuse::rules(), folding, layers::rules(), sharing].concat()
}

fn simplifying_rules() -> Vec<Rule<'static>> {
    let first = vec![
        Rule::new("remove-identity", identities::remove_identity),
        Rule::new("resolve-cast-like", constants::resolve_cast_like),
        // Equal floats may be parameters that have yet to learn their differences.
        merge::constants("merge-integers", |tensor| !tensor.dtype().is_float()),
        merge::nodes(),
        Rule::new("fold-constant", constants::fold_constant),
        Rule::new("inline-branch", constants::inline_branch).quiet(),
    ];
    [first, shapes::rules(), chains::rules(), vec![layout::rule()]].concat()
}

/// Removes dead code and applies `rules`.
pub fn apply_rules(graph: &mut Graph, rules: &[Rule]) -> Result<Log> {
    optimize_with(graph, rules, &mut |_, _, _| ControlFlow::Continue(()))
}

/// As [`apply_rules`], under the eyes of `watch`.
pub fn optimize_with(graph: &mut Graph, rules: &[Rule], watch: Watch) -> Result<Log> {
    let mut log = Log::default();
    log.fired("remove-dead-code", graph.remove_dead_code());
    log.extend(regraft_graph::rewrite_watching(graph, rules, regraft_runtime::evaluate, watch)?);
    Ok(log)
}
