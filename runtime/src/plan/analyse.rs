//! Which nodes a request needs, and what is known of their values before it runs.

use foldhash::{HashMap, HashSet};
use regraft_graph::ops::{self, Call, Class};
use regraft_graph::{Fact, Graph, Node, NodeId, OpError, OpKind, Source, Value, ValueId};

use super::{Mode, PlanRequest, control, is_small};
use crate::{Error, Result};

pub(super) struct Analysis<'g> {
    pub graph: &'g Graph,
    /// The nodes to run, in order. None of them has only constant outputs.
    pub nodes: Vec<Node<'g>>,
    facts: HashMap<ValueId, Fact>,
    fed: HashSet<ValueId>,
    captures: HashMap<NodeId, Vec<Value<'g>>>,
    /// The nodes that read each value, with `None` for the caller.
    readers: HashMap<ValueId, Vec<Option<Node<'g>>>>,
}

impl<'g> Analysis<'g> {
    pub fn of(graph: &'g Graph, request: &PlanRequest) -> Result<Self> {
        let facts: HashMap<_, _> = request.feeds.iter().cloned().collect();
        let fed = facts.keys().copied().collect();
        let mut nodes: Vec<_> = graph.nodes().collect();
        let captures = control::captures(&nodes);
        nodes.retain(|node| node.scope() == request.scope);
        let mut analysis = Self { graph, nodes, facts, fed, captures, readers: HashMap::default() };
        analysis.keep_needed(request);
        for node in analysis.nodes.clone() {
            analysis.infer(node, request).map_err(|cause| node.error(cause))?;
        }
        // Again, since a constant such as a shape needs nothing at run time.
        analysis.keep_needed(request);

        let unfed = |input: &Value| input.stored().is_none() && !analysis.is_fed(*input);
        match graph.inputs().filter(unfed).find(|input| analysis.readers.contains_key(&input.id())) {
            Some(input) => Err(Error::MissingInput(input.name().to_owned())),
            None => Ok(analysis),
        }
    }

    fn keep_needed(&mut self, request: &PlanRequest) {
        let watched: Vec<_> =
            request.watches.iter().filter_map(|&value| self.graph.value(value).ok()).collect();
        let own = watched.iter().filter(|value| value.scope() == request.scope).map(|value| value.id());
        self.readers = request.fetches.iter().copied().chain(own).map(|value| (value, vec![None])).collect();
        let mut needed = Vec::new();
        for node in std::mem::take(&mut self.nodes).into_iter().rev() {
            let wanted = |value: Value| {
                let known = self.facts.get(&value.id()).is_some_and(|fact| fact.constant().is_some());
                self.readers.contains_key(&value.id()) && !self.is_fed(value) && !known
            };
            let is_watched = |scope| watched.iter().any(|value| value.is_within(scope));
            if node.outputs().flatten().any(wanted) || node.op().subgraphs().any(is_watched) {
                for input in self.reads(node) {
                    self.readers.entry(input.id()).or_default().push(Some(node));
                }
                needed.push(node);
            }
        }
        needed.reverse();
        self.nodes = needed;
    }

    fn reads(&self, node: Node<'g>) -> Vec<Value<'g>> {
        let all = || node.inputs().flatten().chain(self.captures(node).iter().copied()).collect();
        self.passes_on(node).map_or_else(all, |input| vec![input])
    }

    /// The values of outer scopes that a node's subgraphs read.
    pub fn captures(&self, node: Node) -> &[Value<'g>] {
        self.captures.get(&node.id()).map_or(&[], Vec::as_slice)
    }

    /// The input that a node returns as it is: an Identity's, or the side of a Switch that is decided.
    pub fn passes_on(&self, node: Node<'g>) -> Option<Value<'g>> {
        match node.kind() {
            OpKind::Identity | OpKind::StopGradient => node.input(0),
            OpKind::Switch => {
                let decision = self.facts.get(&node.input(0)?.id())?.constant()?.item().ok()?;
                node.input(if decision != 0.0 { 1 } else { 2 })
            }
            _ => None,
        }
    }

    fn infer(&mut self, node: Node<'g>, request: &PlanRequest) -> Result<(), OpError> {
        for input in self.reads(node) {
            // A default is a constant unless it is overridden, and then it is among the feeds.
            let fact =
                || input.stored().filter(|_| input.source() != Source::Variable).cloned().map(Fact::from);
            self.facts
                .entry(input.id())
                .or_insert_with(|| fact().unwrap_or_else(|| input.fact().without_contents()));
        }
        let facts = match self.passes_on(node) {
            Some(input) => vec![self.fact(input).clone()],
            // What a subgraph returns shows when it runs.
            None if node.kind().class() == Class::Control => ops::infer_node(node).map(|_| Vec::new())?,
            None => {
                let call = self.call(node);
                let is_kept = |output: Value<'g>| match request.mode {
                    Mode::Fast => is_small(output.fact()) || !self.may_stay_levels(output),
                    mode => mode.keeps(output.fact()),
                };
                match call.inputs.iter().flatten().all(|fact| fact.constant().is_some())
                    && node.outputs().flatten().all(is_kept)
                {
                    true => request.evaluator()(&call)?.into_iter().map(Fact::from).collect(),
                    false => ops::infer(&call)?,
                }
            }
        };
        let mut facts = facts.into_iter();
        for output in node.outputs() {
            let fact = facts.next().unwrap_or_default();
            if let Some(output) = output {
                self.facts.entry(output.id()).or_insert(fact);
            }
        }
        Ok(())
    }

    /// Whether an integer kernel may take a constant without its floats. If none does, `fold` computes it.
    fn may_stay_levels(&self, value: Value<'g>) -> bool {
        let is_quantizer = |node: &Node| matches!(node.kind(), OpKind::FakeQuant | OpKind::DequantizeLinear);
        let is_own = |node: Node| node.inputs().flatten().all(|input| !self.is_fed(input));
        value.producer().filter(is_quantizer).is_some_and(is_own)
            && value.consumers().all(|reader| reader.scope() == value.scope())
    }

    /// Whether the plan computes a node.
    pub fn runs(&self, node: Node<'g>) -> bool {
        let is_reader =
            |input: Value| self.readers.get(&input.id()).is_some_and(|all| all.contains(&Some(node)));
        node.input(0).is_some_and(is_reader)
    }

    pub fn is_fed(&self, value: Value) -> bool {
        self.fed.contains(&value.id())
    }

    /// Whether a feed takes the place of a static `value`, or of one that it is computed from.
    pub fn is_overridden(&self, value: Value<'g>) -> bool {
        let is_any_fed = |node: Node<'g>| node.inputs().flatten().any(|input| self.is_overridden(input));
        // A subgraph is fed the constants that it reads.
        let is_own = value
            .constant()
            .zip(self.fact(value).constant())
            .is_some_and(|(own, fed)| own.shares_memory_with(fed));
        !value.is_static() || (self.is_fed(value) && !is_own) || value.producer().is_some_and(is_any_fed)
    }

    pub fn fact(&self, value: Value<'g>) -> &Fact {
        self.facts.get(&value.id()).unwrap_or(value.fact())
    }

    pub fn call(&self, node: Node<'g>) -> Call<'_> {
        let inputs = node.inputs().map(|input| input.map(|input| self.fact(input))).collect();
        Call { inputs, ..node.call() }
    }

    /// The node that reads `value`, if nothing else in the plan does.
    pub fn sole_reader(&self, value: Value) -> Option<Node<'g>> {
        if let [reader] = self.readers.get(&value.id())?[..] { reader } else { None }
    }
}
