//! Ops that reorder, join or cut axes.

use super::call::axes;
use super::elementwise::show;
use super::{Call, Result, View};
use crate::{Dim, Fact, OpError, require};

/// The settings of a Transpose.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Transpose {
    /// For each output axis, the input axis.
    pub perm: Vec<usize>,
}

impl View for Transpose {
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
#[non_exhaustive]
pub struct Concat {
    /// The axis along which the inputs are joined.
    pub axis: usize,
}

impl View for Concat {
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
#[non_exhaustive]
pub struct Slice {
    /// For each axis of the input, its start, end and step as written, if it is cut.
    pub cuts: Vec<Option<[i64; 3]>>,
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
    fn new([start, end, step]: [i64; 3], size: usize) -> Self {
        let size = size as i64;
        let from_front = |index: i64| if index < 0 { index + size } else { index };
        let (start, end) = match step {
            _ if size == 0 => (0, 0),
            1.. => (from_front(start).clamp(0, size), from_front(end).clamp(0, size)),
            _ => (from_front(start).clamp(0, size - 1), from_front(end).clamp(-1, size - 1)),
        };
        let span = ((end - start) * step.signum()).max(0) as u64;
        Self { start, step, count: span.div_ceil(step.unsigned_abs()) as usize }
    }

    /// The indices.
    pub fn indices(self) -> impl Iterator<Item = usize> {
        (0..self.count as i64).map(move |i| (self.start + i * self.step) as usize)
    }
}

/// Each axis that a Slice cuts, with its start, end and step as far as they are known.
fn cuts(call: &Call) -> Result<Vec<(usize, [Dim; 3])>> {
    let starts = call.dims("starts", 1)?.unwrap_or_default();
    let ends = call.dims("ends", 2)?.unwrap_or_default();
    let listed = call.list("axes", 3)?.unwrap_or_else(|| (0..starts.len() as i64).collect());
    let steps = call.dims("steps", 4)?.unwrap_or_else(|| vec![Dim::Fixed(1); starts.len()]);
    require!([ends.len(), listed.len(), steps.len()] == [starts.len(); 3], "its lists differ in length");
    require!(!steps.contains(&Dim::Fixed(0)), "a step is 0");
    let cuts = (0..starts.len()).map(|i| [&starts[i], &ends[i], &steps[i]].map(Dim::clone));
    Ok(axes(&listed, call.shape(0)?.len())?.into_iter().zip(cuts).collect())
}

impl View for Slice {
    fn of(call: &Call) -> Result<Self> {
        let mut slice = Self { cuts: vec![None; call.shape(0)?.len()] };
        for (axis, cut) in cuts(call)? {
            let [Some(start), Some(end), Some(step)] = cut.map(|bound| bound.number()) else {
                return Err(OpError::Unknown(format!("the cut of axis {axis}")));
            };
            slice.cuts[axis] = Some([start, end, step]);
        }
        Ok(slice)
    }
}

impl Slice {
    /// What is taken from `axis`, which has `size` elements.
    #[doc(hidden)]
    pub fn along(&self, axis: usize, size: usize) -> Stride {
        Stride::new(self.cuts[axis].unwrap_or([0, i64::MAX, 1]), size)
    }

    /// Whether it takes all of an axis in order, whatever its size.
    fn keeps(cut: [&Dim; 3], size: &Dim) -> bool {
        // Exporters write "to the end" as the largest 32- or 64-bit integer.
        let to_end = cut[1].number().is_some_and(|end| end >= i32::MAX.into()) || (cut[1] - size).is_size();
        [cut[0], cut[2]] == [&Dim::Fixed(0), &Dim::Fixed(1)] && to_end
    }
}

pub(super) fn slice(call: &Call) -> Result<Fact> {
    let mut dims = call.shape(0)?.to_vec();
    let cuts = cuts(call)?;
    let mut elements = call.elements(0).ok().filter(|_| dims.len() == 1);
    for (axis, [start, end, step]) in cuts {
        let known = [&start, &end, &step].map(Dim::number);
        if let ([Some(start), Some(end), Some(step)], Some(size)) = (known, dims[axis].size()) {
            let stride = Stride::new([start, end, step], size);
            elements = elements.map(|all| stride.indices().map(|i| all[i].clone()).collect());
            dims[axis] = stride.count.into();
        } else if !Slice::keeps([&start, &end, &step], &dims[axis]) {
            (dims[axis], elements) = (Dim::Unknown, None);
        }
    }
    Ok(call.result(dims).with_elements(elements))
}

/// The settings of a Split.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Split {
    /// The axis that is cut.
    pub axis: usize,
    /// The size of each part, as far as it is known.
    pub sizes: Vec<Dim>,
}

impl View for Split {
    fn of(call: &Call) -> Result<Self> {
        let (axis, parts) = (call.axis(0)?, call.outputs.max(1));
        let whole = &call.shape(0)?[axis];
        let sizes = match (call.dims("split", 1)?.filter(|sizes| !sizes.is_empty()), whole.size()) {
            (Some(sizes), _) => sizes,
            // The last part takes what is left.
            (None, Some(whole)) => {
                let start = |part: usize| whole.min(part * whole.div_ceil(parts));
                (0..parts).map(|part| (start(part + 1) - start(part)).into()).collect()
            }
            (None, None) => vec![whole.exact_div(&parts.into()); parts],
        };
        let total = sizes.iter().fold(Dim::Fixed(0), |total, size| &total + size);
        let is_within = |size: i64| (0..=whole.number().unwrap_or(size)).contains(&size);
        let valid = sizes.len() == parts
            && total.may_equal(whole)
            && sizes.iter().filter_map(Dim::number).all(is_within);
        require!(valid, "{whole} cannot be split into {parts} parts of {}", show(&sizes));
        Ok(Self { axis, sizes })
    }
}

pub(super) fn split(call: &Call) -> Result<Vec<Fact>> {
    let (Split { axis, sizes }, dims) = (Split::of(call)?, call.shape(0)?);
    let known = dims.len() == 1 && sizes.iter().all(|size| size.size().is_some());
    let mut rest = call.elements(0).ok().filter(|_| known).map(Vec::into_iter);
    let part = |size: Dim| {
        let elements = rest.as_mut().zip(size.size()).map(|(rest, size)| rest.take(size).collect());
        call.result([&dims[..axis], &[size], &dims[axis + 1..]].concat()).with_elements(elements)
    };
    Ok(sizes.into_iter().map(part).collect())
}
