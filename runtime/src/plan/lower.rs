//! From nodes to steps: kernels and layouts.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use regraft_graph::ops::Class;
use regraft_graph::{DType, Node, NodeId, OpKind, Value, ValueId};

use super::analyse::Analysis;
use super::control::Control;
use super::stage::Stage;
use super::{Action, Mode, Plan, PlanRequest, PlanStep, Slot};
use crate::Result;
use crate::tuned::{self, CallSite, Layout, Rounded, Tuned};

pub(super) fn lower(analysis: &Analysis, request: &PlanRequest) -> Result<Plan> {
    let plan = Plan { constants: Vec::new(), steps: Vec::new(), fetches: Vec::new(), mode: request.mode };
    let (places, fused, origins, words) = Default::default();
    let mut lowering = Lowering { analysis, plan, places, fused, origins, words };
    for &(value, _) in &request.feeds {
        lowering.place(analysis.graph.value(value)?, Layout::Plain);
    }

    // A watch comes right after its value, which can then be freed as early as ever.
    let mut watches = HashMap::<_, Vec<_>>::default();
    for (index, &value) in request.watches.iter().enumerate() {
        if analysis.graph.value(value)?.scope() == request.scope {
            watches.entry(value).or_default().push(index);
        }
    }
    for &node in &analysis.nodes {
        if !lowering.fused.contains(&node.id()) {
            lowering.node(node, request);
        }
        for output in node.outputs().flatten() {
            for index in watches.remove(&output.id()).unwrap_or_default() {
                lowering.watch(output, index);
            }
        }
    }
    for (index, value) in request.watches.iter().enumerate().filter(|(_, value)| watches.contains_key(value))
    {
        lowering.watch(analysis.graph.value(*value)?, index);
    }
    for &value in &request.fetches {
        let slot = lowering.slot(analysis.graph.value(value)?, Layout::Plain);
        lowering.plan.fetches.push(slot);
    }
    Ok(lowering.plan)
}

pub(super) struct Lowering<'a> {
    pub analysis: &'a Analysis<'a>,
    pub plan: Plan,
    /// The slots that hold each value so far. The first is where it was computed.
    places: HashMap<ValueId, Vec<(Layout, Slot)>>,
    /// The nodes that an earlier step's epilogue computes.
    pub fused: HashSet<NodeId>,
    /// For the result of a Reshape, the slot that first held its elements.
    origins: HashMap<Slot, Slot>,
    /// The slots that hold levels of 8 bits as words.
    pub words: HashMap<(ValueId, Layout), Slot>,
}

impl<'a> Lowering<'a> {
    fn node(&mut self, node: Node<'a>, request: &PlanRequest) {
        if let (Some(input), Some(output)) = (self.analysis.passes_on(node), node.output(0)) {
            self.slot(input, self.layout(input));
            self.places.insert(output.id(), self.places[&input.id()].clone());
            return;
        }
        let lowered = request.mode != Mode::Plain
            && (self.reshape(node).is_some()
                || self.streamed(node).is_some()
                || self.integer(node).is_some()
                || self.attention(node).is_some()
                || self.round_trip(node).is_some()
                || self.through_half(node).is_some()
                || node.output(0).and_then(|output| self.tuned(node, output, tuned::select)).is_some());
        if lowered {
            return;
        }
        let captures = self.analysis.captures(node);
        let reads = node.inputs().flatten().chain(captures.iter().copied());
        let inputs = reads.map(|input| self.slot(input, Layout::Plain)).collect();
        let outputs = node.outputs().flatten().map(|output| self.place(output, Layout::Plain)).collect();
        let action = if node.kind().class() == Class::Control {
            let fixed = |&value: &Value<'a>| (value.id(), self.analysis.fact(value).constant().is_some());
            let captures = captures.iter().map(fixed).collect();
            Action::Control(Control {
                captures,
                watches: request.watches.clone(),
                mode: request.mode,
                plans: Default::default(),
            })
        } else {
            Action::Evaluate(request.evaluator())
        };
        self.push(Some(node), action, inputs, outputs);
    }

    fn reshape(&mut self, node: Node<'a>) -> Option<()> {
        let input = node.input(0).filter(|_| node.kind().class() == Class::Reshape)?;
        let output = node.output(0)?;
        // With the input's shape unknown, only the plain kernel checks that the two fit.
        let shape = self.analysis.fact(input).sizes().and(self.analysis.fact(output).sizes())?;
        let (from, to) = (self.elements(input, Layout::Plain), self.place(output, Layout::Plain));
        self.origins.insert(to, from);
        self.push(Some(node), Action::Reshape(shape), vec![from], vec![to]);
        Some(())
    }

    /// A product that reads its weight as it is stored. What would have made floats of that goes unread.
    fn streamed(&mut self, node: Node<'a>) -> Option<()> {
        let (stored, weight) = (tuned::streamed_weight(node)?, node.input(1)?);
        node.inputs().skip(1).flatten().all(|own| !self.analysis.is_overridden(own)).then_some(())?;
        match self.plan.mode.keeps(weight.fact()) {
            true if node.input(0).and_then(Rounded::of).is_some() => None,
            true => self.tuned(node, node.output(0)?, |site| tuned::narrow(site, stored)),
            false => self.tuned(node, node.output(0)?, |site| tuned::streamed(site, stored)),
        }
    }

    /// A QuantizeLinear and the DequantizeLinear that undoes it, as one step that stays in floats.
    fn round_trip(&mut self, node: Node<'a>) -> Option<()> {
        let levels = node.output(0).filter(|_| *node.kind() == OpKind::QuantizeLinear)?;
        let back =
            self.analysis.sole_reader(levels).filter(|back| *back.kind() == OpKind::DequantizeLinear)?;
        let call = self.analysis.call(back);
        self.tuned(node, back.output(0)?, |site| tuned::round_trip(site, &call))?;
        self.fuse(back).map(drop)
    }

    /// A Cast from f16 of what was cast to that, as one step that stays in f32. The first Cast then goes unread.
    fn through_half(&mut self, node: Node<'a>) -> Option<()> {
        let is_cast = |node: &Node| *node.kind() == OpKind::Cast;
        let half =
            node.input(0).filter(|&half| half.fact().dtype() == DType::F16 && !self.analysis.is_fed(half));
        let down = half.filter(|_| is_cast(&node))?.producer().filter(is_cast)?;
        self.tuned(down, node.output(0)?, tuned::to_half)
    }

    /// Computes `output` from the inputs of `node`, with the kernel that `select` finds.
    fn tuned(
        &mut self,
        node: Node<'a>,
        output: Value<'a>,
        select: impl FnOnce(&CallSite) -> Option<Tuned>,
    ) -> Option<()> {
        let (call, shape) = (self.analysis.call(node), self.shape_of(output)?);
        call.inputs.iter().flatten().all(|fact| fact.sizes().is_some()).then_some(())?;
        let layouts: Vec<_> =
            node.inputs().map(|input| input.map_or(Layout::Plain, |input| self.layout(input))).collect();
        let weight = node.input(1).and_then(Value::constant).and(call.tensor(1).ok());
        let mut tuned = select(&CallSite { call: &call, layouts: &layouts, shape: &shape, weight })?;
        let is_kept = |&slot: &usize| call.optional(slot).is_none_or(|setting| self.plan.mode.keeps(setting));
        if tuned.settings.iter().all(is_kept)
            && let Ok(kernel) = tuned.prepare_for(&call)
        {
            tuned.settings.clear();
            tuned.prepare = Arc::new(move |_| Ok(kernel.clone()));
        }
        let settings = tuned.settings.iter().map(|&slot| (slot, Layout::Plain));
        let reads =
            settings.chain(tuned.reads.clone()).map(|(slot, layout)| Some((node.input(slot)?, layout)));
        let reads = reads.collect::<Option<Vec<_>>>()?;
        let lens =
            reads[tuned.settings.len()..].iter().filter_map(|&(value, _)| self.analysis.fact(value).sizes());
        let longest = lens.map(|shape| shape.iter().product()).fold(0, usize::max);
        let inputs = reads.into_iter().map(|(value, layout)| self.elements(value, layout)).collect();
        self.store(node, output, tuned, inputs, longest)
    }

    fn watch(&mut self, value: Value<'a>, index: usize) {
        let layout = self.layout(value);
        let (slot, is_channels_last) = (self.slot(value, layout), layout == Layout::ChannelsLast);
        self.push(None, Action::Watch { index, is_channels_last }, vec![slot], Vec::new());
    }

    /// The shape of a value that tuned kernels can handle.
    pub fn shape_of(&self, value: Value<'a>) -> Option<Vec<usize>> {
        tuned::shape_of(self.analysis.fact(value))
    }

    pub fn layout(&self, value: Value) -> Layout {
        self.places.get(&value.id()).map_or(Layout::Plain, |places| places[0].0)
    }

    pub fn is_placed(&self, value: Value) -> bool {
        self.places.contains_key(&value.id())
    }

    pub fn new_slot(&mut self) -> Slot {
        self.plan.constants.push(None);
        self.plan.constants.len() - 1
    }

    /// A new slot for `value`.
    pub fn place(&mut self, value: Value<'a>, layout: Layout) -> Slot {
        let slot = self.new_slot();
        self.places.entry(value.id()).or_default().push((layout, slot));
        slot
    }

    /// The slot that holds `value` in `layout`. A constant is stored, and a conversion added, on first use.
    fn slot(&mut self, value: Value<'a>, layout: Layout) -> Slot {
        let fact = self.analysis.fact(value);
        if !self.is_placed(value) {
            let slot = self.place(value, Layout::Plain);
            self.plan.constants[slot] = fact.constant().or(value.stored()).cloned();
        }
        let places = &self.places[&value.id()];
        let Some(shape) = fact.sizes().filter(|shape| Layout::matters(shape)) else { return places[0].1 };
        if let Some(&(_, slot)) = places.iter().find(|(have, _)| *have == layout) {
            return slot;
        }
        let (from, to) = (self.elements(value, places[0].0), self.place(value, layout));
        self.push(None, Action::Tuned(Stage::new(layout.conversion(&shape), shape)), vec![from], vec![to]);
        to
    }

    /// A slot with the elements of `value` in `layout`, whatever shape it gives them.
    pub fn elements(&mut self, value: Value<'a>, layout: Layout) -> Slot {
        let slot = self.slot(value, layout);
        self.origins.get(&slot).copied().unwrap_or(slot)
    }

    pub fn push(&mut self, node: Option<Node>, action: Action, inputs: Vec<Slot>, outputs: Vec<Slot>) {
        let node = node.map(Node::id);
        self.plan.steps.push(PlanStep { node, action, inputs, outputs, frees: Vec::new() });
    }
}
