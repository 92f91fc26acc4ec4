//! The graph without the chosen channels, and the graph with them masked that it must equal.

use foldhash::HashMap;
use regraft_graph::{Expr, Graph, Log, Node, Op, Patch, Tensor, Value, ValueId};

use super::axes::list;
use super::layers::{indices, weight};
use super::trace::{Change, Channel, ChannelEdit, Trace};
use crate::Result;

/// A choice of channels to remove.
pub struct Removal<'t> {
    pub(super) trace: &'t Trace<'t>,
    pub(super) kept: Vec<bool>,
    /// How many groups lose channels, and why each other one does not.
    pub log: Log,
}

impl Removal<'_> {
    /// The original, with zeros for the weights that read those channels.
    pub fn masked(&self) -> Result<Graph> {
        let patch = Patch::new(self.trace.graph);
        for (layer, lane) in &self.trace.readers {
            let (tensor, kept) = (weight(layer), self.flags(&lane.channels));
            let pairs =
                tensor.to_floats()?.into_iter().zip(indices(&layer.shape, layer.input_axis, layer.groups));
            let masked: Vec<_> = pairs.map(|(x, index)| if kept[index] { x } else { 0.0 }).collect();
            let masked = Tensor::from_floats(tensor.dtype(), &layer.shape, &masked)?;
            patch.rewire(layer.node, 1, patch.constant(masked));
        }
        self.applied(patch)
    }

    /// The smaller graph. Its nodes and values keep their names and ids.
    pub fn cut(&self) -> Result<Graph> {
        let patch = Patch::resizing(self.trace.graph).evaluating(regraft_runtime::evaluate);
        // What reads a Shape gets the sizes that it always got. A node that needs the new ones subtracts for itself.
        let mut restored = HashMap::default();
        for changes in self.trace.changes.chunk_by(|a, b| a.node == b.node) {
            let node = changes[0].node;
            let read =
                |input: Value| restored.get(&input.id()).copied().unwrap_or_else(|| patch.value(input));
            let inputs = node.inputs().map(|input| input.map(read)).collect();
            let mut surgery =
                Surgery { patch: &patch, node, op: node.op().clone(), inputs, restored: &mut restored };
            let mut changes: Vec<_> =
                changes.iter().filter(|change| self.flags(&change.channels).contains(&false)).collect();
            // The rows of a grouped weight say which group a column is in, so columns go first.
            changes.sort_by_key(|change| matches!(change.edit, ChannelEdit::Parameter { axis: 0, .. }));
            for change in &changes {
                surgery.make(change, &self.flags(&change.channels))?;
            }
            if !changes.is_empty() {
                patch.redefine(node, surgery.op, surgery.inputs);
            }
        }
        self.applied(patch)
    }

    /// For each index along the channels' axis of a value of the original, whether it stays.
    pub fn kept(&self, value: Value) -> Option<Vec<bool>> {
        self.trace.lanes.get(&value.id()).map(|lane| self.flags(&lane.channels))
    }

    fn flags(&self, channels: &[Channel]) -> Vec<bool> {
        channels.iter().map(|&channel| self.kept[channel]).collect()
    }

    fn applied(&self, patch: Patch) -> Result<Graph> {
        let mut graph = self.trace.graph.copy();
        graph.apply(patch)?;
        graph.validate()?;
        Ok(graph)
    }
}

/// One node, as it is being changed.
struct Surgery<'s, 'p> {
    patch: &'p Patch,
    node: Node<'p>,
    op: Op,
    inputs: Vec<Option<Expr<'p>>>,
    restored: &'s mut HashMap<ValueId, Expr<'p>>,
}

impl Surgery<'_, '_> {
    fn make(&mut self, change: &Change, kept: &[bool]) -> Result<()> {
        let kept_before = |end: usize| kept[..end].iter().filter(|&&kept| kept).count() as i64;
        let count = kept_before(kept.len());
        let removed = kept.len() as i64 - count;
        match change.edit {
            ChannelEdit::Parameter { slot, axis, groups } => self.thin(slot, axis, groups, kept)?,
            ChannelEdit::Count(name) => self.op = self.op.clone().with(name, count),
            ChannelEdit::Size { slot, index } => {
                // An entry of 0, 1 or -1 follows by itself.
                let entries = self.node.input(slot).and_then(|sizes| sizes.fact().elements());
                if entries.is_some_and(|entries| entries.get(index) == Some(&kept.len().into())) {
                    self.inputs[slot] = self.inputs[slot].map(|sizes| moved(sizes, index, -removed));
                }
            }
            ChannelEdit::Reported { index } => {
                let Some(shape) = self.node.output(0) else { return Ok(()) };
                let restored = moved(self.patch.value(shape), index, removed);
                self.patch.insert_after(shape, restored);
                self.restored.insert(shape.id(), restored);
            }
            ChannelEdit::Parts(ref sizes) => {
                let end = |parts: usize| kept_before(sizes[..parts].iter().sum());
                self.op = self.op.clone().without("num_outputs");
                self.set_list("split", (0..sizes.len()).map(|part| end(part + 1) - end(part)).collect());
            }
            ChannelEdit::Range { index, bounds } => {
                for ((name, slot), bound) in [("starts", 1), ("ends", 2)].into_iter().zip(bounds) {
                    let mut entries = list(self.node, name, slot).ok().flatten().unwrap_or_default();
                    entries[index] = kept_before(bound);
                    self.set_list(name, entries);
                }
            }
        }
        Ok(())
    }

    /// Keeps some indices along one axis of a constant input.
    fn thin(&mut self, slot: usize, axis: usize, groups: usize, kept: &[bool]) -> Result<()> {
        let Some((old, tensor)) = self.node.input(slot).zip(self.inputs[slot].and_then(Expr::constant))
        else {
            return Ok(());
        };
        let indices = indices(tensor.shape(), axis, groups).enumerate();
        let positions: Vec<_> =
            indices.filter_map(|(position, index)| kept[index].then_some(position)).collect();
        let mut shape = tensor.shape().to_vec();
        shape[axis] = kept.iter().filter(|&&kept| kept).count() / groups;
        self.inputs[slot] = Some(self.patch.constant(tensor.take(&shape, &positions)?).named(old.name()));
        Ok(())
    }

    /// Sets a list, as an attribute or as an input, whichever the opset has. An input keeps its type.
    fn set_list(&mut self, name: &str, entries: Vec<i64>) {
        let Some(slot) = self.node.kind().slot_of(name, self.node.graph().opset()) else {
            self.op = self.op.clone().with(name, entries);
            return;
        };
        self.inputs.resize(self.inputs.len().max(slot + 1), None);
        let list = self.patch.constant(Tensor::vector(entries));
        self.inputs[slot] = Some(self.inputs[slot].map_or(list, |old| list.cast(old.dtype())));
    }
}

/// A list of sizes with `by` added to one entry.
fn moved(sizes: Expr<'_>, index: usize, by: i64) -> Expr<'_> {
    let shape = sizes.fact().sizes().unwrap_or_default();
    sizes + Tensor::from_fn(&shape, |at| if at == index { by } else { 0 })
}
