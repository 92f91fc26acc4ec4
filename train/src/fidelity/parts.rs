//! What a model's outputs are made of: the parts that a final Concat joins, and which of them are scores.

use std::collections::HashMap;

use regraft_graph::ops::{Class, Softmax};
use regraft_graph::{Expr, Graph, Node, OpKind, Patch, Tensor, Value, ValueId};
use regraft_runtime::{Interpreter, Tensors};

use crate::Result;

/// The collection that holds, for each output with parts, the index of the part that each element is from.
const INDICES: &str = "regraft/parts";

/// No more nodes than this lie between an output and one of its parts.
const MOST_STEPS: usize = 32;

/// Nothing in a graph tells logits from a regression's numbers, so an output's name has a say.
const NO_SCORES: [&str; 12] = [
    "box", "loc", "coord", "landmark", "keypoint", "offset", "regress", "embed", "feature", "hidden",
    "state", "present",
];
const SCORES: [&str; 5] = ["logit", "score", "prob", "class", "conf"];

/// A model that can tell, for each element of its outputs, which part that is from.
pub(crate) struct Parts {
    pub interpreter: Interpreter,
    pub(super) outputs: Vec<OutputParts>,
}

#[derive(Clone)]
pub(super) struct OutputParts {
    pub name: String,
    /// Just one if no Concat makes the output.
    pub parts: Vec<Part>,
    /// The axis of the Softmax that gives it, if one does.
    pub softmax_axis: Option<usize>,
    /// The name of the value that has its elements' parts, if it has several.
    indices: Option<String>,
}

#[derive(Clone)]
pub(super) struct Part {
    pub name: String,
    pub ending: Ending,
}

/// What the last op that computes anything makes of a value.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    /// Scores that compete: a Softmax's, or a layer's logits.
    Scores,
    /// Probabilities that each stand alone.
    Sigmoid,
    Other,
}

impl Parts {
    pub fn of(model: &Graph) -> Result<Self> {
        let (patch, mut outputs) = (Patch::new(model), Vec::new());
        let mut joined = Vec::new();
        for output in model.outputs() {
            let has_word =
                |words: &[&str]| words.iter().any(|word| output.name.to_lowercase().contains(word));
            let layers =
                if has_word(&NO_SCORES) && !has_word(&SCORES) { Ending::Other } else { Ending::Scores };
            let mut tracer = Tracer { patch: &patch, layers, parts: Vec::new(), traced: HashMap::new() };
            let indices = tracer.indices(output.value, None, MOST_STEPS);
            if let [only] = &mut tracer.parts[..]
                && only.ending == Ending::Other
                && has_word(&SCORES)
                && !has_word(&NO_SCORES)
            {
                only.ending = Ending::Scores;
            }
            if tracer.parts.len() > 1 {
                patch.collect(INDICES, indices);
                joined.push(outputs.len());
            }
            let softmax = output.value.producer().and_then(|node| node.view::<Softmax>().ok());
            let softmax_axis = softmax.and_then(|softmax| softmax.axes.last().copied());
            outputs.push(OutputParts {
                name: output.name.to_owned(),
                parts: tracer.parts,
                softmax_axis,
                indices: None,
            });
        }
        let mut graph = model.copy();
        if !joined.is_empty() {
            graph.apply(patch)?;
        }
        for (at, indices) in joined.into_iter().zip(graph.collection(INDICES)) {
            outputs[at].indices = Some(indices.name().to_owned());
        }
        Ok(Self { interpreter: Interpreter::lean(&graph), outputs })
    }

    /// The number of parts of each output, in order.
    pub fn counts(&self) -> Vec<usize> {
        self.outputs.iter().map(|output| output.parts.len()).collect()
    }

    /// The outputs by name, and for each in order what [`part_at`] takes.
    pub fn run(&self, inputs: &Tensors) -> Result<(Tensors, Vec<Tensor>)> {
        let names = self.outputs.iter().flat_map(|output| [Some(&output.name), output.indices.as_ref()]);
        let mut fetched = self.interpreter.fetch(inputs, &Vec::from_iter(names.flatten()))?;
        let indices = self.outputs.iter().map(|output| {
            let indices = output.indices.as_ref().and_then(|name| fetched.remove(name));
            indices.unwrap_or_else(|| Tensor::vector([0f32; 0]))
        });
        let indices = indices.collect();
        Ok((fetched, indices))
    }
}

/// The part of the element at this position. An output of one part has no indices.
pub(crate) fn part_at(indices: &[f32], position: usize) -> usize {
    indices.get(position).map_or(0, |&index| index as usize)
}

/// Walks back from one output.
struct Tracer<'p> {
    patch: &'p Patch,
    /// What a layer's result counts as.
    layers: Ending,
    parts: Vec<Part>,
    traced: HashMap<ValueId, Expr<'p>>,
}

impl<'p> Tracer<'p> {
    /// In the shape of `value`, the part of each element. `later` is the ending of the ops after it, if they compute.
    fn indices(&mut self, value: Value, later: Option<Ending>, steps: usize) -> Expr<'p> {
        if let Some(&indices) = self.traced.get(&value.id()) {
            return indices;
        }
        let patch = self.patch;
        let in_shape = |indices: Expr<'p>| indices.apply_with(OpKind::Expand, patch.value(value).shape());
        let indices = match value.producer().filter(|_| comes_from_concat(value, steps)) {
            Some(node) if *node.kind() == OpKind::Concat => {
                let inputs = node.inputs().flatten().map(|input| self.indices(input, later, steps - 1));
                patch.op(node.op().clone(), inputs.collect::<Vec<_>>())
            }
            Some(node) if let Some(source) = source(node) => {
                let indices = self.indices(source, later.or(self.ending_of(node)), steps - 1);
                let mut inputs = patch.inputs_of(node);
                inputs[0] = Some(indices);
                if moves(node) { patch.op(node.op().clone(), inputs) } else { in_shape(indices) }
            }
            _ => {
                let index = patch.constant(Tensor::scalar(self.parts.len() as f32));
                let ending = later.unwrap_or_else(|| self.ending(value));
                self.parts.push(Part { name: value.name().to_owned(), ending });
                in_shape(index)
            }
        };
        self.traced.insert(value.id(), indices);
        indices
    }

    fn ending(&self, value: Value) -> Ending {
        let nodes =
            std::iter::successors(value.producer(), |&node| source(node).or(node.input(0))?.producer());
        nodes.take(MOST_STEPS).find_map(|node| self.ending_of(node)).unwrap_or(Ending::Other)
    }

    /// None for a node that leaves scores scores.
    fn ending_of(&self, node: Node) -> Option<Ending> {
        use OpKind::*;
        match node.kind() {
            Softmax | LogSoftmax => Some(Ending::Scores),
            Sigmoid => Some(Ending::Sigmoid),
            Conv | Gemm | MatMul | Einsum => Some(self.layers),
            // A subgraph or a function is not looked into.
            If | Other { .. } => Some(self.layers),
            Identity | Add | Cast | Dropout | Log | BatchNormalization | GlobalAveragePool
            | GlobalMaxPool | AveragePool | ReduceMean | QuantizeLinear | DequantizeLinear => None,
            _ if moves(node) || (node.kind().class() == Class::Broadcast && source(node).is_some()) => None,
            _ => Some(Ending::Other),
        }
    }
}

fn comes_from_concat(value: Value, steps: usize) -> bool {
    let mut nodes = std::iter::successors(value.producer(), |&node| source(node)?.producer()).take(steps);
    value.fact().dtype().is_float() && nodes.any(|node| *node.kind() == OpKind::Concat)
}

/// The input from whose elements a node makes its own, one for one.
fn source(node: Node<'_>) -> Option<Value<'_>> {
    let is_fixed = |input: &Value| input.constant().is_some() || input.stored().is_some();
    match node.kind().class() {
        Class::Broadcast => {
            let mut varying = node.inputs().flatten().filter(|input| !is_fixed(input));
            let rank = node.output(0)?.fact().rank();
            varying.next().filter(|input| varying.next().is_none() && input.fact().rank() == rank)
        }
        Class::Unary => node.input(0),
        _ => node.input(0).filter(|_| moves(node) || node.view::<Softmax>().is_ok()),
    }
}

fn moves(node: Node) -> bool {
    matches!(node.kind().class(), Class::Move | Class::Reshape) && *node.kind() != OpKind::Pad
}
