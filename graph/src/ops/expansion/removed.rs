//! The experimental ops that left the standard with opset 10, and that onnxruntime still runs.

use super::{Operands, Result};
use crate::{Expr, OpError, OpKind, Operand, Tensor};

pub fn affine<'b>(x: &Operands<'_, 'b>) -> Result<Vec<Expr<'b>>> {
    Ok(vec![x.float(0)? * x.number("alpha", 1.0) + x.number("beta", 0.0)])
}

pub fn scale<'b>(x: &Operands<'_, 'b>) -> Result<Vec<Expr<'b>>> {
    Ok(vec![x.float(0)? * x.number("scale", 1.0)])
}

pub fn image_scaler<'b>(x: &Operands<'_, 'b>) -> Result<Vec<Expr<'b>>> {
    let (image, bias) = (x.float(0)?, x.op.floats("bias").unwrap_or(&[0.0]));
    let bias = Tensor::new(&[bias.len(), 1, 1], bias.to_vec())?.cast(image.dtype())?;
    Ok(vec![image * x.number("scale", 1.0) + bias])
}

/// `alpha · f(beta · x)`.
pub fn scaled_curve<'b>(x: &Operands<'_, 'b>) -> Result<Vec<Expr<'b>>> {
    let curve = if *x.op.kind() == OpKind::ScaledTanh { OpKind::Tanh } else { OpKind::Softplus };
    Ok(vec![(x.float(0)? * x.number("beta", 1.0)).apply(curve) * x.number("alpha", 1.0)])
}

pub fn crop<'b>(x: &Operands<'_, 'b>) -> Result<Vec<Expr<'b>>> {
    let image = x.value(0)?;
    let Some(&[left, top, right, bottom]) = x.op.ints("border") else {
        return Err(OpError::Invalid("its border is not four numbers".into()));
    };
    let ends = match x.op.ints("scale") {
        Some(&[height, width]) => [top.saturating_add(height), left.saturating_add(width)],
        _ => [bottom, right].map(|border| if border > 0 { -border } else { i64::MAX }),
    };
    let lists = [[top, left], ends, [2, 3]].map(|list| Tensor::vector(list).beside(image));
    Ok(vec![image.builder().op(OpKind::Slice, [image].into_iter().chain(lists))])
}

pub fn dynamic_slice<'b>(x: &Operands<'_, 'b>) -> Result<Vec<Expr<'b>>> {
    Ok(vec![x.value(0)?.builder().op(OpKind::Slice, x.values.clone())])
}
