//! FakeQuant as QuantizeLinear and DequantizeLinear, in the layout that onnxruntime fuses.

use regraft_graph::ops::{FakeQuant, Gemm, Grid};
use regraft_graph::{DType, Expr, Node, Op, OpKind, Outcome, Patch, Skip, Tensor, Value};

use crate::Layer;

/// Scales must be positive, and the product of two must be a normal f32.
const LEAST_SCALE: f32 = 1e-18;

/// The largest integer bias. It leaves half of an i32 for the products that are added to it.
const MOST_BIAS: f32 = (1 << 30) as f32;

/// The opset that a quantizer needs: 13 for scales by channel, 21 for integers of 4 and 16 bits.
pub(super) fn opset(node: Node) -> Option<i64> {
    Some(if Quantizer::of(node).ok()?.storage(false).0 == DType::U8 { 13 } else { 21 })
}

/// A FakeQuant whose range is constant.
struct Quantizer<'g> {
    input: Value<'g>,
    output: Value<'g>,
    settings: FakeQuant,
    grids: Vec<Grid>,
}

impl<'g> Quantizer<'g> {
    fn of(node: Node<'g>) -> Outcome<Self> {
        let (settings, call) = (node.view::<FakeQuant>()?, node.call());
        let (input, output) = node.input(0).zip(node.output(0)).ok_or(Skip::NoMatch)?;
        if input.fact().dtype() != DType::F32 {
            return Err(Skip::because(format!("it quantizes {}, not f32", input.fact().dtype())));
        }
        let mut grids = settings.grids(call.tensor(1)?, call.tensor(2)?)?;
        grids.iter_mut().for_each(|grid| grid.scale = grid.scale.max(LEAST_SCALE));
        Ok(Self { input, output, settings, grids })
    }

    /// The smallest type that holds the levels, and what is taken from each level to fit it.
    fn storage(&self, signed: bool) -> (DType, f32) {
        let [unsigned_type, signed_type] = match self.settings.bits {
            // For weights alone: onnxruntime cannot load a Clip that a QuantizeLinear of 4 bits follows.
            ..=4 if self.input.constant().is_some() => [DType::U4, DType::I4],
            ..=8 => [DType::U8, DType::I8],
            _ => [DType::U16, DType::I16],
        };
        if signed { (signed_type, (1 << (self.settings.bits - 1)) as f32) } else { (unsigned_type, 0.0) }
    }

    /// The constants `name/scale` and `name/zero_point`.
    fn parameters<'p>(&self, patch: &'p Patch, name: &str, signed: bool) -> Outcome<[Expr<'p>; 2]> {
        let (dtype, offset) = self.storage(signed);
        let shape = self.settings.axis.map(|_| self.grids.len());
        let scale = Tensor::from_fn(shape.as_slice(), |i| self.grids[i].scale);
        let zero_point =
            Tensor::from_fn(shape.as_slice(), |i| self.grids[i].zero_point - offset).cast(dtype)?;
        Ok(patch.scope(name, || {
            [patch.constant(scale).named("scale"), patch.constant(zero_point).named("zero_point")]
        }))
    }

    fn op(&self, kind: OpKind) -> Op {
        self.settings.axis.into_iter().fold(Op::new(kind), |op, axis| op.with("axis", axis as i64))
    }
}

/// Stores a quantized constant as integers, and with it the biases of the layers that it is the weight of.
pub(super) fn store_weight(node: Node, patch: &Patch) -> Outcome {
    let mut quantizer = Quantizer::of(node)?;
    let weight = quantizer.input.constant().ok_or(Skip::NoMatch)?;
    let biases: Vec<_> =
        quantizer.output.consumers().filter_map(|layer| Bias::of(layer, &quantizer)).collect();
    biases.iter().for_each(|bias| bias.make_room(&mut quantizer.grids));

    let (dtype, offset) = quantizer.storage(true);
    let run =
        quantizer.settings.axis.map_or(weight.len(), |axis| weight.shape()[axis + 1..].iter().product());
    let runs = weight.as_slice::<f32>()?.chunks(run.max(1)).zip(quantizer.grids.iter().cycle());
    let levels =
        runs.flat_map(|(run, grid)| run.iter().map(|&x| grid.level(x, quantizer.settings.rounding) - offset));
    let levels = Tensor::new(weight.shape(), levels.collect())?.cast(dtype)?;

    let name = quantizer.input.name().trim_end_matches("/folded");
    let [scale, zero_point] = quantizer.parameters(patch, name, true)?;
    let stored = patch.constant(levels).named(name);
    let dequantized = patch.op(quantizer.op(OpKind::DequantizeLinear), [stored, scale, zero_point]);
    biases.iter().for_each(|bias| bias.store(patch, &quantizer.grids));
    patch.replace(quantizer.output, dequantized.named(&format!("{name}/dequantized")));
    Ok(())
}

/// The bias of a layer whose input and weight are quantized, to be stored as an i32.
///
/// An integer kernel needs it on the grid of the products. Any other gets a fine grid of its own: left in
/// float, onnxruntime would round it to the products' grid, too coarse at 4 bits and too narrow at 16.
struct Bias<'g> {
    layer: Node<'g>,
    name: &'g str,
    values: Vec<f32>,
    /// The input's scale, if an integer kernel can compute the layer.
    input_scale: Option<f32>,
}

impl<'g> Bias<'g> {
    fn of(node: Node<'g>, weight: &Quantizer) -> Option<Self> {
        let layer = Layer::of(node).ok().filter(|layer| layer.weight == weight.output)?;
        let input = Quantizer::of(layer.input.producer()?).ok()?;
        let plain_gemm = node.view::<Gemm>().is_ok_and(|gemm| (gemm.alpha, gemm.beta) == (1.0, 1.0));
        let integer = [&input, weight].iter().all(|side| side.storage(false).0 == DType::U8)
            && input.settings.axis.is_none()
            && weight.settings.axis.is_none_or(|axis| axis == layer.output_axis);
        let bias = layer.bias.filter(|_| *node.kind() == OpKind::Conv || plain_gemm)?;
        let tensor = bias.constant().filter(|tensor| tensor.is_finite())?;
        // A Gemm's bias may be one number, or vary along the rows too.
        let along_channels = tensor.len() == 1 || tensor.shape().last() == Some(&tensor.len());
        let values = tensor.as_slice::<f32>().ok().filter(|_| along_channels)?.iter().copied().cycle();
        Some(Self {
            layer: node,
            name: bias.name(),
            values: values.take(layer.channels()).collect(),
            input_scale: integer.then(|| input.grids[0].scale),
        })
    }

    /// Widens the grid of each channel whose bias would overflow. Such weights hardly count beside it.
    fn make_room(&self, grids: &mut [Grid]) {
        let Some(input_scale) = self.input_scale else { return };
        for (channel, value) in self.values.iter().enumerate() {
            let grid = &mut grids[channel % grids.len()];
            grid.scale = grid.scale.max(value.abs() / MOST_BIAS / input_scale);
        }
    }

    fn store(&self, patch: &Patch, grids: &[Grid]) {
        let shape = (grids.len() > 1 || self.values.len() == 1).then_some(grids.len());
        let fine = self.values.iter().map(|value| value.abs() / MOST_BIAS).fold(LEAST_SCALE, f32::max);
        let scale = |c: usize| self.input_scale.map_or(fine, |input| input * grids[c % grids.len()].scale);
        let levels =
            Tensor::from_fn(&[self.values.len()], |c| (self.values[c] / scale(c)).round_ties_even() as i32);
        let levels = patch.constant(levels).named(self.name);
        let dequantized = patch.scope(self.name, || {
            let scales = patch.constant(Tensor::from_fn(shape.as_slice(), scale)).named("scale");
            patch.op(Op::new(OpKind::DequantizeLinear).with("axis", 0), [levels, scales]).named("dequantized")
        });
        patch.rewire(self.layer, 2, dequantized);
    }
}

/// Turns the FakeQuant of a computed value into a QuantizeLinear and a DequantizeLinear.
pub(super) fn quantize_activation(node: Node, patch: &Patch) -> Outcome {
    let quantizer = Quantizer::of(node)?;
    let (name, mut x) = (quantizer.input.name(), patch.value(quantizer.input));
    // A narrow range is symmetric, as that of a weight which is computed.
    let signed = quantizer.settings.narrow_range;
    if signed || quantizer.storage(signed).0.bits() != quantizer.settings.bits as usize {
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

/// QuantizeLinear saturates at its type's limits, so a grid with fewer levels needs limits of its own.
fn clamp_to_grids<'p>(x: Expr<'p>, quantizer: &Quantizer) -> Expr<'p> {
    let ranges: Vec<_> = quantizer.grids.iter().map(Grid::range).collect();
    let (Some(axis), Some(rank)) = (quantizer.settings.axis, x.fact().rank()) else {
        return x.clip(ranges[0].0.into(), ranges[0].1.into());
    };
    let shape: Vec<_> = (axis..rank).map(|each| if each == axis { ranges.len() } else { 1 }).collect();
    x.max(Tensor::from_fn(&shape, |i| ranges[i].0)).min(Tensor::from_fn(&shape, |i| ranges[i].1))
}
