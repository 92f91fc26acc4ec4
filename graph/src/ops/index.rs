//! Ops that move or select elements.

use super::call::axes;
use super::elementwise::show;
use super::{Call, OpKind, Result, View};
use crate::{DType, Dim, Fact, OpError, require};

/// The settings of a Transpose.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transpose {
    /// For each output axis, the input axis.
    pub perm: Vec<usize>,
}

impl View for Transpose {
    const KINDS: &[OpKind] = &[OpKind::Transpose];

    fn of(call: &Call) -> Result<Self> {
        let rank = call.shape(0)?.len();
        let perm = call.op.ints("perm").map_or(Ok((0..rank).rev().collect()), |perm| axes(perm, rank))?;
        require!(perm.len() == rank, "perm {perm:?} does not fit rank {rank}");
        Ok(Self { perm })
    }
}

pub(super) fn transpose(call: &Call) -> Result<Fact> {
    let dims = call.shape(0)?;
    Ok(call.result(Transpose::of(call)?.perm.iter().map(|&axis| dims[axis].clone()).collect::<Vec<_>>()))
}

/// The settings of a Concat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Concat {
    /// The axis along which the inputs are joined.
    pub axis: usize,
}

impl View for Concat {
    const KINDS: &[OpKind] = &[OpKind::Concat];

    fn of(call: &Call) -> Result<Self> {
        Ok(Self { axis: call.axis(1)? })
    }
}

pub(super) fn concat(call: &Call) -> Result<Fact> {
    let Concat { axis } = Concat::of(call)?;
    let slots = 0..call.inputs.len();
    call.same_type(slots.clone())?;
    let mut dims = call.shape(0)?.to_vec();
    for slot in slots.clone().skip(1) {
        let part = call.shape(slot)?;
        let fits =
            part.len() == dims.len() && (0..dims.len()).all(|i| i == axis || dims[i].may_equal(&part[i]));
        require!(fits, "{} and {} cannot be joined along axis {axis}", show(&dims), show(part));
        for (i, (dim, other)) in dims.iter_mut().zip(part).enumerate() {
            *dim = if i == axis { &*dim + other } else { dim.merge(other) };
        }
    }
    let parts: Option<Vec<_>> = slots.map(|slot| call.elements(slot).ok()).collect();
    Ok(call.result(dims).with_elements(parts.filter(|_| axis == 0).map(|parts| parts.concat())))
}

/// The settings of a Slice.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slice {
    /// For each axis of the input, its start, end and step as written, if it is cut.
    cuts: Vec<Option<[i64; 3]>>,
}

/// Which indices a slice takes from one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stride {
    /// The first index.
    pub start: i64,
    /// The distance to the next one.
    pub step: i64,
    /// How many there are.
    pub count: usize,
}

impl Stride {
    /// The indices.
    pub fn indices(self) -> impl Iterator<Item = usize> {
        (0..self.count as i64).map(move |i| (self.start + i * self.step) as usize)
    }
}

impl View for Slice {
    const KINDS: &[OpKind] = &[OpKind::Slice];

    fn of(call: &Call) -> Result<Self> {
        let rank = call.shape(0)?.len();
        let (starts, ends) =
            (call.list("starts", 1)?.unwrap_or_default(), call.list("ends", 2)?.unwrap_or_default());
        let axes = axes(&call.list("axes", 3)?.unwrap_or_else(|| (0..starts.len() as i64).collect()), rank)?;
        let steps = call.list("steps", 4)?.unwrap_or_else(|| vec![1; starts.len()]);
        require!([ends.len(), axes.len(), steps.len()] == [starts.len(); 3], "its lists differ in length");
        require!(!steps.contains(&0), "a step is 0");
        let mut cuts = vec![None; rank];
        for (i, &axis) in axes.iter().enumerate() {
            cuts[axis] = Some([starts[i], ends[i], steps[i]]);
        }
        Ok(Self { cuts })
    }
}

impl Slice {
    /// What is taken from `axis`, which has `size` elements.
    pub fn along(&self, axis: usize, size: usize) -> Stride {
        let (Some([start, end, step]), 1..) = (self.cuts[axis], size) else {
            return Stride { start: 0, step: 1, count: size };
        };
        let size = size as i64;
        let from_front = |index: i64| if index < 0 { index + size } else { index };
        let (start, end) = match step {
            1.. => (from_front(start).clamp(0, size), from_front(end).clamp(0, size)),
            _ => (from_front(start).clamp(0, size - 1), from_front(end).clamp(-1, size - 1)),
        };
        let span = ((end - start) * step.signum()).max(0) as u64;
        Stride { start, step, count: span.div_ceil(step.unsigned_abs()) as usize }
    }
}

pub(super) fn slice(call: &Call) -> Result<Fact> {
    let dims = call.shape(0)?;
    let slice = match Slice::of(call) {
        Err(OpError::Unknown(_)) => return Ok(call.result(vec![Dim::Unknown; dims.len()])),
        slice => slice?,
    };
    let cut = |(axis, dim): (usize, &Dim)| match (dim.size(), slice.cuts[axis]) {
        (Some(size), _) => slice.along(axis, size).count.into(),
        (None, None | Some([0, i64::MAX, 1])) => dim.clone(),
        (None, Some(_)) => Dim::Unknown,
    };
    let elements = call.elements(0).ok().filter(|_| dims.len() == 1);
    let elements = elements.map(|all| slice.along(0, all.len()).indices().map(|i| all[i].clone()).collect());
    Ok(call.result(dims.iter().enumerate().map(cut).collect::<Vec<_>>()).with_elements(elements))
}

/// The settings of a Gather.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gather {
    /// The axis that the indices select from.
    pub axis: usize,
}

impl View for Gather {
    const KINDS: &[OpKind] = &[OpKind::Gather];

    fn of(call: &Call) -> Result<Self> {
        Ok(Self { axis: call.axis(0)? })
    }
}

impl Gather {
    /// Input `slot` as indices from the front of an axis of `size` elements.
    pub fn indices(call: &Call, slot: usize, size: usize) -> Result<Vec<usize>> {
        let from_front = |index: i128| {
            require!(
                (-(size as i128)..size as i128).contains(&index),
                "index {index} is outside an axis of {size}"
            );
            Ok(index.rem_euclid(size as i128) as usize)
        };
        call.tensor(slot)?.to_ints()?.into_iter().map(from_front).collect()
    }
}

pub(super) fn gather(call: &Call) -> Result<Fact> {
    let (Gather { axis }, dims) = (Gather::of(call)?, call.shape(0)?);
    let indices = call.input(1)?;
    require!(
        matches!(indices.dtype(), DType::I64 | DType::I32 | DType::Unknown),
        "its indices are {indices}"
    );
    let elements = call.elements(0).ok().filter(|_| dims.len() == 1).and_then(|all| {
        Some(Gather::indices(call, 1, all.len()).ok()?.into_iter().map(|i| all[i].clone()).collect())
    });
    Ok(call.result([&dims[..axis], call.shape(1)?, &dims[axis + 1..]].concat()).with_elements(elements))
}
