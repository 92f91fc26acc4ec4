//! Finding the values that lie on a grid of 8 bits, whether by a pair of quantizers or by a FakeQuant.

use regraft_graph::ops::{FakeQuant, Rounding};
use regraft_graph::{DType, Node, OpKind, Value};
use regraft_kernels::ByteGrid;

/// An activation that is `source`, rounded to a grid of 256 levels.
#[derive(Clone, Copy)]
pub(crate) struct Rounded<'g> {
    pub value: Value<'g>,
    pub source: Value<'g>,
    /// The node that reads `source`.
    pub quantizer: Node<'g>,
    /// The integers between a pair of quantizers, or else `value`.
    pub levels: Value<'g>,
    /// None if it follows from the source's range in each run.
    pub grid: Option<ByteGrid>,
}

impl<'g> Rounded<'g> {
    pub fn of(value: Value<'g>) -> Option<Self> {
        let node = value.producer().filter(|_| value.fact().dtype() == DType::F32)?;
        if *node.kind() == OpKind::FakeQuant {
            let settings = node.view::<FakeQuant>().ok().filter(|own| own.bits == 8 && !own.narrow_range)?;
            let grid =
                settings.grid(scalar(node, 1)?, scalar(node, 2)?).ok().filter(|own| own.scale.is_normal())?;
            let grid = ByteGrid { scale: grid.scale, zero_point: grid.zero_point as u8 };
            let rounded =
                Self { value, source: node.input(0)?, quantizer: node, levels: value, grid: Some(grid) };
            return (settings.rounding == Rounding::HalfEven).then_some(rounded);
        }
        let levels = node.input(0).filter(|_| *node.kind() == OpKind::DequantizeLinear)?;
        let quantizer = levels.producer()?;
        let grid = match quantizer.kind() {
            OpKind::QuantizeLinear => {
                Some(grid(quantizer, levels).filter(|&own| Some(own) == grid(node, levels))?)
            }
            OpKind::DynamicQuantizeLinear if node.inputs().eq(quantizer.outputs()) => None,
            _ => return None,
        };
        let source = quantizer.input(0).filter(|source| source.fact().dtype() == DType::F32)?;
        Some(Self { value, source, quantizer, levels, grid })
    }
}

fn scalar(node: Node, slot: usize) -> Option<f32> {
    Some(node.input(slot)?.constant()?.item().ok()? as f32)
}

/// Signed levels are taken as the unsigned ones that are larger by 128.
fn grid(quantizer: Node, levels: Value) -> Option<ByteGrid> {
    let (least, _) = levels.fact().dtype().int_range().filter(|_| levels.fact().dtype().bits() == 8)?;
    let zero_point = if quantizer.input(2).is_some() { scalar(quantizer, 2)? } else { 0.0 };
    let scale = scalar(quantizer, 1).filter(|scale| scale.is_normal() && *scale > 0.0)?;
    Some(ByteGrid { scale, zero_point: (zero_point - least as f32) as u8 })
}
