//! Matrix products and batch normalisation.

use regraft_graph::ops::{BatchNorm, Call, Gemm, View};
use regraft_graph::{OpError, Tensor};

use super::moves::{expand, permute};
use super::reduce::groups;
use super::{Out, Result, floats, indices_along};

/// The products of `[batch.., rows, inner]` and `[batch.., inner, cols]`.
fn products(a: &Tensor, b: &Tensor, batch: &[usize], [rows, inner, cols]: [usize; 3]) -> Result<Vec<f64>> {
    if a.dtype().bits() == 64 && !a.dtype().is_float() {
        return Err(OpError::Unsupported(format!("the element type {}", a.dtype())));
    }
    let a = expand(a, &[batch, &[rows, inner]].concat())?.to_floats()?;
    let b = expand(b, &[batch, &[inner, cols]].concat())?.to_floats()?;
    let mut out = vec![0.0; batch.iter().product::<usize>() * rows * cols];
    for (row, out) in out.chunks_mut(cols).enumerate() {
        for (k, a) in a[row * inner..][..inner].iter().enumerate() {
            let b = &b[(row / rows * inner + k) * cols..][..cols];
            out.iter_mut().zip(b).for_each(|(out, b)| *out += a * b);
        }
    }
    Ok(out)
}

/// The elements of `a · b`, by numpy's rules.
pub(super) fn matmul(a: &Tensor, b: &Tensor, out: &Out) -> Result<Vec<f64>> {
    let b = if b.rank() == 1 { b.reshape(&[b.len(), 1])? } else { b.clone() };
    let rows = a.shape().iter().nth_back(1).copied().unwrap_or(1);
    let batch = &out.shape[..a.rank().max(b.rank()) - 2];
    products(a, &b, batch, [rows, a.shape()[a.rank() - 1], b.shape()[b.rank() - 1]])
}

pub(super) fn gemm(call: &Call, out: &Out) -> Result<Tensor> {
    let gemm = Gemm::of(call)?;
    let matrix = |slot, transposed| {
        let x = call.tensor(slot)?;
        let mut perm: Vec<_> = (0..x.rank()).collect();
        if let ([.., rows, cols], true) = (&mut perm[..], transposed) {
            std::mem::swap(rows, cols);
        }
        permute(x, &perm)
    };
    let product = matmul(&matrix(0, gemm.trans_a)?, &matrix(1, gemm.trans_b)?, out)?;
    let bias = match call.optional(2) {
        Some(_) => expand(call.tensor(2)?, &out.shape)?.to_floats()?,
        None => vec![0.0; out.len()],
    };
    out.floats(
        product.iter().zip(bias).map(|(x, bias)| f64::from(gemm.alpha) * x + f64::from(gemm.beta) * bias),
    )
}

/// The mean and the biased variance of each channel.
pub(super) fn moments(x: &[f64], shape: &[usize]) -> (Vec<f64>, Vec<f64>) {
    let others: Vec<_> = (0..shape.len()).filter(|&axis| axis != 1).collect();
    let each = groups(shape, &others).map(|group| {
        let mean = group.iter().map(|&at| x[at]).sum::<f64>() / group.len() as f64;
        (mean, group.iter().map(|&at| (x[at] - mean).powi(2)).sum::<f64>() / group.len() as f64)
    });
    each.unzip()
}

pub(super) fn channel_moments(call: &Call, out: &Out) -> Result<Tensor> {
    let (mean, variance) = moments(&floats(call, 0)?, &call.sizes(0)?);
    out.floats(mean.into_iter().chain(variance))
}

pub(super) fn scale_shift(call: &Call, out: &Out) -> Result<Tensor> {
    let (x, center, scale, shift) = (floats(call, 0)?, floats(call, 1)?, floats(call, 2)?, floats(call, 3)?);
    out.floats(
        x.iter().zip(indices_along(&out.shape, Some(1))).map(|(x, c)| (x - center[c]) * scale[c] + shift[c]),
    )
}

pub(super) fn batch_norm(call: &Call, out: &Out) -> Result<Vec<Tensor>> {
    let norm = BatchNorm::of(call)?;
    let (x, gamma, beta) = (floats(call, 0)?, floats(call, 1)?, floats(call, 2)?);
    let (mean, variance) =
        if norm.training { moments(&x, &out.shape) } else { (floats(call, 3)?, floats(call, 4)?) };
    let normalise = |(x, c): (&f64, usize)| {
        (x - mean[c]) / (variance[c] + f64::from(norm.epsilon)).sqrt() * gamma[c] + beta[c]
    };
    let mut outputs = vec![out.floats(x.iter().zip(indices_along(&out.shape, Some(1))).map(normalise))?];
    if norm.training {
        let kept = f64::from(norm.momentum);
        let count = (x.len() / mean.len().max(1)) as f64;
        let correction = if norm.bessel { count / (count - 1.0).max(1.0) } else { 1.0 };
        for (slot, batch) in [(3, mean), (4, variance.iter().map(|variance| variance * correction).collect())]
        {
            let moving = Out { dtype: call.tensor(slot)?.dtype(), shape: vec![batch.len()] };
            outputs.push(moving.floats(
                floats(call, slot)?.iter().zip(batch).map(|(old, new)| old * kept + new * (1.0 - kept)),
            )?);
        }
    }
    Ok(outputs)
}
