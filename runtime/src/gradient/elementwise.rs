//! Gradients of the ops that work on each element alone.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_2_SQRT_PI};

use regraft_graph::ops::{Activation, Gelu, Grad};
use regraft_graph::{Expr, Op, OpError, OpKind, Operand};

use super::{GradStep, no_rule};

pub(super) fn unary<'p>(step: &GradStep<'_, 'p>) -> Result<Expr<'p>, OpError> {
    let (x, y, dy) = (step.x(0)?, step.y, step.dy);
    let alpha = || step.node.view::<Activation>().map(|activation| f64::from(activation.alpha));
    Ok(match step.node.kind() {
        OpKind::Identity | OpKind::Dropout => dy,
        OpKind::Cast | OpKind::CastLike => dy.cast(x.dtype()),
        OpKind::Abs => dy * x.apply(OpKind::Sign),
        OpKind::Neg => -dy,
        OpKind::Sqrt => dy / (2.0 * y),
        OpKind::Exp => dy * y,
        OpKind::Log => dy / x,
        OpKind::Reciprocal => -dy * y * y,
        OpKind::Erf => dy * (-x * x).exp() * FRAC_2_SQRT_PI,
        OpKind::Tanh => dy * (1.0 - y * y),
        OpKind::Sigmoid => dy * y * (1.0 - y),
        OpKind::Sin => dy * x.apply(OpKind::Cos),
        OpKind::Cos => -dy * x.apply(OpKind::Sin),
        OpKind::Softplus => dy * x.sigmoid(),
        OpKind::Softsign => dy / (1.0 + x.abs()).pow(2.0),
        OpKind::Mish => {
            let gate = x.apply(OpKind::Softplus).tanh();
            dy * (gate + x * (1.0 - gate * gate) * x.sigmoid())
        }
        OpKind::Gelu if step.node.view::<Gelu>()?.tanh => {
            let (slope, bend) = (2.0 * FRAC_2_PI.sqrt(), x * x * 0.044_715);
            let gate = (x * (bend + 1.0) * slope).sigmoid();
            dy * (gate + x * gate * (1.0 - gate) * (bend * 3.0 + 1.0) * slope)
        }
        OpKind::Gelu => {
            let scaled = x * FRAC_1_SQRT_2;
            dy * (scaled.apply(OpKind::Erf) + 1.0 + scaled * (-scaled * scaled).exp() * FRAC_2_SQRT_PI) * 0.5
        }
        OpKind::Elu | OpKind::Selu => {
            let (gain, above) =
                (f64::from(step.node.view::<Activation>()?.beta), unclamped(OpKind::Relu, x, &[], dy));
            above * gain + (dy - above) * (y + alpha()? * gain)
        }
        OpKind::Relu => unclamped(OpKind::Relu, y, &[], dy),
        OpKind::LeakyRelu => dy * alpha()? + unclamped(OpKind::Relu, x, &[], dy) * (1.0 - alpha()?),
        OpKind::HardSigmoid => open_gate(y, dy * alpha()?),
        OpKind::HardSwish => {
            let gate = (x / 6.0 + 0.5).clip(0.0, 1.0);
            dy * gate + open_gate(gate, dy * x / 6.0)
        }
        _ => return Err(no_rule()),
    })
}

/// The gradient before it is summed over the axes along which the input was broadcast.
pub(super) fn broadcasting<'p>(step: &GradStep<'_, 'p>, slot: usize) -> Result<Expr<'p>, OpError> {
    let (x, y, dy) = (step.x(slot)?, step.y, step.dy);
    let zero = || 0.0.beside(dy);
    Ok(match (step.node.kind(), slot) {
        (OpKind::Add | OpKind::Sum, _) | (OpKind::Sub | OpKind::Mod, 0) => dy,
        (OpKind::Mean, _) => dy / step.inputs.len() as f64,
        (OpKind::PRelu, 0) => {
            let above = unclamped(OpKind::Relu, x, &[], dy);
            above + (dy - above) * step.x(1)?
        }
        (OpKind::PRelu, _) => dy * step.x(0)?.min(0.0),
        (OpKind::Sub, _) => -dy,
        (OpKind::Mul | OpKind::ApplyMask, 0 | 1) => dy * step.x(1 - slot)?,
        (OpKind::Div, 0) => dy / step.x(1)?,
        (OpKind::Div, _) => -dy * y / x,
        (OpKind::Mod, _) => dy * (y - step.x(0)?) / x,
        (OpKind::Pow, 0) => {
            let exponent = step.x(1)?.cast(x.dtype());
            // The slope of x⁰ is 0 also where 1/x is infinite.
            dy * exponent * x.pow(exponent.equal(0.0).select(exponent, exponent - 1.0))
        }
        (OpKind::Pow, _) => y.equal(0.0).select(zero(), dy * y * step.x(0)?.log()).cast(x.dtype()),
        // On a tie the first operand wins.
        (OpKind::Min | OpKind::Max, _) => {
            let earlier = step.inputs[..slot].iter().flatten();
            earlier.fold(x.equal(y).select(dy, zero()), |share, other| other.equal(y).select(zero(), share))
        }
        (OpKind::Where, 1) => step.x(0)?.select(dy, zero()),
        (OpKind::Where, 2) => step.x(0)?.select(zero(), dy),
        (OpKind::Clip, 0) => unclamped(step.node.op().clone(), y, &step.inputs[1..], dy),
        (OpKind::Clip, _) => x.equal(y).select(dy, zero()),
        _ => return Err(no_rule()),
    })
}

/// `dy` where a Relu or Clip has not clamped. Its output shows that as well as its input, and reading the
/// output lets the op still be fused into the layer before it.
fn unclamped<'p>(op: impl Into<Op>, y: Expr<'p>, bounds: &[Option<Expr<'p>>], dy: Expr<'p>) -> Expr<'p> {
    y.builder().op(Grad { forward: op.into(), input: 0 }, [&[Some(y)], bounds, &[Some(dy)]].concat())
}

fn open_gate<'p>(gate: Expr<'p>, dy: Expr<'p>) -> Expr<'p> {
    unclamped(OpKind::Clip, gate, &[0.0, 1.0].map(|bound| Some(bound.beside(gate))), dy)
}
