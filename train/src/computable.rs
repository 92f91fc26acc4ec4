//! The part of a model that regraft can run, where that has ops which it does not know.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};

use regraft_graph::ops::infer_node;
use regraft_graph::{Graph, Node, OpError, Patch, ScopeId, Value, ValueId};
use regraft_runtime::Interpreter;

use crate::Result;

/// What lies before a model's unknown ops. It is found by name, also in a graph that was rewritten from that model.
#[derive(Clone, Debug, Default)]
pub struct Computable {
    /// The ops that stand in the way, sorted.
    pub unknown_ops: BTreeSet<String>,
    /// The outputs that lie behind them.
    pub lost_outputs: Vec<String>,
    kept_outputs: Vec<String>,
    /// The values that count as outputs in place of the lost ones.
    stand_ins: Vec<StandIn>,
    /// The names of the values that cannot be computed.
    hidden: HashSet<String>,
}

/// A value that goes into an unknown op. Rewrites may rename it, but they leave that op and its results alone.
#[derive(Clone, Debug)]
struct StandIn {
    name: String,
    /// The name of the op's first result, and the slot in which the op reads the value.
    result: String,
    slot: usize,
}

impl Computable {
    /// Finds the unknown ops of `model`, and what depends on them.
    pub fn of(model: &Graph) -> Self {
        let mut graph = Interpreter::new(model).graph().copy();
        let hidden = hidden_values(&graph);
        let is_hidden = |value: Value| hidden.contains(&value.id());
        let names = graph.values().filter(|&value| is_hidden(value)).map(|value| value.name().to_owned());
        let mut found = Self { hidden: names.collect(), ..Self::default() };

        graph.remove_dead_code();
        for output in graph.outputs() {
            let list =
                if is_hidden(output.value) { &mut found.lost_outputs } else { &mut found.kept_outputs };
            list.push(output.name.to_owned());
        }
        let mut taken: HashSet<_> = graph.outputs().map(|output| output.value.id()).collect();
        for node in graph.nodes().filter(|&node| is_unknown(node)) {
            found.unknown_ops.insert(node.kind().to_string());
            let Some(result) = node.output(0).filter(|_| node.scope() == ScopeId::MAIN) else { continue };
            for (slot, input) in node.inputs().enumerate().filter_map(|(slot, input)| Some((slot, input?))) {
                let is_activation = input.fact().dtype().is_float() && !input.is_static();
                if is_activation
                    && input.producer().is_some()
                    && !is_hidden(input)
                    && taken.insert(input.id())
                {
                    found.stand_ins.push(StandIn {
                        name: input.name().into(),
                        result: result.name().into(),
                        slot,
                    });
                }
            }
        }
        found
    }

    /// Whether all outputs can be computed.
    pub fn is_whole(&self) -> bool {
        self.lost_outputs.is_empty()
    }

    /// Whether the part has no output at all.
    pub fn is_empty(&self) -> bool {
        !self.is_whole() && self.kept_outputs.is_empty() && self.stand_ins.is_empty()
    }

    /// Whether the value of this name can be computed.
    pub fn contains(&self, name: &str) -> bool {
        !self.hidden.contains(name)
    }

    /// The names of the values that count as outputs, since they go into an unknown op.
    pub fn stand_ins(&self) -> impl Iterator<Item = &str> {
        self.stand_ins.iter().map(|stand_in| stand_in.name.as_str())
    }

    /// `graph` with the outputs that can be computed, followed by the [stand-ins](Self::stand_ins).
    pub fn part<'g>(&self, graph: &'g Graph) -> Result<Cow<'g, Graph>> {
        if self.is_whole() {
            return Ok(Cow::Borrowed(graph));
        }
        let mut part = graph.with_functions_inlined()?;
        let mut names: Vec<_> = self.kept_outputs.iter().map(String::as_str).collect();
        let patch = Patch::new(&part);
        for stand_in in &self.stand_ins {
            patch.output(&stand_in.name, patch.value(stand_in.find(&part)?));
            names.push(&stand_in.name);
        }
        part.apply(patch)?;
        part.set_outputs(&names)?;
        part.remove_dead_code();
        Ok(Cow::Owned(part))
    }
}

impl StandIn {
    /// Raising the opset may have replaced the op, and the value then goes by its own name.
    fn find<'g>(&self, graph: &'g Graph) -> Result<Value<'g>> {
        let reader = graph.value_named(&self.result).ok().and_then(Value::producer);
        let input = reader.filter(|&node| is_unknown(node)).and_then(|node| node.input(self.slot));
        Ok(input.map_or_else(|| graph.value_named(&self.name), Ok)?)
    }
}

fn is_unknown(node: Node) -> bool {
    matches!(infer_node(node), Err(OpError::Unsupported(_)))
}

/// The values behind unknown ops. A subgraph runs as a whole, so one such value in it hides all that it computes.
fn hidden_values(graph: &Graph) -> HashSet<ValueId> {
    let (mut values, mut scopes) = (HashSet::new(), HashSet::new());
    // The nodes of a subgraph come before the node that has it.
    for node in graph.nodes() {
        let results =
            node.op().subgraphs().flat_map(|scope| graph.outputs_of(scope)).map(|output| output.value);
        if is_unknown(node)
            || node.op().subgraphs().any(|scope| scopes.contains(&scope))
            || node.inputs().flatten().chain(results).any(|read| values.contains(&read.id()))
        {
            values.extend(node.outputs().flatten().map(Value::id));
            scopes.extend(node.op().subgraphs().chain([node.scope()]));
        }
    }
    scopes.remove(&ScopeId::MAIN);
    for node in graph.nodes().rev() {
        if scopes.contains(&node.scope()) {
            scopes.extend(node.op().subgraphs());
        }
    }
    let inside = graph.values().filter(|value| scopes.contains(&value.scope()));
    values.into_iter().chain(inside.map(Value::id)).collect()
}
