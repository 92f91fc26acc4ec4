//! Moving scale between an activation and the weights that read it.
//!
//! An activation has one grid, so a channel of small values gets few levels. Dividing each channel by a
//! factor, and multiplying the weights that read it by the same, evens them out and changes no result.

use regraft_graph::ops::Gemm;
use regraft_graph::{DType, Graph, Node, NodeId, OpKind, Patch, ScopeId, Tensor, Value, ValueId};

use crate::{Layer, Result, Target};

/// An activation whose channels can be scaled one by one, as SmoothQuant does.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EqualizingSite {
    /// The activation.
    pub value: ValueId,
    /// How many of its axes follow that of the channels.
    pub trailing: usize,
    /// The layers that read it.
    pub layers: Vec<NodeId>,
    /// The constants before it that take the division. Without any, a Mul is added.
    sources: Vec<Scalable>,
}

/// A constant input of a node, which can take a factor for each channel.
#[derive(Clone, Copy, Debug)]
struct Scalable {
    node: NodeId,
    slot: usize,
    /// How many of its axes follow that of the channels.
    trailing: usize,
}

impl EqualizingSite {
    /// Every site of a float graph, in order.
    pub fn all(graph: &Graph, target: &dyn Target) -> Vec<Self> {
        let layers = Layer::all(graph).filter(|layer| layer.node.scope() == ScopeId::MAIN);
        layers
            .filter_map(|layer| Self::before(&layer, target).filter(|site| site.layers[0] == layer.node.id()))
            .collect()
    }

    fn before(layer: &Layer, target: &dyn Target) -> Option<Self> {
        let (value, trailing) = (layer.input, trailing_axes(layer)?);
        let layers: Vec<_> = value.consumers().filter_map(|node| Layer::of(node).ok()).collect();
        layers.iter().all(|other| trailing_axes(other) == Some(trailing)).then_some(())?;
        let sources = sources(value, trailing).filter(|_| value.uses() == layers.len());
        if sources.is_none() && target.rounds_at_source(value) {
            return None;
        }
        let layers = layers.iter().map(|layer| layer.node.id()).collect();
        Some(Self { value: value.id(), trailing, layers, sources: sources.unwrap_or_default() })
    }

    /// Whether scaling adds no node.
    pub fn is_free(&self) -> bool {
        !self.sources.is_empty()
    }

    /// Divides each channel by its factor, which must be positive.
    pub fn scale(&self, graph: &mut Graph, factors: &[f32]) -> Result<()> {
        let value = graph.value(self.value)?;
        let patch = Patch::beside(value).evaluating(regraft_runtime::evaluate);
        let multiply = |node: Node, slot: usize, by: Tensor| -> Result<()> {
            let old = patch.input_of(node, slot).map_err(|cause| node.error(cause))?;
            patch.rewire(node, slot, (old * by).named(node.input(slot).map_or("", Value::name)));
            Ok(())
        };
        let inverse = |trailing| Tensor::from_fn(&padded(&[factors.len()], trailing), |c| factors[c].recip());
        for &Scalable { node, slot, trailing } in &self.sources {
            multiply(graph.node(node)?, slot, inverse(trailing))?;
        }
        let evened = (!self.is_free())
            .then(|| (patch.value(value) * inverse(self.trailing)).named(&format!("{}/even", value.name())));
        for &node in &self.layers {
            let node = graph.node(node)?;
            let Ok(layer) = Layer::of(node) else { continue };
            multiply(node, 1, by_input(&layer, factors))?;
            if let Some(evened) = evened {
                patch.rewire(node, 0, evened);
            }
        }
        Ok(graph.apply(patch)?)
    }
}

/// How many axes of a layer's input follow its channels, if its weight can be scaled along them.
fn trailing_axes(layer: &Layer) -> Option<usize> {
    // A shared weight is to stay shared.
    constant(layer.node, 1).filter(|_| layer.weight.uses() == 1 && layer.node.scope() == ScopeId::MAIN)?;
    match layer.node.kind() {
        OpKind::Conv => Some(layer.shape.len() - 2),
        OpKind::Gemm if !layer.node.view::<Gemm>().ok()?.trans_a => Some(0),
        OpKind::MatMul if layer.shape.len() == 2 => Some(0),
        _ => None,
    }
}

fn constant(node: Node<'_>, slot: usize) -> Option<&Tensor> {
    node.input(slot).filter(|input| input.fact().dtype() == DType::F32)?.constant()
}

/// The constants that together scale `value`, through ops that commute with a positive factor.
fn sources(mut value: Value, trailing: usize) -> Option<Vec<Scalable>> {
    use OpKind::*;
    let mut sources = Vec::new();
    loop {
        let node = value.producer()?;
        let source =
            |slot, trailing| constant(node, slot).map(|_| Scalable { node: node.id(), slot, trailing });
        let operand = (0..2).find(|&slot| constant(node, slot).is_some());
        let mut from = 0;
        match (node.kind(), operand) {
            (Relu | LeakyRelu, _) => {}
            (MaxPool | AveragePool | GlobalAveragePool, _) if trailing > 0 => {}
            (Add, Some(slot)) => {
                sources.push(source(slot, trailing)?);
                from = 1 - slot;
            }
            // A single number may be part of a pattern that the runtime fuses, such as Gelu.
            (Mul, Some(slot)) if constant(node, slot)?.len() > 1 => {
                sources.push(source(slot, trailing)?);
                return Some(sources);
            }
            (kind, _) => {
                let in_weight = match Layer::of(node) {
                    Ok(layer) if trailing_axes(&layer)? == trailing => {
                        layer.shape.len() - 1 - layer.output_axis
                    }
                    _ if *kind == LayerNormalization && trailing == 0 => 0,
                    _ => return None,
                };
                sources.push(source(1, in_weight)?);
                if node.input(2).is_some() {
                    sources.push(source(2, 0)?);
                }
                return Some(sources);
            }
        }
        // What is broadcast along the channels has none of its own to scale.
        let channels = |value: Value| value.fact().shape()?.iter().rev().nth(trailing)?.size();
        value = node.input(from).filter(|&input| input.uses() == 1 && channels(input) != Some(1))?;
    }
}

/// The factors of a layer's input channels, in a shape that multiplies its weight.
fn by_input(layer: &Layer, factors: &[f32]) -> Tensor {
    let trailing = layer.shape.len() - 1 - layer.input_axis;
    if layer.groups == 1 {
        return Tensor::from_fn(&padded(&[factors.len()], trailing), |c| factors[c]);
    }
    let (inputs, per_group) = (layer.shape[1], layer.shape[0] / layer.groups);
    Tensor::from_fn(&padded(&layer.shape[..2], trailing), |i| {
        factors[i / inputs / per_group * inputs + i % inputs]
    })
}

fn padded(shape: &[usize], ones: usize) -> Vec<usize> {
    [shape, &vec![1; ones]].concat()
}
