//! A layer again, with other parameters.

use regraft_graph::ops::{FakeQuant, Gemm, Rounding};
use regraft_graph::{DType, Expr, Op, OpKind, Outcome, Patch, Skip, Value};

use super::Layer;

/// The type to do arithmetic in on parameters that go with `value`.
pub(crate) fn working_type(value: Value) -> DType {
    if value.fact().dtype() == DType::F64 { DType::F64 } else { DType::F32 }
}

impl Layer<'_> {
    /// The type to do arithmetic on its parameters in.
    pub fn working_type(&self) -> DType {
        working_type(self.weight)
    }

    /// What the layer adds to its product, in the working type.
    pub fn effective_bias<'p>(&self, patch: &'p Patch) -> Option<Expr<'p>> {
        let bias = patch.value(self.bias?).cast(self.working_type());
        Some(match self.node.view::<Gemm>() {
            Ok(Gemm { beta, .. }) if beta != 1.0 => bias * f64::from(beta),
            _ => bias,
        })
    }

    /// The weight with each output channel multiplied by its entry of the vector `scale`, which is in the working type.
    pub fn scaled_weight<'p>(&self, patch: &'p Patch, scale: Expr<'p>) -> Outcome<Expr<'p>> {
        let Some(quantizer) = self.quantizer() else { return self.scaled(patch.value(self.weight), scale) };
        // A symmetric grid for each channel scales with its channel, so rounding and scaling commute.
        let commutes = |settings: FakeQuant| {
            let ends =
                [1, 2].map(|slot| quantizer.input(slot).and_then(|end| end.constant()?.to_floats().ok()));
            let symmetric =
                matches!(&ends, [Some(min), Some(max)] if min.iter().zip(max).all(|(min, max)| -min == *max));
            (settings.narrow_range, settings.axis, settings.rounding)
                == (true, Some(self.output_axis), Rounding::HalfEven)
                && self.channels() == self.shape[self.output_axis]
                && settings.block.is_none()
                && symmetric
        };
        if quantizer.output(0) != Some(self.weight) || !quantizer.view().is_ok_and(commutes) {
            return Err(Skip::because(format!("the weight of `{}` is quantized", self.node.label())));
        }
        let max = patch.input_of(quantizer, 2)? * scale.abs();
        Ok(patch.rebuild(
            quantizer,
            quantizer.op().clone(),
            [self.scaled(patch.input_of(quantizer, 0)?, scale)?, -max, max],
        ))
    }

    fn scaled<'p>(&self, weight: Expr<'p>, scale: Expr<'p>) -> Outcome<Expr<'p>> {
        let weight = weight.cast(self.working_type());
        let along =
            |axis: usize, rank| (0..rank).map(|each| if each == axis { -1 } else { 1 }).collect::<Vec<_>>();
        let scaled = if *self.node.kind() == OpKind::ConvTranspose && self.groups > 1 {
            let (groups, outputs) = (self.groups as i64, self.shape[1] as i64);
            let by_group = weight.reshape(&[groups, self.shape[0] as i64 / groups, outputs, -1]);
            (by_group * scale.reshape(&[groups, 1, outputs, 1]))
                .reshape(&self.shape.iter().map(|&size| size as i64).collect::<Vec<_>>())
        } else {
            weight * scale.reshape(&along(self.output_axis, self.shape.len()))
        };
        let scaled = self.narrowed(scaled)?;
        let name = self.weight_name();
        Ok(if scaled.constant().is_some() {
            scaled.named(name)
        } else {
            scaled.named(&format!("{name}/folded"))
        })
    }

    /// A parameter in the layer's own type, unless it overflows that.
    fn narrowed<'p>(&self, parameter: Expr<'p>) -> Outcome<Expr<'p>> {
        let dtype = self.weight.fact().dtype();
        let narrowed = parameter.cast(dtype);
        match narrowed.constant() {
            _ if !dtype.is_float() => {
                Err(Skip::because(format!("`{}` computes in {dtype}", self.node.label())))
            }
            Some(tensor) if !tensor.is_finite() => Err(Skip::because(format!(
                "the parameters of `{}` would not be finite in {dtype}",
                self.node.label()
            ))),
            _ => Ok(narrowed),
        }
    }

    /// The layer again with another weight, and with `added` in place of what it [adds](Self::effective_bias).
    pub fn rebuild<'p>(
        &self,
        patch: &'p Patch,
        weight: Expr<'p>,
        added: Option<Expr<'p>>,
    ) -> Outcome<Expr<'p>> {
        if !self.is_linear() {
            return Err(Skip::because(format!("`{}` is more than a product", self.node.label())));
        }
        let bias =
            added.map(|added| self.narrowed(added)).transpose()?.map(|bias| bias.named(&self.bias_name()));
        let mut inputs = [Some(patch.value(self.input)), Some(weight), bias];
        if self.weight_slot() == 0 {
            inputs.swap(0, 1);
        }
        let op = if bias.is_some() { self.biased_op()? } else { self.node.op().clone() };
        Ok(patch.rebuild(self.node, op.without("beta"), inputs))
    }

    /// The op that computes the layer and takes a bias.
    pub(crate) fn biased_op(&self) -> Outcome<Op> {
        let is_gemm =
            self.weight_slot() == 1 && self.output.fact().rank() == Some(2) && self.shape.len() == 2;
        match self.node.kind() {
            OpKind::MatMul if is_gemm => Ok(OpKind::Gemm.into()),
            OpKind::MatMul => {
                Err(Skip::because(format!("the MatMul `{}` cannot take a bias", self.node.label())))
            }
            _ => Ok(self.node.op().clone()),
        }
    }

    fn bias_name(&self) -> String {
        let weight = self.weight_name();
        weight.strip_suffix("weight").map_or_else(|| format!("{weight}/bias"), |stem| format!("{stem}bias"))
    }
}
