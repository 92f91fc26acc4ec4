//! Finding the weights whose levels fit signed bytes, with zero points of 0.

use regraft_graph::ops::{FakeQuant, Grid, Quantize, Rounding};
use regraft_graph::{DType, OpKind, Tensor, Value};

use super::stored::turned;

/// Such a weight, as its quantizer is given it.
pub(crate) struct ByteLevels<'g> {
    /// The integers, or the floats that are yet to be rounded.
    pub source: Value<'g>,
    rounding: Option<(FakeQuant, Vec<Grid>)>,
    /// One for all, or one for each index of `axis`.
    pub scales: Vec<f32>,
    pub axis: Option<usize>,
    /// Whether the weight is the transpose of that.
    pub is_turned: bool,
}

impl<'g> ByteLevels<'g> {
    pub fn of(weight: Value<'g>) -> Option<Self> {
        if let Some(source) = turned(weight) {
            return Self::of(source).map(|own| Self { is_turned: !own.is_turned, ..own });
        }
        let node = weight.producer().filter(|_| weight.fact().dtype() == DType::F32)?;
        let (source, constant) = (node.input(0)?, |slot| node.input(slot)?.constant());
        let (axis, scales, rounding) = match node.view::<FakeQuant>() {
            Ok(settings @ FakeQuant { bits: ..=8, block: None, rounding: Rounding::HalfEven, .. }) => {
                let grids = settings.grids(constant(1)?, constant(2)?).ok()?;
                let fits =
                    |own: &Grid| own.zero_point - own.min <= 128.0 && own.max - own.zero_point <= 127.0;
                grids.iter().all(fits).then_some(())?;
                (settings.axis, Vec::from_iter(grids.iter().map(|own| own.scale)), Some((settings, grids)))
            }
            _ => {
                let view =
                    node.view::<Quantize>().ok().filter(|_| *node.kind() == OpKind::DequantizeLinear)?;
                let is_zero = |all: &Tensor| all.count_zeros().is_ok_and(|zeros| zeros == all.len());
                let is_signed = matches!(source.fact().dtype(), DType::I8 | DType::I4);
                let fits =
                    is_signed && view.block.is_none() && (node.input(2).is_none() || is_zero(constant(2)?));
                (view.axis, constant(1).filter(|_| fits)?.as_slice().ok()?.to_vec(), None)
            }
        };
        let are_usual = scales.iter().all(|own| *own == 0.0 || own.is_normal());
        are_usual.then_some(Self { source, rounding, scales, axis, is_turned: false })
    }

    /// What tells it from other weights with the same source.
    pub fn form(&self) -> Vec<usize> {
        let grids = self.rounding.iter().flat_map(|(_, grids)| grids);
        let bounds = grids.flat_map(|own| [own.min - own.zero_point, own.max - own.zero_point]);
        self.scales.iter().copied().chain(bounds).map(|x| x.to_bits() as usize).collect()
    }

    /// The levels, given the tensor of the source.
    pub fn bytes(&self, source: &Tensor) -> Vec<i8> {
        let level = |x, grid: &Grid| (grid.level(x, Rounding::HalfEven) - grid.zero_point) as i8;
        let levels = match &self.rounding {
            Some((own, grids)) => {
                source.floats_once(0..source.len()).map(|x| own.map(source.shape(), &x, grids, level))
            }
            None => source.cast(DType::I8).and_then(|levels| Ok(levels.as_slice()?.to_vec())),
        };
        levels.expect("`of` saw the types")
    }
}
