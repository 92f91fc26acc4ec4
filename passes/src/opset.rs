//! Raising a graph's opset while every op keeps its meaning.
//!
//! Most new versions of an op only admit more types or attributes. Those that do more are listed here, by
//! name, since ops that regraft cannot compute must survive too.

use regraft_graph::{Attr, Expr, Graph, Log, Node, Op, OpKind, Outcome, Patch, Skip, Tensor};

use crate::{Error, Result, rewrite_once};

/// The oldest opset whose broadcasting is today's.
const OLDEST: i64 = 7;

/// The newest opset whose changes are listed here.
const NEWEST: i64 = 23;

/// Raises the graph to at least this version of the standard ops. After an error the graph is as it was.
pub fn raise_opset(graph: &mut Graph, to: i64) -> Result<Log> {
    let from = graph.opset();
    let refusal = |cause| Error::Opset { from, to, cause };
    if from >= to {
        return Ok(Log::default());
    }
    if from < OLDEST || to > NEWEST {
        return Err(refusal(format!("only opsets {OLDEST} to {NEWEST} can be converted")));
    }
    let mut raised = graph.copy();
    raised.set_opset(to);
    let log = rewrite_once(&mut raised, "raise-opset", |node, patch| raise(node, patch, from, to))?;
    if let Some(stuck) = log.skipped.first() {
        return Err(refusal(format!("node `{}`: {}", stuck.node, stuck.reason)));
    }
    *graph = raised;
    Ok(log)
}

fn raise(node: Node, patch: &Patch, from: i64, to: i64) -> Outcome {
    if !node.kind().domain().is_empty() {
        return Err(Skip::NoMatch);
    }
    let passes = |version| from < version && version <= to;
    let changed =
        |version| Err(Skip::because(format!("{} changed its meaning in opset {version}", node.kind())));
    let mut new = Raised { patch, op: node.op().clone(), inputs: patch.inputs_of(node) };
    match node.kind().name() {
        "Softmax" | "LogSoftmax" | "Hardmax" if passes(13) => return raise_softmax(node, patch),
        "Squeeze" | "Unsqueeze" | "ReduceSum" if passes(13) => new.make_input("axes", 1),
        name if name.starts_with("Reduce") && name != "ReduceSum" && passes(18) => new.make_input("axes", 1),
        "Split" => {
            if passes(13) {
                new.make_input("split", 1);
            }
            if passes(18) && new.inputs.get(1).is_none_or(Option::is_none) {
                new.op = new.op.with("num_outputs", node.outputs().len() as i64);
            }
        }
        "Slice" if passes(10) => ["starts", "ends", "axes"]
            .into_iter()
            .zip(1..)
            .for_each(|(name, slot)| new.make_input(name, slot)),
        "TopK" if passes(10) => new.make_input("k", 1),
        "Clip" if passes(11) => new.make_inputs_like_first(&[("min", 1), ("max", 2)]),
        "Pad" if passes(11) => {
            new.make_input("pads", 1);
            new.make_inputs_like_first(&[("value", 2)]);
        }
        "Dropout" if passes(10) && node.output(1).is_some_and(|mask| mask.uses() > 0) => return changed(10),
        "Dropout" if passes(12) => new.op = new.op.without("ratio"),
        "BatchNormalization" if passes(14) && node.outputs().len() > 1 => return changed(14),
        "BatchNormalization" if passes(9) && node.op().int("spatial") == Some(0) => return changed(9),
        "BatchNormalization" if passes(9) => new.op = new.op.without("spatial"),
        "Scatter" if passes(11) => new.rename("ScatterElements"),
        "Upsample" | "Resize" if from < 11 => new.resize(to),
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
        "GroupNormalization" if passes(21) => return changed(21),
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

    /// Turns float attributes into inputs of the first input's type.
    fn make_inputs_like_first(&mut self, attrs: &[(&str, usize)]) {
        let dtype = self.inputs.first().copied().flatten().map(Expr::dtype).filter(|dtype| dtype.is_float());
        for &(name, slot) in attrs {
            self.make_input(name, slot);
            if let (Some(Some(input)), Some(dtype)) = (self.inputs.get_mut(slot), dtype) {
                *input = input.cast(dtype);
            }
        }
    }

    fn rename(&mut self, name: &str) {
        self.op = self.op.clone().with_kind(OpKind::parse("", name));
    }

    fn resize(&mut self, to: i64) {
        if to >= 9 {
            self.make_input("scales", 1);
        }
        if to >= 10 {
            self.rename("Resize");
        }
        if to >= 11 {
            self.inputs
                .insert(self.inputs.len().min(1), Some(self.patch.constant(Tensor::vector([0f32; 0]))));
            self.op = self
                .op
                .clone()
                .with("coordinate_transformation_mode", "asymmetric")
                .with("nearest_mode", "floor");
        }
    }
}
