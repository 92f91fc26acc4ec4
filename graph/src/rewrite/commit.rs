//! Committing a patch, whole or not at all.

use foldhash::HashSet;

use super::patch::{Edit, Patch};
use crate::build::{Inserted, Naming};
use crate::graph::{At, Item, Port, changes_sizes};
use crate::{Error, Graph, NodeId, Op, Result, ScopeId};

impl Graph {
    /// Commits a patch. Its cost is that of the patch, not of the graph, unless it calls a model or changes sizes: where an input
    /// of `[N, 2]` takes the place of one of `[1, 2]`, later values and the outputs' declared shapes follow.
    ///
    /// Fails, and leaves the graph as it was, if the patch is ill-typed, holds a stale value, reads a value
    /// out of its scope, or would close a cycle.
    pub fn apply(&mut self, patch: Patch) -> Result<()> {
        let Some(calls) = patch.draft.borrow().calls.clone() else { return self.commit(patch) };
        // Joining can fail too late to roll back.
        let (mut joined, evaluator) = (self.copy(), patch.evaluator);
        joined.commit(patch)?;
        calls.join(&mut joined, self.opset(), evaluator).map(|()| *self = joined)
    }

    fn commit(&mut self, patch: Patch) -> Result<()> {
        let (mut draft, edits) = (patch.builder.draft.into_inner(), patch.edits.into_inner());
        draft.mark_unread(edits.iter().flat_map(Edit::reads));
        let heirs = draft.nodes.iter().filter_map(|node| {
            let forebear = self.node(node.heir_of?).ok()?;
            Some((node.id, forebear.id(), forebear.data().name.clone(), forebear.data().residue.clone()))
        });
        let heirs: Vec<_> = heirs.collect();
        let inserted = self.insert(draft)?;
        let new_nodes = inserted.nodes.iter().copied().collect();
        let mut commit = Commit {
            graph: self,
            inserted,
            new_nodes,
            moved: Vec::new(),
            replaced: Vec::new(),
            redefined: Vec::new(),
            inlined: Vec::new(),
        };

        let result = edits.into_iter().try_for_each(|edit| commit.edit(edit));
        if result.is_err() {
            commit.roll_back();
            return result;
        }
        let resized = commit.resized_readers();
        commit.finish();
        // Only one heir gets the name, since runtimes refuse two nodes that share one.
        let mut succeeded = HashSet::default();
        for (heir, forebear, name, residue) in heirs {
            if let Some(heir) = self.arena.find(heir)
                && self.node(forebear).is_err()
                && succeeded.insert(forebear)
            {
                let heir = self.arena.node_mut(heir);
                (heir.name, heir.residue) = (name, residue);
            }
        }
        if !resized.is_empty() {
            self.resize(&resized)?;
        }
        self.arena.sweep();
        if patch.resizes { self.infer_all() } else { Ok(()) }
    }
}

struct Commit<'g> {
    graph: &'g mut Graph,
    inserted: Inserted,
    new_nodes: HashSet<At>,
    moved: Vec<Moved>,
    replaced: Vec<At>,
    /// Each node's new op and number of inputs, which are set once nothing can fail.
    redefined: Vec<(At, Op, usize)>,
    inlined: Vec<(NodeId, ScopeId)>,
}

/// A slot that was changed, with the value that it read and the number of slots before.
struct Moved {
    reader: At,
    slot: usize,
    old: Option<At>,
    slots: usize,
}

impl Commit<'_> {
    fn edit(&mut self, edit: Edit) -> Result<()> {
        match edit {
            Edit::Move { old, new, replaces } => self.move_readers(self.graph.value(old)?.at, new, replaces),
            Edit::Rewire { node, slot, new } => {
                self.rewire(self.graph.node(node)?.at, slot, Some(self.inserted.values[new].0))
            }
            Edit::Redefine { node, op, inputs } => {
                let node = self.graph.node(node)?.at;
                let inputs: Vec<_> =
                    inputs.iter().map(|index| index.map(|index| self.inserted.values[index].0)).collect();
                for slot in 0..inputs.len().max(self.graph.arena.input_count(node)) {
                    self.rewire(node, slot, inputs.get(slot).copied().flatten())?;
                }
                self.redefined.push((node, op, inputs.len()));
                Ok(())
            }
            Edit::Inline { node, branch } => self.graph.node(node).map(|_| self.inlined.push((node, branch))),
        }
    }

    fn move_readers(&mut self, old: At, index: usize, replaces: bool) -> Result<()> {
        let (new, naming) = &mut self.inserted.values[index];
        let new = *new;
        if replaces && *naming == Naming::MadeUp {
            *naming = Naming::Inherited;
            self.graph.arena.value_mut(new).name = self.graph.arena.value(old).name.clone();
        }
        if self.graph.computed_from(&self.roots(new), old) {
            return Err(Error::Cycle(self.graph.value_at(old).name().to_owned()));
        }
        self.replaced.push(old);
        for (reader, slot) in self.graph.arena.readers(old) {
            let moves = match self.graph.arena.item(reader) {
                Item::Port(Port::Member { .. }) => replaces,
                Item::Port(Port::Update { .. }) => replaces && slot > 0,
                _ => !self.new_nodes.contains(&reader),
            };
            if moves {
                self.set_input(reader, slot, Some(new))?;
            }
        }
        Ok(())
    }

    fn rewire(&mut self, node: At, slot: usize, value: Option<At>) -> Result<()> {
        if value == self.graph.arena.input(node, slot) {
            return Ok(());
        }
        let roots = value.map(|value| self.roots(value)).unwrap_or_default();
        let mut outputs = self.graph.arena.outputs(node).iter().flatten();
        if outputs.any(|&output| roots.contains(&output) || self.graph.computed_from(&roots, output)) {
            return Err(Error::Cycle(self.graph.node_at(node).label().to_owned()));
        }
        self.set_input(node, slot, value)
    }

    fn set_input(&mut self, reader: At, slot: usize, value: Option<At>) -> Result<()> {
        let graph = &mut *self.graph;
        if let Some(value) = value {
            graph
                .check_visible(graph.scope_of(reader), value, || graph.reader_at(reader, slot).to_string())?;
        }
        let (old, slots) = (graph.arena.input(reader, slot), graph.arena.input_count(reader));
        self.moved.push(Moved { reader, slot, old, slots });
        graph.arena.set_input(reader, slot, value);
        Ok(())
    }

    /// The values that `value` is computed from, looking through the patch's own nodes.
    fn roots(&self, value: At) -> Vec<At> {
        let (mut roots, mut open, mut seen) = (Vec::new(), vec![value], HashSet::default());
        while let Some(value) = open.pop() {
            match self.graph.arena.producer(value).filter(|(node, _)| self.new_nodes.contains(node)) {
                Some((node, _)) => open.extend(self.graph.needs(node).filter(|&input| seen.insert(input))),
                None => roots.push(value),
            }
        }
        roots
    }

    /// The readers that were moved to a value of other sizes.
    fn resized_readers(&self) -> Vec<At> {
        let arena = &self.graph.arena;
        let is_input = |value: At| arena.value(value).is_graph_input();
        let adds_input = self.inserted.new_values().any(is_input);
        let is_resized = |moved: &&Moved| match (moved.old, arena.input(moved.reader, moved.slot)) {
            (Some(old), Some(new)) => {
                changes_sizes(&arena.value(old).fact, &arena.value(new).fact, adds_input || is_input(new))
            }
            _ => false,
        };
        // The inputs of a redefined node may mean something else now.
        let is_redefined = |reader: At| self.redefined.iter().any(|&(node, ..)| node == reader);
        let readers = self.moved.iter().filter(is_resized).map(|moved| moved.reader);
        readers.filter(|&reader| adds_input || !is_redefined(reader)).collect()
    }

    fn roll_back(self) {
        let arena = &mut self.graph.arena;
        for &Moved { reader, slot, old, slots } in self.moved.iter().rev() {
            arena.set_input(reader, slot, old);
            arena.truncate_inputs(reader, slots);
        }
        for at in self.inserted.nodes.iter().copied().chain(self.inserted.new_values()) {
            arena.remove(at);
        }
    }

    /// Removes what is left unread and names the rest.
    fn finish(self) {
        let Self { graph, mut inserted, moved, replaced, redefined, inlined, .. } = self;
        for (node, op, inputs) in &redefined {
            graph.arena.node_mut(*node).op = op.clone();
            graph.arena.truncate_inputs(*node, *inputs);
        }
        let redefined = redefined.iter().map(|&(node, ..)| node);
        graph.refresh_contents(moved.iter().map(|moved| moved.reader).chain(redefined.clone()));
        redefined.for_each(|node| graph.infer(node));
        inserted.connect_ports(graph);
        graph.prune(
            moved.iter().filter_map(|moved| moved.old).chain(replaced).chain(inserted.new_values()).collect(),
        );
        inserted.name_values(graph);
        for reader in moved.iter().map(|moved| moved.reader).chain(inserted.nodes.iter().copied()) {
            graph.unhide_inputs(reader);
        }
        inlined.into_iter().for_each(|(node, branch)| graph.inline(node, branch));
    }
}
