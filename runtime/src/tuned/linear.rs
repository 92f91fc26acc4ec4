//! Tuned matrix products.

use regraft_graph::ops::{Call, Gemm, View};
use regraft_graph::{DType, Node, OpError, OpKind, Tensor, Value, file};
use regraft_kernels::{self as kernels, Epilogue, Matrix, Packed, PackedLevels};

use super::{CallSite, Layout, Tuned, Weight, kernel, packs};
use crate::plain::{broadcast_positions, centered_levels};

/// A sum of so many products of bytes is exact in f32, since 256 · 255² is below 2²⁴.
pub(super) const MOST_TERMS: usize = 256;

pub(super) fn row_major(data: &[f32], rows: usize, cols: usize) -> Matrix<'_> {
    Matrix { data, rows, cols, transposed: false }
}

/// The product of input 0 and the matrix that is input 1, with input 2 as a bias of each column.
fn product(site: &CallSite, inner: usize, [trans_a, trans_b]: [bool; 2]) -> Tuned {
    let (cols, stored) = (site.shape[site.shape.len() - 1], site.weight.cloned());
    let tuned = Tuned::prepared(Layout::Plain, site.given([1, 2]), move |settings| {
        let matrix = Matrix { data: settings[0], rows: inner, cols, transposed: trans_b };
        let packed = packs::shared(stored.as_ref(), &[trans_b.into()], || Packed::new(matrix));
        let bias = settings.get(1).map(|bias| bias.to_vec());
        Ok(kernel(move |x, epilogue, out| {
            let a = Matrix { data: x[0], rows: x[0].len() / inner, cols: inner, transposed: trans_a };
            kernels::matmul(a, &packed, epilogue.with_bias(bias.as_deref()), out);
        }))
    });
    tuned
        .fusing_product(site)
        .in_parts(if trans_a { 1 } else { site.len() / cols })
        .with_overhead(inner * cols)
}

pub(super) fn gemm(site: &CallSite) -> Option<Tuned> {
    let gemm = Gemm::of(site.call).ok().filter(|gemm| gemm.alpha == 1.0 && site.shape.len() == 2)?;
    if site.call.optional(2).is_some() {
        let bias = site.input(2).filter(|_| gemm.beta == 1.0)?;
        (bias == [site.shape[1]] || bias == [1, site.shape[1]]).then_some(())?;
    }
    Some(product(site, site.input(1)?[usize::from(gemm.trans_b)], [gemm.trans_a, gemm.trans_b]))
}

pub(super) fn matmul(site: &CallSite) -> Option<Tuned> {
    match (site.input(0)?.as_slice(), site.input(1)?.as_slice()) {
        _ if site.call.inputs.len() != 2 => None,
        (_, &[inner, _]) => Some(product(site, inner, [false; 2])),
        (&[ref left @ .., rows, _], &[ref right @ .., inner, cols]) => {
            let batch = &site.shape[..site.shape.len() - 2];
            let count: usize = batch.iter().product();
            let paired = [left, right].iter().all(|own| own.iter().product::<usize>() == count);
            let [left, right] = [left, right].map(|own| broadcast_positions(own, batch));
            let tuned = Tuned::new(Layout::Plain, move |x, _, out| {
                let pairs = left.iter().zip(&right).map(|(&i, &j)| [i, j]);
                products([x[0], x[1]], pairs, [rows, inner, cols], out);
            });
            let parts = if paired { count } else { 1 };
            Some(tuned.reading([0, 1].map(|slot| (slot, Layout::Plain))).in_parts(parts))
        }
        _ => None,
    }
}

/// Fills `out` with the products of such `pairs` of matrices.
pub(super) fn products(
    x: [&[f32]; 2],
    pairs: impl Iterator<Item = [usize; 2]>,
    [rows, inner, cols]: [usize; 3],
    out: &mut [f32],
) {
    for (out, [i, j]) in out.chunks_mut(rows * cols).zip(pairs) {
        let a = row_major(&x[0][i * rows * inner..][..rows * inner], rows, inner);
        let b = row_major(&x[1][j * inner * cols..][..inner * cols], inner, cols);
        kernels::matmul(a, &Packed::new(b), Epilogue::default(), out);
    }
}

/// The weight of a product that [`streamed`] can compute, as that needs it.
pub(crate) fn streamed_weight(node: Node) -> Option<Weight> {
    if *node.kind() == OpKind::MatMulNBits {
        return Weight::packed(&node.call());
    }
    let is_vector = |bias: Value| bias.fact().rank() == Some(1) && bias.fact().sizes() != Some(vec![1]);
    let turns = match node.view::<Gemm>() {
        Ok(Gemm { alpha: 1.0, beta: 1.0, trans_a: false, trans_b, .. })
            if node.input(2).is_none_or(is_vector) =>
        {
            trans_b
        }
        _ if *node.kind() == OpKind::MatMul && node.inputs().len() == 2 => false,
        _ => return None,
    };
    let mut weight = Weight::of(node.input(1).filter(|weight| weight.fact().dtype() == DType::F32)?)?;
    weight.transposed ^= turns;
    Some(weight)
}

/// The product of input 0 and a `weight` that is read in each run, with any bias.
pub(crate) fn streamed(site: &CallSite, weight: Weight) -> Option<Tuned> {
    with_bias(site, move |x, epilogue, out| {
        weight.stored().multiply(x, epilogue, out);
        file::release_pages();
    })
}

/// The same for a few rows and a weight of levels, which is packed once.
pub(crate) fn narrow(site: &CallSite, weight: Weight) -> Option<Tuned> {
    /// With more, it pays to make floats of the weight.
    const MOST_ROWS: usize = 4;
    (site.len() <= MOST_ROWS * site.shape.last()?).then_some(())?;
    let levels = weight.elements.clone();
    let pack = packs::shared(Some(&levels), &weight.form(), || (PackedLevels::new(weight.stored()), weight));
    pack.0.as_ref()?;
    with_bias(site, move |x, epilogue, out| {
        pack.0.iter().for_each(|packed| packed.multiply(x, epilogue, out))
    })
}

fn with_bias(
    site: &CallSite,
    multiply: impl Fn(&[f32], Epilogue, &mut [f32]) + Send + Sync + 'static,
) -> Option<Tuned> {
    let bias = if *site.call.op.kind() == OpKind::MatMulNBits { 5 } else { 2 };
    let tuned = Tuned::new(Layout::Plain, move |x, epilogue, out| {
        multiply(x[0], epilogue.with_bias(x.get(1).copied()), out);
    });
    site.input(0).map(|_| {
        tuned
            .reading(site.given([0, bias]).into_iter().map(|slot| (slot, Layout::Plain)))
            .fusing_product(site)
    })
}

/// A MatMulInteger by a matrix, as f32 products that are short enough to be exact.
pub(super) fn matmul_integer(call: &Call, shape: &[usize]) -> Result<Option<Tensor>, OpError> {
    let (&[inner @ (1..), cols], false) = (call.tensor(1)?.shape(), shape.contains(&0)) else {
        return Ok(None);
    };
    let (a, b) = (centered_levels(call, 0)?, centered_levels(call, 1)?);
    let (a, rows) = (a.as_slice::<f32>()?, a.len() / inner);
    let (mut sums, mut part) = (vec![0i32; rows * cols], vec![0.0; rows * cols]);
    for (block, b) in b.as_slice()?.chunks(MOST_TERMS * cols).enumerate() {
        let terms = b.len() / cols;
        let a = a.chunks(inner).map(|row| &row[block * MOST_TERMS..][..terms]).collect::<Vec<_>>().concat();
        let b = Packed::new(row_major(b, terms, cols));
        kernels::matmul(row_major(&a, rows, terms), &b, Epilogue::default(), &mut part);
        sums.iter_mut().zip(&part).for_each(|(sum, &part)| *sum = sum.wrapping_add(part as i32));
    }
    Ok(Some(Tensor::new(shape, sums)?))
}
