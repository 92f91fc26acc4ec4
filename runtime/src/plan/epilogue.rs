//! Giving a kernel the nodes after it that it can compute as it stores.

use std::sync::Arc;

use regraft_graph::ops::{Clip, View};
use regraft_graph::{Node, OpKind, Value};

use super::lower::Lowering;
use super::stage::Stage;
use super::{Action, Slot};
use crate::tuned::Tuned;

impl<'a> Lowering<'a> {
    /// Adds the step that computes `output`, and what its epilogue can take on. `longest` is that of its `inputs`.
    pub fn store(
        &mut self,
        node: Node<'a>,
        mut output: Value<'a>,
        tuned: Tuned,
        mut inputs: Vec<Slot>,
        longest: usize,
    ) -> Option<()> {
        let Tuned { layout, fuses, takes_bias, .. } = tuned;
        let mut stage = Stage::new(tuned, self.analysis.fact(output).sizes()?);
        stage.longest = stage.longest.max(longest);
        if takes_bias && let Some((add, bias)) = self.bias_after(output) {
            (stage.bias, output) = (Some(bias), self.fuse(add)?);
        }
        if let Some((add, other)) = self.residual_after(output).filter(|_| fuses) {
            inputs.push(self.elements(other, layout));
            (stage.residual, output) = (true, self.fuse(add)?);
        }
        if let Some((clip, bounds)) = self.clamp_after(output).filter(|_| fuses) {
            (stage.clamp, output) = (Some(bounds), self.fuse(clip)?);
        }
        let outputs = vec![self.place(output, layout)];
        self.push(Some(node), Action::Tuned(stage), inputs, outputs);
        Some(())
    }

    /// The Add that alone reads `value`, and its other operand.
    fn add_after(&self, value: Value<'a>) -> Option<(Node<'a>, Value<'a>)> {
        let add = self.analysis.sole_reader(value).filter(|node| *node.kind() == OpKind::Add)?;
        Some((add, add.inputs().flatten().find(|&input| input != value)?))
    }

    /// The same, if that is a constant vector along the last axis.
    fn bias_after(&self, value: Value<'a>) -> Option<(Node<'a>, Arc<[f32]>)> {
        let ((add, other), shape) = (self.add_after(value)?, self.analysis.fact(value).sizes()?);
        let bias = self
            .analysis
            .fact(other)
            .constant()
            .filter(|bias| bias.shape() == [*shape.last().unwrap_or(&0)])?;
        Some((add, bias.as_slice().ok()?.into()))
    }

    /// The same, if that is alike and computed already.
    pub fn residual_after(&self, value: Value<'a>) -> Option<(Node<'a>, Value<'a>)> {
        let (add, other) = self.add_after(value)?;
        let alike = self.analysis.fact(other) == self.analysis.fact(value);
        (alike && self.is_placed(other)).then_some((add, other))
    }

    pub fn clamp_after(&self, value: Value<'a>) -> Option<(Node<'a>, (f32, f32))> {
        let clip = self.analysis.sole_reader(value).filter(|node| node.kind().has_view::<Clip>())?;
        let bounds = Clip::of(&self.analysis.call(clip)).ok().filter(|bounds| bounds.min <= bounds.max)?;
        Some((clip, (bounds.min as f32, bounds.max as f32)))
    }

    pub fn fuse(&mut self, node: Node<'a>) -> Option<Value<'a>> {
        self.fused.insert(node.id());
        node.output(0)
    }
}
