//! FakeQuant as QuantizeLinear and DequantizeLinear.

use regraft_graph::ops::{FakeQuant, Grid};
use regraft_graph::{DType, Expr, Node, Op, OpKind, Outcome, Patch, Skip, Tensor, Value};

use super::bias::Bias;
use crate::Target;
use crate::quantize::{EXPAND, is_expanded_on_loading};

/// Scales must be positive, and the product of two must be a normal f32.
pub(super) const LEAST_SCALE: f32 = 1e-18;

/// The opset that a quantizer needs: 13 for scales by channel, 21 for blocks and for 4 and 16 bits.
pub(super) fn opset(node: Node, target: &dyn Target) -> Option<i64> {
    let quantizer = StaticQuantizer::of(node, target).ok()?;
    Some(if quantizer.storage(false).0 == DType::U8 && quantizer.settings.block.is_none() { 13 } else { 21 })
}

/// A FakeQuant whose range is constant.
pub(super) struct StaticQuantizer<'g> {
    input: Value<'g>,
    pub output: Value<'g>,
    pub settings: FakeQuant,
    pub grids: Vec<Grid>,
    /// The shape in which the grids lie.
    shape: Vec<usize>,
    /// The unsigned and the signed type that hold its levels.
    types: [DType; 2],
}

impl<'g> StaticQuantizer<'g> {
    pub fn of(node: Node<'g>, target: &dyn Target) -> Outcome<Self> {
        let (settings, call) = (node.view::<FakeQuant>()?, node.call());
        let (input, output) = node.input(0).zip(node.output(0)).ok_or(Skip::NoMatch)?;
        if input.fact().dtype() != DType::F32 {
            return Err(Skip::because(format!("it quantizes {}, not f32", input.fact().dtype())));
        }
        let mut grids = settings.grids(call.tensor(1)?, call.tensor(2)?)?;
        grids.iter_mut().for_each(|grid| grid.scale = grid.scale.max(LEAST_SCALE));
        let shape = settings.axis.map_or(Ok(Vec::new()), |_| call.sizes(1))?;
        let types = target.storage(settings.bits, input.constant().is_some());
        Ok(Self { input, output, settings, grids, shape, types })
    }

    /// The type that holds the levels, and what is taken from each level to fit it.
    fn storage(&self, signed: bool) -> (DType, f32) {
        let [unsigned_type, signed_type] = self.types;
        if signed { (signed_type, (1 << (self.settings.bits - 1)) as f32) } else { (unsigned_type, 0.0) }
    }

    /// The constants `name/scale` and `name/zero_point`.
    fn parameters<'p>(&self, patch: &'p Patch, name: &str, signed: bool) -> Outcome<[Expr<'p>; 2]> {
        let (dtype, offset) = self.storage(signed);
        let scale = Tensor::from_fn(&self.shape, |i| self.grids[i].scale);
        let zero_point = Tensor::from_fn(&self.shape, |i| self.grids[i].zero_point - offset).cast(dtype)?;
        Ok(patch.scope(name, || {
            [patch.constant(scale).named("scale"), patch.constant(zero_point).named("zero_point")]
        }))
    }

    fn op(&self, kind: OpKind) -> Op {
        let mut op = Op::new(kind);
        if let Some(axis) = self.settings.axis {
            op = op.with("axis", axis as i64);
        }
        if let Some(block) = self.settings.block {
            op = op.with("block_size", block as i64);
        }
        op
    }
}

/// Stores a quantized constant as integers, and with it the biases of the layers that it is the weight of.
pub(super) fn store_weight(node: Node, patch: &Patch, target: &dyn Target) -> Outcome {
    let weight = node.input(0).and_then(Value::constant).ok_or(Skip::NoMatch)?;
    let mut quantizer = StaticQuantizer::of(node, target)?;
    let biases: Vec<_> =
        quantizer.output.consumers().filter_map(|layer| Bias::of(layer, &quantizer, target)).collect();
    biases.iter().for_each(|bias| bias.make_room(&mut quantizer.grids));

    let (dtype, offset) = quantizer.storage(true);
    let (settings, floats) = (quantizer.settings, weight.floats_once(0..weight.len())?);
    let level = |x, grid: &Grid| (grid.level(x, settings.rounding) - offset) as i16;
    let levels = settings.map(weight.shape(), &floats, &quantizer.grids, level);
    let levels = match dtype {
        DType::I16 => Tensor::new(weight.shape(), levels)?,
        _ => Tensor::from_fn(weight.shape(), |at| levels[at] as i8).cast(dtype)?,
    };

    let name = quantizer.input.name().trim_end_matches("/folded");
    let [scale, zero_point] = quantizer.parameters(patch, name, true)?;
    let stored = patch.constant(levels).named(name);
    let mut op = quantizer.op(OpKind::DequantizeLinear);
    if is_expanded_on_loading(node) {
        op = op.with(EXPAND, true);
    }
    let dequantized = patch.op(op, [stored, scale, zero_point]);
    biases.iter().for_each(|bias| bias.store(patch, &quantizer.grids));
    patch.replace(quantizer.output, dequantized.named(&format!("{name}/dequantized")));
    Ok(())
}

/// Turns the FakeQuant of a computed value into a QuantizeLinear and a DequantizeLinear.
pub(super) fn quantize_activation(node: Node, patch: &Patch, target: &dyn Target) -> Outcome {
    if is_dynamic(node) {
        let parts = patch.op_with_outputs(OpKind::DynamicQuantizeLinear, [patch.input_of(node, 0)?], 3);
        patch.replace(node.output(0).ok_or(Skip::NoMatch)?, patch.op(OpKind::DequantizeLinear, parts));
        return Ok(());
    }
    let quantizer = StaticQuantizer::of(node, target)?;
    let (name, mut x) = (quantizer.input.name(), patch.value(quantizer.input));
    // A narrow range is symmetric, as that of a weight which is computed, or of an activation without a zero point.
    let signed = quantizer.settings.narrow_range;
    // A Clip for the one level that a narrow byte lacks would keep a runtime from moving the quantizer.
    if quantizer.storage(signed).0.bits() != quantizer.settings.bits as usize
        || (signed && quantizer.input.is_static())
    {
        x = clamp_to_grids(x, &quantizer);
    }
    let [scale, zero_point] = quantizer.parameters(patch, name, signed)?;
    let levels = patch
        .op(quantizer.op(OpKind::QuantizeLinear), [x, scale, zero_point])
        .named(&format!("{name}/quantized"));
    patch.replace(
        quantizer.output,
        patch.op(quantizer.op(OpKind::DequantizeLinear), [levels, scale, zero_point]),
    );
    Ok(())
}

/// Whether the FakeQuant `node` rounds to a byte over the range that its input has in each run, and 0.
fn is_dynamic(node: Node) -> bool {
    let is_end = |slot, [with_zero, extreme]: [OpKind; 2]| {
        let bounded = node.input(slot)?.producer().filter(|node| *node.kind() == with_zero)?;
        let reduced = bounded.input(0)?.producer().filter(|node| *node.kind() == extreme)?;
        Some(reduced.input(0) == node.input(0) && bounded.input(1)?.constant()?.item().ok()? == 0.0)
    };
    node.view()
        .is_ok_and(|settings| matches!(settings, FakeQuant { bits: 8, narrow_range: false, axis: None, .. }))
        && is_end(1, [OpKind::Min, OpKind::ReduceMin]) == Some(true)
        && is_end(2, [OpKind::Max, OpKind::ReduceMax]) == Some(true)
}

/// QuantizeLinear saturates at its type's limits, so a grid with fewer levels needs limits of its own.
fn clamp_to_grids<'p>(x: Expr<'p>, quantizer: &StaticQuantizer) -> Expr<'p> {
    let ranges: Vec<_> = quantizer.grids.iter().map(Grid::range).collect();
    let (Some(axis), Some(rank)) = (quantizer.settings.axis, x.fact().rank()) else {
        return x.clip(ranges[0].0.into(), ranges[0].1.into());
    };
    let shape: Vec<_> = (axis..rank).map(|each| if each == axis { ranges.len() } else { 1 }).collect();
    x.max(Tensor::from_fn(&shape, |i| ranges[i].0)).min(Tensor::from_fn(&shape, |i| ranges[i].1))
}
