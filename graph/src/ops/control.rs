//! Ops that run subgraphs.

use super::{Attr, Call, OpKind, Result, View, infer};
use crate::{DType, Dim, Fact, Node, OpError, ScopeId, require};

/// The subgraphs of an If, whose input is the condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct If {
    /// What runs if the condition is true.
    pub then: ScopeId,
    /// What runs if it is false.
    pub otherwise: ScopeId,
}

impl View for If {
    fn of(call: &Call) -> Result<Self> {
        call.input(0)?;
        Ok(Self { then: subgraph(call, "then_branch")?, otherwise: subgraph(call, "else_branch")? })
    }
}

/// The subgraph of a Loop, whose inputs are the most rounds, the condition, and the values that it carries.
///
/// The body takes the round's number, the condition and the carried values. It returns the condition, the
/// carried values, and values that are stacked over all rounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loop {
    /// The subgraph.
    pub body: ScopeId,
    /// How many values it carries.
    pub carried: usize,
}

impl View for Loop {
    fn of(call: &Call) -> Result<Self> {
        (0..2).try_for_each(|slot| call.expect_single(slot))?;
        (2..call.inputs.len()).try_for_each(|slot| call.input(slot).map(drop))?;
        Ok(Self { body: subgraph(call, "body")?, carried: call.inputs.len().saturating_sub(2) })
    }
}

fn subgraph(call: &Call, name: &str) -> Result<ScopeId> {
    match call.op.attr(name) {
        Some(Attr::Graph(scope)) => Ok(*scope),
        _ => Err(OpError::Invalid(format!("it has no {name}"))),
    }
}

/// A call alone does not show the subgraphs. [`infer_node`] has the real rule.
pub(super) fn needs_graph(_: &Call) -> Result<Fact> {
    Err(OpError::Unsupported("a subgraph apart from its graph".into()))
}

/// As [`infer`], and also for the ops whose results are those of their subgraphs.
pub fn infer_node(node: Node) -> Result<Vec<Fact>> {
    let (call, graph) = (node.call(), node.graph());
    let results = |scope| graph.outputs_of(scope).map(|output| output.value.fact()).collect::<Vec<_>>();
    let inputs = |scope| graph.inputs_of(scope).count();
    match node.kind() {
        OpKind::If => {
            let If { then, otherwise } = If::of(&call)?;
            let (a, b) = (results(then), results(otherwise));
            let count = call.outputs;
            require!(a.len() == count && b.len() == count, "its branches do not have {count} outputs");
            require!(inputs(then) + inputs(otherwise) == 0, "a branch has inputs");
            Ok(a.into_iter().zip(b).map(|(a, b)| a.join(b)).collect())
        }
        OpKind::Loop => {
            let Loop { body, carried } = Loop::of(&call)?;
            let results = results(body);
            let fits = inputs(body) == carried + 2 && results.len() > carried.max(call.outputs);
            require!(fits, "its body does not fit {carried} carried values and {} outputs", call.outputs);
            // Sizes may change from round to round, whatever the body's inputs declare.
            let open =
                |dtype: DType, rank: Option<usize>| Fact::shaped(dtype, rank.map(|n| vec![Dim::Unknown; n]));
            let firsts = call.inputs.iter().skip(2).flatten();
            let lasts = firsts.zip(&results[1..]).map(|(first, next)| first.join(next));
            let stacks =
                results[1 + carried..].iter().map(|row| open(row.dtype(), row.rank().map(|n| n + 1)));
            Ok(lasts.map(|last| open(last.dtype(), last.rank())).chain(stacks).collect())
        }
        _ => infer(&call),
    }
}
