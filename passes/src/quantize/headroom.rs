//! Widening the grids of weights until the target's integer kernels cannot saturate.

use regraft_graph::ops::FakeQuant;
use regraft_graph::{Graph, Log, Node, OpKind, Outcome, Skip, Tensor};
use regraft_runtime::{Interpreter, Tensors};

use crate::{Layer, Result, Target, behind, rewrite_once};

/// Gives each symmetric 8-bit weight of a layer with an 8-bit input the ranges that `target` asks for.
///
/// The ranges become constants, so the weights must have done learning.
pub fn leave_headroom(graph: &mut Graph, target: &dyn Target) -> Result<Log> {
    let mut interpreter = None;
    rewrite_once(graph, "leave-headroom", |node, patch| {
        let layer = Layer::of(node).map_err(|_| Skip::NoMatch)?;
        let quantizer =
            layer.quantizer().filter(|&quantizer| is_byte(quantizer, true)).ok_or(Skip::NoMatch)?;
        let input = behind(layer.input, |kind| *kind == OpKind::Switch);
        input.producer().filter(|&quantizer| is_byte(quantizer, false)).ok_or(Skip::NoMatch)?;

        let [weight, min, max] = [0, 1, 2].map(|slot| {
            let value = quantizer.input(slot)?;
            value.constant().cloned().or_else(|| {
                let interpreter = interpreter.get_or_insert_with(|| Interpreter::new(node.graph()));
                interpreter.fetch(&Tensors::new(), &[value.name()]).ok()?.into_values().next()
            })
        });
        let (Some(weight), Some(min), Some(max)) = (weight, min, max) else { return Err(Skip::NoMatch) };
        let max = widened(&layer, &weight, [&min, &max], target)?;
        let max = patch.constant(max);
        for (slot, end) in [(1, -max), (2, max)] {
            patch.rewire(quantizer, slot, end.named(quantizer.input(slot).map_or("", |old| old.name())));
        }
        Ok(())
    })
}

fn is_byte(node: Node, narrow_range: bool) -> bool {
    node.view::<FakeQuant>()
        .is_ok_and(|own| (own.bits, own.narrow_range, own.block) == (8, narrow_range, None))
}

/// The upper ends of a weight's ranges, if they are symmetric and any is too narrow.
fn widened(layer: &Layer, weight: &Tensor, [min, max]: [&Tensor; 2], target: &dyn Target) -> Outcome<Tensor> {
    let (lows, highs) = (min.as_slice::<f32>()?, max.as_slice::<f32>()?);
    // A matrix that is tied to an embedding is transposed after it is rounded.
    let is_transposed = layer.weight.producer().is_some_and(|node| *node.kind() == OpKind::Transpose);
    let stored = weight.view::<f32>()?;
    let least = target.least_ranges(layer, if is_transposed { stored.reversed_axes() } else { stored });
    let least =
        least.filter(|_| lows.iter().zip(highs).all(|(low, high)| -low == *high)).ok_or(Skip::NoMatch)?;
    let mut wider = highs.to_vec();
    for (channel, least) in least.into_iter().enumerate() {
        let high = &mut wider[channel % highs.len()];
        *high = high.max(least);
    }
    if wider == highs { Err(Skip::NoMatch) } else { Ok(Tensor::new(max.shape(), wider)?) }
}
