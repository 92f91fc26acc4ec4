//! Gradients as a graph-to-graph transform: one walk backwards, and a rule for each op.

mod elementwise;
mod layers;
mod layout;
mod norm;
mod rules;
mod scatter;
mod sums;

use foldhash::HashSet;
use regraft_graph::ops::Split;
use regraft_graph::{DType, Graph, Node, Op, OpError, OpKind, Patch, ScopeId, Value, ValueId};

use crate::{Error, Result, batch_norm, expansion};
use rules::{GradStep, filled, no_rule, rank, reshape_like, rule, unbroadcast};
use sums::GradientSums;

/// A copy of `graph` that also computes the gradient of `Σ y·seed`, over the values `y` named in `of`.
///
/// Each value `x` named in `with_respect_to` gets the output `x.grad`; it may be an input, a constant, a
/// variable or any node's output. Each `y` has its seed in the value `y.seed`, which is all ones unless
/// it is fed. An op on the way that has no gradient is an error that names the node.
///
/// Where `graph` has such a name already, as a gradient graph does, its earlier holder gets a suffix. So after
/// `gradients(&first, &["x.grad"], &["x"])`, `x.grad` is the second derivative and `x.grad_1` the first.
///
/// ```
/// # use regraft_graph::{Builder, DType, Fact, Tensor};
/// # use regraft_runtime::{Interpreter, Tensors, gradients};
/// let b = Builder::new();
/// let x = b.input("x", Fact::new(DType::F32, [2]));
/// b.output("y", x * x);
/// let graph = gradients(&b.finish()?, &["y"], &["x"])?;
///
/// let inputs = Tensors::from([("x".into(), Tensor::vector([1f32, 3.0]))]);
/// assert_eq!(Interpreter::new(&graph).run(&inputs)?["x.grad"], Tensor::vector([2f32, 6.0]));
/// # Ok::<(), regraft_runtime::Error>(())
/// ```
pub fn gradients(
    graph: &Graph,
    of: &[impl AsRef<str>],
    with_respect_to: &[impl AsRef<str>],
) -> Result<Graph> {
    let mut graph = graph.with_functions_inlined()?;
    expansion::spell_out(&mut graph);
    batch_norm::spell_out(&mut graph)?;
    let (results, sources) = (float_values(&graph, of)?, float_values(&graph, with_respect_to)?);
    let nodes: Vec<Node> = graph.nodes().collect();
    let active = affected_by(sources.iter().map(|(_, value)| value.id()).collect(), &nodes);

    let patch = Patch::new(&graph);
    let mut sums = GradientSums::new(&patch);
    for &(name, result) in &results {
        let seed = filled(patch.value(result), 1.0).named(&format!("{name}.seed"));
        // Being collected keeps a seed there to be fed, even if no gradient depends on it.
        patch.collect("seeds", seed);
        sums.add(result, &[], seed);
    }
    for &node in nodes.iter().rev().filter(|node| node.scope() == ScopeId::MAIN) {
        backward(node, &patch, &active, &mut sums).map_err(|cause| match cause {
            OpError::Unknown(what) => {
                node.error(OpError::Unknown(format!("{what}, which simplifying the graph may settle,")))
            }
            cause => node.error(cause),
        })?;
    }
    for &(name, source) in &sources {
        patch.output(&format!("{name}.grad"), sums.total(source));
    }
    let seeds = results.iter().map(|(name, _)| format!("{name}.seed"));
    let new_names: Vec<_> = seeds.chain(sources.iter().map(|(name, _)| format!("{name}.grad"))).collect();
    new_names.iter().for_each(|name| graph.free_name(name));
    graph.apply(patch)?;
    Ok(graph)
}

/// The values of these names, each once.
fn float_values<'a>(graph: &'a Graph, names: &'a [impl AsRef<str>]) -> Result<Vec<(&'a str, Value<'a>)>> {
    let mut seen = HashSet::default();
    let names = names.iter().map(AsRef::as_ref).filter(|&name| seen.insert(name));
    names
        .map(|name| match graph.value_named(name)? {
            value if value.fact().dtype().is_float() => Ok((name, value)),
            value => Err(Error::NoGradient { name: name.to_owned(), fact: value.fact().to_string() }),
        })
        .collect()
}

/// These values, and those that change when they change a little.
fn affected_by(mut active: HashSet<ValueId>, nodes: &[Node]) -> HashSet<ValueId> {
    let mut scopes = HashSet::default();
    for node in nodes.iter().filter(|node| *node.kind() != OpKind::StopGradient) {
        let read = node.inputs().flatten().any(|input| active.contains(&input.id()));
        // A subgraph may return an outer value as it is, with no node that reads it.
        let is_affected = |scope| scopes.contains(&scope) || returns(node, scope, &active);
        if read || node.op().subgraphs().any(is_affected) {
            scopes.insert(node.scope());
            // Integers have no gradient. Quantized ones stand for floats, where 0 would be a wrong answer.
            let carries =
                |dtype: DType| dtype.is_float() || dtype == DType::Unknown || node.kind().is_quantizer();
            let outputs = node.outputs().flatten().filter(|output| carries(output.fact().dtype()));
            active.extend(outputs.map(Value::id));
        }
    }
    active
}

fn returns(node: &Node, scope: ScopeId, values: &HashSet<ValueId>) -> bool {
    node.graph().outputs_of(scope).any(|output| values.contains(&output.value.id()))
}

/// Passes the gradient of a node's output on to those of its inputs that need one.
fn backward<'g, 'p>(
    node: Node<'g>,
    patch: &'p Patch,
    active: &HashSet<ValueId>,
    sums: &mut GradientSums<'g, 'p>,
) -> Result<(), OpError> {
    let mut reached =
        node.outputs().flatten().filter(|&output| active.contains(&output.id()) && sums.has(output));
    let Some(output) = reached.next().filter(|_| *node.kind() != OpKind::StopGradient) else { return Ok(()) };
    let inputs = node.inputs().enumerate().filter_map(|(slot, input)| Some((slot, input?)));
    let wanted: Vec<_> = inputs.filter(|(_, input)| active.contains(&input.id())).collect();
    if wanted.is_empty() && node.op().subgraphs().next().is_none() {
        return Ok(());
    }
    if let (OpKind::Split, &[(0, input)]) = (node.kind(), &wanted[..]) {
        let parts = node.outputs().map(|part| Some(sums.total(part?))).collect::<Option<Vec<_>>>();
        let join = Op::new(OpKind::Concat).with("axis", node.view::<Split>()?.axis as i64);
        let parts = parts.ok_or_else(no_rule)?;
        sums.add(input, &[], patch.scope(&format!("{}.grad", input.name()), || patch.op(join, parts)));
        return Ok(());
    }
    if node.output(0) != Some(output) || reached.next().is_some() || wanted.is_empty() {
        return Err(no_rule());
    }
    let (guard, dy) = sums.guarded_total(output);
    if let (OpKind::Switch, Some(condition)) = (node.kind(), node.input(0)) {
        let side = |slot| [&guard[..], &[(condition, slot == 1)]].concat();
        wanted.into_iter().for_each(|(slot, input)| sums.add(input, &side(slot), dy));
        return Ok(());
    }
    let step = GradStep { node, patch, inputs: patch.inputs_of(node), y: patch.value(output), dy };
    for (slot, input) in wanted {
        if let Some(gradient) = patch.scope(&format!("{}.grad", input.name()), || rule(&step, slot))? {
            sums.add(input, &guard, gradient);
        }
    }
    Ok(())
}
