//! Raising a graph's opset while every op keeps its meaning.
//!
//! Most new versions of an op only admit more types or attributes. Which attributes became inputs is in the
//! table of ops. Other changes are listed here, by name, since ops that regraft cannot compute must survive too.

use super::{Evaluator, rewrite_once};
use crate::ops::AttrType;
use crate::{Attr, Error, Expr, Graph, Log, Node, Op, OpKind, Outcome, Patch, Result, Skip, Tensor};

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
    let mut new = Raised { patch, op: node.op().clone(), inputs: patch.inputs_of(node) };
    for attribute in node.kind().row().map_or(&[][..], |row| row.attributes) {
        if let Some(input) = attribute.input.filter(|input| passes(input.since)) {
            new.make_input(attribute.name, input.slot);
            if attribute.value_type == AttrType::Float {
                new.cast_like_first(input.slot);
            }
        }
    }
    match node.kind().name() {
        "Softmax" | "LogSoftmax" | "Hardmax" if passes(13) => return raise_softmax(node, patch),
        "ReduceLogSum" if passes(18) => new.make_input("axes", 1),
        "Split" if passes(18) && new.inputs.get(1).is_none_or(Option::is_none) => {
            new.op = new.op.with("num_outputs", node.outputs().len() as i64);
        }
        "Dropout" if passes(10) && node.output(1).is_some_and(|mask| mask.uses() > 0) => return changed(10),
        "Dropout" if passes(12) => new.op = new.op.without("ratio"),
        "BatchNormalization" if passes(14) && node.outputs().len() > 1 => return changed(14),
        "BatchNormalization" if passes(9) && node.op().int("spatial") == Some(0) => return changed(9),
        "BatchNormalization" if passes(9) => new.op = new.op.without("spatial"),
        "Scatter" if passes(11) => new.rename("ScatterElements"),
        "Upsample" | "Resize" if from < 11 => new.resize(to)?,
        "Resize"
            if passes(13)
                && node.op().string("coordinate_transformation_mode") == Some("tf_half_pixel_for_nn") =>
        {
            return changed(13);
        }
        "RoiAlign" if passes(16) => {
            new.op = new.op.with("coordinate_transformation_mode", "output_half_pixel")
        }
        "GridSample" if passes(20) => {
            new.op =
                new.op.with("mode", node.op().string("mode").unwrap_or("bilinear").trim_start_matches("bi"));
        }
        "Scan" if passes(9) => return changed(9),
        "DFT" if passes(20) => return changed(20),
        "GroupNormalization" if passes(21) => return raise_group_norm(node, patch),
        _ => {}
    }
    if new.op == *node.op() {
        return Err(Skip::NoMatch);
    }
    patch.redefine(node, new.op, new.inputs);
    Ok(())
}

/// Before opset 13 these ops took all axes from `axis` on as one.
fn raise_softmax(node: Node, patch: &Patch) -> Outcome {
    let (x, output) = (patch.input_of(node, 0)?, node.output(0).ok_or(Skip::NoMatch)?);
    let (axis, along_last) = (node.op().int("axis").unwrap_or(1), node.op().clone().with("axis", -1));
    if axis == -1 || x.fact().rank().is_some_and(|rank| rank as i64 - 1 == axis) {
        patch.redefine(node, along_last, [x]);
    } else {
        let rows = x.apply(Op::new(OpKind::Flatten).with("axis", axis));
        patch.replace(output, patch.rebuild(node, along_last, [rows]).apply_with(OpKind::Reshape, x.shape()));
    }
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
        self.inputs.resize(self.inputs.len().max(slot + 1), None);
        self.inputs[slot] = Some(self.patch.constant(tensor));
        self.op = self.op.clone().without(name);
    }

    /// A float attribute is always an f32, but as an input it must have the type of the first input.
    fn cast_like_first(&mut self, slot: usize) {
        let dtype = self.inputs.first().copied().flatten().map(Expr::dtype).filter(|dtype| dtype.is_float());
        if let (Some(Some(input)), Some(dtype)) = (self.inputs.get_mut(slot), dtype) {
            *input = input.cast(dtype);
        }
    }

    fn rename(&mut self, name: &str) {
        self.op = self.op.clone().with_kind(OpKind::parse("", name));
    }

    fn resize(&mut self, to: i64) -> Outcome {
        let rounding = if to >= 11 { self.old_rounding()? } else { "floor" };
        if to >= 10 {
            self.rename("Resize");
        }
        if to >= 11 {
            self.inputs
                .insert(self.inputs.len().min(1), Some(self.patch.constant(Tensor::vector([0f32; 0]))));
            let op = self.op.clone().with("coordinate_transformation_mode", "asymmetric");
            self.op = op.with("nearest_mode", rounding);
        }
        Ok(())
    }

    /// Before opset 11 the nearest neighbour was the one below when enlarging, and above when shrinking.
    fn old_rounding(&self) -> Outcome<&'static str> {
        if *self.op.kind() == OpKind::Upsample || self.op.string("mode").is_some_and(|mode| mode != "nearest")
        {
            return Ok("floor");
        }
        let scales = self.inputs.get(1).copied().flatten().and_then(Expr::constant);
        match scales.map(|scales| scales.to_floats()).transpose()? {
            Some(scales) if scales.iter().all(|&scale| scale >= 1.0) => Ok("floor"),
            Some(scales) if scales.iter().all(|&scale| scale <= 1.0) => Ok("ceil"),
            _ => Err(Skip::because("from opset 11 on, a Resize cannot round both up and down")),
        }
    }
}
