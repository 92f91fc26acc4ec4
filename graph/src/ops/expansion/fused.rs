//! Activations, norms and layers that a runtime has fused with their neighbours.

use super::arrays::{gather, plus, range, size};
use super::{Operands, Result};
use crate::{DType, Expr, Op, OpError, OpKind};

/// What onnxruntime's fused norms add to the variance by default.
const EPSILON: f32 = 1e-12;

pub fn gelu<'b>(x: &Operands<'_, 'b>) -> Result<Vec<Expr<'b>>> {
    let approximate = if *x.op.kind() == OpKind::FastGelu { "tanh" } else { "none" };
    Ok(vec![plus(x.value(0)?, x.given(1)).apply(Op::new(OpKind::Gelu).with("approximate", approximate))])
}

pub fn quick_gelu<'b>(x: &Operands<'_, 'b>) -> Result<Vec<Expr<'b>>> {
    let input = x.float(0)?;
    Ok(vec![input * (input * x.number("alpha", 1.702)).sigmoid()])
}

pub fn thresholded_relu<'b>(x: &Operands<'_, 'b>) -> Result<Vec<Expr<'b>>> {
    let input = x.float(0)?;
    Ok(vec![input.greater(x.number("alpha", 1.0)).select(input, 0.0)])
}

/// An RMS norm's result, and the factor that it has normalised by.
fn rms_norm<'b>(input: Expr<'b>, scale: Expr<'b>, axes: &[i64], epsilon: f32) -> [Expr<'b>; 2] {
    let norm = Op::new(OpKind::RMSNormalization).with("axis", axes[0]).with("epsilon", epsilon);
    let wide = input.cast(DType::F32);
    let power = (wide * wide).reduce(OpKind::ReduceMean, axes, true);
    [input.apply_with(norm, scale), 1.0 / (power + epsilon).sqrt()]
}

pub fn simplified_norm<'b>(x: &Operands<'_, 'b>) -> Result<Vec<Expr<'b>>> {
    let axes: Vec<_> = (x.axis(-1)? as i64..x.rank(0)? as i64).collect();
    Ok(rms_norm(x.value(0)?, x.value(1)?, &axes, x.op.float("epsilon").unwrap_or(1e-5)).into())
}

/// The result, the mean, the factor, and the sum that was normalised.
pub fn skip_norm<'b>(x: &Operands<'_, 'b>) -> Result<Vec<Expr<'b>>> {
    let (sum, epsilon) = (x.value(0)? + x.value(1)?, x.op.float("epsilon").unwrap_or(EPSILON));
    if *x.op.kind() == OpKind::SkipSimplifiedLayerNormalization {
        let sum = plus(sum, x.given(3));
        let [result, factor] = rms_norm(sum, x.value(2)?, &[-1], epsilon);
        return Ok(vec![result, factor * 0.0, factor, sum]);
    }
    let (sum, norm) = (plus(sum, x.given(4)), Op::new(OpKind::LayerNormalization).with("epsilon", epsilon));
    let mut outputs = sum.builder().op_with_outputs(norm, [Some(sum), Some(x.value(2)?), x.given(3)], 3);
    outputs.push(sum);
    Ok(outputs)
}

/// The normalised embeddings, each sample's number of tokens, and the embeddings as they were.
pub fn embed_norm<'b>(x: &Operands<'_, 'b>) -> Result<Vec<Expr<'b>>> {
    let ids = x.value(0)?;
    let positions = gather(x.value(3)?, 0, x.given(8).unwrap_or_else(|| range(size(ids, 1))));
    let segments = x.given(4).zip(x.given(1)).map(|(table, segments)| gather(table, 0, segments));
    let tokens = plus(gather(x.value(2)?, 0, ids), segments);
    let norm =
        Op::new(OpKind::SkipLayerNormalization).with("epsilon", x.op.float("epsilon").unwrap_or(EPSILON));
    let result = ids.builder().op(norm, [Some(tokens), Some(positions), Some(x.value(5)?), x.given(6)]);
    let lengths = x.given(7).unwrap_or_else(|| ids * 0.0).sum(&[1]).cast(DType::I32);
    Ok(vec![result, lengths, tokens + positions])
}

/// The op of `kind`, with the attributes of `x` that are not about its activation.
fn unfused(x: &Operands, kind: OpKind) -> Op {
    let own = x.op.attrs().filter(|(name, _)| !name.starts_with("activation"));
    own.fold(Op::new(kind), |op, (name, value)| op.with(name, value.clone()))
}

/// Applies the op that the attribute `activation` names, with these values for its own attributes.
fn activated<'b>(x: &Operands, input: Expr<'b>, settings: [Option<f32>; 3]) -> Result<Vec<Expr<'b>>> {
    use OpKind::*;
    let Some(name) = x.op.string("activation") else { return Ok(vec![input]) };
    let result = match (OpKind::parse("", name), settings) {
        (Clip, [Some(min), Some(max), _]) => input.clip(min.into(), max.into()),
        (
            kind @ (Relu | LeakyRelu | Elu | Selu | Tanh | Sigmoid | HardSigmoid | HardSwish | Softplus
            | Softsign),
            _,
        ) => {
            let given = ["alpha", "beta", "gamma"].into_iter().zip(settings);
            let given = given.filter_map(|(name, value)| Some((kind.row()?.attribute(name)?.name, value?)));
            input.apply(given.fold(Op::new(kind.clone()), |op, (name, value)| op.with(name, value)))
        }
        _ => return Err(OpError::Unsupported(format!("activation={name}"))),
    };
    Ok(vec![result])
}

pub fn conv<'b>(x: &Operands<'_, 'b>) -> Result<Vec<Expr<'b>>> {
    let input = x.value(0)?;
    let conv = input.builder().op(unfused(x, OpKind::Conv), [Some(input), x.given(1), x.given(2)]);
    let settings = x.op.floats("activation_params").unwrap_or_default();
    activated(x, plus(conv, x.given(3)), [0, 1, 2].map(|index| settings.get(index).copied()))
}

pub fn gemm<'b>(x: &Operands<'_, 'b>) -> Result<Vec<Expr<'b>>> {
    let input = x.value(0)?;
    let gemm = input.builder().op(unfused(x, OpKind::Gemm), [Some(input), x.given(1), x.given(2)]);
    activated(
        x,
        gemm,
        ["activation_alpha", "activation_beta", "activation_gamma"].map(|name| x.op.float(name)),
    )
}

pub fn matmul<'b>(x: &Operands<'_, 'b>) -> Result<Vec<Expr<'b>>> {
    let operand = |slot, transposed, batch_inside| -> Result<Expr<'b>> {
        let (transposed, batch_inside) = (x.op.flag(transposed), x.op.flag(batch_inside));
        let rank = if transposed || batch_inside { x.rank(slot)? } else { 0 };
        let mut perm: Vec<_> = (0..rank as i64).collect();
        if rank > 2 && batch_inside {
            perm[..rank - 1].rotate_left(1);
        }
        if rank > 1 && transposed {
            perm.swap(rank - 2, rank - 1);
        }
        x.value(slot).map(|value| if perm.is_sorted() { value } else { value.transpose(&perm) })
    };
    let product = operand(0, "transA", "transBatchA")?.matmul(operand(1, "transB", "transBatchB")?);
    let alpha = x.op.float("alpha").filter(|&alpha| alpha != 1.0);
    Ok(vec![alpha.map_or(product, |alpha| product * alpha)])
}
