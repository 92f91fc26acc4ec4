//! Matrix products and batch normalisation.

use ndarray::{Array1, Axis};
use regraft_graph::Tensor;
use regraft_graph::ops::{BatchNorm, Call, Gemm, View};

use super::arrays::grouped;
use super::moves::{expand, permute};
use super::{Out, Result, floats, indices_along, unsupported};

/// The elements of `a · b`, by numpy's rules.
fn product(a: &Tensor, b: &Tensor, out: &Out) -> Result<Vec<f64>> {
    if a.dtype().bits() == 64 && !a.dtype().is_float() {
        return Err(unsupported(a.dtype()));
    }
    let b = if b.rank() == 1 { b.reshape(&[b.len(), 1])? } else { b.clone() };
    let rows = a.shape().iter().nth_back(1).copied().unwrap_or(1);
    let (inner, cols) = (a.shape()[a.rank() - 1], b.shape()[b.rank() - 1]);
    let batch = &out.shape[..a.rank().max(b.rank()) - 2];
    let a = expand(a, &[batch, &[rows, inner]].concat())?.to_floats()?;
    let b = expand(&b, &[batch, &[inner, cols]].concat())?.to_floats()?;
    let mut sums = vec![0.0; out.len()];
    for (row, sums) in sums.chunks_mut(cols).enumerate() {
        for (k, a) in a[row * inner..][..inner].iter().enumerate() {
            let b = &b[(row / rows * inner + k) * cols..][..cols];
            sums.iter_mut().zip(b).for_each(|(sum, b)| *sum += a * b);
        }
    }
    Ok(sums)
}

pub(super) fn matmul(a: &Tensor, b: &Tensor, out: &Out) -> Result<Tensor> {
    out.floats(product(a, b, out)?)
}

pub(super) fn gemm(call: &Call, out: &Out) -> Result<Tensor> {
    let Gemm { alpha, beta, trans_a, trans_b, .. } = Gemm::of(call)?;
    let matrix = |slot, transposed| {
        let x = call.tensor(slot)?;
        let mut perm: Vec<_> = (0..x.rank()).collect();
        if let ([.., rows, cols], true) = (&mut perm[..], transposed) {
            std::mem::swap(rows, cols);
        }
        permute(x, &perm)
    };
    let product = product(&matrix(0, trans_a)?, &matrix(1, trans_b)?, out)?;
    let bias = match call.optional(2) {
        Some(_) => expand(call.tensor(2)?, &out.shape)?.to_floats()?,
        None => vec![0.0; out.len()],
    };
    out.floats(product.iter().zip(bias).map(|(x, bias)| f64::from(alpha) * x + f64::from(beta) * bias))
}

/// The mean and the biased variance of each channel of input 0.
fn moments(call: &Call) -> Result<(Vec<f64>, Vec<f64>)> {
    let x = call.tensor(0)?;
    let others: Vec<_> = (0..x.rank()).filter(|&axis| axis != 1).collect();
    let channels = grouped(&others, x, Tensor::to_floats)?;
    let each = channels.lanes(Axis(1)).into_iter().map(|x| {
        let mean = x.iter().sum::<f64>() / x.len() as f64;
        (mean, x.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / x.len() as f64)
    });
    Ok(each.unzip())
}

pub(super) fn channel_moments(call: &Call, out: &Out) -> Result<Tensor> {
    let (mean, variance) = moments(call)?;
    out.floats(mean.into_iter().chain(variance))
}

pub(super) fn scale_shift(call: &Call, out: &Out) -> Result<Tensor> {
    let (x, center, scale, shift) = (floats(call, 0)?, floats(call, 1)?, floats(call, 2)?, floats(call, 3)?);
    let elements = x.iter().zip(indices_along(&out.shape, 1));
    out.floats(elements.map(|(x, c)| (x - center[c]) * scale[c] + shift[c]))
}

pub(super) fn batch_norm(call: &Call, out: &Out) -> Result<Vec<Tensor>> {
    let norm = BatchNorm::of(call)?;
    let (x, gamma, beta) = (floats(call, 0)?, floats(call, 1)?, floats(call, 2)?);
    let (mean, variance) = if norm.training { moments(call)? } else { (floats(call, 3)?, floats(call, 4)?) };
    let sigma: Vec<_> = variance.iter().map(|variance| (variance + f64::from(norm.epsilon)).sqrt()).collect();
    // A vector has one channel, which the added axis stands for.
    let elements = x.iter().zip(indices_along(&[&out.shape[..], &[1]].concat(), 1));
    let mut outputs = vec![out.floats(elements.map(|(x, c)| (x - mean[c]) / sigma[c] * gamma[c] + beta[c]))?];
    if norm.training {
        let kept = f64::from(norm.momentum);
        let count = (x.len() / mean.len().max(1)) as f64;
        let correction = if norm.bessel { count / (count - 1.0).max(1.0) } else { 1.0 };
        for (slot, seen) in [(3, Array1::from(mean)), (4, Array1::from(variance) * correction)] {
            let moving = Out { dtype: call.tensor(slot)?.dtype(), shape: vec![seen.len()] };
            outputs.push(moving.floats(Array1::from(floats(call, slot)?) * kept + seen * (1.0 - kept))?);
        }
    }
    Ok(outputs)
}
