//! The layers in ops that are no single convolution or matrix product: Einsum and the recurrent ones.

use regraft_graph::ops::{Class, Einsum};
use regraft_graph::{Node, Outcome, Skip};

use super::Layer;

impl<'g> Layer<'g> {
    /// A layer for each weight that `node` reads.
    #[doc(hidden)]
    pub fn within(node: Node<'g>) -> Outcome<Vec<Self>> {
        let layers: Vec<_> = match (node.kind().domain(), node.kind().name()) {
            // Each weight is `[directions, gates × hidden, inputs]`.
            ("", "LSTM" | "GRU" | "RNN") => {
                (1..3).filter_map(|slot| Self::in_slot(node, slot, [2, 1])).collect()
            }
            ("", "Einsum") => (0..2).rev().find_map(|slot| Self::einsum(node, slot)).into_iter().collect(),
            _ => vec![Self::of(node)?],
        };
        if layers.is_empty() { Err(Skip::NoMatch) } else { Ok(layers) }
    }

    /// Whether the node computes nothing but the product with this weight, and a bias, along known axes.
    #[doc(hidden)]
    pub fn is_linear(&self) -> bool {
        self.node.kind().class() == Class::Linear
    }

    fn einsum(node: Node<'g>, slot: usize) -> Option<Self> {
        let Einsum { inputs, output, .. } = node.view().ok().filter(|_| node.inputs().len() == 2)?;
        let (own, other) = (&inputs[slot], &inputs[1 - slot]);
        let summed = own.iter().rposition(|label| other.contains(label) && !output.contains(label))?;
        let made = own.iter().rposition(|label| !other.contains(label) && output.contains(label))?;
        Self::in_slot(node, slot, [summed, made])
    }

    fn in_slot(node: Node<'g>, slot: usize, [input_axis, output_axis]: [usize; 2]) -> Option<Self> {
        let (input, weight) = (node.input(usize::from(slot == 0))?, node.input(slot)?);
        let fits = |shape: &Vec<usize>| shape.len() > input_axis.max(output_axis) && !shape.contains(&0);
        let shape = weight.fact().sizes().filter(|shape| fits(shape) && weight.is_static())?;
        let output = node.outputs().flatten().next()?;
        Some(Self {
            node,
            input,
            weight,
            bias: None,
            output,
            shape,
            input_axis,
            output_axis,
            groups: 1,
            slot,
        })
    }
}
