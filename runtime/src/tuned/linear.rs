//! Tuned matrix products, transposes and batch normalisation.

use regraft_graph::ops::{BatchNorm, Call, Gemm, Transpose, View};
use regraft_graph::{OpError, Tensor};
use regraft_kernels::{self as kernels, Epilogue, Matrix, Packed};

use super::{Layout, Site, Tuned, kernel};
use crate::plain::{broadcast_positions, centered_levels};

/// The product of input 0 and the matrix that is input 1, with input 2 as a bias of each column.
fn product(site: &Site, inner: usize, [trans_a, trans_b]: [bool; 2]) -> Tuned {
    let cols = site.shape[site.shape.len() - 1];
    let pack = move |data: &[f32]| Packed::new(Matrix { data, rows: inner, cols, transposed: trans_b });
    let packed = site.constant(1).map(pack);
    let kernel = kernel(move |x, epilogue, out| {
        let a = Matrix { data: x[0], rows: x[0].len() / inner, cols: inner, transposed: trans_a };
        let epilogue = Epilogue { bias: x.get(2).copied(), ..epilogue };
        match &packed {
            Some(packed) => kernels::matmul(a, packed, epilogue, out),
            None => kernels::matmul(a, &pack(x[1]), epilogue, out),
        }
    });
    Tuned::new(Layout::Plain, kernel).reading([1]).reading(site.call.optional(2).map(|_| 2)).fusing()
}

pub(super) fn gemm(site: &Site) -> Option<Tuned> {
    let gemm = Gemm::of(site.call).ok().filter(|gemm| gemm.alpha == 1.0 && site.shape.len() == 2)?;
    if site.call.optional(2).is_some() {
        let bias = site.input(2).filter(|_| gemm.beta == 1.0)?;
        (bias == [site.shape[1]] || bias == [1, site.shape[1]]).then_some(())?;
    }
    Some(product(site, site.input(1)?[usize::from(gemm.trans_b)], [gemm.trans_a, gemm.trans_b]))
}

pub(super) fn matmul(site: &Site) -> Option<Tuned> {
    match (site.input(0)?.as_slice(), site.input(1)?.as_slice()) {
        _ if site.call.inputs.len() != 2 => None,
        (_, &[inner, _]) => Some(product(site, inner, [false; 2])),
        (&[ref left @ .., rows, _], &[ref right @ .., inner, cols]) => {
            let batch = &site.shape[..site.shape.len() - 2];
            let [left, right] = [left, right].map(|own| broadcast_positions(own, batch));
            let kernel = kernel(move |x, _, out| {
                for ((i, j), out) in left.iter().zip(&right).zip(out.chunks_mut(rows * cols)) {
                    let (a, b) = (
                        &x[0][i * rows * inner..][..rows * inner],
                        &x[1][j * inner * cols..][..inner * cols],
                    );
                    let b = Packed::new(Matrix { data: b, rows: inner, cols, transposed: false });
                    kernels::matmul(
                        Matrix { data: a, rows, cols: inner, transposed: false },
                        &b,
                        Epilogue::default(),
                        out,
                    );
                }
            });
            Some(Tuned::new(Layout::Plain, kernel).reading([1]))
        }
        _ => None,
    }
}

/// A MatMulInteger by a matrix, as f32 products that are short enough to be exact.
pub(super) fn matmul_integer(call: &Call, shape: &[usize]) -> Result<Option<Tensor>, OpError> {
    /// 256 · 255² is below 2²⁴.
    const MOST_TERMS: usize = 256;
    let (&[inner @ (1..), cols], false) = (call.tensor(1)?.shape(), shape.contains(&0)) else {
        return Ok(None);
    };
    let (a, b) = (centered_levels(call, 0)?, centered_levels(call, 1)?);
    let (a, rows) = (a.as_slice::<f32>()?, a.len() / inner);
    let (mut sums, mut part) = (vec![0i32; rows * cols], vec![0.0; rows * cols]);
    for (block, b) in b.as_slice()?.chunks(MOST_TERMS * cols).enumerate() {
        let terms = b.len() / cols;
        let a = a.chunks(inner).map(|row| &row[block * MOST_TERMS..][..terms]).collect::<Vec<_>>().concat();
        let b = Packed::new(Matrix { data: b, rows: terms, cols, transposed: false });
        kernels::matmul(
            Matrix { data: &a, rows, cols: terms, transposed: false },
            &b,
            Epilogue::default(),
            &mut part,
        );
        sums.iter_mut().zip(&part).for_each(|(sum, &part)| *sum = sum.wrapping_add(part as i32));
    }
    Ok(Some(Tensor::new(shape, sums)?))
}

/// A Transpose that swaps two runs of axes at the end, as a matrix transpose does.
pub(super) fn transpose(site: &Site) -> Option<Tuned> {
    let (shape, Transpose { perm }) = (site.input(0)?, Transpose::of(site.call).ok()?);
    let fixed = (0..perm.len()).find(|&axis| perm[axis] != axis)?;
    let cut = perm[fixed];
    perm[fixed..].iter().copied().eq((cut..perm.len()).chain(fixed..cut)).then_some(())?;
    let [batch, rows, cols] =
        [&shape[..fixed], &shape[fixed..cut], &shape[cut..]].map(|part| part.iter().product());
    Some(Tuned::new(Layout::Plain, kernel(move |x, _, out| kernels::transpose(batch, rows, cols, x[0], out))))
}

pub(super) fn batch_norm(site: &Site) -> Option<Tuned> {
    let epsilon = BatchNorm::of(site.call).ok().filter(|norm| !norm.training)?.epsilon;
    (1..5).try_for_each(|slot| site.input(slot).map(drop))?;
    let kernel = kernel(move |inputs, epilogue, out| {
        let [x, gamma, beta, mean, variance] = std::array::from_fn(|slot| inputs[slot]);
        let scale: Vec<_> =
            gamma.iter().zip(variance).map(|(gamma, variance)| gamma / (variance + epsilon).sqrt()).collect();
        let shift: Vec<_> = (0..scale.len()).map(|c| beta[c] - mean[c] * scale[c]).collect();
        kernels::scale_shift(x, &scale, &shift, epilogue, out);
    });
    Some(Tuned::new(Layout::ChannelsLast, kernel).reading(1..5).fusing())
}

pub(super) fn scale_shift(site: &Site) -> Option<Tuned> {
    let kernel = kernel(|inputs, epilogue, out| {
        let [x, center, scale, shift] = std::array::from_fn(|slot| inputs[slot]);
        let shift: Vec<_> = (0..scale.len()).map(|c| shift[c] - center[c] * scale[c]).collect();
        kernels::scale_shift(x, scale, &shift, epilogue, out);
    });
    site.input(0).map(|_| Tuned::new(Layout::ChannelsLast, kernel).reading(1..4).fusing())
}
