//! Ops that are defined through others. One expansion gives such an op its shapes, values and gradients.
//!
//! An expansion may use any op, since regraft runs any op in any opset. Those that go into files, of ops that
//! hold a layer or that the standard has removed, keep to what the file's runtime has.

mod arrays;
pub(super) mod attention;
pub(super) mod fused;
mod heads;
pub(super) mod removed;
pub(super) mod rotary;
pub(super) mod sampling;
pub(super) mod signal;

use std::ops::Deref;

use super::{Call, Result};
use crate::graph::Role;
use crate::{Builder, Error, Expr, Fact, Graph, Node, OpError, OpKind, Patch};

/// Builds an op's outputs from its inputs.
pub(super) type Expansion = for<'b> fn(&Operands<'_, 'b>) -> Result<Vec<Expr<'b>>>;

/// A call, with its inputs as expressions.
pub(super) struct Operands<'c, 'b> {
    call: &'c Call<'c>,
    values: Vec<Option<Expr<'b>>>,
}

impl<'c> Deref for Operands<'c, '_> {
    type Target = Call<'c>;

    fn deref(&self) -> &Call<'c> {
        self.call
    }
}

impl<'b> Operands<'_, 'b> {
    /// An input that may be left out.
    fn given(&self, slot: usize) -> Option<Expr<'b>> {
        *self.values.get(slot)?
    }

    /// An input that must be there.
    fn value(&self, slot: usize) -> Result<Expr<'b>> {
        self.given(slot).ok_or_else(|| OpError::Invalid(format!("input {slot} is missing")))
    }

    /// An input that must be there, and whose type the expansion needs.
    fn float(&self, slot: usize) -> Result<Expr<'b>> {
        let value = self.value(slot)?;
        let unknown = || OpError::Unknown(format!("the float type of input {slot}"));
        value.dtype().is_float().then_some(value).ok_or_else(unknown)
    }

    fn rank(&self, slot: usize) -> Result<usize> {
        Ok(self.shape(slot)?.len())
    }

    /// The size of one axis of an input, counted from its end.
    fn size_from_end(&self, slot: usize, axis: usize) -> Result<i64> {
        let size = self.shape(slot)?.iter().nth_back(axis).and_then(|dim| dim.size());
        size.map(|size| size as i64).ok_or_else(|| OpError::Unknown(format!("the shape of input {slot}")))
    }

    fn number(&self, name: &str, default: f64) -> f64 {
        self.op.float(name).map_or(default, f64::from)
    }

    /// Refuses the inputs from `slot` on, and these flags, which the expansion does not cover.
    fn refuse(&self, slot: usize, flags: &[&str]) -> Result<()> {
        let input = (slot..self.values.len()).find(|&slot| self.given(slot).is_some());
        let flag = flags.iter().find(|flag| self.op.flag(flag));
        match (input, flag) {
            (Some(slot), _) => Err(OpError::Unsupported(format!("input {slot}"))),
            (_, Some(flag)) => Err(OpError::Unsupported(format!("the attribute `{flag}`"))),
            _ => Ok(()),
        }
    }
}

/// The outputs of `call` in `builder`, where its inputs are `values`.
fn build<'b>(call: &Call, builder: &'b Builder, values: Vec<Option<Expr<'b>>>) -> Result<Vec<Expr<'b>>> {
    let row = call.op.kind().row().ok_or(OpError::OtherKind)?;
    let expansion = row.expansion.ok_or(OpError::OtherKind)?;
    // A runtime's own ops gain attributes without a new version.
    if let Some((name, _)) = call.op.attrs().find(|(name, _)| row.attribute(name).is_none()) {
        return Err(OpError::Unsupported(format!("the attribute `{name}`")));
    }
    let outputs = expansion(&Operands { call, values })?;
    match builder.draft.borrow_mut().error.take() {
        Some(Error::Node { cause: cause @ OpError::Unknown(_), .. }) => Err(cause),
        Some(Error::Node { op, cause, .. }) => Err(OpError::Invalid(format!("in its {op}, {cause}"))),
        Some(error) => Err(error.into()),
        None => Ok(outputs),
    }
}

/// The shape rule of every op that has an expansion.
pub(super) fn expands(call: &Call) -> Result<Vec<Fact>> {
    let builder = Builder::with_opset(call.opset);
    let input = |fact: &Fact| builder.add_value(Role::Input, fact.clone(), None, "input");
    let outputs = build(call, &builder, call.inputs.iter().map(|fact| fact.map(input)).collect())?;
    Ok(outputs.into_iter().map(|output| output.fact().without_contents()).collect())
}

/// Fills `patch` so that it replaces `node` by its expansion, which may hold further ops that have one.
pub fn expand(node: Node, patch: &Patch) -> Result<()> {
    let outputs = build(&node.call(), patch, patch.inputs_of(node))?;
    if let Some(slot) = (outputs.len()..node.outputs().len()).find(|&slot| node.output(slot).is_some()) {
        return Err(OpError::Unsupported(format!("output {slot}")));
    }
    // An input that is passed on gets a node of its own, so that the output's name stays.
    let is_input = |output: Expr| node.inputs().flatten().any(|input| input.id() == output.id());
    let distinct = |output| if is_input(output) { patch.op(OpKind::Identity, [output]) } else { output };
    patch.replace_outputs(node, outputs.into_iter().map(distinct));
    Ok(())
}

/// The expansion of a call whose inputs are constants, as a graph without inputs.
pub fn expanded_call(call: &Call) -> Result<Graph> {
    // Nothing is written, so the opset need not have the ops.
    let mut graph = Builder::with_opset(call.opset).finish()?;
    let patch = Patch::new(&graph);
    let constant = |slot| Some(patch.constant(call.tensor(slot).ok()?.clone()));
    let outputs = build(call, &patch, (0..call.inputs.len()).map(constant).collect())?;
    for (slot, output) in outputs.into_iter().enumerate().take(call.outputs.max(1)) {
        patch.output(&format!("output {slot}"), output);
    }
    graph.apply(patch)?;
    Ok(graph)
}
