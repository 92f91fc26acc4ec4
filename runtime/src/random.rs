//! Made-up inputs, for checking a graph when no data is at hand, and seeds for its random ops.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use regraft_graph::ops::Class;
use regraft_graph::{Fact, Graph, Node, Patch, Tensor, Value};

use crate::{Error, Result, Tensors, checked_shape};

/// The size of an open axis other than the first. Networks that halve their input five times accept it.
const OPEN_SIZE: usize = 64;

/// Seeded inputs for `graph`, with `batch` as the size of an open first axis.
///
/// Floats are uniform in (-1, 1). Integers and booleans are 0 or 1, which suits indices and masks alike.
pub fn random_inputs(graph: &Graph, batch: usize, seed: u64) -> Result<Tensors> {
    random_inputs_sized(graph, batch, |_| OPEN_SIZE, seed)
}

/// As [`random_inputs`], with the `size` of each other open axis by its place. A name keeps its first size.
#[doc(hidden)]
pub fn random_inputs_sized(
    graph: &Graph,
    batch: usize,
    size: impl Fn(usize) -> usize,
    seed: u64,
) -> Result<Tensors> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let needed = || graph.inputs().filter(|input| input.stored().is_none());
    let batch_names = needed().filter_map(|input| input.fact().shape()?.first()?.name());
    let mut named: HashMap<String, usize> = batch_names.map(|name| (name.to_owned(), batch)).collect();

    let mut make_up = |input: Value| {
        let (dtype, dims) = (input.fact().dtype(), input.fact().shape()?);
        let sizes = dims.iter().enumerate().map(|(axis, dim)| {
            let open = if axis == 0 { batch } else { size(axis) };
            match dim.name() {
                Some(name) => *named.entry(name.to_owned()).or_insert(open),
                None => dim.size().unwrap_or(open),
            }
        });
        let shape = checked_shape(&Fact::new(dtype, sizes)).ok()?;
        let tensor = match dtype.is_float() {
            true => uniform(&shape, &mut rng),
            false => Tensor::from_fn(&shape, |_| rng.random::<bool>()),
        };
        tensor.cast(dtype).ok()
    };
    let mut inputs = Tensors::new();
    for input in needed() {
        let refusal = || Error::Unguessable { name: input.name().to_owned(), fact: input.fact().to_string() };
        inputs.insert(input.name().to_owned(), make_up(input).ok_or_else(refusal)?);
    }
    Ok(inputs)
}

pub(crate) fn uniform(shape: &[usize], rng: &mut Xoshiro256PlusPlus) -> Tensor {
    Tensor::from_fn(shape, |_| rng.random_range(-1f32..1.0))
}

/// Gives each random op that has no seed one from its node's label, which rewrites keep.
///
/// So a graph draws the same numbers before and after a rewrite, and two of its nodes draw different ones.
pub(crate) fn seed_nodes(graph: &mut Graph) {
    let is_unseeded = |node: &Node| node.kind().class() == Class::Random && node.op().attr("seed").is_none();
    for id in graph.nodes().filter(is_unseeded).map(Node::id).collect::<Vec<_>>() {
        let Ok(node) = graph.node(id) else { continue };
        let (patch, seed) = (Patch::at(node), FixedState::default().hash_one(node.label()) as f32);
        patch.redefine(node, node.op().clone().with("seed", seed), patch.inputs_of(node));
        // A malformed node is reported if it is run.
        _ = graph.apply(patch);
    }
}
