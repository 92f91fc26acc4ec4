//! Opening an axis that an export fixed.
//!
//! The inputs get their symbols, and inference carries those from node to node. Where a node has the old size
//! written in, it is mended, going by the sizes that its values had before.

mod factors;
mod operands;
mod regroup;
mod reshapes;
mod sizes;

use regraft_graph::ops::Class;
use regraft_graph::{Dim, Fact, Graph, Log, Node, OpKind, Outcome, Patch, Rule, Skip, Tensor, Value};
use regraft_runtime::{Interpreter, Tensors, random_inputs};

use crate::simplify::fold_constant;
use crate::{Error, Result, rewrite};
use factors::Factors;

/// Gives each `(input, axis, symbol)` that symbol as its size. After an error the graph is as it was.
///
/// Functions are inlined. The result is right only if a run at another size bears it out.
pub fn open_axes(graph: &mut Graph, axes: &[(&str, usize, &str)]) -> Result<Log> {
    let mut opened = graph.with_functions_inlined()?;
    rewrite(&mut opened, &[Rule::new("fold-settings", fold_settings)])?;
    let before = Before::of(&opened)?;
    for &(input, axis, symbol) in axes {
        let fact = with_symbol(opened.input_named(input)?, axis, symbol)?;
        opened.declare_inputs([(input, fact)])?;
    }
    let rule = Rule::remembering("open-axis", |factors, node, patch| mend(node, patch, &before, factors));
    let log = rewrite(&mut opened, &[rule.once()])?;
    if let Some(stuck) = log.skipped.first() {
        return Err(Error::fixed_size(&stuck.node, &stuck.reason));
    }
    opened.redeclare()?;
    opened.validate()?;
    *graph = opened;
    Ok(log)
}

/// Computes the integers that come from stored ones alone, such as a Pad's amounts, so that all old sizes are known.
fn fold_settings(node: Node, patch: &Patch) -> Outcome {
    let is_stored = |value: Value| match value.producer() {
        Some(node) => *node.kind() == OpKind::Constant,
        None => value.constant().is_some(),
    };
    let gives_integers = node.outputs().flatten().all(|output| !output.fact().dtype().is_float());
    if !gives_integers || node.inputs().len() == 0 || !node.inputs().flatten().all(is_stored) {
        return Err(Skip::NoMatch);
    }
    fold_constant(node, patch)
}

fn with_symbol(input: Value, axis: usize, symbol: &str) -> Result<Fact> {
    let mut dims = input.fact().shape().unwrap_or_default().to_vec();
    let refusal = |setting, expected| {
        let value = format!("{}:{axis}={symbol} for {}", input.name(), input.fact());
        Error::Setting { setting, value, expected }
    };
    if !symbol.starts_with(|first: char| first.is_alphabetic() || first == '_') || symbol == "None" {
        return Err(refusal("the axis to open", "given a name, such as batch"));
    }
    *dims.get_mut(axis).ok_or_else(|| refusal("the axis to open", "one that the input has"))? = symbol.into();
    Ok(Fact::new(input.fact().dtype(), dims))
}

fn mend(node: Node, patch: &Patch, before: &Before, factors: &mut Factors) -> Outcome {
    node.inputs().flatten().for_each(|input| factors.meet(input));
    if !node.inputs().flatten().any(|input| before.has_opened(input)) {
        return Err(Skip::NoMatch);
    }
    match (node.kind(), node.kind().class()) {
        (_, Class::Reshape) => reshapes::reshape(node, patch, before, factors),
        (OpKind::Gather | OpKind::GatherND, _) => reshapes::gather(node, patch, before, factors),
        (OpKind::Expand, _) => sizes::expand(node, patch, before),
        (OpKind::Slice, _) => sizes::slice(node, patch, before),
        (OpKind::Resize, _) => sizes::resize(node, patch, before),
        _ => operands::follow(node, patch, before, factors),
    }
}

/// The graph as it was exported.
struct Before {
    graph: Graph,
    /// The same with a number for each axis that was open already.
    fixed: Graph,
    inputs: Tensors,
}

impl Before {
    fn of(graph: &Graph) -> Result<Self> {
        let (mut fixed, inputs) = (graph.copy(), random_inputs(graph, 2, 0)?);
        fixed.declare_inputs(inputs.iter().map(|(name, tensor)| (name.as_str(), Fact::like(tensor))))?;
        Ok(Self { graph: graph.copy(), fixed, inputs })
    }

    fn sizes(&self, value: Value) -> Outcome<Vec<usize>> {
        self.fixed.value(value.id()).ok().and_then(|value| value.fact().sizes()).ok_or(Skip::NoMatch)
    }

    /// Whether `value` has an axis whose size was a number, and is none now.
    fn has_opened(&self, value: Value) -> bool {
        (0..value.fact().rank().unwrap_or(0)).any(|axis| self.opened(value, axis).is_some())
    }

    /// The number that an axis was, if it is none now.
    fn opened(&self, value: Value, axis: usize) -> Option<usize> {
        let size = |value: Value| value.fact().shape()?.get(axis).map(Dim::size);
        size(self.graph.value(value.id()).ok()?)?.filter(|_| size(value) == Some(None))
    }

    /// What `value` held for made-up inputs.
    fn tensor(&self, value: Value) -> Outcome<Tensor> {
        let value = self.fixed.value(value.id())?;
        if let Some(tensor) = value.constant() {
            return Ok(tensor.clone());
        }
        let tensors = Interpreter::new(&self.fixed).fetch(&self.inputs, &[value.name()]);
        let unknown = |error| Skip::because(format!("`{}` cannot be computed: {error}", value.name()));
        Ok(tensors.map_err(unknown)?[value.name()].clone())
    }
}
