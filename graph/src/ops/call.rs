//! An op with its inputs: what views, shape rules and kernels are given.

use super::{Op, OpKind, Result, result_type};
use crate::{DType, Dim, Fact, OpError, Tensor, require};

/// An op together with what is known of its inputs. At run time, all of them are constants.
#[derive(Clone, Debug)]
pub struct Call<'a> {
    /// The op.
    pub op: &'a Op,
    /// The version of the standard ops.
    pub opset: i64,
    /// The inputs by slot.
    pub inputs: Vec<Option<&'a Fact>>,
    /// How many output slots the node has.
    pub outputs: usize,
}

/// The settings of an op, checked, with defaults filled in.
pub trait View: Sized {
    /// The kinds of op that have these settings.
    const KINDS: &[OpKind];

    /// Reads the settings of a call of one of those kinds.
    fn of(call: &Call) -> Result<Self>;
}

impl<'a> Call<'a> {
    /// An input that may be left out.
    pub fn optional(&self, slot: usize) -> Option<&'a Fact> {
        *self.inputs.get(slot)?
    }

    /// An input that must be there.
    pub fn input(&self, slot: usize) -> Result<&'a Fact> {
        self.optional(slot).ok_or_else(|| OpError::Invalid(format!("input {slot} is missing")))
    }

    /// An input's dims.
    pub fn shape(&self, slot: usize) -> Result<&'a [Dim]> {
        self.input(slot)?.shape().ok_or_else(|| unknown("rank", slot))
    }

    /// An input's shape, in numbers.
    pub fn sizes(&self, slot: usize) -> Result<Vec<usize>> {
        self.input(slot)?.sizes().ok_or_else(|| unknown("shape", slot))
    }

    /// An input's tensor.
    pub fn tensor(&self, slot: usize) -> Result<&'a Tensor> {
        self.input(slot)?.constant().ok_or_else(|| unknown("value", slot))
    }

    /// The elements of an input that holds a shape, each as far as it is known.
    pub(super) fn elements(&self, slot: usize) -> Result<Vec<Dim>> {
        self.input(slot)?.elements().ok_or_else(|| unknown("value", slot))
    }

    /// A list that older opsets write as an attribute and newer ones as an input.
    pub(super) fn list(&self, name: &str, slot: usize) -> Result<Option<Vec<i64>>> {
        if self.optional(slot).is_none() {
            return Ok(self.op.ints(name).map(<[i64]>::to_vec));
        }
        Ok(Some(self.tensor(slot)?.to_ints()?.into_iter().map(|x| x as i64).collect()))
    }

    /// The attribute `axis`, counted from the front of input 0.
    pub(super) fn axis(&self, default: i64) -> Result<usize> {
        axis(self.op.int("axis").unwrap_or(default), self.shape(0)?.len())
    }

    /// Checks that those of these inputs that are there have one element type.
    pub(super) fn same_type(&self, slots: impl IntoIterator<Item = usize>) -> Result<()> {
        let types = slots.into_iter().filter_map(|slot| self.optional(slot)).map(Fact::dtype);
        let mut known = types.filter(|&dtype| dtype != DType::Unknown);
        let first = known.next().unwrap_or_default();
        known.try_for_each(|other| {
            require!(other == first, "its inputs mix {first} and {other}");
            Ok(())
        })
    }

    /// The fact of a first output with these dims.
    pub(super) fn result(&self, dims: impl Into<Vec<Dim>>) -> Fact {
        Fact::shaped(result_type(self), Some(dims.into()))
    }
}

fn unknown(what: &str, slot: usize) -> OpError {
    OpError::Unknown(format!("the {what} of input {slot}"))
}

/// An axis counted from the front.
pub(super) fn axis(axis: i64, rank: usize) -> Result<usize> {
    let from_front = if axis < 0 { axis + rank as i64 } else { axis };
    require!((0..rank as i64).contains(&from_front), "there is no axis {axis} at rank {rank}");
    Ok(from_front as usize)
}

/// Distinct axes counted from the front.
pub(super) fn axes(list: &[i64], rank: usize) -> Result<Vec<usize>> {
    let axes = list.iter().map(|&each| axis(each, rank)).collect::<Result<Vec<_>>>()?;
    require!((1..axes.len()).all(|i| !axes[..i].contains(&axes[i])), "{list:?} names an axis twice");
    Ok(axes)
}
