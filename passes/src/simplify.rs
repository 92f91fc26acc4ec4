//! Exact rewrites that remove work: constants, identities and dead code.

use regraft_graph::{DType, Graph, Log, Node, OpKind, Outcome, Patch, Rule, Skip, Tensor, Value};
use regraft_runtime::evaluate;

use crate::{Result, fold, recognize_batch_norms, rewrite};

/// How many bytes folding one node may add to a file. It admits a bias of 8,192 channels.
const MOST_GROWTH: usize = 32 << 10;

/// Computes what is constant, and removes identities and dead code.
///
/// Inputs with a default, quantizers, and constants that would make the file much larger stay as they are.
pub fn simplify(graph: &mut Graph) -> Result<Log> {
    run(graph, rules().into())
}

/// All exact rewrites: those of [`simplify`], and folding batch norms, scales and shifts into layers.
pub fn optimize(graph: &mut Graph) -> Result<Log> {
    run(graph, rules().into_iter().chain([fold::batch_norm_rule(), fold::affine_rule()]).collect())
}

/// As [`optimize`], but batch norms stay, since a network trains better with them.
pub fn optimize_for_training(graph: &mut Graph) -> Result<Log> {
    let mut log = recognize_batch_norms(graph)?;
    log.extend(run(graph, rules().into_iter().chain([fold::affine_rule()]).collect())?);
    Ok(log)
}

fn rules() -> [Rule<'static>; 3] {
    [
        Rule::new("remove-identity", remove_identity),
        Rule::new("fold-constant", fold_constant),
        Rule::new("resolve-cast-like", resolve_cast_like),
    ]
}

fn run(graph: &mut Graph, rules: Vec<Rule>) -> Result<Log> {
    let mut log = Log::default();
    log.fired("remove-dead-code", graph.remove_dead_code());
    log.extend(rewrite(graph, &rules)?);
    Ok(log)
}

fn remove_identity(node: Node, patch: &Patch) -> Outcome {
    let (Some(input), Some(output)) = (node.input(0), node.output(0)) else { return Err(Skip::NoMatch) };
    let is_false = |value: Value| value.constant().map(|tensor| *tensor == Tensor::scalar(false));
    let same = match node.kind() {
        OpKind::Identity => Some(input),
        OpKind::Cast if output.fact().dtype() != DType::Unknown => {
            Some(input).filter(|input| input.fact().dtype() == output.fact().dtype())
        }
        OpKind::Dropout if node.output(1).is_none_or(|mask| mask.uses() == 0) => {
            Some(input).filter(|_| node.input(2).is_none_or(|training| is_false(training) == Some(true)))
        }
        OpKind::Switch => is_false(input).and_then(|second| node.input(1 + usize::from(second))),
        _ => None,
    };
    patch.replace(output, patch.value(same.ok_or(Skip::NoMatch)?));
    Ok(())
}

fn fold_constant(node: Node, patch: &Patch) -> Outcome {
    let outputs = || node.outputs().flatten();
    let inferred = outputs().all(|output| output.constant().is_some());
    if node.kind().is_quantizer()
        || !(inferred || node.inputs().flatten().all(|input| input.constant().is_some()))
    {
        return Err(Skip::NoMatch);
    }
    let added = outputs()
        .try_fold(0, |total: usize, output| total.checked_add(bytes(output)?))
        .ok_or(Skip::NoMatch)?;
    let freed: usize = node
        .inputs()
        .flatten()
        .filter(|input| input.uses() == 1)
        .filter_map(|input| Some(input.constant()?.bytes().len()))
        .sum();
    if *node.kind() != OpKind::Constant && added > freed + MOST_GROWTH {
        return Err(Skip::because(format!("its result would add {} bytes to the file", added - freed)));
    }
    let tensors = match node.output(0).and_then(Value::constant) {
        Some(tensor) if node.outputs().len() == 1 => vec![tensor.clone()],
        _ => evaluate(&node.call()).map_err(|_| Skip::NoMatch)?,
    };
    for (output, tensor) in node.outputs().zip(tensors) {
        output.inspect(|&output| patch.replace(output, patch.constant(tensor)));
    }
    Ok(())
}

fn bytes(value: Value) -> Option<usize> {
    let fact = value.fact();
    Some((Tensor::count(&fact.sizes()?).ok()? * fact.dtype().bits()).div_ceil(8))
}

/// A CastLike needs only the type of its second input, so as a Cast it can fold.
fn resolve_cast_like(node: Node, patch: &Patch) -> Outcome {
    let like = node.input(1).filter(|_| *node.kind() == OpKind::CastLike).ok_or(Skip::NoMatch)?;
    let dtype = Some(like.fact().dtype()).filter(|&dtype| dtype != DType::Unknown).ok_or(Skip::NoMatch)?;
    let cast = node.op().clone().with_kind(OpKind::Cast);
    patch.redefine(node, cast.with("to", dtype.code()), [patch.input_of(node, 0)?]);
    Ok(())
}
