//! Raising a graph's opset while every op keeps its meaning.
//!
//! Most new versions of an op only admit more types or attributes. Which attributes became inputs is in the
//! table of ops. Other changes are listed here, by name, since ops that regraft cannot compute must survive too.

mod resize;
mod softmax;

use super::{Evaluator, rewrite_once};
use crate::ops::{self, AttrType};
use crate::{Attr, DType, Error, Expr, Graph, Log, Node, Op, OpKind, Outcome, Patch, Result, Skip, Tensor};

/// The oldest opset whose broadcasting is today's.
const OLDEST: i64 = 7;

/// The newest opset whose changes are listed here.
const NEWEST: i64 = 29;

impl Graph {
    /// Raises each node from the opset that it is `written_in`. After an error the graph is of no use.
    #[doc(hidden)]
    pub fn raise_nodes(
        &mut self,
        to: i64,
        written_in: impl Fn(Node) -> i64,
        evaluator: Option<Evaluator>,
    ) -> Result<Log> {
        let from = self.nodes().map(&written_in).fold(self.opset(), i64::min);
        let refusal = |cause| Error::Opset { from, to, cause };
        if from < to && (from < OLDEST || to > NEWEST) {
            return Err(refusal(format!("only opsets {OLDEST} to {NEWEST} can be converted")));
        }
        // A function's body must stay in step with the model, and its attributes may be any call's.
        if self.opset() < to && self.has_functions() {
            return Err(refusal("it has functions that are overloaded or were not inlined".into()));
        }
        self.set_opset(to);
        let log = rewrite_once(self, "raise-opset", evaluator, |node, patch| {
            raise(node, patch, written_in(node), to)
        })?;
        match log.skipped.first() {
            Some(stuck) => Err(refusal(format!("node `{}`: {}", stuck.node, stuck.reason))),
            None => Ok(log),
        }
    }
}

fn raise(node: Node, patch: &Patch, from: i64, to: i64) -> Outcome {
    if !node.kind().domain().is_empty() {
        return Err(Skip::NoMatch);
    }
    let passes = |version| from < version && version <= to;
    let changed =
        |version| Err(Skip::because(format!("{} changed its meaning in opset {version}", node.kind())));
    if node.kind().has_expansion() && node.kind().row().is_some_and(|row| row.opsets.end <= to) {
        return Ok(ops::expand(node, patch)?);
    }
    let mut new = Raised { patch, op: node.op().clone(), inputs: patch.inputs_of(node) };
    if *node.kind() == OpKind::DFT && passes(20) {
        // The default has changed too, and unlike other lists of axes this input is a scalar.
        new.set_input("axis", 2, Tensor::scalar(node.op().int("axis").unwrap_or(1)));
    }
    for attribute in node.kind().row().map_or(&[][..], |row| row.attributes) {
        if let Some(input) = attribute.input.filter(|input| passes(input.since)) {
            new.make_input(attribute.name, input.slot);
            if attribute.value_type == AttrType::Float {
                new.cast_like_first(node, input.slot)?;
            }
        }
    }
    match node.kind().name() {
        "Softmax" | "LogSoftmax" | "Hardmax" if passes(13) => return softmax::raise(node, patch),
        "ReduceLogSum" if passes(18) => new.make_input("axes", 1),
        "Split" if passes(18) && new.inputs.get(1).is_none_or(Option::is_none) => {
            new.op = new.op.with("num_outputs", node.outputs().len() as i64);
        }
        "Dropout" if passes(10) && node.output(1).is_some_and(|mask| mask.uses() > 0) => return changed(10),
        "Dropout" if passes(10) && node.output(1).is_some() => {
            // The mask has become a boolean, so it goes.
            let op = if passes(12) { new.op.without("ratio") } else { new.op };
            patch.replace_outputs(node, [patch.rebuild(node, op, new.inputs)]);
            return Ok(());
        }
        "Dropout" if passes(12) => new.op = new.op.without("ratio"),
        "BatchNormalization" if passes(14) && node.outputs().len() > 1 => return changed(14),
        "BatchNormalization" if passes(9) && node.op().int("spatial") == Some(0) => return changed(9),
        "BatchNormalization" if passes(9) => new.op = new.op.without("spatial"),
        "Scatter" if passes(11) => new.rename("ScatterElements"),
        "Upsample" | "Resize" if from < 11 && to >= 11 => return resize::raise_to_11(node, new),
        "Upsample" if passes(10) => new.rename("Resize"),
        "Resize" if passes(13) => return resize::raise_to_13(node, new),
        "RoiAlign" if passes(16) => {
            new.op = new.op.with("coordinate_transformation_mode", "output_half_pixel")
        }
        "GridSample" if passes(20) => {
            new.op =
                new.op.with("mode", node.op().string("mode").unwrap_or("bilinear").trim_start_matches("bi"));
        }
        "Scan" if passes(9) => return changed(9),
        "HammingWindow" if passes(29) => {
            new.op = new.op.with("alpha", 25f32 / 46.0).with("beta", 21f32 / 46.0)
        }
        "MeanVarianceNormalization" if passes(9) && node.op().int("normalize_variance") == Some(0) => {
            return changed(9);
        }
        "MeanVarianceNormalization" if passes(9) => {
            let across = node.op().int("across_channels").is_some_and(|across| across != 0);
            new.op = Op::new(node.kind().clone())
                .with("axes", if across { &[0, 1, 2, 3][..] } else { &[0, 2, 3] });
        }
        "GroupNormalization" if passes(21) => return raise_group_norm(node, patch),
        _ => {}
    }
    if new.op == *node.op() && new.inputs.len() == node.inputs().len() {
        return Err(Skip::NoMatch);
    }
    patch.redefine(node, new.op, new.inputs);
    Ok(())
}

/// Before opset 21 the scale and the bias had one element for each group, and now for each channel.
fn raise_group_norm(node: Node, patch: &Patch) -> Outcome {
    let size = |slot, axis: usize| node.input(slot)?.fact().shape()?.get(axis)?.size();
    let sizes = size(0, 1).zip(size(1, 0)).filter(|&(channels, given)| (1..=channels).contains(&given));
    let (channels, given) = sizes.ok_or_else(|| Skip::because("its number of channels is not known"))?;
    if channels == given {
        return Err(Skip::NoMatch);
    }
    let shape = Tensor::vector([given, channels / given].map(|size| size as i64));
    let spread = |slot| {
        let column = patch.input_of(node, slot)?.reshape(&[-1, 1]);
        Ok::<_, Skip>(column.apply_with(OpKind::Expand, shape.clone()).reshape(&[-1]))
    };
    patch.redefine(node, node.op().clone(), [patch.input_of(node, 0)?, spread(1)?, spread(2)?]);
    Ok(())
}

/// A node on its way to a newer form.
struct Raised<'p> {
    patch: &'p Patch,
    op: Op,
    inputs: Vec<Option<Expr<'p>>>,
}

impl<'p> Raised<'p> {
    fn make_input(&mut self, name: &str, slot: usize) {
        let tensor = match self.op.attr(name) {
            Some(Attr::Int(value)) => Tensor::vector([*value]),
            Some(Attr::Ints(values)) => Tensor::vector(values.clone()),
            Some(Attr::Floats(values)) => Tensor::vector(values.clone()),
            Some(Attr::Float(value)) => Tensor::scalar(*value),
            _ => return,
        };
        self.set_input(name, slot, tensor);
    }

    fn set_input(&mut self, name: &str, slot: usize, tensor: Tensor) {
        self.inputs.resize(self.inputs.len().max(slot + 1), None);
        self.inputs[slot] = Some(self.patch.constant(tensor));
        self.op = self.op.clone().without(name);
    }

    /// A float attribute is always an f32, but as an input it must have the type of the first input.
    fn cast_like_first(&mut self, node: Node, slot: usize) -> Outcome {
        let (first, graph) = (self.patch.input_of(node, 0)?, node.graph());
        let Some(Some(input)) = self.inputs.get_mut(slot) else { return Ok(()) };
        let is_other_float = |dtype: DType| dtype.is_float() && dtype != DType::F32;
        *input = match first.dtype() {
            // It comes from an unknown op, which is taken to make no type that the rest of the graph lacks.
            DType::Unknown if !graph.values().any(|value| is_other_float(value.fact().dtype())) => *input,
            DType::Unknown if graph.opset() >= 15 => input.apply_with(OpKind::CastLike, first),
            DType::Unknown => {
                return Err(Skip::because("below opset 15, the type of its input must be known"));
            }
            dtype => input.cast(dtype),
        };
        Ok(())
    }

    fn rename(&mut self, name: &str) {
        self.op = self.op.clone().with_kind(OpKind::parse("", name));
    }
}
