//! Making graphs, and the new parts of a patch.

mod arithmetic;
mod call;
mod draft;
mod embedding;
mod expr;
mod insert;
mod join;
mod layers;

use std::cell::RefCell;
use std::sync::Arc;

pub(crate) use draft::{Draft, DraftNode, DraftValue, Naming};
pub use embedding::Combiner;
pub use expr::{Expr, Operand};
pub(crate) use insert::Inserted;
pub(crate) use join::Calls;
pub use layers::ConvOptions;

use crate::graph::{NodeData, Port, Role, ValueData, check_condition, fresh_id};
use crate::ops::{self, Call, Class, Oddities};
use crate::{Error, Evaluator, Fact, Graph, Op, OpError, Result, ScopeId, Tensor};

/// Builds a graph from expressions, inferring each one's shape at once.
///
/// No step returns an error. The first fault is kept, and [`finish`](Self::finish) reports it.
///
/// ```
/// # use regraft_graph::{Builder, DType, Fact, Tensor, dims};
/// let b = Builder::new();
/// let x = b.input("x", Fact::new(DType::F32, dims!["batch", 4]));
/// let y = b.scope("dense", || {
///     let weight = b.constant(Tensor::from_fn(&[4, 2], |i| i as f32)).named("weight");
///     (x.matmul(weight) + 1.0).relu()
/// });
/// b.output("y", y);
/// let graph = b.finish()?;
/// assert_eq!(graph.value_named("y")?.fact().to_string(), "f32[batch, 2]");
/// assert!(graph.value_named("dense/weight").is_ok());
/// # Ok::<(), regraft_graph::Error>(())
/// ```
#[derive(Debug)]
pub struct Builder {
    pub(crate) opset: i64,
    /// Whether nobody chose the opset, so that a later one will do.
    may_raise_opset: bool,
    /// How many scopes the graph has that it builds for.
    scopes: usize,
    pub(crate) evaluator: Option<Evaluator>,
    pub(crate) oddities: Arc<Oddities>,
    pub(crate) draft: RefCell<Draft>,
}

impl Default for Builder {
    fn default() -> Self {
        Self::new()
    }
}

impl Builder {
    /// A builder for a graph of opset 18, or of the first later one that has all its ops and attributes.
    pub fn new() -> Self {
        Self { may_raise_opset: true, ..Self::with_opset(18) }
    }

    /// A builder for a graph of this version of the standard ops.
    pub fn with_opset(opset: i64) -> Self {
        Self {
            opset,
            may_raise_opset: false,
            scopes: 1,
            evaluator: None,
            oddities: Arc::default(),
            draft: RefCell::default(),
        }
    }

    /// A builder for new parts of `graph`.
    pub(crate) fn for_graph(graph: &Graph) -> Self {
        Self {
            oddities: graph.oddities.clone(),
            scopes: graph.scopes.len(),
            ..Self::with_opset(graph.opset())
        }
    }

    /// The graph, or the first fault in it. An op or an attribute that its opset lacks is one.
    pub fn finish(self) -> Result<Graph> {
        let mut graph = Graph::empty(vec![(String::new(), self.opset)]);
        let draft = self.draft.into_inner();
        let calls = draft.calls.clone().unwrap_or_default();
        let mut inserted = graph.insert(draft)?;
        inserted.connect_ports(&mut graph);
        inserted.name_values(&mut graph);
        let own = graph.nodes().filter(|node| self.may_raise_opset && !calls.opsets.contains_key(&node.id()));
        let needed = own.map(|node| ops::first_opset(node.op())).fold(self.opset, i64::max);
        if needed > self.opset || !calls.opsets.is_empty() {
            calls.join(&mut graph, needed, None)?;
        }
        graph.check_opset()?;
        Ok(graph)
    }

    /// Runs `build` with `name/` in front of every name that it gives. Scopes nest.
    pub fn scope<T>(&self, name: &str, build: impl FnOnce() -> T) -> T {
        let inner = format!("{}{name}/", self.draft.borrow().prefix);
        self.while_set(|draft| &mut draft.prefix, inner, build)
    }

    /// Runs `build` with every node that it makes placed on `device`.
    pub fn on_device<T>(&self, device: &str, build: impl FnOnce() -> T) -> T {
        self.while_set(|draft| &mut draft.device, Some(device.into()), build)
    }

    fn while_set<F, T>(&self, field: fn(&mut Draft) -> &mut F, value: F, build: impl FnOnce() -> T) -> T {
        let outer = std::mem::replace(field(&mut self.draft.borrow_mut()), value);
        let built = build();
        *field(&mut self.draft.borrow_mut()) = outer;
        built
    }

    /// An input of the graph.
    pub fn input(&self, name: &str, fact: Fact) -> Expr<'_> {
        self.add_value(Role::Input, fact.declarable(), None, "input").named(name)
    }

    /// A constant.
    pub fn constant(&self, tensor: impl Into<Tensor>) -> Expr<'_> {
        let tensor = tensor.into();
        self.add_value(Role::Constant, tensor.clone().into(), Some(tensor), "constant")
    }

    /// A variable that starts as `initial`.
    pub fn variable(&self, name: &str, initial: impl Into<Tensor>) -> Expr<'_> {
        let initial = initial.into();
        self.add_value(Role::Variable, Fact::like(&initial), Some(initial), "variable").named(name)
    }

    /// Any op with one output. `None` among the inputs leaves an optional one out.
    pub fn op<'b>(
        &'b self,
        op: impl Into<Op>,
        inputs: impl IntoIterator<Item = impl Into<Option<Expr<'b>>>>,
    ) -> Expr<'b> {
        self.op_with_outputs(op, inputs, 1)[0]
    }

    /// Any op, with `count` outputs.
    pub fn op_with_outputs<'b>(
        &'b self,
        op: impl Into<Op>,
        inputs: impl IntoIterator<Item = impl Into<Option<Expr<'b>>>>,
        count: usize,
    ) -> Vec<Expr<'b>> {
        let (op, inputs) = (op.into(), self.slots(inputs));
        match self.evaluate(&op, &inputs, count) {
            Some(tensors) => tensors.into_iter().take(count).map(|tensor| self.constant(tensor)).collect(),
            None => self.add_node(op, inputs, count),
        }
    }

    /// Makes `value` an output of the graph.
    pub fn output(&self, name: &str, value: Expr<'_>) {
        if name.is_empty() {
            self.check(Err(Error::Format("an output needs a name".into())));
        }
        let (index, declared) = (self.index(value), value.fact().declarable());
        let mut draft = self.draft.borrow_mut();
        if let Some(unnamed) = draft.values.get_mut(index).filter(|value| value.naming == Naming::MadeUp) {
            (unnamed.data.name, unnamed.naming) = (name.into(), Naming::Given);
        }
        draft.ports.push((Port::Output { name: name.into(), declared, scope: ScopeId::MAIN }, vec![index]));
    }

    /// Adds `value` to a collection.
    pub fn collect(&self, collection: &str, value: Expr<'_>) {
        self.add_port(Port::Member { collection: collection.into() }, &[value]);
    }

    /// Makes `value` the variable's next state, in each run that commits `group`.
    pub fn update(&self, group: &str, variable: Expr<'_>, value: Expr<'_>) {
        self.add_update(group, &[variable, value]);
    }

    /// As [`update`](Self::update), but only in runs in which the boolean scalar `condition` is true.
    /// In the others, nodes that only this update needs are skipped.
    pub fn update_if(&self, condition: Expr<'_>, group: &str, variable: Expr<'_>, value: Expr<'_>) {
        self.check(check_condition(&condition.name(), &condition.fact()));
        self.add_update(group, &[variable, value, condition]);
    }

    fn add_update(&self, group: &str, inputs: &[Expr<'_>]) {
        self.check(inputs[0].read(|variable| variable.data.check_update(&inputs[1].fact())));
        self.add_port(Port::Update { group: group.into() }, inputs);
    }

    fn add_port(&self, port: Port, inputs: &[Expr<'_>]) {
        let inputs = inputs.iter().map(|&input| self.index(input)).collect();
        self.draft.borrow_mut().ports.push((port, inputs));
    }

    pub(crate) fn add_value(&self, role: Role, fact: Fact, stored: Option<Tensor>, kind: &str) -> Expr<'_> {
        let draft = self.draft.borrow();
        let scope = if matches!(role, Role::Input | Role::Variable) { ScopeId::MAIN } else { draft.scope };
        let id = fresh_id();
        let fact = if role == Role::Computed { fact.with_named_sizes(id) } else { fact };
        let data = ValueData::new(draft.made_up(kind).into(), role, fact, stored, scope);
        drop(draft);
        self.push(DraftValue { id, data, naming: Naming::MadeUp })
    }

    pub(crate) fn push(&self, value: DraftValue) -> Expr<'_> {
        let values = &mut self.draft.borrow_mut().values;
        values.push(value);
        Expr { builder: self, index: values.len() - 1 }
    }

    pub(crate) fn add_node(&self, op: Op, inputs: Vec<Option<usize>>, wanted: usize) -> Vec<Expr<'_>> {
        // ONNX demands some outputs even if nothing reads them.
        let count = op.kind().row().map_or(wanted, |row| wanted.max(row.least_outputs));
        if op.subgraphs().next().is_some() {
            self.fail(&op, OpError::Unsupported("a second node on one subgraph".into()));
        }
        let facts = self.infer(&op, &inputs, count).into_iter().chain(std::iter::repeat_with(Fact::default));
        let mut outputs: Vec<_> = facts
            .take(count)
            .map(|fact| self.add_value(Role::Computed, fact, None, op.kind().name()))
            .collect();
        let mut draft = self.draft.borrow_mut();
        let (scope, device) = (draft.scope, draft.device.clone());
        let data = NodeData { name: None, op, scope, device, residue: Default::default() };
        let indices = outputs.iter().map(|output| Some(output.index)).collect();
        draft.nodes.push(DraftNode { id: fresh_id(), data, inputs, outputs: indices, heir_of: None });
        outputs.truncate(wanted);
        outputs
    }

    pub(crate) fn infer(&self, op: &Op, inputs: &[Option<usize>], count: usize) -> Vec<Fact> {
        let attributes = self.oddities.check_attributes(op, self.opset);
        let facts = attributes.and_then(|()| self.with_call(op, inputs, count, ops::infer));
        if let Err(cause @ OpError::Invalid(_)) = &facts {
            self.fail(op, cause.clone());
        }
        facts.unwrap_or_default()
    }

    fn evaluate(&self, op: &Op, inputs: &[Option<usize>], count: usize) -> Option<Vec<Tensor>> {
        let evaluate =
            self.evaluator.filter(|_| !matches!(op.kind().class(), Class::Quantizer | Class::Random))?;
        self.oddities.check_attributes(op, self.opset).ok()?;
        self.with_call(op, inputs, count, |call| {
            call.inputs.iter().flatten().all(|fact| fact.constant().is_some()).then(|| evaluate(call).ok())?
        })
    }

    fn with_call<T>(
        &self,
        op: &Op,
        inputs: &[Option<usize>],
        outputs: usize,
        f: impl FnOnce(&Call) -> T,
    ) -> T {
        let values = &self.draft.borrow().values;
        let inputs = inputs.iter().map(|index| Some(&values.get((*index)?)?.data.fact)).collect();
        f(&Call { op, opset: self.opset, inputs, outputs })
    }

    /// The indices of a node's inputs, without those left out at the end.
    pub(crate) fn slots<'b>(
        &self,
        inputs: impl IntoIterator<Item = impl Into<Option<Expr<'b>>>>,
    ) -> Vec<Option<usize>> {
        let mut slots: Vec<_> =
            inputs.into_iter().map(|input| input.into().map(|input| self.index(input))).collect();
        while slots.pop_if(|slot| slot.is_none()).is_some() {}
        slots
    }

    pub(crate) fn index(&self, value: Expr<'_>) -> usize {
        self.check(if std::ptr::eq(value.builder, self) { Ok(()) } else { Err(Error::StaleId) });
        value.index
    }

    pub(crate) fn check(&self, result: Result<()>) {
        if let Err(error) = result {
            self.draft.borrow_mut().error.get_or_insert(error);
        }
    }

    fn fail(&self, op: &Op, cause: OpError) {
        let node = self.draft.borrow().made_up(op.kind().name());
        self.check(Err(Error::Node { node, op: op.kind().to_string(), cause }));
    }
}
